"""Watches one case's trace as it grows, and decides when to stop waiting for the client."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress
from time import time
from typing import Any

from stream_harness.engine.client.client_clock import ClientClock
from stream_harness.model.trace import (
    Data,
    End,
    Message,
    Record,
    Recorder,
    Request,
    Response,
    Seen,
    Waited,
)
from stream_harness.peers.drivers.protocol import FINAL_REPORTS
from stream_harness.rules.client.retries import FLOOD_ATTEMPTS
from stream_harness.rules.client.waits import LONGEST_SLEEP

DEADLINE = 35.0
SLOW_DEADLINE = 400.0
# How long a client may do nothing: with its connections up, after losing one, and after so many
# failed attempts that its waits have grown long.
_IDLE = 6.0
_IDLE_AFTER_A_LOSS = 10.0
_IDLE_WHEN_BACKING_OFF = 20.0
_LOSSES_TO_BACK_OFF = 3
_IDLE_WHEN_SLOW = SLOW_DEADLINE - 10
# Enough, if its driver says that the case has nothing left to run.
_IDLE_WITH_NOTHING_TO_RUN = 1.0
# For a driver that shortens the client's waits, but does not report them.
_BLIND_DEADLINE = 4.0
_BLIND_IDLE = 1.5
# Each attempt puts the deadline off, so that a client that keeps retrying stops or floods.
_TIME_FOR_AN_ATTEMPT = 0.05
_TIME_FOR_A_HURRIED_ATTEMPT = 0.3
_MOST_REQUESTS = FLOOD_ATTEMPTS + 20
_LONGEST_HEARTBEAT = 24
# How long a client has to close its connections, once its call is over.
_TIME_TO_HANG_UP = 2.0
# For a run that need not show whether the client leaves one open.
BRIEF_TIME_TO_HANG_UP = 0.25
_POLL = 0.25


def timed_out(records: Iterable[Record]) -> bool:
    """Whether we stopped waiting for the client."""
    return any(type(record) is Seen and record.what == "timeout" for record in records)


def has_ended(records: Iterable[Record]) -> bool:
    """Whether the call finished, and did not raise."""
    return any(type(record) is Seen and record.what == "end" for record in records)


def was_cut_short(records: Iterable[Record]) -> bool:
    """Whether the client was still at work when we stopped waiting for it."""
    return any(
        type(record) is Seen and record.what == "timeout" and not record.value["idle"]
        for record in records
    )


class Watchdog:
    """All its times are on the client's clock.

    `grace` is the longest that the server may be silent, and `length` how long its stream lasts.
    """

    def __init__(
        self,
        make_recorder: Callable[[Callable[[Record], object]], Recorder],
        clock: ClientClock,
        arguments: dict[str, Any],
        *,
        reports_waits: bool,
        slow: bool = False,
        grace: float = 0,
        length: float = 0,
    ) -> None:
        self.records: list[Record] = []
        self.recorder = make_recorder(self._note)
        self.clock = clock
        self.broken = ""
        self.responsive = asyncio.Event()
        self.over = asyncio.Event()
        self._speed = arguments.get("speed", 1)
        self._slow = slow
        self._blind = self._speed > 1 and not reports_waits
        self._grace = grace + sum(arguments.get(key) or 0 for key in ("timeout", "pause", "delay"))
        self._length = length + grace
        self._last_activity = 0.0
        self._sleep = 0.0
        self._losses = 0
        self._awaits_a_retry = False
        self._requests = 0
        self._most_requests = arguments.get("most_requests", _MOST_REQUESTS)
        self._time_to_hang_up = arguments.get("time_to_hang_up", _TIME_TO_HANG_UP)
        self._unended: set[int] = set()
        self._warnings_since_request: set[str] = set()

    def _note(self, record: Record) -> None:
        self.records.append(record)
        if isinstance(record, Data):
            if _is_heartbeat(record):
                return
        elif isinstance(record, Request):
            self._requests += 1
            self._warnings_since_request.clear()
            self._unended.add(record.conn)
            self._awaits_a_retry, self._sleep = False, 0
            if self._requests == self._most_requests:
                self._stop(None)
        elif isinstance(record, End):
            self._unended.discard(record.conn)
            if record.by == "proxy" or (record.by != "client" and record.how != "eof"):
                self._awaits_a_retry = True
                self._losses += 1
        elif isinstance(record, Seen) and record.what == "warning":
            # A client that fails before each request is sent says the same for ever.
            if str(record.value) in self._warnings_since_request:
                return
            self._warnings_since_request.add(str(record.value))
        elif not isinstance(record, Message | Response | Seen):
            return
        self._last_activity = self.clock.now

    def report(self, what: Any, view: str, value: Any) -> None:
        if self.over.is_set():
            return
        if what == "idle":
            if not self._slow and self._idle >= self._grace + _IDLE_WITH_NOTHING_TO_RUN:
                self._stop(self._idle)
            return
        self.responsive.set()
        if what == "wait":
            self._note_wait(*value)
        elif what == "broken":
            self.broken = str(value)
        elif what == "hook":
            self.recorder.add(Seen(self.recorder.now(), "warning", "hook", value))
        else:
            self.recorder.add(Seen(self.recorder.now(), what, view, value))
        if what in FINAL_REPORTS:
            self.over.set()

    def _note_wait(self, seconds: float, asked_at: float) -> None:
        ago = time() - asked_at
        self.recorder.add(Waited(round(self.recorder.now() - ago, 6), seconds))
        if seconds <= LONGEST_SLEEP:
            self._sleep = max(self._sleep, seconds / self._speed)

    def note_activity(self) -> None:
        """For a sign of life that leaves no record."""
        self._last_activity = self.clock.now

    def give_up(self) -> None:
        """Stops waiting for a client that is still at work."""
        self._stop(None)

    def _stop(self, idle: float | None) -> None:
        if not self.over.is_set():
            self.over.set()
            self.responsive.set()
            value = {"idle": idle and round(idle, 1)}
            self.records.append(Seen(self.recorder.now(), "timeout", "", value))

    @property
    def _idle(self) -> float:
        return self.clock.now - self._last_activity

    @property
    def _patience(self) -> float:
        if self._slow:
            idle = _IDLE_WHEN_SLOW
        elif self._blind:
            idle = _BLIND_IDLE
        elif not self._awaits_a_retry:
            idle = _IDLE
        elif self._losses < _LOSSES_TO_BACK_OFF:
            idle = _IDLE_AFTER_A_LOSS
        else:
            idle = _IDLE_WHEN_BACKING_OFF
        return self._grace + self._sleep + idle

    @property
    def _deadline(self) -> float:
        plain = SLOW_DEADLINE if self._slow else _BLIND_DEADLINE if self._blind else DEADLINE
        for_each = _TIME_FOR_A_HURRIED_ATTEMPT if self._speed > 1 else _TIME_FOR_AN_ATTEMPT
        return self._length + plain + self._requests * for_each

    async def wait(self) -> None:
        began = self._last_activity = self.clock.now
        while not self.over.is_set():
            if self._idle >= self._patience:
                self._stop(self._idle)
            elif self.clock.now - began >= self._deadline:
                self._stop(None)
            else:
                with suppress(TimeoutError):
                    async with asyncio.timeout(_POLL):
                        await self.over.wait()

    def add_pauses(self) -> None:
        self.records += self.clock.pauses(self.recorder)

    async def wait_for_hanging_up(self) -> bool:
        """Returns whether all of the client's connections have ended."""
        if not (self.broken or timed_out(self.records)):
            deadline = self.clock.now + self._time_to_hang_up
            while self._unended and self.clock.now < deadline and not self.clock.driver.failure:
                await self.clock.next_tick()
        return not self._unended


def _is_heartbeat(data: Data) -> bool:
    """A heartbeat is no sign of life from the client."""
    return len(data.text) < _LONGEST_HEARTBEAT and data.text.startswith((":", "\r", "\n"))
