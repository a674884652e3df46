"""The client's half of an exchange: the response's head, its timers, and how it ends."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

from stream_harness.faults.actions import Answer, Close, Send
from stream_harness.faults.base import Armed, Trigger
from stream_harness.faults.breaks import Cut
from stream_harness.model.trace import Data, Ending, Recorder, Response
from stream_harness.proxy import heads
from stream_harness.proxy.journal import Journal, Party
from stream_harness.proxy.links import DownstreamLink
from stream_harness.wire.chunks import LAST_CHUNK
from stream_harness.wire.http import Headers, RequestHead, ResponseHead, fields_of

_DRAIN_POLL_SECONDS = 0.05
# How long a WebSocket's client has to answer a close frame.
_GOODBYE_SECONDS = 1


class Relay(ABC):
    """Takes a response's body from the upstream to the client."""

    @property
    def full(self) -> bool:
        """Whether the upstream should be left unread."""
        return False

    @property
    def partial(self) -> bool:
        """Whether the client is inside a chunk or a frame, so that no clean end can follow."""
        return False

    @abstractmethod
    def feed(self, data: bytes) -> None: ...

    @abstractmethod
    def finish(self, close: Close) -> None:
        """The upstream has ended its response."""

    @abstractmethod
    def resume(self) -> None:
        """The client has caught up, or a wait is over."""

    @abstractmethod
    def stop(self) -> None:
        """Nothing more is to be sent."""


class ResponseSender(ABC):
    journal: Journal

    def __init__(self, client: DownstreamLink, head: RequestHead) -> None:
        self.loop = asyncio.get_running_loop()
        self.client = client
        self.head = head
        self.relay: Relay | None = None
        # Whether the request is recorded.
        self.begun = False
        # Whether the response's head is sent.
        self.responded = False
        # Whether its end is decided.
        self.closing = False
        self.chunked = False
        self._ends_at_close = False
        self._upgraded = False
        self._goodbyes = 0
        self._timers: set[asyncio.Handle] = set()

    @abstractmethod
    def drop_upstream(self) -> None: ...

    @abstractmethod
    def regulate(self) -> None: ...

    @abstractmethod
    def release(self) -> None:
        """Gives back the firings that never reached the wire."""

    @abstractmethod
    def crash(self, error: Exception) -> None: ...

    @property
    def is_current(self) -> bool:
        """Whether the client's socket is still this exchange's."""
        current: object = self.client.exchange
        return current is self

    def guard(self, step: Callable[..., object], *arguments: Any) -> None:
        try:
            step(*arguments)
        except Exception as error:
            self.crash(error)

    def later(self, seconds: float, step: Callable[[], object]) -> None:
        """Takes a step after a time, unless the exchange is over by then."""

        def run() -> None:
            self._timers.discard(timer)
            self.guard(step)

        if self.is_current:
            timer = self.loop.call_later(seconds, run)
            self._timers.add(timer)

    def resume(self) -> None:
        if self.relay and not self.closing:
            self.relay.resume()
        self.regulate()

    def begin(self, recorder: Recorder) -> Journal:
        self.journal, self.begun = Journal(recorder), True
        return self.journal

    def respond(
        self,
        head: ResponseHead,
        headers: Headers,
        *,
        sized: bool,
        injected: bool = False,
        codings: Sequence[str] = (),
    ) -> None:
        """`codings` are the transfer codings that the body still has."""
        self.responded, self._upgraded = True, head.status == 101
        if not self._upgraded:
            self.chunked = not sized and self.head.reads_chunks
            self._ends_at_close = not (sized or self.chunked)
            if self.chunked:
                # Never with Connection: close, which makes Node take a FIN for the body's end.
                headers.append(heads.chunked(codings))
            elif not self.head.keep_alive:
                headers.append(heads.CLOSING)
        # The time comes first, since a write can hand our core to the client that it wakes.
        conn, now = self.journal.conn, self.journal.now()
        self.client.write(heads.encode_response_head(head, headers))
        self.journal.add(Response(conn, now, head.status, fields_of(headers), injected))

    def answer(self, answer: Answer, close: Close) -> None:
        """Gives a whole response in the upstream's place."""
        head, journal = heads.answer_head(answer, self.head.fields), self.journal
        self.respond(head, head.headers, sized=True, injected=True)
        if "content-length" in head.fields and self.head.method != "HEAD":
            self.client.write(answer.body)
            journal.add(Data.of(journal.conn, journal.now(), answer.body, "delivered"))
        self._stop()
        journal.end(close.by, close.how, detail=close.detail)
        self._detach(keep_alive=self.head.keep_alive)

    def cut_now(self, armed: Armed, cut: Cut) -> None:
        """Where a clean end cannot follow what has been sent, the cut is a FIN."""
        trigger = Trigger(armed)
        trigger.transport = "websocket" if self._upgraded else "bytes"
        open_ended = self._upgraded or self.chunked or self._ends_at_close
        if not cut.tears_framing and not (open_ended and self.relay and not self.relay.partial):
            cut = Cut()
        self.journal.fired(trigger.fire("live"))
        for action in cut.actions(trigger):
            if isinstance(action, Send):
                self.client.write(action.wire)
            elif isinstance(action, Close):
                self.close(action)

    def close(self, close: Close) -> None:
        if self.closing:
            return
        self._stop(keep_upstream=close.how == "close" and close.by == "server")
        if close.how == "eof":
            # In this order, the end is never dated after the client's reaction to it.
            self.journal.end(close.by, "eof")
            if self.chunked:
                self.client.write(LAST_CHUNK)
            self._detach(keep_alive=self.head.keep_alive)
        elif close.how == "close":
            self.journal.end(close.by, "close", close.code)
            self.later(_GOODBYE_SECONDS, lambda: self._detach(keep_alive=False))
            self.said_goodbye()
        else:
            self._hang_up(close)

    def said_goodbye(self) -> None:
        """One side has sent a close frame. After both have, the server closes the socket."""
        self._goodbyes += 1
        if self._goodbyes > 1 and self.closing:
            self._detach(keep_alive=False)

    def abandon(self, by: Party, how: Ending, detail: str = "") -> None:
        """Ends the exchange without a word to the client."""
        self._stop()
        try:
            if self.begun:
                self.journal.end(by, how, detail=detail)
        finally:
            self._detach(keep_alive=False)

    def _hang_up(self, close: Close) -> None:
        # A reset throws away whatever is still unwritten.
        if self.client.transport.get_write_buffer_size():
            self.later(min(close.pause, _DRAIN_POLL_SECONDS) or 0.001, lambda: self._hang_up(close))
        else:
            self.later(close.pause, lambda: self._disconnect(close))

    def _disconnect(self, close: Close) -> None:
        how = "eof" if close.how == "fin" and self._ends_at_close else close.how
        self.journal.end(close.by, how, detail=close.detail)
        if how == "rst":
            self.client.reset()
        self._detach(keep_alive=False)

    def _stop(self, *, keep_upstream: bool = False) -> None:
        self.closing = True
        if self.relay:
            self.relay.stop()
        if not keep_upstream:
            self.drop_upstream()
        self.release()

    def _detach(self, *, keep_alive: bool) -> None:
        if not self.is_current:
            return
        self.client.exchange = self.relay = None
        self.drop_upstream()
        for timer in self._timers:
            timer.cancel()
        self._timers.clear()
        if keep_alive:
            self.client.advance()
        else:
            self.client.transport.close()
