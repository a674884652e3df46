"""The reverse proxy."""

import asyncio
from collections.abc import Callable, Sequence
from ssl import SSLContext
from typing import Self

from stream_harness.faults.aiming import Schedule
from stream_harness.faults.base import Armed
from stream_harness.faults.breaks import Cut
from stream_harness.faults.schedule import build_fault
from stream_harness.model.addresses import listener_on
from stream_harness.model.trace import FaultSpec, Recorder, Request
from stream_harness.protocols.registry import Profiles
from stream_harness.proxy.client import ClientLink
from stream_harness.proxy.exchange import ProxiedExchange
from stream_harness.proxy.listening import is_loopback
from stream_harness.proxy.site import ExtraFaults, Site
from stream_harness.proxy.upstream import Upstream

_BACKLOG = 4096
_LOOPBACK = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class Proxy:
    """Relays one listening port to an upstream, applies faults, and records what happened.

    `extra_faults` is asked about every request, and its answer is for that request alone.
    `hand_over` may name another proxy to relay, break and record a request in its place.
    """

    def __init__(
        self,
        upstream: Upstream,
        recorder: Recorder,
        faults: Sequence[FaultSpec] = (),
        *,
        reader: str = "",
        profiles: Profiles | None = None,
        extra_faults: ExtraFaults | None = None,
        breaks_sockets: bool = True,
        hand_over: Callable[[Request], "Proxy | None"] | None = None,
    ) -> None:
        self._schedule = Schedule()
        self._schedule.arm(faults)
        self._site = Site(
            upstream=upstream,
            recorder=recorder,
            schedule=self._schedule,
            profiles=profiles or Profiles(),
            reader=reader,
            extra_faults=extra_faults,
            breaks_sockets=breaks_sockets,
        )
        if hand_over:
            self._site.hand_over = lambda request: _site_of(hand_over(request))
        self._clients: set[ClientLink] = set()
        self._server: asyncio.Server | None = None
        # Stands for the upstream's whole URL, its path included. Set by `start`.
        self.url = ""

    async def start(
        self,
        host: str = "127.0.0.1",
        port: int = 0,
        ssl: SSLContext | None = None,
        *,
        any_host: bool = False,
    ) -> None:
        """`any_host` is for a port behind another proxy, which passes on its public name."""
        site = self._site
        # The loop would look the host up on a thread, which costs more than all the rest.
        listener = listener_on(host, port)
        address, port = listener.getsockname()[:2]
        # A stranger's page cannot make our certificate good for its name.
        site.checks_host = is_loopback(address) and not (ssl or any_host)
        self._server = await asyncio.get_running_loop().create_server(
            lambda: ClientLink(site, self._clients), sock=listener, ssl=ssl, backlog=_BACKLOG
        )
        # A certificate is for the name.
        name = _LOOPBACK.get(address, host if ssl else address)
        name = f"[{name}]" if ":" in name else name
        self.url = f"{'https' if ssl else 'http'}://{name}:{port}"

    def arm(self, *specs: FaultSpec) -> None:
        """Adds faults for the requests to come. Their indexes go on from those before."""
        self._schedule.arm(specs)

    def clear(self) -> None:
        """Disarms every fault, on live connections too. A stall under way goes on."""
        self._schedule.clear()

    @property
    def armed(self) -> Sequence[Armed]:
        return self._schedule.armed

    @property
    def unfired(self) -> list[int]:
        """The indexes of the armed faults that have never reached the wire."""
        return [armed.index for armed in self._schedule.armed if not armed.fired]

    def cut_live(self, how: str = "fin") -> int:
        """Cuts every response under way, as a fault with the next index. Returns how many."""
        spec = {"fault": "cut", "how": how}
        cut = build_fault(spec)
        assert isinstance(cut, Cut)
        armed = self._schedule.number(spec, cut)
        live = [
            exchange
            for exchange in (client.exchange for client in self._clients)
            if isinstance(exchange, ProxiedExchange) and self._can_cut(exchange)
        ]
        for exchange in live:
            exchange.guard(exchange.cut_now, armed, cut)
        return len(live)

    def _can_cut(self, exchange: ProxiedExchange) -> bool:
        if exchange.head.websocket and not self._site.breaks_sockets:
            return False
        return exchange.begun and not exchange.closing

    def shut_handed_to(self, other: "Proxy") -> None:
        """Closes the connections whose present request `other` has taken."""
        for client in list(self._clients):
            if isinstance(client.exchange, ProxiedExchange) and client.exchange.site is other._site:
                client.shut()

    async def close(self) -> None:
        self._site.closed = True
        if self._server:
            self._server.close()
        clients = list(self._clients)
        for client in clients:
            client.shut()
        if clients:
            # Transports close their sockets on the loop's next turn.
            await asyncio.sleep(0)

    async def __aenter__(self) -> Self:
        if self._server is None:
            await self.start()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()


def _site_of(proxy: Proxy | None) -> Site | None:
    return proxy._site if proxy else None
