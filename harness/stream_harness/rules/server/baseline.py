"""What a stream is known to hold, in order: the events that readers are compared with."""

from array import array
from collections.abc import Iterable, Sequence

from stream_harness.protocols.base import CLOSING_EVENTS, Event, Surface
from stream_harness.rules.exchange import Exchange
from stream_harness.rules.hashes import NOTHING, Index
from stream_harness.rules.reading import Reading


class Baseline:
    """A position counts its events from 0."""

    def __init__(self, surface: Surface, reading: Reading, is_of_a_run: bool) -> None:
        self.surface = surface
        self.events = reading.events.copy()
        self.fingerprints = reading.fingerprints[:]
        self.keys = reading.keys[:]
        self.with_fingerprint = Index(self.fingerprints).places
        self.with_key = Index(self.keys).places
        # Whether the request that got these events started them, so that they have an end.
        self.is_of_a_run = is_of_a_run
        self._cursors = array("q")
        self._cursor_index = Index(self._cursors)

    @classmethod
    def of(cls, surface: Surface, stream: Exchange) -> "Baseline":
        """What the server sent on this connection."""
        return cls(surface, stream.sent, surface.shared and stream.subscription.starts_run)

    def __len__(self) -> int:
        return len(self.fingerprints)

    @property
    def owed(self) -> int:
        """How many events a reader must get. It may leave at the one that ends a successful run."""
        if self.surface.stays_open:
            return len(self)
        start = max(0, len(self) - CLOSING_EVENTS)
        for count, event in enumerate(self.events.since(start), start + 1):
            if self.surface.is_terminal(event):
                return len(self) if self.surface.is_failure(event) else count
        return len(self)

    def with_cursor(self, cursor: str) -> list[int]:
        if len(self._cursors) < len(self):
            unread = self.events.since(len(self._cursors))
            self._cursors.extend(_hash_cursor(event.cursor) for event in unread)
        return self._cursor_index.places(_hash_cursor(cursor))

    def extend(self, reading: Reading, indexes: Sequence[int]) -> None:
        """Appends these events of a later connection."""
        self.fingerprints.extend(reading.fingerprints[index] for index in indexes)
        self.keys.extend(reading.keys[index] for index in indexes)
        self.events.extend_from(reading.events, indexes)

    def replaced_by(self, events: Iterable[Event]) -> "Baseline":
        """A baseline of the same stream that holds these events."""
        reading = Reading(self.events.pager)
        for event in events:
            reading.extend([event])
        return Baseline(self.surface, reading, self.is_of_a_run)

    def first_of_the_new(self, reading: Reading, start: int) -> int:
        """The index from which no event has a content, a key or a cursor that is known here."""
        for index, event in enumerate(reading.events.since(start), start):
            if key := reading.keys[index]:
                known = self.with_key(key)
            else:
                known = self.with_fingerprint(reading.fingerprints[index])
            if known or (event.cursor != event.key and self.with_cursor(event.cursor or "")):
                start = index + 1
        return start


def _hash_cursor(cursor: str | None) -> int:
    # An empty id is a cursor too. The tuple keeps it from hashing to NOTHING, as "" does.
    return NOTHING if cursor is None else hash((cursor,))
