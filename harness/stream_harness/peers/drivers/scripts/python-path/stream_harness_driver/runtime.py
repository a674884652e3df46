"""The driver's side of the protocol.

An application is written once, as a coroutine. For an async client it is a task. For a sync one
it has a thread of its own, where nothing that it awaits ever suspends.
"""

import asyncio
import gc
import inspect
import json
import os
import socket
import sys
import threading
import time
import traceback
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import AsyncExitStack, suppress
from contextvars import ContextVar, copy_context
from typing import Any

from .deadlines import ThreadTimers
from .trail import Trail

Json = dict[str, Any]
Output = Callable[[Json], None]
Work = Coroutine[Any, Any, None]

# A case with no timer due within so many seconds has nothing left to run.
IDLE_HORIZON = 10
# A timer that is due may take so long to be run.
_OVERDUE = 0.25
# How often an application that holds looks whether it may read on.
_LOOK_AGAIN = 0.05
_PINGS_IN_A_SECOND = 20
# What is raised in these is the driver's own failure.
_OWN_CODE = ("__main__", "stream_harness_driver", "python_drivers")

current_case: ContextVar["Case | None"] = ContextVar("case", default=None)


class CaseOver(Exception):
    """Stops work that has outlived its case."""


class Case:
    def __init__(self, arguments: Json, output: Output) -> None:
        self.arguments = {key: value for key, value in arguments.items() if value is not None}
        self.threaded = arguments.get("variant") == "sync"
        self.over = threading.Event()
        self.sockets: list[socket.socket] = []
        self.speed: float = self.arguments.get("speed", 1)
        self.holding = bool(self.arguments.get("hold"))
        # The seconds that shortening its sleeps has saved.
        self.skipped = 0.0
        # The part of that which lay between attempts, by which its event loop's clock is ahead.
        self.skipped_on_loop = 0.0
        self.has_sent_since_sleep = False
        self.pings = 0
        self.timers: list[asyncio.TimerHandle] = []
        self.thread_timers = ThreadTimers()
        # When each thread that waits with a timeout will wake.
        self.alarms: dict[int, float] = {}
        self.resources = AsyncExitStack()
        self.trail = Trail() if self.arguments.get("trace") else None
        self._output = output

    def given(self, *same: str, **renamed: str) -> Json:
        """Keywords for the client. What the harness left out keeps the client's default."""
        names = {name: name for name in same} | renamed
        return {new: self.arguments[old] for new, old in names.items() if old in self.arguments}

    def report(self, kind: str, **fields: Any) -> None:
        if not self.over.is_set():
            self._output({"type": kind, "case": self.arguments["case"], **fields})

    def finish(self, kind: str, error: BaseException | str | None = None) -> None:
        """Sends the case's last message."""
        if self.trail:
            self.report("where", **self.trail.ended(error))
        self.report(kind, **({} if error is None else {"message": _describe(error)}))
        self.over.set()

    def is_idle(self) -> bool:
        """Whether only bytes from the server could make the client do anything more."""
        now = time.monotonic()
        self.timers = [t for t in self.timers if not t.cancelled() and t.when() > now - _OVERDUE]
        due = [timer.when() for timer in self.timers] + list(self.alarms.values())
        for connection in list(self.sockets):
            if connection.fileno() >= 0 and (timeout := connection.gettimeout()):
                due.append(now + timeout)
        return all(moment > now + IDLE_HORIZON for moment in due)

    async def item(self, view: str, value: Any) -> None:
        self.push(view, value)
        await self.pause()

    async def pause(self) -> None:
        """What the application does between two items."""
        while self.holding:
            await self.sleep(_LOOK_AGAIN)
        await self.sleep(self.arguments.get("pause", 0))

    def push(self, view: str, value: Any) -> None:
        """Like `item`, for a client that calls back and so cannot be made to wait."""
        self.report("item", view=view, value=value)

    def hook(self, error: BaseException | str) -> None:
        """The client called the application's hook for errors."""
        self.report("hook", message=_describe(error))

    def error(self, error: BaseException | str) -> None:
        """The client has failed, and says so in some other way than by raising."""
        self.finish("error", error)

    async def sleep(self, seconds: float) -> None:
        if seconds and self.threaded:
            self.over.wait(seconds)
        elif seconds:
            await asyncio.sleep(seconds)
        if self.over.is_set():
            raise CaseOver

    async def sleep_fairly(self, seconds: float) -> None:
        """Counts only the time in which both the harness and the client are running."""
        until = self.pings + seconds * _PINGS_IN_A_SECOND
        while self.pings < until:
            await self.sleep(_LOOK_AGAIN)

    async def enter(self, manager: Any) -> Any:
        """Enters `manager` until the case is over."""
        if self.threaded:
            return self.resources.enter_context(manager)
        return await self.resources.enter_async_context(manager)

    async def together(self, *works: Work) -> None:
        """Runs all to their end, so that one's failure does not cut the others short."""
        errors: list[BaseException] = []

        async def attempt(work: Work) -> None:
            try:
                await work
            except (Exception, asyncio.CancelledError) as error:
                errors.append(error)

        if self.threaded:
            for thread in [_on_thread(attempt(work)) for work in works]:
                thread.join()
        else:
            await asyncio.gather(*map(attempt, works))
        if errors:
            raise errors[0]

    def close(self) -> None:
        """Nothing else frees a thread that is blocked on a read."""
        self.over.set()
        for connection in self.sockets:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    async def release(self) -> None:
        with suppress(Exception):
            await self.resources.aclose()


