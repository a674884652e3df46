"""Reads and writes trace files: JSON Lines, a header first."""

import os
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from io import BytesIO
from itertools import chain
from pathlib import Path
from threading import Event, Lock, Thread
from typing import IO, Self

import msgspec

from stream_harness.model.errors import HarnessError, InputError
from stream_harness.model.limits import MAX_EVENT_BYTES, MAX_NESTING
from stream_harness.model.trace import FORMAT, Data, End, Header, Record, Request, Response
from stream_harness.model.writing import draft_beside, is_device
from stream_harness.traces.batches import BatchRedactor, weight
from stream_harness.traces.redaction import Redactor
from stream_harness.traces.relevance import without_path

Notes = Callable[[str], object]

# Room for the largest event, with its escapes.
MAX_LINE_BYTES = 2 * MAX_EVENT_BYTES
_READ_BYTES = 64 << 10
_FLUSH_SECONDS = 0.1
# Larger batches miss the cache, and take fresh pages from the system each time.
_FLUSH_BYTES = 256 << 10
_PLAIN_HEADER = Header(FORMAT)
_UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_decode = msgspec.json.Decoder(Record).decode
_encode_lines = msgspec.json.Encoder().encode_lines


class _Version(msgspec.Struct):
    """All that the headers of every format have in common."""

    type: str
    format: int


def read_trace(path: Path, notes: Notes | None = None) -> Iterator[Record]:
    """`notes` is told if the last line is torn."""
    try:
        with path.open("rb") as file:
            yield from parse_trace(file, path, notes)
    except OSError as error:
        raise InputError(path, error.strerror or str(error)) from None


def parse_trace(file: IO[bytes], name: object, notes: Notes | None = None) -> Iterator[Record]:
    return chain.from_iterable(_batches(file, name, notes))


def _batches(file: IO[bytes], name: object, notes: Notes | None) -> Iterator[list[Record]]:
    for first, line in enumerate(iter(partial(file.readline, MAX_LINE_BYTES), b""), 1):
        if line := line.removeprefix(BOM_UTF8).strip():
            yield [_header(line, name, first)]
            break
    else:
        raise InputError(name, "the file is empty")
    number = first
    while lines := BytesIO(file.read(_READ_BYTES) + file.readline(MAX_LINE_BYTES)).readlines():
        with suppress(*_UNREADABLE):
            yield list(map(_decode, lines))
            number += len(lines)
            continue
        for index, line in enumerate(lines):
            number += 1
            try:
                yield [] if line.isspace() else [_decode(line)]
            except _UNREADABLE as error:
                cause = _cause(line, error)
                is_torn = "truncated" in cause or not line.endswith(b"\n")
                following = b"".join(lines[index + 1 :]) + file.read(64)
                if not is_torn or isinstance(error, RecursionError) or following.strip():
                    raise InputError(name, cause, f"line {number}") from None
                if notes:
                    notes(f"{name}, line {number}: the last line is incomplete, so it was left out")
                return


def _header(line: bytes, name: object, number: int) -> Record:
    try:
        version = msgspec.json.decode(line, type=_Version)
        if version.format <= FORMAT:
            if isinstance(header := _decode(line), Header):
                return header
            cause = "a trace must begin with its header"
        else:
            cause = f"trace format {version.format} is newer than {FORMAT}; upgrade stream-harness"
    except _UNREADABLE as error:
        cause = f"not the header of a trace: {_cause(line, error)}"
    raise InputError(name, cause, f"line {number}")


def _cause(line: bytes, error: Exception) -> str:
    if isinstance(error, RecursionError):
        return f"nesting is over the limit of {MAX_NESTING} levels"
    if len(line) >= MAX_LINE_BYTES:
        return f"the line is over the limit of {MAX_LINE_BYTES >> 20} MiB"
    if b"\0" in line or isinstance(error, UnicodeDecodeError):
        return "this is binary data, not UTF-8 text"
    return str(error)


def write_trace(path: Path, records: Iterable[Record], redactor: Redactor | None = None) -> None:
    """Writes all of the trace, redacted, or leaves `path` as it was."""
    redactor = redactor or Redactor()
    if isinstance(records, list | tuple):
        for record in records:
            redactor.learn(record)
    rest = iter(records)
    first = next(rest, _PLAIN_HEADER)
    opening = [first] if isinstance(first, Header) else [_PLAIN_HEADER, first]
    lines = map(_encode_lines, redactor.batches(chain(opening, rest)))
    try:
        if is_device(path):
            with path.open("ab") as device:
                device.writelines(lines)
        else:
            _replace(Path(os.path.realpath(path)), lines)
    except OSError as error:
        raise _unwritable(path, error) from None


