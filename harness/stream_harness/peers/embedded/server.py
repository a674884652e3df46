"""Puts the embedded server on a port."""

from typing import Self

from aiohttp import web

from stream_harness.model.errors import UsageError
from stream_harness.model.limits import MAX_EVENT_BYTES
from stream_harness.peers.embedded.event_routes import EventRoutes
from stream_harness.peers.embedded.plain_routes import PlainRoutes
from stream_harness.peers.embedded.run_routes import RunRoutes
from stream_harness.peers.embedded.service import Service


class EmbeddedServer:
    url: str

    def __init__(
        self, service: Service | None = None, host: str = "127.0.0.1", port: int = 0
    ) -> None:
        self.service = service or Service()
        self._address = host, port

    async def __aenter__(self) -> Self:
        app = web.Application(client_max_size=MAX_EVENT_BYTES)
        for routes in (EventRoutes, RunRoutes, PlainRoutes):
            app.add_routes(routes(self.service).routes())
        self._runner = web.AppRunner(
            app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1
        )
        await self._runner.setup()
        host, port = self._address
        try:
            await web.TCPSite(self._runner, host, port, backlog=4096).start()
        except OSError as error:
            await self._runner.cleanup()
            raise UsageError(f"cannot listen on {host}:{port}: {error.strerror}") from None
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *exception: object) -> None:
        for id in list(self.service.threads):
            self.service.delete_thread(id)
        await self._runner.cleanup()
