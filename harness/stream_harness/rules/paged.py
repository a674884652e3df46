"""A list of events that moves to disk when a trace is too large to hold."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain
from tempfile import TemporaryFile
from typing import IO, Any
from weakref import finalize

import msgspec

from stream_harness.profiles.base import Event

_MEMORY_BYTES = 48 << 20
_PAGE_BYTES = 256 << 10
_EVENT_OVERHEAD = 400

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(list[Event]).decode

Page = list[Event] | tuple[int, int]


class Pager:
    """One trace's memory budget, and the unnamed file for what is past it."""

    def __init__(self) -> None:
        self._held = 0
        self._latest: tuple[Page, list[Event]] | None = None

    @cached_property
    def _file(self) -> IO[bytes]:
        file = TemporaryFile()  # noqa: SIM115 - it lives as long as the pager
        finalize(self, file.close)
        return file

    def store(self, events: list[Event], size: int) -> Page:
        self._held += size
        if self._held <= _MEMORY_BYTES:
            return events
        return self._file.seek(0, 2), self._file.write(_encode(events))

    def load(self, page: Page) -> list[Event]:
        if isinstance(page, list):
            return page
        if self._latest is None or self._latest[0] != page:
            self._file.seek(page[0])
            self._latest = page, _decode(self._file.read(page[1]))
        return self._latest[1]


class PagedEvents(Sequence[Event]):
    def __init__(self, pager: Pager) -> None:
        self._pager = pager
        self._pages: list[Page] = []
        self._starts = [0]
        self._open: list[Event] = []
        self._open_size = 0

    def copy(self) -> "PagedEvents":
        other = PagedEvents(self._pager)
        other._pages, other._starts = self._pages[:], self._starts[:]
        other.extend(self._open)
        return other

    def extend(self, events: list[Event]) -> None:
        self._open += events
        self._open_size += sum([2 * len(event.data) + _EVENT_OVERHEAD for event in events])
        if self._open_size > _PAGE_BYTES:
            self._pages.append(self._pager.store(self._open, self._open_size))
            self._starts.append(len(self))
            self._open, self._open_size = [], 0

    def __len__(self) -> int:
        return self._starts[-1] + len(self._open)

    def __iter__(self) -> Iterator[Event]:
        return chain(chain.from_iterable(map(self._pager.load, self._pages)), self._open)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[at] for at in range(*index.indices(len(self)))]
        index = range(len(self))[index]
        number = bisect_right(self._starts, index) - 1
        page = self._open if number == len(self._pages) else self._pager.load(self._pages[number])
        return page[index - self._starts[number]]
