"""The events of one connection, as the server sent them or as the client got them."""

from array import array
from bisect import bisect_left
from collections.abc import Mapping
from copy import copy, deepcopy
from itertools import accumulate
from typing import Any, TypeVar

from stream_harness.model.errors import LimitError
from stream_harness.protocols.base import Event, Surface
from stream_harness.rules.hashes import NOTHING
from stream_harness.rules.paged import PagedEvents, Pager
from stream_harness.wire.formats import SSE_FORMAT, EventFormat, EventParser
from stream_harness.wire.sse import Block

_Item = TypeVar("_Item")

# A trace may hold 100,000 connections, most of whose containers stay empty. So they share
# these, which are never changed.
NO_ITEMS: list[Any] = []
_NO_FLAWS: Mapping[str, int] = {}
_NO_HASHES = array("q")


def appended(items: list[_Item], item: _Item) -> list[_Item]:
    """Appends the item to a list that may be NO_ITEMS, and gives the list to keep."""
    items = items or []
    items.append(item)
    return items


class Reading:
    __slots__ = (
        "_parser", "bare", "bare_retries", "events", "falls", "fingerprints", "flawed", "format",
        "keys", "last_order", "refusals", "retry", "unused_ids",
    )  # fmt: skip

    def __init__(self, pager: Pager) -> None:
        self.format: EventFormat = SSE_FORMAT
        self._parser: EventParser | None = None
        self.events = PagedEvents(pager)
        # Hashes of each event's identity and content, and of its key alone (0 for none).
        self.fingerprints = array("q")
        self.keys = array("q")
        # The indexes where the ordering key fails to rise, and of events with a flawed envelope.
        self.falls: list[int] = NO_ITEMS
        self.flawed = _NO_FLAWS
        self.last_order: int | None = None
        # Complete blocks that are no event but set a name or an id, after so many events.
        self.bare: list[tuple[int, Block]] = NO_ITEMS
        # How many blocks set nothing but `retry`.
        self.bare_retries = 0
        self.refusals: list[str] = NO_ITEMS
        # The last `retry:`, in milliseconds.
        self.retry: int | None = None
        # Where the profile has no use for SSE ids and so gives no keys: the hash of each event's
        # id, up to the last event that has one.
        self.unused_ids = _NO_HASHES

    @property
    def pending(self) -> bytes:
        """The unfinished block at the end of what has come."""
        return self._parser.pending if self._parser else b""

    @property
    def stops_mid_event(self) -> bool:
        return bool(self.pending.strip())

    def finish(self) -> list[Block]:
        """Takes the blocks that a clean end of the body completes."""
        return self._parser.finish() if self._parser else []

    def fork(self) -> "Reading":
        other = copy(self)
        other._parser, other.events = deepcopy(self._parser), self.events.copy()
        for name in ("fingerprints", "keys", "unused_ids", "falls", "flawed", "bare", "refusals"):
            setattr(other, name, copy(getattr(self, name)))
        return other

    def parse(self, chunks: list[bytes], times: list[float]) -> tuple[list[Block], list[float]]:
        """The blocks that the chunks complete, and the time of the chunk that completes each."""
        data = b"".join(chunks)
        self._parser = self._parser or self.format.parser()
        try:
            blocks = self._parser.feed(data)
        except LimitError:
            self._parser = None
            raise
        if len(chunks) == 1 or not blocks:
            return blocks, times[:1] * len(blocks)
        raws = [block.raw for block in blocks]
        if raws == chunks:
            return blocks, times
        start = len(data) - len(self.pending) - sum(map(len, raws))
        edges, ends = list(accumulate(map(len, chunks))), accumulate(map(len, raws))
        # A block is complete at the CR of its last CRLF.
        places = (start + end - raw.endswith(b"\r\n") for raw, end in zip(raws, ends, strict=True))
        return blocks, [times[bisect_left(edges, place)] for place in places]

    def add(self, blocks: list[Block], times: list[float], surface: Surface) -> None:
        decode, last_order, fresh = surface.decode, self.last_order, []
        index, keeps_ids = len(self.fingerprints), not surface.resumable
        for block, t in zip(blocks, times, strict=True):
            if block.retry is not None:
                self.retry = block.retry
            event = decode(block)
            if event is None:
                if refusal := surface.refusal(block):
                    self.refusals = appended(self.refusals, refusal)
                elif block.name or block.id is not None:
                    self.bare = appended(self.bare, (index, block))
                elif block.retry is not None:
                    self.bare_retries += 1
                continue
            event.t = t
            if event.flaw:
                self._note_flaw(event.flaw, index)
            if block.has_stray_cr:
                self._note_flaw("stray-cr", index)
            if keeps_ids and block.id:
                self._note_unused_id(block.id, index)
            if (order := event.order) is not None:
                if last_order is not None and order <= last_order:
                    self.falls = appended(self.falls, index)
                last_order = order
            fresh.append(event)
            index += 1
        self.last_order = last_order
        self.extend(fresh)

    def _note_flaw(self, flaw: str, index: int) -> None:
        if flaw not in self.flawed:
            self.flawed = {**self.flawed, flaw: index}

    def _note_unused_id(self, id: str, index: int) -> None:
        self.unused_ids = self.unused_ids or array("q")
        self.unused_ids.extend([NOTHING] * (index - len(self.unused_ids)))
        self.unused_ids.append(hash(id))

    def close(self) -> None:
        """Lets go of what only an open connection needs."""
        self.events.close()
        # A copy has no spare room.
        self.fingerprints, self.keys = self.fingerprints[:], self.keys[:]
        if not self.pending:
            self._parser = None

    def extend(self, fresh: list[Event]) -> None:
        self.fingerprints.fromlist([hash((e.key, e.kind, e.scope, e.content)) for e in fresh])
        self.keys.fromlist([hash(e.key or "") for e in fresh])
        self.events.extend(fresh)
