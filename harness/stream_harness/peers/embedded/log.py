"""A stream's history, which any number of readers can follow from any point."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

from stream_harness.protocols.base import Event

HEARTBEAT_SECONDS = 2.0


class EventLog:
    """Only the last `capacity` events can be replayed; a reader that keeps up misses none."""

    def __init__(self, capacity: int) -> None:
        self.events: list[Event] = []
        self.closed = False
        self._capacity = capacity
        self._after_cursor: dict[str | None, int] = {}
        self._changed = asyncio.Event()

    @property
    def oldest(self) -> int:
        return max(0, len(self.events) - self._capacity)

    def position_after(self, cursor: str) -> int | None:
        return self._after_cursor.get(cursor)

    def append(self, event: Event) -> None:
        self.events.append(event)
        self._after_cursor[event.cursor] = len(self.events)
        self._wake()

    def close(self) -> None:
        self.closed = True
        self._wake()

    def _wake(self) -> None:
        self._changed.set()
        self._changed.clear()

    async def follow(self, position: int) -> AsyncIterator[list[Event]]:
        """Batches of events until the log closes. An empty batch says that it has been idle."""
        while position < len(self.events) or not self.closed:
            if position >= len(self.events):
                with suppress(TimeoutError):
                    async with asyncio.timeout(HEARTBEAT_SECONDS):
                        await self._changed.wait()
            batch, position = self.events[position:], max(position, len(self.events))
            if batch or not self.closed:
                yield batch
