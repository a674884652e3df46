"""Adds the uncut stream to a client's trace, so that the rules know what the client missed."""

from collections.abc import Sequence
from contextlib import aclosing, suppress
from urllib.parse import unquote

from msgspec.structs import replace

from stream_harness.engine import clock
from stream_harness.engine.client.calls import ApiCall
from stream_harness.engine.target import Target
from stream_harness.model.errors import TargetError
from stream_harness.model.trace import (
    Data,
    End,
    Message,
    Reader,
    Record,
    Recorder,
    Request,
    Response,
)
from stream_harness.peers.reference.follower import Endpoint, Follower, Retries, StreamError
from stream_harness.protocols.base import Subscription
from stream_harness.protocols.calls import Arguments

_WITNESS = "witness"
_READING_SECONDS = 10


class Witness:
    """`records` are those of the client's own call, which is over."""

    def __init__(
        self, api_call: ApiCall, arguments: Arguments, records: Sequence[Record], recorder: Recorder
    ) -> None:
        self.side, self.call, self.surface = api_call.side, api_call.call, api_call.surface
        self.arguments, self.recorder = arguments, recorder
        requests = {record.conn: record for record in records if type(record) is Request}
        # The client's requests for the stream that reached the server, and what it answered.
        self.answered = {
            record.conn: (requests[record.conn], record)
            for record in records
            if type(record) is Response
            and not record.injected
            and self.surface.claims(requests[record.conn])
        }

    async def add(self, target: Target) -> None:
        played = None
        if target.embedded:
            self._check_path_was_kept()
            played = await self.side.played(self.call, self.arguments, target.embedded)
            style = target.embedded.styles.get(self.arguments.get("thread", ""))
            if played and style:
                played = list(map(style.apply, played))
        if played is not None:
            self._copy(played)
        elif self._can_read_again():
            await self._read(target)

    def _check_path_was_kept(self) -> None:
        """The path says what to play. Without it, the client got a stream that we did not keep."""
        path = str(self.arguments.get("path", "")).partition("?")[0]
        urls = [unquote(request.url) for request, _ in self.answered.values()]
        if urls and not any(url.startswith(path) for url in urls):
            raise TargetError("the client left out the path of the `url` that its driver was given")

    def _whole_stream(self) -> Subscription:
        if not self.answered:
            source = self.side.witness_source(self.call, self.arguments)
            return Subscription(source, cursor=self.surface.start_cursor)
        asked = self.surface.subscription(*next(iter(self.answered.values())))
        return Subscription(
            asked.source, cursor=self.surface.start_cursor, body=asked.body, headers=asked.headers
        )

    def _copy(self, played: list[bytes]) -> None:
        """Writes the embedded server's own log into the trace, as if a reader had fetched it."""
        conn, now = self.recorder.next_conn(), self.recorder.now()
        requests = [request for request, _ in self.answered.values()]
        if request := self.side.witness_opening(self.call, requests):
            response_headers = self.answered[request.conn][1].headers
        else:
            request, response_headers = self.surface.request(self._whole_stream()), {}
        on_socket = self.surface.transport == "websocket"
        headers = request.headers | ({"upgrade": "websocket"} if on_socket else {})
        add = self.recorder.add
        add(Reader(_WITNESS, "witness"))
        add(replace(request, conn=conn, t=now, headers=headers, reader=_WITNESS))
        add(Response(conn, now, 101 if on_socket else 200, response_headers))
        for piece in played:
            add(Message(conn, now, piece.decode()) if on_socket else Data.of(conn, now, piece))
        add(End(conn, now, "server", "eof"))

    def _can_read_again(self) -> bool:
        """A witness never sends a request that could start a run."""
        whole = self._whole_stream()
        return self.surface.can_resume(whole) and not self.side.could_start_run(
            self.surface.request(whole)
        )

    async def _read(self, target: Target) -> None:
        self.recorder.add(Reader(_WITNESS, "witness"))
        runs_left = 2 if "respond" in self.arguments else 1
        async with target.endpoint(self.recorder, _WITNESS) as proxied:
            headers = proxied.headers | self.arguments.get("headers", {})
            endpoint = Endpoint(proxied.session, proxied.url, headers)
            follower = Follower(
                endpoint, self.surface, self._whole_stream(), retries=Retries(reconnects=False)
            )
            with suppress(StreamError, TimeoutError):
                async with clock.timeout(_READING_SECONDS), aclosing(follower.events()) as events:
                    async for event in events:
                        if self.surface.is_terminal(event):
                            runs_left -= 1
                        if not runs_left:
                            break
