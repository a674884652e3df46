"""All of LangGraph's routes."""

from aiohttp import web

from stream_harness.peers.embedded.routes import Routes
from stream_harness.protocols.langgraph.embedded.event_routes import EventRoutes
from stream_harness.protocols.langgraph.embedded.run_routes import RunRoutes
from stream_harness.protocols.langgraph.embedded.scripts import golden_names


class LangGraphRoutes(Routes):
    def routes(self) -> list[web.RouteDef]:
        return EventRoutes(self.service).routes() + RunRoutes(self.service).routes()

    def choices(self) -> str:
        return f"Assistants: {', '.join(golden_names())}"
