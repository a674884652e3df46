"""A plain TCP relay between a server and its store, which can be reset, stalled or shut."""

import asyncio
import socket
import struct
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from stream_harness.engine import clock
from stream_harness.engine.deploy.options import Store
from stream_harness.engine.deploy.ports import LOOPBACK, reserve_port
from stream_harness.model.errors import TargetError

_CONNECT_SECONDS = 15
_CHUNK_BYTES = 1 << 16
_LINGER_FOR_NO_TIME = struct.pack("ii", 1, 0)


@dataclass(eq=False)
class _Link:
    """One connection of the server, and ours to the store for it."""

    ends: list[asyncio.StreamWriter]
    # How often the store has sent something since the server last did.
    unanswered: int = 0

    @property
    def only_listens(self) -> bool:
        """A subscriber gets more than the one answer to what it last said."""
        return self.unanswered > 1


class StoreRelay:
    def __init__(self, store: Store) -> None:
        self.store = store
        self._port = reserve_port(self)
        self.address = f"{LOOPBACK}:{self._port}"
        # Whether the server has ever connected. If not, it goes to its store some other way.
        self.was_used = False
        self._flowing = asyncio.Event()
        self._flowing.set()
        self._links: dict[_Link, asyncio.Task[None]] = {}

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
        await asyncio.gather(*self._links.values(), return_exceptions=True)

    def reset(self, only_listeners: bool = False) -> None:
        """Resets the connections, as a store does that drops its clients.

        With `only_listeners` it spares the others, unless there is no listener.
        """
        listeners = [link for link in self._links if only_listeners and link.only_listens]
        for link in listeners or self._links:
            for end in link.ends:
                _reset(end)
            self._links[link].cancel()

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
        link = _Link([writer])
        task = self._links[link] = asyncio.create_task(self._relay(link, reader, writer))
        task.add_done_callback(lambda task: self._close(link))

    async def _relay(
        self, link: _Link, from_server: asyncio.StreamReader, to_server: asyncio.StreamWriter
    ) -> None:
        try:
            from_store, to_store = await asyncio.open_connection(self.store.host, self.store.port)
        except OSError:
            return
        link.ends.append(to_store)
        await asyncio.gather(
            self._copy(link, from_server, to_store, is_from_store=False),
            self._copy(link, from_store, to_server, is_from_store=True),
        )

    async def _copy(
        self,
        link: _Link,
        source: asyncio.StreamReader,
        sink: asyncio.StreamWriter,
        is_from_store: bool,
    ) -> None:
        # uvloop raises RuntimeError for a write to a connection that has closed.
        try:
            while chunk := await source.read(_CHUNK_BYTES):
                link.unanswered = link.unanswered + 1 if is_from_store else 0
                await self._flowing.wait()
                sink.write(chunk)
                await sink.drain()
            await self._flowing.wait()
            sink.write_eof()
        except (OSError, RuntimeError):
            sink.transport.abort()

    def _close(self, link: _Link) -> None:
        del self._links[link]
        for end in link.ends:
            end.close()


def _reset(end: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        connection = end.get_extra_info("socket")
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _LINGER_FOR_NO_TIME)
    end.transport.abort()
