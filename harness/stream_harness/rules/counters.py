"""Ids that count events, so that a hole in them shows a loss."""

from collections.abc import Sequence
from itertools import pairwise

# As many as a 64-bit counter has.
_MOST_DIGITS = 19
# So many steps of one show that ids are counted without gaps.
_DENSE_STEPS = 8


def is_counter(id: str) -> bool:
    return id.isdecimal() and len(id) <= _MOST_DIGITS


def rises_by_one(numbers: Sequence[int]) -> bool:
    return all(later == earlier + 1 for earlier, later in pairwise(numbers))


def shows_dense_ids(numbers: Sequence[int]) -> bool:
    """Whether an undisturbed run with these ids shows that the server leaves no number out."""
    return len(numbers) > _DENSE_STEPS and rises_by_one(numbers)
