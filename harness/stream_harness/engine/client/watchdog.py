"""Watches one case's trace as it grows, and decides when to stop waiting for the client."""

import asyncio
from collections.abc import Callable, Iterable
from typing import Any

from stream_harness.model.trace import Data, End, Message, Record, Recorder, Request, Response, Seen
from stream_harness.rules.client.retries import FLOOD_ATTEMPTS

DEADLINE = 35.0
SLOW_DEADLINE = 400.0
# How long a client may do nothing: with its connections up, after losing one, and after so many
# failed attempts that its waits have grown long.
_IDLE = 6.0
_IDLE_AFTER_A_LOSS = 10.0
_IDLE_WHEN_BACKING_OFF = 20.0


def timed_out(records: Iterable[Record]) -> bool:
    """Whether we stopped waiting for the client."""
    return any(type(one) is Seen and one.what == "timeout" for one in records)


class Watchdog:
    """`speed` is by how much the client's own waits are shortened."""

    def __init__(
        self,
        make_recorder: Callable[[Callable[[Record], object]], Recorder],
        arguments: dict[str, Any],
        slow: bool = False,
        grace: float = 0,
        length: float = 0,
    ) -> None:
        self.records: list[Record] = []
        self.recorder = make_recorder(self._note)
        self.broken = ""
        self.responsive = asyncio.Event()
        self.over = asyncio.Event()
        hurried = arguments.get("speed", 1) > 1
        self._deadline = length + grace + (SLOW_DEADLINE if slow else 4 if hurried else DEADLINE)
        own = grace + sum(arguments.get(name) or 0 for name in ("timeout", "pause", "delay"))
        self._idle = own + (SLOW_DEADLINE - 10 if slow else 1.5 if hurried else _IDLE)
        self._extra = None if hurried or slow else own
        # With its waits shortened, a client that keeps retrying is given time to stop or flood.
        self._per_attempt = 0.3 if hurried else 0
        self._losses = 0
        self._last_activity = 0.0
        self._unanswered_losses = 0
        self._requests = 0

    def _note(self, record: Record) -> None:
        self.records.append(record)
        if isinstance(record, Data):
            # A heartbeat is no sign of life from the client.
            if len(record.text) < 24 and record.text[:1] in ":\r\n" and record.text:
                return
        elif isinstance(record, Request):
            self._requests += 1
            self._unanswered_losses = 0
            if self._requests == FLOOD_ATTEMPTS + 20:
                self._stop(None)
        elif isinstance(record, End):
            if record.by == "proxy" or (record.by != "client" and record.how != "eof"):
                self._unanswered_losses += 1
                self._losses += 1
        elif not isinstance(record, Message | Response | Seen):
            return
        self._last_activity = record.t

    def report(self, what: Any, view: str, value: Any) -> None:
        if self.over.is_set():
            return
        self.responsive.set()
        if what == "broken":
            self.broken = str(value)
        else:
            self.recorder.add(Seen(self.recorder.now(), what, view, value))
        if what in ("end", "error", "broken"):
            self.over.set()

    def _stop(self, idle: float | None) -> None:
        if not self.over.is_set():
            self.over.set()
            self.responsive.set()
            self.records.append(Seen(self.recorder.now(), "timeout", "", {"idle": idle}))

    @property
    def _patience(self) -> float:
        if self._extra is None or not self._unanswered_losses:
            return self._idle
        return self._extra + (_IDLE_AFTER_A_LOSS if self._losses < 3 else _IDLE_WHEN_BACKING_OFF)

    async def wait(self) -> None:
        began = self._last_activity = self.recorder.now()
        while not self.over.is_set():
            now = self.recorder.now()
            idle = now - self._last_activity
            if idle >= self._patience:
                self._stop(round(idle, 1))
            elif now - began >= self._deadline + self._requests * self._per_attempt:
                self._stop(None)
            else:
                try:
                    async with asyncio.timeout(0.5):
                        await self.over.wait()
                except TimeoutError:
                    continue
