"""The two sockets of an exchange."""

import asyncio
import socket
import struct
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from typing import Any, Protocol, cast

from stream_harness.model.trace import Ending
from stream_harness.proxy.journal import Party
from stream_harness.wire.http import RequestPart

_NO_LINGER = struct.pack("ii", 1, 0)


class LinkUser(Protocol):
    """What a socket tells the exchange that is using it."""

    request_complete: bool
    responded: bool

    def from_client(self, data: bytes) -> None: ...

    def request_end(self) -> None: ...

    def connected(self, link: "UpstreamLink") -> None: ...

    def from_upstream(self, data: bytes) -> None: ...

    def upstream_lost(self, error: Exception | None) -> None: ...

    def regulate(self) -> None: ...

    def resume(self) -> None: ...

    def later(self, seconds: float, step: Callable[[], object]) -> None: ...

    def guard(self, step: Callable[..., object], *arguments: Any) -> None: ...

    def abandon(self, by: Party, how: Ending, detail: str = "") -> None: ...

    def crash(self, error: Exception) -> None: ...


class Link(asyncio.Protocol):
    transport: asyncio.Transport
    exchange: LinkUser | None = None
    # Whether the peer is behind with its reading.
    blocked = False
    _reading = True

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def pause_writing(self) -> None:
        self.blocked = True
        if self.exchange:
            self.exchange.regulate()

    def resume_writing(self) -> None:
        self.blocked = False
        if self.exchange:
            # Not at once: asyncio may lose a close made from inside this callback.
            self.exchange.later(0, self.exchange.resume)

    def write(self, data: bytes) -> None:
        if not self.transport.is_closing():
            self.transport.write(data)

    def read(self, wanted: bool) -> None:
        if wanted != self._reading and not self.transport.is_closing():
            self._reading = wanted
            if wanted:
                self.transport.resume_reading()
            else:
                self.transport.pause_reading()

    def reset(self) -> None:
        if not self.transport.is_closing():
            sock = self.transport.get_extra_info("socket")
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _NO_LINGER)
            self.transport.abort()


class UpstreamLink(Link):
    idle_since = 0.0

    def __init__(self, exchange: LinkUser) -> None:
        self._first = exchange

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        exchange = self._first
        del self._first
        exchange.guard(exchange.connected, self)

    def data_received(self, data: bytes) -> None:
        if not (exchange := self.exchange):
            self.transport.abort()
            return
        try:
            exchange.from_upstream(data)
        except Exception as error:
            exchange.crash(error)

    def connection_lost(self, exc: Exception | None) -> None:
        if exchange := self.exchange:
            exchange.guard(exchange.upstream_lost, exc)


class DownstreamLink(Link, ABC):
    """The client's socket, which outlasts each of its exchanges."""

    def __init__(self) -> None:
        # Parts of requests that were sent before their turn.
        self.waiting: deque[RequestPart] = deque()
        # The last exchange's connection to the upstream, if it can carry another.
        self.spare: UpstreamLink | None = None

    @abstractmethod
    def advance(self) -> None:
        """Hands on the parts that have come, as far as the exchange under way allows."""
