"""Look-ups among the hashes of millions of events, in a fraction of a dict's memory."""

from array import array
from collections import Counter
from collections.abc import Sequence

# The hash of an absent id. It is never found, and never recurs.
NOTHING = hash("")
_NO_PLACE = -1
_PLACES_A_BUCKET = 2
_LARGEST_SET = 20_000


class Index:
    """Finds the places of a hash in a growing array. It is a chained hash table."""

    def __init__(self, hashes: Sequence[int]) -> None:
        self._hashes = hashes
        # Each bucket's latest place, and for each place the one before it in its bucket.
        self._latest = array("i", [_NO_PLACE])
        self._earlier = array("i")

    def places(self, wanted: int) -> list[int]:
        hashes, found = self._hashes, []
        if len(self._earlier) < len(hashes):
            self._catch_up()
        place = self._latest[wanted % len(self._latest)]
        while place != _NO_PLACE:
            if hashes[place] == wanted:
                found.append(place)
            place = self._earlier[place]
        return found[::-1]

    def _catch_up(self) -> None:
        if len(self._hashes) > _PLACES_A_BUCKET * len(self._latest):
            self._latest = array("i", [_NO_PLACE]) * len(self._hashes)
            self._earlier = array("i")
        latest, earlier = self._latest, self._earlier
        buckets, start = len(latest), len(earlier)
        for place, value in enumerate(self._hashes[start:], start):
            earlier.append(latest[value % buckets])
            if value != NOTHING:
                latest[value % buckets] = place


def recurring(hashes: Sequence[int]) -> set[int]:
    """The hashes that occur more than once."""
    found: set[int] = set()
    for part in _in_parts(hashes):
        if len(set(part)) < len(part):
            found.update(value for value, times in Counter(part).items() if times > 1)
    return found - {NOTHING}


def _in_parts(hashes: Sequence[int]) -> Sequence[Sequence[int]]:
    """Equal hashes fall into one part, and the set of a part takes little memory."""
    if len(hashes) <= _LARGEST_SET:
        return [hashes]
    count = len(hashes) // _LARGEST_SET + 1
    parts = [array("q") for _ in range(count)]
    for value in hashes:
        parts[value % count].append(value)
    return parts
