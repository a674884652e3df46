"""Keeps an event loop's timers in step with the sleeps that were shortened.

A client may retry until a timer such as `asyncio.timeout` stops it. If only its sleeps were
shortened, it would seem never to give up.
"""

import asyncio
from collections.abc import Callable
from contextvars import Context, ContextVar
from dataclasses import dataclass
from time import monotonic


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


def _pending() -> list[Deadline]:
    return [deadline for deadline in _enclosing.get() if deadline.is_pending]
