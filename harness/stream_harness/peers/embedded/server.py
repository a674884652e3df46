"""Puts routes on a port: the embedded server's, or a recorded incident's."""

import logging
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

from aiohttp import web

from stream_harness.model.errors import UsageError
from stream_harness.model.limits import MAX_EVENT_BYTES
from stream_harness.peers.embedded.declared_routes import DeclaredRoutes
from stream_harness.peers.embedded.event_routes import EventRoutes
from stream_harness.peers.embedded.plain_routes import PlainRoutes
from stream_harness.peers.embedded.run_routes import RunRoutes
from stream_harness.peers.embedded.service import Service
from stream_harness.protocols.registry import Profiles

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
        try:
            await web.TCPSite(runner, host, port, backlog=4096).start()
        except OSError as error:
            raise UsageError(f"cannot listen on {host}:{port}: {error.strerror}") from None
        yield f"http://{f'[{host}]' if ':' in host else host}:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


@asynccontextmanager
async def embedded_server(
    service: Service | None = None,
    host: str = "127.0.0.1",
    port: int = 0,
    profiles: Profiles | None = None,
) -> AsyncIterator[str]:
    """Yields the URL."""
    service = service or Service()
    groups = (
        EventRoutes(service),
        RunRoutes(service),
        PlainRoutes(service),
        DeclaredRoutes(service, profiles or Profiles()),
    )
    async with listening((one for group in groups for one in group.routes()), host, port) as url:
        try:
            yield url
        finally:
            for id in list(service.threads):
                service.delete_thread(id)
