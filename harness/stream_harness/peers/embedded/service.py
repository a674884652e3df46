"""What all of the embedded server's routes share: scripts, threads, and replay."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from aiohttp import web

from stream_harness.model.errors import unknown
from stream_harness.model.jsonvalue import dump
from stream_harness.peers.embedded.log import EventLog
from stream_harness.peers.embedded.scripts import Script, golden_names, golden_script
from stream_harness.peers.embedded.threads import Thread
from stream_harness.protocols.base import Event, Filter, Surface
from stream_harness.wire.sse import encode_event

DEFAULT_BUFFER = 100_000


def refuse(kind: type[web.HTTPException], detail: str) -> web.HTTPException:
    return kind(text=dump({"detail": detail}), content_type="application/json")


def _encoded(surface: Surface, events: list[Event]) -> bytes:
    scoped = surface.profile == "langgraph-runs"
    return b"".join(
        encode_event(
            one.data,
            "|".join((one.kind, *one.scope)) if scoped else one.kind,
            one.cursor if surface.cursor_in_id else one.key,
        )
        for one in events
    )


class Evicted(Exception):
    """The events that follow a cursor have left the buffer."""


class Service:
    """A variant of the server overrides `resume_at`, `select` or `send`."""

    heartbeat = b": heartbeat\r\n\r\n"
    content_type = "text/event-stream; charset=utf-8"

    def __init__(self, buffer: int = DEFAULT_BUFFER) -> None:
        self.buffer = buffer
        self.threads: dict[str, Thread] = {}
        self.written: dict[str, Script] = {}
        self.assistants = golden_names()

    def script(self, assistant: Any) -> Script:
        if str(assistant) in self.written:
            return self.written[assistant]
        if assistant not in self.assistants:
            raise refuse(web.HTTPNotFound, unknown("assistant", str(assistant), self.assistants))
        return golden_script(assistant)

    def event_names(self, assistant: str) -> list[str]:
        return sorted({step.kind for step in self.script(assistant).events[0].steps})

    def thread(self, id: str) -> Thread:
        if id not in self.threads:
            self.threads[id] = Thread(id, self.buffer)
        return self.threads[id]

    def delete_thread(self, id: str) -> None:
        if thread := self.threads.pop(id, None):
            thread.close()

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
        await response.write(_encoded(surface, events))

    async def whole(self, surface: Surface, id: str, seconds: float) -> list[bytes]:
        """What an uncut reader of the thread gets: a body, or a socket's messages."""
        thread = self.thread(id)
        if playing := [task for task in thread.tasks if not task.done()]:
            await asyncio.wait(playing, timeout=seconds)
        if surface.transport == "json":
            return [thread.result(run) for run in thread.runs.values()][:1]
        if surface.transport == "websocket":
            return [event.data for event in thread.events.events]
        logs = {
            "run-stream": [run.log for run in thread.runs.values()],
            "thread-stream": [thread.parts],
        }
        return [
            _encoded(surface, log.events) for log in logs.get(surface.name, [thread.events])[:1]
        ]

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
        response = web.StreamResponse(headers=headers)
        response.headers["Content-Type"] = self.content_type
        response.headers["Cache-Control"] = "no-store"
        response.headers["X-Accel-Buffering"] = "no"
        response.headers["Access-Control-Allow-Origin"] = "*"
        replayed = position < len(log.events)
        with suppress(ConnectionError):
            await response.prepare(request)
            async for batch in log.follow(position):
                if not batch:
                    await response.write(self.heartbeat)
                elif events := self.select(surface, wanted, batch, replayed):
                    await self.send(response, surface, events)
                replayed = False
        return response
