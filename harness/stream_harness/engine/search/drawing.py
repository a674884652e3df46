"""The one place that sets Hypothesis up. It draws ahead, so that many cases can be in flight."""

from collections.abc import Iterator
from itertools import count
from random import Random
from typing import TypeVar

import hypothesis
from hypothesis.strategies import SearchStrategy

T = TypeVar("T")

_IN_A_BATCH = 16
# Far more than any of our strategies reads for one value.
_BYTES_FOR_A_VALUE = 4096


def draws(strategy: SearchStrategy[T], seed: object) -> Iterator[T]:
    """An endless series that depends on the seed alone."""
    for number in count():
        yield from draw_batch(strategy, seed, number)


def draw_batch(strategy: SearchStrategy[T], seed: object, number: int) -> list[T]:
    values: list[T] = []

    @hypothesis.settings(database=None, deadline=None)
    @hypothesis.given(strategy)
    def collect(value: T) -> None:
        values.append(value)

    # Hypothesis's own generator mixes in constants from whatever source is loaded, so that one
    # seed would give other cases after any edit. Here, our bytes make every choice.
    random = Random(f"{seed}/{number}")
    for _ in range(_IN_A_BATCH):
        collect.hypothesis.fuzz_one_input(random.randbytes(_BYTES_FOR_A_VALUE))  # type: ignore[attr-defined]
    return values
