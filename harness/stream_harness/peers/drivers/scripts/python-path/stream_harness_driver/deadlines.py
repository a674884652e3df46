"""Keeps timers in step with the sleeps that were shortened.

A client may retry until a timer such as `asyncio.timeout` stops it. If only its sleeps were
shortened, it would seem never to give up.
"""

import asyncio
import threading
from collections.abc import Callable
from contextvars import Context, ContextVar
from dataclasses import dataclass
from time import monotonic

# A thread's timer that outlasts so many sleeps is a deadline for the retries, and no read timeout.
_SLEEPS_WITHIN_A_DEADLINE = 20


@dataclass
class Deadline:
    timer: asyncio.TimerHandle
    callback: Callable[[], object]
    context: Context
    # When the timer would be due, had the sleeps since it was set taken their full time.
    due: float

    @property
    def is_pending(self) -> bool:
        return not self.timer.cancelled() and self.timer.when() > monotonic()

    def expire(self) -> None:
        if self.is_pending:
            self.timer.cancel()
            self.callback()


# A task sees its own timers and those that were set before it began. The read timeout of another
# stream is not among them, and must keep to real time, as the server does.
_enclosing: ContextVar[tuple[Deadline, ...]] = ContextVar("deadlines", default=())


def add(deadline: Deadline) -> None:
    _enclosing.set((*_pending(), deadline))


def bring_forward(seconds: float) -> None:
    """Tells the timers around a sleep that it is so much shorter than the client asked for."""
    for deadline in _pending():
        deadline.due -= seconds
        if deadline.due <= monotonic():
            asyncio.get_running_loop().call_soon(deadline.expire, context=deadline.context)


class ThreadTimers:
    """The `threading.Timer`s of one case."""

    def __init__(self) -> None:
        # When each was started, and what each sleep since then has saved.
        self._running: dict[threading.Timer, tuple[float, list[float]]] = {}

    def add(self, timer: threading.Timer) -> None:
        self._running[timer] = monotonic(), []

    def bring_forward(self, seconds: float) -> None:
        for timer, (started, skipped) in list(self._running.items()):
            skipped.append(seconds)
            has_passed = monotonic() - started + sum(skipped) >= timer.interval
            if timer.finished.is_set():
                self._running.pop(timer, None)
            elif has_passed and len(skipped) >= _SLEEPS_WITHIN_A_DEADLINE:
                timer.cancel()
                threading.Timer(0, timer.function, timer.args, timer.kwargs).start()


def _pending() -> list[Deadline]:
    return [deadline for deadline in _enclosing.get() if deadline.is_pending]
