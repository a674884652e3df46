"""The two sockets of an exchange."""

import asyncio
import socket
import struct
from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:
    from stream_harness.proxy.exchange import ProxiedExchange

_NO_LINGER = struct.pack("ii", 1, 0)


class Link(asyncio.Protocol):
    transport: asyncio.Transport
    exchange: "ProxiedExchange | None" = None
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

    def __init__(self, exchange: "ProxiedExchange") -> None:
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
