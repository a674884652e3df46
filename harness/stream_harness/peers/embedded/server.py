"""Puts routes on a port: the embedded server's, or a recorded incident's."""

import logging
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager

from aiohttp import web

from stream_harness.model.addresses import listener_on
from stream_harness.model.limits import MAX_EVENT_BYTES
from stream_harness.peers.embedded.routes import Routes
from stream_harness.peers.embedded.service import Service, refuse
from stream_harness.protocols.base import load_part
from stream_harness.protocols.registry import Profiles

_BACKLOG = 4096
# uvloop accepts one connection for each descriptor in a turn, and a busy loop's turns are long.
_ACCEPTS_IN_A_TURN = 16
_LOG = logging.getLogger(__name__)
# Clients that vanish are what this server is for.
_LOG.addFilter(
    lambda record: not isinstance(record.exc_info and record.exc_info[1], ConnectionError)
)


@asynccontextmanager
async def listening(
    routes: Iterable[web.RouteDef], host: str = "127.0.0.1", port: int = 0
) -> AsyncIterator[str]:
    """Yields the URL."""
    app = web.Application(client_max_size=MAX_EVENT_BYTES)
    app.add_routes(routes)
    runner = web.AppRunner(
        app, access_log=None, logger=_LOG, handler_cancellation=True, shutdown_timeout=0.1
    )
    await runner.setup()
    try:
        with listener_on(host, port) as listener:
            for _ in range(_ACCEPTS_IN_A_TURN):
                await web.SockSite(runner, listener.dup(), backlog=_BACKLOG).start()
        yield f"http://{f'[{host}]' if ':' in host else host}:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


def routes_by_profile(service: Service) -> dict[str, Routes]:
    return {
        profile.name: service.shared(load_part(profile.routes))
        for profile in service.profiles
        if profile.routes
    }


def usual_paths(service: Service) -> dict[str, str]:
    """The path at which a client's base URL ends, for each profile."""
    routes = routes_by_profile(service)
    return {name: group.usual_path(service.profiles[name]) for name, group in routes.items()}


@asynccontextmanager
async def embedded_server(
    service: Service | None = None,
    host: str = "127.0.0.1",
    port: int = 0,
    profiles: Profiles | None = None,
    on_unmatched: Callable[[str], object] = lambda request: None,
) -> AsyncIterator[str]:
    """Yields the URL. `on_unmatched` gets the method and path of a request that is no profile's."""
    service = service or Service()
    service.profiles = profiles or service.profiles
    groups = list(dict.fromkeys(routes_by_profile(service).values()))

    async def elsewhere(incoming: web.Request) -> web.StreamResponse:
        for group in groups:
            if (response := await group.answer_anywhere(incoming)) is not None:
                return response
        request = f"{incoming.method} {incoming.rel_url.raw_path}"
        on_unmatched(request)
        hint = "The embedded server only streams: does the request ask for a stream?"
        raise refuse(web.HTTPNotFound, f"{request} matches no profile. {hint}")

    routes = [route for group in groups for route in group.routes()]
    async with listening([*routes, web.route("*", "/{path:.*}", elsewhere)], host, port) as url:
        try:
            yield url
        finally:
            service.close()
