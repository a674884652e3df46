"""A list of events that moves to disk when a trace is too large to hold."""

from array import array
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain, islice
from operator import attrgetter
from os import SEEK_END
from tempfile import TemporaryFile
from typing import IO, overload
from weakref import finalize

import msgspec

from stream_harness.protocols.base import Event
from stream_harness.wire.inflate import load_zstd

_MEMORY_BYTES = 16 << 20
# Small, because each of thousands of open streams holds up to a page.
_PAGE_BYTES = 8 << 10
_EVENT_OVERHEAD = 400
_RECENT_PAGES = 4
_COPIED_AT_ONCE = 256
# Events are so alike that to compress a large page costs less than to write it whole.
_COMPRESSED_FROM_BYTES = 32 << 10
_QUICK_LEVEL = -1
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"

# Shared by the many lists that have no open page, and never changed.
_NO_EVENTS: list[Event] = []
_DATA = attrgetter("data")
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(list[Event]).decode

# The events themselves, or the number of their page in the file.
Page = list[Event] | int


def _packed(events: list[Event]) -> bytes:
    data = _encode(events)
    if len(data) >= _COMPRESSED_FROM_BYTES:
        data = load_zstd().compress(data, _QUICK_LEVEL)
    return data


def _unpacked(data: bytes) -> list[Event]:
    return _decode(load_zstd().decompress(data) if data.startswith(_ZSTD_MAGIC) else data)


class Pager:
    """One trace's memory budget, and the unnamed file for what is past it."""

    def __init__(self) -> None:
        self.added_bytes = 0
        self.keeps_all = False
        # Where each page starts in the file, and then where the file ends.
        self._offsets = array("q", [0])
        self._recent: dict[int, list[Event]] = {}

    @cached_property
    def _file(self) -> IO[bytes]:
        file = TemporaryFile()  # noqa: SIM115 - it lives as long as the pager
        finalize(self, file.close)
        return file

    def store(self, events: list[Event]) -> Page:
        if self.added_bytes > _MEMORY_BYTES and not self.keeps_all:
            # MessagePack has no integer beyond 64 bits.
            with suppress(OverflowError):
                page, start = len(self._offsets) - 1, self._file.seek(0, SEEK_END)
                self._offsets.append(start + self._file.write(_packed(events)))
                return page
        return events

    def load(self, page: Page) -> list[Event]:
        if isinstance(page, list):
            return page
        if page not in self._recent:
            if len(self._recent) == _RECENT_PAGES:
                del self._recent[next(iter(self._recent))]
            start, end = self._offsets[page : page + 2]
            self._file.seek(start)
            self._recent[page] = _unpacked(self._file.read(end - start))
        return self._recent[page]


class PagedEvents(Sequence[Event]):
    __slots__ = ("_open", "_open_size", "_pages", "_starts", "pager")

    def __init__(self, pager: Pager) -> None:
        self.pager = pager
        self._pages: list[Page] = []
        self._starts = [0]
        self._open = _NO_EVENTS
        self._open_size = 0

    def copy(self) -> "PagedEvents":
        other = PagedEvents(self.pager)
        other._share(self)
        return other

    def extend_from(self, other: "PagedEvents", indexes: Sequence[int]) -> None:
        """Appends the other's events that have these indexes, which rise."""
        if len(indexes) == len(other):
            self._share(other)
            return
        for start in range(0, len(indexes), _COPIED_AT_ONCE):
            self.extend([other[index] for index in indexes[start : start + _COPIED_AT_ONCE]])

    def _share(self, other: "PagedEvents") -> None:
        """Appends the other's events, and stores none of its pages again."""
        if other._pages:
            self.seal()
            self._pages += other._pages
            self._starts += [self._starts[-1] + start for start in other._starts[1:]]
        self.extend(other._open)

    def extend(self, events: list[Event]) -> None:
        # An event holds its data twice: as it came, and as the content that a replay must repeat.
        size = 2 * sum(map(len, map(_DATA, events))) + _EVENT_OVERHEAD * len(events)
        self._open = self._open + events
        self._open_size += size
        self.pager.added_bytes += size
        if self._open_size > _PAGE_BYTES:
            self.seal()

    def seal(self) -> None:
        """Lets the latest events go to disk too."""
        if self._open:
            self._pages.append(self.pager.store(self._open))
            self._starts.append(len(self))
            self._open, self._open_size = _NO_EVENTS, 0

    def close(self) -> None:
        """No more events are expected, so the lists are copied to shed their spare room."""
        self.seal()
        self._pages, self._starts = self._pages[:], self._starts[:]

    def __len__(self) -> int:
        return self._starts[-1] + len(self._open)

    def __iter__(self) -> Iterator[Event]:
        return self.since(0)

    def since(self, index: int) -> Iterator[Event]:
        first = bisect_right(self._starts, index) - 1
        pages = (self.pager.load(self._pages[at]) for at in range(first, len(self._pages)))
        events = chain(chain.from_iterable(pages), self._open)
        return islice(events, index - self._starts[first], None)

    @overload
    def __getitem__(self, index: int) -> Event: ...

    @overload
    def __getitem__(self, index: slice) -> list[Event]: ...

    def __getitem__(self, index: int | slice) -> Event | list[Event]:
        if isinstance(index, slice):
            start, stop, step = index.indices(len(self))
            if step == 1:
                return list(islice(self.since(start), max(0, stop - start)))
            return [self[at] for at in range(start, stop, step)]
        index = range(len(self))[index]
        number = bisect_right(self._starts, index) - 1
        page = self._open if number == len(self._pages) else self.pager.load(self._pages[number])
        return page[index - self._starts[number]]
