"""What a protocol supplies so that the embedded server speaks it."""

from abc import ABC, abstractmethod
from typing import Any

from aiohttp import web

from stream_harness.model.trace import Request
from stream_harness.peers.embedded.service import Service
from stream_harness.protocols.base import Profile


class Routes(ABC):
    """Profiles that name the same class share one instance."""

    def __init__(self, service: Service) -> None:
        self.service = service

    @abstractmethod
    def routes(self) -> list[web.RouteDef]: ...

    async def answer_anywhere(self, incoming: web.Request) -> web.StreamResponse | None:
        """The answer to a request that no route matches, if it is of this protocol."""
        return None

    def usual_path(self, profile: Profile) -> str:
        """What follows the server's address in the URL that a client of this profile is given."""
        return ""

    def choices(self) -> str:
        """What else `serve` tells its user about these routes."""
        return ""


async def request_of(incoming: web.Request) -> Request:
    headers = {name.lower(): value for name, value in incoming.headers.items()}
    body = (await incoming.read()).decode(errors="replace")
    return Request(0, 0, incoming.method, incoming.raw_path, headers, body)


def json_reply(status: int, body: Any) -> web.Response:
    return web.Response(status=status) if body is None else web.json_response(body, status=status)
