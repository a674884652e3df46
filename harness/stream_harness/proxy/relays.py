"""The ways in which a response's body gets from the upstream to the client."""

from collections.abc import Callable, Iterable

from stream_harness.faults.actions import Action, Close
from stream_harness.model.errors import LimitError
from stream_harness.model.trace import Data, Missing
from stream_harness.proxy.outbox import Outbox
from stream_harness.proxy.sender import Relay, ResponseSender
from stream_harness.wire.chunks import encode_chunk
from stream_harness.wire.inflate import ENCODINGS, InflateError, Inflater


def is_readable(codings: list[str]) -> bool:
    return not codings or (len(codings) == 1 and codings[0] in ENCODINGS)


class PlainRelay(Relay):
    """Passes a body on as it is, with no work for each event."""

    def __init__(self, sender: ResponseSender) -> None:
        self._sender = sender
        self._journal = sender.journal

    def feed(self, data: bytes) -> None:
        sender, journal = self._sender, self._journal
        sender.client.write(encode_chunk(data) if sender.chunked else data)
        journal.add(Data.of(journal.conn, journal.now(), data))

    def finish(self, close: Close) -> None:
        self._sender.close(close)

    def resume(self) -> None:
        """It holds nothing back."""

    def stop(self) -> None:
        """It holds nothing back."""


class EncodedRelay(PlainRelay):
    """Passes a compressed body on as it is, and records it decompressed."""

    def __init__(self, sender: ResponseSender, codings: list[str]) -> None:
        super().__init__(sender)
        self._inflater = Inflater(codings[0]) if is_readable(codings) else None
        if not self._inflater:
            cause = f"the body is encoded as {', '.join(codings)!r}, which cannot be read"
            self._journal.add(Missing(self._journal.conn, "body", cause))

    def feed(self, data: bytes) -> None:
        sender, journal = self._sender, self._journal
        sender.client.write(encode_chunk(data) if sender.chunked else data)
        if not self._inflater:
            return
        self._inflater.feed(data)
        try:
            while piece := self._inflater.read():
                journal.add(Data.of(journal.conn, journal.now(), piece))
        except (InflateError, LimitError) as error:
            self._inflater = None
            journal.add(Missing(journal.conn, "tail", f"cannot decompress the body: {error}"))


class QueuedRelay(Relay):
    """Sends by way of an outbox, so that faults can wait."""

    def __init__(self, sender: ResponseSender) -> None:
        self._sender = sender
        self._journal = sender.journal
        self._outbox = Outbox(sender)
        self._stopped = False

    @property
    def full(self) -> bool:
        return self._outbox.full

    @property
    def partial(self) -> bool:
        return self._outbox.partial

    def resume(self) -> None:
        self._outbox.pump()

    def stop(self) -> None:
        self._stopped = True
        self._outbox.stop()


class HeldRelay(QueuedRelay):
    """Keeps the response back while faults act before its head."""

    def __init__(
        self, sender: ResponseSender, actions: Iterable[Action], release: Callable[[], Relay]
    ) -> None:
        super().__init__(sender)
        self._release = release
        self._body = b""
        self._close: Close | None = None
        self._outbox.put(actions)

    @property
    def full(self) -> bool:
        return True

    def feed(self, data: bytes) -> None:
        self._body += data

    def finish(self, close: Close) -> None:
        self._close = close

    def resume(self) -> None:
        super().resume()
        if self._stopped or self._outbox.busy:
            return
        relay = self._release()
        if self._body:
            relay.feed(self._body)
        if self._close:
            relay.finish(self._close)
