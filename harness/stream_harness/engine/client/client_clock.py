"""The time in which both we and the client were running, which alone counts against the client."""

import asyncio
from collections import deque
from itertools import takewhile
from time import monotonic
from typing import Self

from stream_harness.engine import clock
from stream_harness.model.trace import Paused, Recorder
from stream_harness.peers.drivers.protocol import Driver
from stream_harness.peers.embedded.timer import Timer

_TICK = 0.05
# A ping takes this long even on an idle machine.
_USUAL_LAG = 0.005
_SHORTEST_RECORDED_PAUSE = 0.05
_PAUSES_KEPT = 10_000


class ClientClock(Timer):
    """Moves on by one tick each time that the driver has answered a ping."""

    def __init__(self, driver: Driver) -> None:
        self.driver = driver
        self.now = 0.0
        self._last_tick = monotonic()
        self._last_lag = 0.0
        self._pinged: float | None = None
        self._ticked = asyncio.Event()
        self._is_closed = False
        # The wall-clock end and the length of each slow ping, newest first.
        self._pauses: deque[tuple[float, float]] = deque(maxlen=_PAUSES_KEPT)

    async def __aenter__(self) -> Self:
        self._ticking = asyncio.create_task(self._keep_ticking())
        return self

    async def __aexit__(self, *exception: object) -> None:
        self._ticking.cancel()
        self._is_closed = True
        self._ticked.set()

    @property
    def lag(self) -> float:
        """How long the latest ping took, or the present one has taken."""
        return max(self._last_lag, monotonic() - self._pinged if self._pinged else 0)

    async def next_tick(self) -> None:
        await self._ticked.wait()

    def read(self) -> float:
        """Like `now`, but it also runs between two ticks."""
        return self.now + min(monotonic() - self._last_tick, _TICK)

    async def sleep_until(self, moment: float) -> None:
        # Once its driver is gone, no case is left to wait for.
        while moment > self.now + _TICK and not self._is_closed:
            await self.next_tick()
        if not self._is_closed:
            await super().sleep_until(moment)

    def pauses(self, recorder: Recorder) -> list[Paused]:
        """The client's pauses since the recorder began, and ours."""
        slow = list(takewhile(lambda pause: pause[0] > recorder.began, self._pauses))
        if self._pinged and (waited := monotonic() - self._pinged) >= _SHORTEST_RECORDED_PAUSE:
            slow.append((monotonic(), waited))
        theirs = [
            Paused(round(end - seconds - recorder.began, 6), round(seconds, 6), "client")
            for end, seconds in slow
        ]
        return sorted(theirs + clock.pauses(recorder), key=lambda pause: pause.t)

    async def _keep_ticking(self) -> None:
        while True:
            await clock.sleep(_TICK)
            self._pinged = monotonic()
            await self.driver.ping()
            self._last_lag, self._pinged = monotonic() - self._pinged, None
            if self._last_lag >= _SHORTEST_RECORDED_PAUSE:
                self._pauses.appendleft((monotonic(), self._last_lag))
            self.now += _TICK + min(self._last_lag, _USUAL_LAG)
            self._last_tick = monotonic()
            self._ticked.set()
            self._ticked = asyncio.Event()