Application = Callable[[Case], Awaitable[None]]


async def settled(value: Any) -> Any:
    """The result of a call to an async or a sync client."""
    return await value if inspect.isawaitable(value) else value


def each(iterable: Any) -> AsyncIterator[Any]:
    """The items of an async or a sync iterable."""

    async def blocking() -> AsyncIterator[Any]:
        for item in iterable:
            yield item

    return aiter(iterable) if hasattr(iterable, "__aiter__") else blocking()


def take_stdout() -> Output:
    """Keeps stdout for the protocol. Whatever else is printed goes to stderr."""
    protocol = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    lock = threading.Lock()
    encode = json.JSONEncoder(default=repr).encode

    def output(message: Json) -> None:
        line = encode(message)
        with lock:
            protocol.write(f"{line}\n")
            protocol.flush()

    return output


def serve(output: Output, hello: Json, application: Application) -> None:
    loop = asyncio.new_event_loop()
    running: dict[str, tuple[Case, asyncio.Task[None] | None]] = {}

    async def run(case: Case) -> None:
        await _run(case, application)
        loop.call_soon_threadsafe(running.pop, case.arguments["case"], None)

    def start(message: Json) -> None:
        case = Case(message, output)
        current_case.set(case)
        if case.trail:
            case.trail.begin()
        if case.threaded:
            _on_thread(run(case))
        running[message["case"]] = case, None if case.threaded else loop.create_task(run(case))

    def cancel(case: Case, task: asyncio.Task[None] | None) -> None:
        current_case.set(case)
        case.close()
        if task:
            task.cancel()
        else:
            # Its thread may be stuck in a queue of the client's, which closing the client ends.
            _on_thread(case.release())

    def obey(message: Json) -> None:
        if message["type"] == "start":
            copy_context().run(start, message)
        elif message["type"] == "ping":
            for case, _ in running.values():
                case.pings += 1
            hurried = (case for case, _ in running.values() if case.speed > 1)
            idle = [case.arguments["case"] for case in hurried if case.is_idle()]
            output({"type": "pong", "idle": idle})
        elif message["type"] == "release":
            for case, _ in running.values():
                case.holding = False
        elif message["case"] not in running:
            return
        elif message["type"] == "where":
            case, _ = running[message["case"]]
            if case.trail:
                case.report("where", **case.trail.stuck())
        else:
            copy_context().run(cancel, *running.pop(message["case"]))

    def listen() -> None:
        try:
            for line in sys.stdin.buffer:
                loop.call_soon_threadsafe(obey, json.loads(line))
        finally:
            # An ordinary exit would wait for the client's threads.
            os._exit(0)

    abilities = {"answers_pings": True, "holds": True, "traces": True}
    output({"type": "hello", "protocol": 1, **abilities, **hello})
    # Spares every later collection the modules that the client has imported.
    gc.freeze()
    # With hundreds of cases open, Python's default collections take an eighth of the time.
    gc.set_threshold(20_000, 10, 10)
    threading.Thread(target=listen, daemon=True).start()
    loop.run_forever()


async def _run(case: Case, application: Application) -> None:
    try:
        await application(case)
        case.finish("end")
    except (Exception, asyncio.CancelledError) as raised:
        error: BaseException = raised
        # A task group's own message says nothing of the cause.
        while inner := getattr(error, "exceptions", None):
            error = inner[0]
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        is_ours = str(frame.f_globals.get("__name__")).partition(".")[0] in _OWN_CODE
        case.finish("broken" if is_ours else "error", error)
    # Its sockets are left to the client, so that one that it never closes shows.
    await case.release()


def _describe(error: BaseException | str) -> str:
    return error if isinstance(error, str) else f"{type(error).__name__}: {error}"


def _on_thread(work: Work) -> threading.Thread:
    def finish() -> None:
        with suppress(StopIteration):
            work.send(None)

    thread = threading.Thread(target=finish, daemon=True)
    thread.start()
    return thread
