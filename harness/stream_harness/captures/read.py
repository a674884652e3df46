"""Reads the files of one incident as one trace."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from stream_harness.captures.exchange import in_time_order
from stream_harness.captures.formats import detect
from stream_harness.captures.source import CaptureFile, open_source
from stream_harness.model.errors import LimitError, UsageError
from stream_harness.model.trace import FORMAT, Data, End, Header, Missing, Record, Request
from stream_harness.traces.files import parse_trace


class Incident(Struct, frozen=True):
    """`records` can be read once. `notes` is complete only after that."""

    records: Iterator[Record]
    notes: list[str]


class _Capture(Struct, frozen=True):
    """`clock` is shared by captures whose times can be compared. A trace has its own."""

    source: CaptureFile
    header: Header
    records: Iterator[Record]
    clock: str | None


def read_incident(paths: Sequence[Path | str]) -> Incident:
    """A file that is absent, empty or of no known format is refused here, before any record."""
    if not paths or list(map(str, paths)).count("-") > 1:
        raise UsageError("give at least one file, and standard input (-) at most once")
    notes: list[str] = []
    parts = _parts(paths, notes)
    return Incident(chain(next(parts), chain.from_iterable(parts)), notes)


def _parts(paths: Sequence[Path | str], notes: list[str]) -> Iterator[Iterable[Record]]:
    """The header, and then the records of each file."""
    with ExitStack() as files:
        captures = [_open(open_source(path, files, notes)) for path in paths]
        headers = [capture.header for capture in captures]
        source = "+".join(dict.fromkeys(header.source for header in headers))
        yield [replace(headers[0], source=source, timed=all(header.timed for header in headers))]
        yield from map(_Timeline().append, captures)


def _open(source: CaptureFile) -> _Capture:
    found = detect(source)
    if found.read is None:
        records = parse_trace(source.open(), source.name, source.notes.append)
        header = next(records)
        assert isinstance(header, Header)
        return _Capture(source, replace(header, source=header.source or "trace"), records, None)
    header = Header(FORMAT, found.name, found.timed(source))
    clock = "epoch" if found.name in ("har", "mitmproxy") else found.name
    return _Capture(
        source, header, _within_limits(source, in_time_order(found.read(source))), clock
    )


def _within_limits(source: CaptureFile, records: Iterator[Record]) -> Iterator[Record]:
    try:
        yield from records
    except LimitError as error:
        raise source.error(str(error)) from None


class _Timeline:
    """Lays captures end to end, with connection numbers of their own."""

    def __init__(self) -> None:
        self._last_conn = 0
        self._now = 0.0
        self._shift = 0.0
        self._moved = False
        self._previous: _Capture | None = None

    def append(self, capture: _Capture) -> Iterator[Record]:
        base, now = self._last_conn, self._now
        shift = None if capture.clock else now
        unended: dict[int, None] = {}
        self._moved = self._previous is not None and capture.header.timed
        record: Any
        for record in capture.records:
            kind = type(record)
            if kind is Data and shift == 0 and not base:
                # Nearly every record of a large trace.
                now = record.t if record.t > now else now
                yield record
                continue
            if kind is Header:
                # Traces were joined with `cat`.
                base, shift = self._last_conn, now
                continue
            if shift is None:
                shift = self._shift_for(capture, record.t)
            if base and hasattr(record, "conn"):
                record = replace(record, conn=record.conn + base)
            if hasattr(record, "t"):
                if shift:
                    record = replace(record, t=round(record.t + shift, 6))
                if record.t > now:
                    now = record.t
            if kind is Request:
                unended[record.conn] = None
                self._last_conn = max(self._last_conn, record.conn)
            elif kind is End:
                unended.pop(record.conn, None)
            yield record
            if kind is Request and self._moved:
                self._moved = False
                cause = "the wait between two files is not known"
                yield Missing(record.conn, "timing", cause, "Capture both in one file.")
        for conn in unended:
            yield End(conn, now, "unknown", "open")
        self._now, self._shift, self._previous = now, shift or 0.0, capture

    def _shift_for(self, capture: _Capture, first: float) -> float:
        if previous := self._previous:
            if previous.clock == capture.clock and first + self._shift >= self._now:
                self._moved = False
                return self._shift
            if capture.header.timed and previous.header.timed:
                capture.source.note("its times do not follow those before it, so it was moved")
        return self._now - first
