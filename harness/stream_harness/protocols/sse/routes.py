"""Plain event streams. Each URL is one stream, which starts when it is first asked for.

They carry the events of the LangGraph samples, which a plain client takes for mere data.
"""

from collections.abc import AsyncIterator

from aiohttp import web

from stream_harness.model.jsonvalue import parse
from stream_harness.peers.embedded.routes import Routes
from stream_harness.peers.embedded.timer import Timer
from stream_harness.protocols.base import Event, Profile
from stream_harness.protocols.langgraph.embedded.scripts import DEFAULT_ASSISTANT, Turn
from stream_harness.protocols.langgraph.embedded.threads import EmbeddedThreads, pace_in, play
from stream_harness.protocols.sse.surface import SSE

LAST_EVENT = "end"


def feed_path(sample: str, playback: str) -> str:
    return f"/sse/{sample}?stream={playback}"


class PlainRoutes(Routes):
    def routes(self) -> list[web.RouteDef]:
        return [web.get("/sse/{sample}", self.stream)]

    def usual_path(self, profile: Profile) -> str:
        return f"/sse/{DEFAULT_ASSISTANT}"

    async def stream(self, request: web.Request) -> web.StreamResponse:
        playback = self.service.playback(request.query.get("stream", request.path_qs))
        log = playback.latest or playback.start(self._events_for(request, playback.timer))
        position = self.service.start_of(log, request.headers.get("Last-Event-ID") or None)
        if log.closed and position >= len(log.events):
            # The standard's way to tell a client not to come back.
            return web.Response(status=204, headers={"Access-Control-Allow-Origin": "*"})
        return await self.service.stream(request, SSE.surfaces[0], log, position)

    def _events_for(self, request: web.Request, timer: Timer) -> AsyncIterator[Event]:
        script = self.service.shared(EmbeddedThreads).script(request.match_info["sample"])
        pace = pace_in({"pace": parse(request.query.get("pace"))})
        return _numbered(script.events[0], pace, timer)


async def _numbered(turn: Turn, pace: float | None, timer: Timer) -> AsyncIterator[Event]:
    number = 0
    async for event in play(turn.steps, b"00000000", pace, timer):
        number += 1
        # "message" is the name of an event that has none.
        name = "" if event.kind == "message" else event.kind
        yield Event(name, event.data, event.content, key=str(number), cursor=str(number))
    yield Event(LAST_EVENT, b"{}", b"{}", key=str(number + 1), cursor=str(number + 1))
