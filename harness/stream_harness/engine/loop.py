"""Runs a coroutine as a program: on the fastest loop, and stopped cleanly by a signal."""

import asyncio
import signal
import sys
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from stream_harness.engine.garbage import fewer_collections
from stream_harness.engine.signals import is_hang_up, on_repeat, stop_signals
from stream_harness.model.errors import HarnessError, Stopped

T = TypeVar("T")


def _loop_factory() -> Callable[[], asyncio.AbstractEventLoop] | None:
    if sys.platform == "win32":
        return None
    import resource

    import uvloop

    # Hundreds of cases at once take more descriptors than a shell's default allows.
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        most = 65536 if hard == resource.RLIM_INFINITY else hard
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, hard))
    return uvloop.new_event_loop


def run(work: Coroutine[Any, Any, T]) -> T:
    """Ctrl-C, SIGTERM or SIGHUP cancels `work`, and waits for its clean-up."""
    received: list[int] = []

    async def guarded() -> T:
        task, loop = asyncio.current_task(), asyncio.get_running_loop()
        assert task

        def stop(number: int, frame: object) -> None:
            received.append(number)
            on_repeat(number)
            loop.call_soon_threadsafe(task.cancel)

        before = {number: signal.signal(number, stop) for number in stop_signals()}
        try:
            return await work
        finally:
            for number, handler in before.items():
                if not (is_hang_up(number) and number in received):
                    signal.signal(number, handler)

    try:
        with fewer_collections(), asyncio.Runner(loop_factory=_loop_factory()) as runner:
            return runner.run(guarded())
    except asyncio.CancelledError:
        raise Stopped(received[0] if received else signal.SIGINT) from None
    except ExceptionGroup as group:
        raise _ours(group) or group from None


def _ours(group: BaseExceptionGroup[Any]) -> HarnessError | None:
    for error in group.exceptions:
        found = _ours(error) if isinstance(error, BaseExceptionGroup) else error
        if isinstance(found, HarnessError):
            return found
    return None
