"""Ties what a client does through the standard library to the case that it does it for."""

import asyncio
import functools
import logging
import socket
import ssl
import sys
import threading
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any

from .runtime import CaseOver, current_case

# Their sleeps are waits between attempts. Those of websockets are its keep-alive.
RETRYING_PACKAGES = ("langgraph_sdk", "httpcore", "anyio", "openai", "anthropic")
# Python hides these from an application's users.
HIDDEN_WARNINGS = (DeprecationWarning, PendingDeprecationWarning, ImportWarning, ResourceWarning)


def install() -> None:
    _wrap(threading.Thread, "start", _start_in_context)
    _wrap(ThreadPoolExecutor, "submit", _submit_in_context)
    _wrap(socket.socket, "connect", _connect)
    _wrap(time, "sleep", _sleep)
    _wrap(asyncio, "sleep", _sleep)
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


def _sleep(sleep: Any, delay: float, *args: Any, **keywords: Any) -> Any:
    if delay and (case := current_case.get()):
        caller = sys._getframe(2).f_globals.get("__name__", "")
        if caller.startswith(RETRYING_PACKAGES):
            delay /= case.arguments.get("speed", 1)
    return sleep(delay, *args, **keywords)


def _warn(message: str) -> None:
    if case := current_case.get():
        case.report("warning", message=message)
    else:
        print(message, file=sys.stderr)


def _show_warning(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
    if not issubclass(category, HIDDEN_WARNINGS):
        _warn(str(message))


class _Records(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _warn(record.getMessage())
