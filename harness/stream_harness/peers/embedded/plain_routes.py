"""Plain event streams. Each URL is one stream, which starts when it is first asked for."""

import asyncio

from aiohttp import web

from stream_harness.model.jsonvalue import parse
from stream_harness.peers.embedded.log import EventLog
from stream_harness.peers.embedded.scripts import Turn
from stream_harness.peers.embedded.service import Service
from stream_harness.peers.embedded.threads import pace_in, play
from stream_harness.protocols.base import Event
from stream_harness.protocols.sse.surface import SSE

LAST_EVENT = "end"


class PlainRoutes:
    def __init__(self, service: Service) -> None:
        self.service = service

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/sse/{assistant}", self.stream)]

    async def stream(self, request: web.Request) -> web.StreamResponse:
        script = self.service.script(request.match_info["assistant"])
        name = request.query.get("stream", request.path_qs)
        thread = self.service.thread(name)
        if not thread.tasks:
            pace = pace_in({"pace": parse(request.query.get("pace"))})
            thread.tasks.append(asyncio.create_task(_fill(thread.events, script.events[0], pace)))
        log = thread.events
        position = self.service.start_of(log, request.headers.get("Last-Event-ID") or None)
        if log.closed and position >= len(log.events):
            # The standard's way to tell a client not to come back.
            return web.Response(status=204, headers={"Access-Control-Allow-Origin": "*"})
        return await self.service.stream(request, SSE.surfaces[0], log, position)


async def _fill(log: EventLog, turn: Turn, pace: float | None) -> None:
    def append(event: Event) -> None:
        # "message" is the name of an event that has none.
        event.kind = "" if event.kind == "message" else event.kind
        event.key = event.cursor = str(len(log.events) + 1)
        log.append(event)

    async for event in play(turn, b"00000000", pace):
        append(event)
    append(Event(LAST_EVENT, b"{}", b"{}"))
    log.close()
