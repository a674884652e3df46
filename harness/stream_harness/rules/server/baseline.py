"""What a stream is known to hold, in order, at a few dozen bytes of memory an event."""

from array import array
from collections.abc import Sequence

from stream_harness.protocols.base import Surface
from stream_harness.rules.exchange import Reading
from stream_harness.rules.hashes import Index

_BATCH = 256


def _hash(cursor: str | None) -> int:
    """An empty id is a cursor too, and the hash of an empty text is 0."""
    return 0 if cursor is None else hash((cursor,))


class Baseline:
    def __init__(self, surface: Surface, reading: Reading) -> None:
        self.surface = surface
        self.events = reading.events.copy()
        self.fingerprints = reading.fingerprints[:]
        self.keys = reading.keys[:]
        self._cursors = array("q")
        self.with_fingerprint = Index(self.fingerprints).places
        self.with_key = Index(self.keys).places
        self._with_cursor = Index(self._cursors).places

    def with_cursor(self, cursor: str) -> list[int]:
        if (known := len(self._cursors)) < len(self.fingerprints):
            self._cursors.extend(_hash(one.cursor) for one in self.events.since(known))
        return self._with_cursor(_hash(cursor))

    def extend(self, reading: Reading, indexes: Sequence[int]) -> None:
        self.fingerprints.extend(map(reading.fingerprints.__getitem__, indexes))
        self.keys.extend(map(reading.keys.__getitem__, indexes))
        if len(indexes) == len(reading.fingerprints):
            self.events.share(reading.events)
            return
        for at in range(0, len(indexes), _BATCH):
            self.events.extend([reading.events[index] for index in indexes[at : at + _BATCH]])

    def news_start(self, reading: Reading, start: int) -> int:
        """The index from which no event has a content, a key or a cursor that is known here."""
        for index, event in enumerate(reading.events.since(start), start):
            key = reading.keys[index]
            known = (
                self.with_key(key) if key else self.with_fingerprint(reading.fingerprints[index])
            )
            if known or (event.cursor != event.key and self.with_cursor(event.cursor or "")):
                start = index + 1
        return start
