"""A clock that stands still while our event loop is not running.

A timeout on the wall clock blames a peer for the time in which we were stopped, short of CPU or
busy with something else. Every wait for a peer is counted on this clock instead.
"""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from itertools import takewhile
from time import monotonic
from weakref import WeakKeyDictionary

from stream_harness.model.trace import Paused, Recorder

TICK = 0.02
# Timers are this late even on an idle machine.
_USUAL_LATENESS = 0.005
_SHORTEST_RECORDED_PAUSE = 0.02
_PAUSES_KEPT = 10_000


class LoopClock:
    """Sets a timer for every tick. However late the timer fires, only one tick has passed."""

    def __init__(self) -> None:
        self._counted = 0.0
        self._last_tick = monotonic()
        # The wall-clock end and the length of each pause, newest first.
        self._pauses: deque[tuple[float, float]] = deque(maxlen=_PAUSES_KEPT)
        asyncio.get_running_loop().call_later(TICK, self._tick)

    def now(self) -> float:
        return self._counted + min(monotonic() - self._last_tick, TICK + _USUAL_LATENESS)

    def pauses_since(self, moment: float) -> list[tuple[float, float]]:
        # The timer that would tell of the latest pause may not have fired yet.
        self._count()
        return list(takewhile(lambda pause: pause[0] > moment, self._pauses))[::-1]

    def _tick(self) -> None:
        self._count()
        asyncio.get_running_loop().call_later(TICK, self._tick)

    def _count(self) -> None:
        self._counted, wall = self.now(), monotonic()
        lateness = wall - self._last_tick - TICK
        if lateness >= _SHORTEST_RECORDED_PAUSE:
            self._pauses.appendleft((wall, lateness))
        self._last_tick = wall


_clocks: WeakKeyDictionary[asyncio.AbstractEventLoop, LoopClock] = WeakKeyDictionary()


def _clock() -> LoopClock:
    loop = asyncio.get_running_loop()
    if loop not in _clocks:
        _clocks[loop] = LoopClock()
    return _clocks[loop]


def now() -> float:
    """Seconds in which this loop has run. Only the difference of two readings means anything."""
    return _clock().now()


async def sleep(seconds: float) -> None:
    deadline = now() + seconds
    while (left := deadline - now()) > 0:
        await asyncio.sleep(max(left, _USUAL_LATENESS))


async def wait_until(condition: Callable[[], object], seconds: float) -> bool:
    """Waits until `condition` holds, for at most `seconds`. Returns whether it does."""
    deadline = now() + seconds
    while not condition():
        if now() >= deadline:
            return False
        await asyncio.sleep(TICK)
    return True


@asynccontextmanager
async def timeout(seconds: float) -> AsyncIterator[None]:
    """Like `asyncio.timeout`, on this clock."""
    loop, deadline = asyncio.get_running_loop(), now() + seconds
    timer: asyncio.TimerHandle

    def check() -> None:
        nonlocal timer
        if (left := deadline - now()) > 0:
            timer = loop.call_later(max(left, _USUAL_LATENESS), check)
        else:
            limit.reschedule(loop.time())

    async with asyncio.timeout(None) as limit:
        timer = loop.call_later(seconds, check)
        try:
            yield
        finally:
            timer.cancel()


def pauses(recorder: Recorder) -> list[Paused]:
    """Our pauses since the recorder began, to add to its trace before that is judged."""
    return [
        Paused(round(end - seconds - recorder.began, 6), round(seconds, 6))
        for end, seconds in _clock().pauses_since(recorder.began)
    ]
