"""What all of the embedded server's routes share: the streams being played, and their replay."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import Any, TypeVar, cast

from aiohttp import web

from stream_harness.model.jsonvalue import dump
from stream_harness.model.scenario import StreamEvent
from stream_harness.peers.embedded.log import EventLog
from stream_harness.peers.embedded.playback import Playback
from stream_harness.peers.embedded.styles import Style, StyledResponse
from stream_harness.protocols.base import Event, Filter, Surface
from stream_harness.protocols.registry import Profiles

T = TypeVar("T")

DEFAULT_BUFFER = 100_000


def refuse(kind: type[web.HTTPException], detail: str) -> web.HTTPException:
    return kind(text=dump({"detail": detail}), content_type="application/json")


def encoded(surface: Surface, events: Sequence[Event]) -> bytes:
    return b"".join(map(surface.encode, events))


class Evicted(Exception):
    """The events that follow a cursor have left the buffer."""


class Service:
    """A variant of the server overrides `revised`, `resume_at`, `select` or `send`."""

    heartbeat = b": heartbeat\r\n\r\n"
    content_type = "text/event-stream; charset=utf-8"
    asks_not_to_buffer = True

    def __init__(self, buffer: int = DEFAULT_BUFFER) -> None:
        self.buffer = buffer
        self.profiles = Profiles()
        # The streams that scenarios write out, by the name under which each is played.
        self.written: dict[str, Sequence[StreamEvent]] = {}
        # By the id of a playback or a thread, which every request for it has in its URL.
        self.styles: dict[str, Style] = {}
        # Closed when the server stops.
        self.exits = ExitStack()
        self._playbacks: dict[str, Playback] = {}
        self._shared: dict[object, object] = {}

    def shared(self, kind: Callable[["Service"], T]) -> T:
        """The one `kind(service)` of this server, where a protocol keeps its own state."""
        if kind not in self._shared:
            self._shared[kind] = kind(self)
        return cast(T, self._shared[kind])

    def playback(self, id: str) -> Playback:
        if id not in self._playbacks:
            self._playbacks[id] = Playback(self.buffer)
        return self._playbacks[id]

    def forget(self, id: str) -> None:
        if playback := self._playbacks.pop(id, None):
            playback.close()

    def close(self) -> None:
        for id in list(self._playbacks):
            self.forget(id)
        self.exits.close()

    def revised(self, script: Any) -> Any:
        """What is played in place of a protocol's script."""
        return script

    def resume_at(self, log: EventLog, cursor: str | None) -> int:
        """A cursor that we never gave out gets a replay."""
        position = None if cursor is None else log.position_after(cursor)
        if position is not None and position < log.oldest:
            raise Evicted
        return log.oldest if position is None else position

    def select(
        self, surface: Surface, wanted: Filter, events: list[Event], replayed: bool
    ) -> list[Event]:
        if wanted == Filter():
            return events
        return [event for event in events if surface.matches(wanted, event)]

    async def send(
        self, response: web.StreamResponse, surface: Surface, events: list[Event]
    ) -> None:
        await response.write(encoded(surface, events))

    def start_of(self, log: EventLog, cursor: str | None) -> int:
        try:
            return self.resume_at(log, cursor)
        except Evicted:
            raise refuse(web.HTTPGone, "The events after this cursor are no longer kept.") from None

    async def stream(
        self,
        request: web.Request,
        surface: Surface,
        log: EventLog,
        position: int,
        wanted: Filter = Filter(),  # noqa: B008 - frozen
        headers: Mapping[str, str] | None = None,
    ) -> web.StreamResponse:
        response = StyledResponse(headers=headers)
        url = request.path_qs
        response.style = next((style for id, style in self.styles.items() if id in url), None)
        is_sse = surface.transport == "sse"
        response.headers["Content-Type"] = (
            self.content_type if is_sse else surface.format.media_type
        )
        response.headers["Cache-Control"] = "no-store"
        if self.asks_not_to_buffer:
            response.headers["X-Accel-Buffering"] = "no"
        response.headers["Access-Control-Allow-Origin"] = "*"
        replayed = position < len(log.events)
        with suppress(ConnectionError):
            await response.prepare(request)
            async for batch in log.follow(position):
                # JSON Lines have no comments, and not every client takes a blank line.
                if not batch and is_sse:
                    await response.write(self.heartbeat)
                elif events := self.select(surface, wanted, batch, replayed):
                    await self.send(response, surface, events)
                replayed = False
        return response
