"""Keeps a client running through its crashes, and narrows down which case causes them."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from stream_harness.engine import clock
from stream_harness.engine.client.client_clock import ClientClock
from stream_harness.peers.drivers.protocol import Driver

MOST_CASES = 800
# How many cases share a process after one crash of their process, and after two.
_CASES_AFTER_A_CRASH = (8, 1)


class ClientProcess:
    """A place for so many cases at once, whose driver is replaced when it has crashed."""

    def __init__(self, original: Driver, room: int, uses_original: bool = False) -> None:
        self.clock: ClientClock | None = None
        self._original, self._uses_original = original, uses_original
        self._room = asyncio.Semaphore(room)
        self._starting = asyncio.Lock()
        self._exits = AsyncExitStack()

    @asynccontextmanager
    async def place(self) -> AsyncIterator[ClientClock]:
        """Yields the clock of a driver that has room for one more case."""
        async with self._room:
            yield await self.running()

    async def running(self) -> ClientClock:
        async with self._starting:
            if self.clock is None or self.clock.driver.crash:
                await self.close()
                driver = self._original
                if driver.crash or not self._uses_original:
                    driver = await self._exits.enter_async_context(driver.another())
                self.clock = await self._exits.enter_async_context(ClientClock(driver))
            return self.clock

    async def next_tick(self) -> None:
        """Until a driver is running, our own clock stands in."""
        if self.clock and not self.clock.driver.crash:
            await self.clock.next_tick()
        else:
            await clock.sleep(clock.TICK)

    async def close(self) -> None:
        await self._exits.aclose()


class ClientProcesses:
    """Each starts when it is first needed."""

    def __init__(self, driver: Driver, exits: AsyncExitStack) -> None:
        self.main = ClientProcess(driver, MOST_CASES, uses_original=True)
        # For the reruns of a large gate. The main one is then so busy that its clock runs slow.
        self.spare = ClientProcess(driver, MOST_CASES)
        self.after_a_crash = [ClientProcess(driver, room) for room in _CASES_AFTER_A_CRASH]
        for process in (self.main, self.spare, *self.after_a_crash):
            exits.push_async_callback(process.close)
