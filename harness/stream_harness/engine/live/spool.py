"""Where a live trace is kept: in memory for one test, on disk for a proxy that runs for hours."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Protocol

import msgspec

from stream_harness.model.errors import HarnessError, InputError
from stream_harness.model.trace import FORMAT, Header, Record
from stream_harness.model.writing import draft_beside
from stream_harness.traces.files import TraceWriter
from stream_harness.traces.redaction import Redactor

HEADER = Header(FORMAT, "proxy")


class RecordStore(Protocol):
    def add(self, record: Record) -> None: ...

    def mark(self) -> int:
        """The place after all that has been added."""

    def between(self, start: int, end: int) -> Iterable[Record]: ...


class Memory:
    def __init__(self) -> None:
        self._records: list[Record] = []

    def add(self, record: Record) -> None:
        self._records.append(record)

    def mark(self) -> int:
        return len(self._records)

    def between(self, start: int, end: int) -> Iterable[Record]:
        return self._records[start:end]


class Spool(TraceWriter):
    """A trace file that can be read while it grows."""

    def move_to(self, path: Path) -> None:
        try:
            if self._path != path:
                self._path = self._path.replace(os.path.realpath(path))
        except OSError as error:
            raise InputError(path, f"cannot write the trace: {error.strerror}") from None

    def mark(self) -> int:
        # The writer keeps one batch back.
        self._flush()
        self._flush()
        if self.failure:
            raise self.failure
        return self._written_bytes

    def between(self, start: int, end: int) -> Iterator[Record]:
        decode = msgspec.json.Decoder(Record).decode
        try:
            with self._path.open("rb") as file:
                file.seek(start)
                while start < end:
                    line = file.readline()
                    start += len(line)
                    yield decode(line)
        except (OSError, msgspec.DecodeError):
            raise InputError(self._path, "the trace was changed or removed while in use") from None


@contextmanager
def spool(
    path: Path | None, redactor: Redactor, on_failure: Callable[[HarnessError], object]
) -> Iterator[Spool]:
    """With no `path`, the trace is private and is deleted afterwards.

    A file that is already at `path` stays as it is until `move_to(path)` is called.
    """
    if path and path.exists() and not path.is_file():
        raise InputError(path, "the trace is read back for the verdict, so it must be a plain file")
    with ExitStack() as stack:
        if path is None:
            from tempfile import TemporaryDirectory

            folder = stack.enter_context(TemporaryDirectory(prefix="stream-harness-"))
            path = Path(folder, "trace.jsonl")
        elif path.exists() and os.access(path.parent, os.W_OK):
            path = draft_beside(Path(os.path.realpath(path)))
            stack.callback(path.unlink, missing_ok=True)
        yield stack.enter_context(Spool(path, redactor, HEADER, on_failure))
