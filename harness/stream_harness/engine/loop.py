"""Runs a coroutine as a program: on the fastest loop, and stopped cleanly by a signal."""

import asyncio
import signal
import sys
from collections.abc import Callable, Coroutine
from contextlib import suppress
from threading import current_thread, main_thread
from typing import Any, TypeVar

from stream_harness.engine.garbage import fewer_collections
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
    """The first Ctrl-C or SIGTERM cancels `work`. A second one does not wait for its clean-up."""
    received: list[int] = []

    async def guarded() -> T:
        task, loop = asyncio.current_task(), asyncio.get_running_loop()
        assert task

        def stop(number: int, frame: object) -> None:
            received.append(number)
            signal.signal(number, signal.SIG_DFL)
            loop.call_soon_threadsafe(task.cancel)

        numbers = (signal.SIGINT, signal.SIGTERM) if current_thread() is main_thread() else ()
        before = {number: signal.signal(number, stop) for number in numbers}
        try:
            return await work
        finally:
            for number, handler in before.items():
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
