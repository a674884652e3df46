"""Follows a case through the client's own code, where the harness asks for that."""

import asyncio
import gc
import sys
import threading
import traceback
from collections import Counter
from collections.abc import Iterable
from contextvars import ContextVar
from dis import opname
from functools import cache
from pathlib import PurePath
from types import FrameType
from typing import Any

from .packages import is_loaded

Json = dict[str, Any]
# A task, or a thread.
Worker = Any
# Stands for the next line, where a function is left.
_LEAVES = 0

current_trail: ContextVar["Trail | None"] = ContextVar("trail", default=None)


class Trail:
    def __init__(self) -> None:
        # How often each step was taken, as (file, function, line, next line).
        self.steps: Counter[tuple[str, str, int, int]] = Counter()
        self.latest: dict[Worker, _Invocation] = {}
        self.deprecated = ""

    def begin(self) -> None:
        current_trail.set(self)
        sys.settrace(_on_call)
        threading.settrace(_on_call)

    def ended(self, error: BaseException | str | None) -> Json:
        """The fields of the `where` message of a call that has returned or raised."""
        raised = error.__traceback__ if isinstance(error, BaseException) else None
        return self._fields(reversed(_places(traceback.walk_tb(raised))))

    def stuck(self) -> Json:
        return self._fields(self._waiting_places())

    def _fields(self, stack: Iterable[Json]) -> Json:
        ran = [
            {"file": file, "function": function, "line": line, "next": next_line, "times": times}
            for (file, function, line, next_line), times in list(self.steps.items())
        ]
        return {"stack": list(stack), "ran": ran, "deprecated": self.deprecated}

    def _waiting_places(self) -> list[Json]:
        """One for each task and thread: the application's, newest first, then the client's own."""
        applications: list[Json] = []
        clients: list[Json] = []
        for worker, latest in list(self.latest.items()):
            frames = [f for f in _frames_of(worker) if f.f_globals.get("__name__") != "threading"]
            if not frames:
                continue
            inside = _places((frame, frame.f_lineno) for frame in frames)
            # One that waits outside the client is placed where it left it.
            place = inside[-1] if inside else _place(latest.file, latest.function, latest.line)
            if _is_the_clients(frames[0]):
                clients.append(place)
            else:
                applications.insert(0, place)
        return applications + clients


class _Invocation:
    """The trace function of one frame."""

    def __init__(self, trail: Trail, frame: FrameType) -> None:
        self.trail, self.worker = trail, _current_worker()
        self.file, self.function = _file_of(frame), frame.f_code.co_name
        self.line = frame.f_lineno

    def __call__(self, frame: FrameType, event: str, argument: object) -> Any:
        if event == "line":
            self.trail.steps[self.file, self.function, self.line, frame.f_lineno] += 1
            self.trail.latest[self.worker] = self
            self.line = frame.f_lineno
        elif event == "return" and _returns(frame):
            self.trail.steps[self.file, self.function, self.line, _LEAVES] += 1
        return self


def _returns(frame: FrameType) -> bool:
    """A trace function hears "return" at an `await`, a `yield` and an exception too."""
    return opname[frame.f_code.co_code[frame.f_lasti]].startswith("RETURN")


def _on_call(frame: FrameType, event: str, argument: object) -> Any:
    trail = current_trail.get()
    if trail is None or not _is_the_clients(frame):
        return None
    # A generator or a coroutine is called again each time that it resumes.
    return frame.f_trace if isinstance(frame.f_trace, _Invocation) else _Invocation(trail, frame)


def _is_the_clients(frame: FrameType) -> bool:
    """Code that was generated has no lines to show, and a module's body runs only once."""
    if not is_loaded(str(frame.f_globals.get("__name__"))):
        return False
    return frame.f_code.co_name != "<module>" and not frame.f_code.co_filename.startswith("<")


def _file_of(frame: FrameType) -> str:
    return _short_path(frame.f_code.co_filename, frame.f_globals["__name__"])


@cache
def _short_path(file: str, module: str) -> str:
    """The path from the folder that holds the package."""
    path, depth = PurePath(file), len(module.split("."))
    if path.stem == "__init__":
        depth += 1
    return "/".join(path.parts[-depth:])


def _current_worker() -> Worker:
    try:
        return asyncio.current_task() or threading.current_thread()
    except RuntimeError:
        return threading.current_thread()


def _frames_of(worker: Worker) -> list[FrameType]:
    """Outermost first. Empty if it has finished."""
    if isinstance(worker, threading.Thread):
        is_waiting = worker.is_alive() and worker is not threading.current_thread()
        innermost = sys._current_frames().get(worker.ident or 0) if is_waiting else None
        return [frame for frame, _ in traceback.walk_stack(innermost)][::-1] if innermost else []
    frames = []
    awaited = worker.get_coro()
    while awaited is not None:
        if type(awaited).__name__ in ("async_generator_asend", "coroutine_wrapper"):
            # These have no attribute for what they wrap.
            awaited = gc.get_referents(awaited)[0]
        if frame := _attribute(awaited, "cr_frame", "ag_frame", "gi_frame"):
            frames.append(frame)
        awaited = _attribute(awaited, "cr_await", "ag_await", "gi_yieldfrom")
    return frames


def _attribute(value: object, *names: str) -> Any:
    return next((getattr(value, name) for name in names if hasattr(value, name)), None)


def _places(stack: Iterable[tuple[FrameType, int]]) -> list[Json]:
    own = [(frame, line) for frame, line in stack if _is_the_clients(frame)]
    return [_place(_file_of(frame), frame.f_code.co_name, line) for frame, line in own]


def _place(file: str, function: str, line: int | None) -> Json:
    return {"file": file, "function": function, "line": line or 0}
