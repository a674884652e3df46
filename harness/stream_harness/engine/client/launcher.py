"""Starts cases as fast as the machine takes them, and no faster."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from heapq import heappop, heappush
from itertools import count
from math import inf

from stream_harness.engine.client.processes import ClientProcess

# The highest priority starts first. In between, a case has a priority of its own.
URGENT = inf
ALONE = -inf

# A case counts as starting until its client first answers, or for so many ticks.
_STARTING_AT_ONCE = 24
_STARTING_TICKS = 8
# While a ping takes longer, only one case starts for each ping.
_TOLERATED_LAG = 0.08


class Launcher:
    def __init__(self, process: ClientProcess, most_open: int) -> None:
        self.process = process
        self._open = asyncio.Semaphore(most_open)
        self._waiting: list[tuple[float, int, asyncio.Future[None]]] = []
        self._numbers = count()
        self._starting: set[asyncio.Future[None]] = set()
        self._changed = asyncio.Event()
        self._admitting: asyncio.Task[None] | None = None

    @asynccontextmanager
    async def turn(self, priority: float) -> AsyncIterator[Callable[[], None]]:
        """Waits for a case's turn. Yields what to call once its client has answered."""
        turn: asyncio.Future[None] = asyncio.Future()

        def started() -> None:
            self._starting.discard(turn)
            self._changed.set()

        heappush(self._waiting, (-priority, next(self._numbers), turn))
        self._changed.set()
        if self._admitting is None or self._admitting.done():
            self._admitting = asyncio.create_task(self._admit_all())
        try:
            await turn
            async with self._open:
                overdue = asyncio.create_task(self._ticks(_STARTING_TICKS))
                overdue.add_done_callback(lambda task: started())
                try:
                    yield started
                finally:
                    overdue.cancel()
        finally:
            started()

    async def _admit_all(self) -> None:
        while self._waiting:
            alone = -self._waiting[0][0] == ALONE
            if len(self._starting) >= (1 if alone else _STARTING_AT_ONCE):
                self._changed.clear()
                await self._changed.wait()
                continue
            clock = self.process.clock
            if alone or (clock and clock.lag > _TOLERATED_LAG):
                await self._ticks(1)
            *_, turn = heappop(self._waiting)
            if not turn.cancelled():
                self._starting.add(turn)
                turn.set_result(None)

    async def _ticks(self, number: int) -> None:
        for _ in range(number):
            await self.process.next_tick()
