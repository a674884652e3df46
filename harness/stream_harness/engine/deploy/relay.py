"""A plain TCP relay between a server and its store, which can be reset, stalled or shut."""

import asyncio
import socket
import struct
from contextlib import suppress
from typing import Self

from stream_harness.engine import clock
from stream_harness.engine.deploy.options import Store
from stream_harness.engine.deploy.ports import LOOPBACK, reserve_port
from stream_harness.model.errors import TargetError

_CONNECT_SECONDS = 15
_CHUNK_BYTES = 1 << 16
_LINGER_FOR_NO_TIME = struct.pack("ii", 1, 0)


class StoreRelay:
    def __init__(self, store: Store) -> None:
        self.store = store
        self._port = reserve_port(self)
        self.address = f"{LOOPBACK}:{self._port}"
        # Whether the server has ever connected. If not, it goes to its store some other way.
        self.was_used = False
        self._flowing = asyncio.Event()
        self._flowing.set()
        self._ends: set[asyncio.StreamWriter] = set()
        self._links: set[asyncio.Task[None]] = set()

    async def __aenter__(self) -> Self:
        name, host, port = self.store
        try:
            async with clock.timeout(_CONNECT_SECONDS):
                _, writer = await asyncio.open_connection(host, port)
        except OSError as error:
            cause = error.strerror or str(error) or "no answer"
            raise TargetError(f"cannot reach the store {name} at {host}:{port}: {cause}") from None
        writer.close()
        await self._listen()
        return self

    async def __aexit__(self, *exception: object) -> None:
        self._listener.close()
        self.reset()
        await asyncio.gather(*self._links, return_exceptions=True)

    def reset(self) -> None:
        """Resets every connection, as a store does that drops its clients."""
        for end in self._ends:
            with suppress(OSError):
                connection = end.get_extra_info("socket")
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _LINGER_FOR_NO_TIME)
            end.transport.abort()
        for link in self._links:
            link.cancel()

    async def stall(self, seconds: float) -> None:
        """Holds every byte back, in both directions, and loses none."""
        self._flowing.clear()
        try:
            await clock.sleep(seconds)
        finally:
            self._flowing.set()

    async def refuse(self, seconds: float) -> None:
        """Resets every connection and takes no new one, as a store does that restarts."""
        self._listener.close()
        self.reset()
        try:
            await clock.sleep(seconds)
        finally:
            await self._listen()

    async def _listen(self) -> None:
        try:
            self._listener = await asyncio.start_server(self._accept, LOOPBACK, self._port)
        except OSError as error:
            raise TargetError(f"the relay cannot listen on {self.address}: {error}") from None

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.was_used = True
        self._ends.add(writer)
        link = asyncio.create_task(self._link(reader, writer))
        self._links.add(link)
        link.add_done_callback(self._links.discard)
        link.add_done_callback(lambda link: self._close(writer))

    async def _link(
        self, from_server: asyncio.StreamReader, to_server: asyncio.StreamWriter
    ) -> None:
        try:
            from_store, to_store = await asyncio.open_connection(self.store.host, self.store.port)
        except OSError:
            return
        self._ends.add(to_store)
        try:
            await asyncio.gather(
                self._copy(from_server, to_store), self._copy(from_store, to_server)
            )
        finally:
            self._close(to_store)

    async def _copy(self, source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
        # uvloop raises RuntimeError for a write to a connection that has closed.
        try:
            while chunk := await source.read(_CHUNK_BYTES):
                await self._flowing.wait()
                sink.write(chunk)
                await sink.drain()
            await self._flowing.wait()
            sink.write_eof()
        except (OSError, RuntimeError):
            sink.transport.abort()

    def _close(self, end: asyncio.StreamWriter) -> None:
        self._ends.discard(end)
        end.close()
