"""Ties what a client does through the standard library to the case that it does it for."""

import asyncio
import functools
import logging
import socket
import ssl
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from typing import Any

from . import deadlines
from .packages import is_loaded
from .runtime import CaseOver, current_case

# Clients leave their waits between attempts to these. The sleeps of others, such as the keep-alive
# of websockets, stay as they are.
RETRY_HELPERS = ("anyio", "backoff", "httpcore", "stamina", "tenacity", "urllib3")
# Python hides these from an application's users.
HIDDEN_WARNINGS = (DeprecationWarning, PendingDeprecationWarning, ImportWarning, ResourceWarning)
_DECORATORS = ("warnings", "typing_extensions")


def install() -> None:
    _wrap(threading.Thread, "start", _start_in_context)
    _wrap(ThreadPoolExecutor, "submit", _submit_in_context)
    _wrap(socket.socket, "connect", _connect)
    _wrap(socket.socket, "send", _send)
    _wrap(time, "sleep", _sleep_on_thread)
    _wrap(asyncio, "sleep", _sleep_on_loop)
    _wrap(threading.Condition, "wait", _wait_on_thread)
    _wrap(asyncio.BaseEventLoop, "call_at", _call_at)
    _wrap(asyncio.BaseEventLoop, "time", _time_on_loop)
    for clock in ("monotonic", "perf_counter", "time"):
        setattr(time, clock, _with_skipped_time(getattr(time, clock)))
    # Every httpx client would load the same certificates again, at 30 ms a time.
    _wrap(ssl, "create_default_context", functools.cache(_call))
    warnings.simplefilter("always")
    warnings.showwarning = _show_warning
    logging.getLogger().addHandler(_Records(logging.WARNING))
    # asyncio complains of a task as it is collected, in the midst of any other case.
    logging.getLogger("asyncio").propagate = False


def _wrap(owner: object, name: str, wrapper: Callable[..., Any]) -> None:
    original = getattr(owner, name)
    setattr(owner, name, lambda *args, **keywords: wrapper(original, *args, **keywords))


def _call(function: Any, *args: Any, **keywords: Any) -> Any:
    return function(*args, **keywords)


def _start_in_context(start: Any, thread: Any) -> None:
    thread.run = functools.partial(copy_context().run, thread.run)
    if isinstance(thread, threading.Timer) and (case := current_case.get()):
        case.thread_timers.add(thread)
    start(thread)


def _submit_in_context(submit: Any, pool: Any, /, *args: Any, **keywords: Any) -> Any:
    return submit(pool, copy_context().run, *args, **keywords)


def _connect(connect: Any, connection: socket.socket, address: Any) -> None:
    if case := current_case.get():
        case.sockets.append(connection)
        # Its port may belong to another case by now.
        if case.over.is_set():
            raise CaseOver
    connect(connection, address)


def _send(send: Any, *args: Any) -> Any:
    if case := current_case.get():
        case.has_sent_since_sleep = True
    return send(*args)


def _caller(depth: int) -> str:
    """The name of the module so many calls above the function that asks."""
    return str(sys._getframe(depth + 1).f_globals.get("__name__", ""))


def _shortened(delay: float, caller: str) -> float:
    """Reports a wait between attempts, and divides it by the case's speed."""
    is_the_clients = is_loaded(caller) or caller.startswith(RETRY_HELPERS)
    if not (delay and (case := current_case.get()) and is_the_clients):
        return delay
    if delay < float("inf"):
        case.report("wait", seconds=delay, at=time.time())
        saved = delay - delay / case.speed
        case.skipped += saved
        case.thread_timers.bring_forward(saved)
    return delay / case.speed


def _sleep_on_loop(sleep: Any, delay: float, *args: Any, **keywords: Any) -> Any:
    shortened, case = _shortened(delay, _caller(2)), current_case.get()
    # A client that only polls is waiting for the server, whose time is not shortened.
    if case and shortened < delay and case.has_sent_since_sleep:
        case.has_sent_since_sleep = False
        case.skipped_on_loop += delay - shortened
        deadlines.bring_forward(delay - shortened)
    return sleep(shortened, *args, **keywords)


def _sleep_on_thread(sleep: Any, delay: float) -> None:
    delay = _shortened(delay, _caller(2))
    with _alarm(delay):
        sleep(delay)


def _wait_on_thread(wait: Any, condition: Any, timeout: float | None = None) -> Any:
    """Events, queues and futures all wait on a condition."""
    with _alarm(timeout):
        return wait(condition, timeout)


@contextmanager
def _alarm(seconds: float | None) -> Iterator[None]:
    case = current_case.get()
    alarms = case.alarms if case else {}
    if seconds is not None:
        alarms[threading.get_ident()] = time.monotonic() + seconds
    try:
        yield
    finally:
        alarms.pop(threading.get_ident(), None)


def _call_at(
    call_at: Any, loop: Any, when: float, callback: Any, *args: Any, context: Any = None
) -> Any:
    timer = call_at(loop, when - _lead_of_loop_clock(), callback, *args, context=context)
    if (case := current_case.get()) and case.speed > 1:
        case.timers.append(timer)
        expiry = functools.partial(callback, *args)
        deadlines.add(deadlines.Deadline(timer, expiry, context or copy_context(), timer.when()))
    return timer


def _time_on_loop(read: Any, loop: Any) -> Any:
    return read(loop) + _lead_of_loop_clock()


def _lead_of_loop_clock() -> float:
    """The clock is ahead for the client, and for anyio, which checks its timers against it.

    It is not for `asyncio.timeout_at`, to which aiohttp passes its own readings.
    """
    case = current_case.get()
    if not (case and case.skipped_on_loop):
        return 0
    caller = _caller(3)
    return case.skipped_on_loop if is_loaded(caller) or caller.startswith("anyio") else 0


def _with_skipped_time(clock: Callable[[], float]) -> Callable[[], float]:
    """The client sees the time that its sleeps would have taken, in case it has a deadline."""

    def read() -> float:
        case = current_case.get()
        if case and case.skipped and is_loaded(_caller(1)):
            return clock() + case.skipped
        return clock()

    # Unlike a function, and like the original, it does not become a method of a class.
    return functools.partial(read)


def _warn(message: str) -> None:
    if case := current_case.get():
        case.report("warning", message=message)
    else:
        print(message, file=sys.stderr)


def _show_warning(
    message: Warning | str, category: type[Warning], filename: str, *_: Any, **__: Any
) -> None:
    case = current_case.get()
    if not issubclass(category, HIDDEN_WARNINGS):
        _warn(str(message))
    elif case and case.trail and _deprecates_the_call(category, filename):
        case.trail.deprecated = str(message)


def _deprecates_the_call(category: type[Warning], file: str) -> bool:
    """Whether the client warns the application, and no library warns either of them."""
    stack = [frame for frame, _ in traceback.walk_stack(sys._getframe(2))]
    blamed = [at for at, frame in enumerate(stack) if frame.f_code.co_filename == file]
    if not blamed or not issubclass(category, DeprecationWarning | PendingDeprecationWarning):
        return False
    *warners, warned = (str(frame.f_globals.get("__name__")) for frame in stack[: blamed[0] + 1])
    # The `deprecated` decorator warns on the client's behalf.
    by_the_client = all(is_loaded(name) or name.endswith(_DECORATORS) for name in warners)
    return by_the_client and not is_loaded(warned)


class _Records(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _warn(record.getMessage())