def _replace(path: Path, lines: Iterable[bytes]) -> None:
    draft = draft_beside(path)
    try:
        with open(_create(draft), "wb") as file:
            file.writelines(lines)
        draft.replace(path)
    finally:
        with suppress(OSError):
            draft.unlink()


class TraceWriter:
    """The sink of a live run. The file is never more than a fraction of a second behind.

    `add` never raises, since it runs inside the relay. If writing fails, the file keeps its whole
    lines, `on_failure` is called once, from any thread, and `close` raises the error.
    """

    def __init__(
        self,
        path: Path,
        redactor: Redactor | None = None,
        header: Header = _PLAIN_HEADER,
        on_failure: Callable[[HarnessError], object] | None = None,
    ) -> None:
        redactor = redactor or Redactor()
        self.failure: HarnessError | None = None
        self._path = path
        self._on_failure = on_failure
        self._batches = BatchRedactor(redactor)
        self._queue: list[Record] = []
        # Each request that is in the file without its answer, and the offset of its line.
        self._unanswered: dict[int, tuple[Request, int]] = {}
        self._queued_bytes = 0
        self._written_bytes = 0
        self._flushing = Lock()
        self._closing = Event()
        try:
            self._file = _create(path)
        except OSError as error:
            raise _unwritable(path, error) from None
        self._can_seek = path.is_file()
        try:
            self._write([redactor.whole(header)])
        except OSError as error:
            os.close(self._file)
            raise _unwritable(path, error) from None
        self._timer = Thread(target=self._flush_until_closed, name="trace-writer", daemon=True)
        self._timer.start()

    def add(self, record: Record) -> None:
        self._queue.append(record)
        self._queued_bytes += weight(record)
        if self._queued_bytes > _FLUSH_BYTES:
            # A source that outruns the disk waits for it, instead of filling memory.
            self._flush()

    def close(self) -> None:
        if not self._closing.is_set():
            self._closing.set()
            self._timer.join()
            self._flush()
            self._flush()
            os.close(self._file)
            self._file = -1
        if self.failure:
            raise self.failure

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _flush_until_closed(self) -> None:
        while not self._closing.wait(_FLUSH_SECONDS):
            self._flush()

    def _flush(self) -> None:
        with self._flushing:
            self._queued_bytes = 0
            batch = self._queue[:]
            del self._queue[: len(batch)]
            if self.failure or self._file < 0:
                return
            try:
                self._write(self._batches.swap(batch))
                self._hide_unrelated_paths()
            except (OSError, ValueError, RecursionError) as error:
                self.failure = _unwritable(self._path, error)
                if self._on_failure:
                    self._on_failure(self.failure)

    def _write(self, records: list[Record]) -> None:
        lines = _encode_lines(records)
        done = 0
        try:
            while done < len(lines):
                done += os.write(self._file, memoryview(lines)[done:])
        except OSError:
            with suppress(OSError):
                os.ftruncate(self._file, self._written_bytes + lines.rfind(b"\n", 0, done) + 1)
            raise
        if self._can_seek:
            self._note_unanswered(records, lines)
        self._written_bytes += done

    def _note_unanswered(self, records: list[Record], lines: bytes) -> None:
        requests: dict[int, Request] = {}
        for record in [record for record in records if type(record) is not Data]:
            if type(record) is Request:
                requests[record.conn] = record
            elif type(record) is Response or type(record) is End:
                requests.pop(record.conn, None)
                self._unanswered.pop(record.conn, None)
        at = 0
        for conn, request in requests.items():
            at = lines.index(_encode_lines((request,)), at)
            self._unanswered[conn] = request, self._written_bytes + at

    def _hide_unrelated_paths(self) -> None:
        """Only its answer shows that a request is unrelated, and a slow one is on disk by then."""
        for conn in self._batches.unrelated & self._unanswered.keys():
            request, offset = self._unanswered.pop(conn)
            length = len(msgspec.json.encode(request))
            os.lseek(self._file, offset, os.SEEK_SET)
            os.write(self._file, msgspec.json.encode(without_path(request)).ljust(length))
            os.lseek(self._file, 0, os.SEEK_END)


def _create(path: Path) -> int:
    path.parent.mkdir(parents=True, exist_ok=True)
    file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | getattr(os, "O_BINARY", 0), 0o600)
    if path.is_file():
        path.chmod(0o600)
    return file


def _unwritable(path: Path, error: Exception) -> HarnessError:
    cause = error.strerror if isinstance(error, OSError) else error
    return HarnessError(f"{path}: cannot write the trace: {cause}")
