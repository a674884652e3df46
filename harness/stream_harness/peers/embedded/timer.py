"""The time by which the embedded server plays its runs."""

import asyncio
from collections.abc import Awaitable
from time import monotonic

# A wait this short is not worth a turn of the loop.
_NEGLIGIBLE = 0.001
# At a slower pace, even a client on a busy machine keeps up.
BRISK_PACE = 0.1


class Timer:
    """Wall time. A client's gate puts the client's running time in its place."""

    def read(self) -> float:
        return monotonic()

    async def sleep_until(self, moment: float) -> None:
        if (left := moment - self.read()) > _NEGLIGIBLE:
            await asyncio.sleep(left)

    def for_pace(self, pace: float | None) -> "Timer":
        return Timer() if (pace or 0) > BRISK_PACE else self

    async def wait_for(self, awaited: Awaitable[object], seconds: float) -> None:
        """Waits for at most so long, and then cancels `awaited`."""
        tasks = [
            asyncio.ensure_future(awaited),
            asyncio.ensure_future(self.sleep_until(self.read() + seconds)),
        ]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
