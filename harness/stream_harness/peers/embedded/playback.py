"""The streams that one caller of the embedded server has started."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Iterable

from stream_harness.peers.embedded.log import EventLog
from stream_harness.peers.embedded.timer import Timer
from stream_harness.protocols.base import Event

_LONGEST_PLAY_SECONDS = 10


class Playback:
    def __init__(self, capacity: int) -> None:
        # By the streams' names, the oldest first.
        self.logs: dict[str, EventLog] = {}
        self.timer = Timer()
        self._capacity = capacity
        self._tasks: list[asyncio.Task[None]] = []

    @property
    def latest(self) -> EventLog | None:
        return next(reversed(self.logs.values()), None)

    def start(
        self, events: Iterable[Event] | AsyncIterable[Event], pace: float = 0, name: str = ""
    ) -> EventLog:
        """Plays the events into a new log, `pace` seconds apart, whether or not anyone reads."""
        self.logs.pop(name, None)
        log = self.logs[name] = EventLog(self._capacity)
        source = events if isinstance(events, AsyncIterable) else self._paced(events, pace)
        self._tasks.append(asyncio.create_task(_fill(log, source)))
        return log

    async def whole(self) -> list[Event]:
        """The events of the latest stream, once it has been played to its end."""
        await until_played(self._tasks, self.timer)
        return self.latest.events if self.latest else []

    def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        for log in self.logs.values():
            log.close()

    async def _paced(self, events: Iterable[Event], pace: float) -> AsyncIterator[Event]:
        timer = self.timer.for_pace(pace)
        for event in events:
            yield event
            if pace:
                await timer.sleep_until(timer.read() + pace)


async def until_played(tasks: Iterable[asyncio.Task[None]], timer: Timer) -> None:
    if playing := [task for task in tasks if not task.done()]:
        await timer.wait_for(asyncio.wait(playing), _LONGEST_PLAY_SECONDS)


async def _fill(log: EventLog, events: AsyncIterable[Event]) -> None:
    async for event in events:
        log.append(event)
    log.close()
