"""The provider that we play behind a gateway: one port, and a proxy of its own for each case."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from stream_harness.engine.gateway.marks import mark_in
from stream_harness.engine.target import Target
from stream_harness.model.addresses import host_and_port
from stream_harness.model.trace import Recorder, Request
from stream_harness.protocols.base import Surface
from stream_harness.proxy.server import Proxy
from stream_harness.proxy.upstream import Upstream


class OneStream(Upstream):
    """For a protocol with no paths of its own, where any path stands for the stream."""

    def target(self, url: str) -> str:
        return super().target("/")


class Provider:
    """A request that is no case's, such as a health check, gets the embedded server's answer."""

    def __init__(self, target: Target, surface: Surface) -> None:
        self.address = target.settings.listen or ""
        # The last request that came and could not be served as a case's, for saying why.
        self.stray: Request | None = None
        self._surface = surface
        self._cases: dict[str, Proxy] = {}
        self._port = Proxy(
            target.upstream,
            Recorder(lambda record: None),
            profiles=target.profiles,
            hand_over=self._proxy_for,
        )

    @property
    def is_listening(self) -> bool:
        return bool(self._port.url)

    async def start(self) -> None:
        await self._port.start(*host_and_port(self.address), any_host=True)

    async def close(self) -> None:
        await self._port.close()

    @asynccontextmanager
    async def serving(self, mark: str, proxy: Proxy) -> AsyncIterator[None]:
        """`proxy` listens nowhere. It takes the requests that carry the mark."""
        self._cases[mark] = proxy
        try:
            yield
        finally:
            del self._cases[mark]
            self._port.shut_handed_to(proxy)

    def _proxy_for(self, request: Request) -> Proxy | None:
        if request.method == "OPTIONS":
            return None
        proxy = self._cases.get(mark_in(request))
        if proxy and (self._surface.known_by_url or self._surface.claims(request)):
            return proxy
        if proxy or not (self.stray and mark_in(self.stray)):
            self.stray = request
        return None
