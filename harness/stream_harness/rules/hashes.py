"""An index of hashes, for traces of millions of events."""

from array import array
from collections.abc import Sequence


class Index:
    """Finds the places of a hash in a growing array. A dict would take ten times the memory."""

    def __init__(self, hashes: Sequence[int]) -> None:
        self._hashes = hashes
        # Each bucket's latest place, and for each place the one before it in its bucket.
        self._latest = array("i", [-1])
        self._earlier = array("i")

    def places(self, wanted: int) -> list[int]:
        """The hash 0 stands for nothing, and has no place."""
        hashes, found = self._hashes, []
        if len(self._earlier) < len(hashes):
            self._catch_up()
        at = self._latest[wanted % len(self._latest)]
        while at >= 0:
            if hashes[at] == wanted:
                found.append(at)
            at = self._earlier[at]
        return found[::-1]

    def _catch_up(self) -> None:
        if len(self._hashes) > 2 * len(self._latest):
            self._latest, self._earlier = array("i", [-1]) * len(self._hashes), array("i")
        latest, link, start = self._latest, self._earlier.append, len(self._earlier)
        buckets = len(latest)
        for at, one in enumerate(self._hashes[start:], start):
            link(latest[one % buckets])
            if one:
                latest[one % buckets] = at
