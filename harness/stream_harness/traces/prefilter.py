"""One pass over a text says which of many slower searches could find anything in it."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Generic, TypeVar

from ahocorasick_rs import BytesAhoCorasick, MatchKind

Search = TypeVar("Search", bound=Hashable)


class Prefilter(Generic[Search]):
    """`words` has, for each search, literals of which one is in everything that it finds."""

    def __init__(self, words: Mapping[Search, Sequence[bytes]]) -> None:
        literals = [word for own in words.values() for word in own]
        # Only a leftmost search uses SIMD. It skips a word that overlaps the one that it found,
        # so each word stands for those too.
        self._find = BytesAhoCorasick(literals, MatchKind.LeftmostFirst).find_matches_as_indexes
        self._searches = [
            {search for search, own in words.items() if any(_hides(found, one) for one in own)}
            for found in literals
        ]

    def __call__(self, text: bytes) -> set[Search]:
        found = {number for number, _, _ in self._find(text)}
        return {search for number in found for search in self._searches[number]}


def _hides(found: bytes, word: bytes) -> bool:
    return word in found or word.startswith(tuple(found[at:] for at in range(len(found))))
