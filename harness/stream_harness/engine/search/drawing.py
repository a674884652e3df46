"""The one place that sets Hypothesis up. It draws ahead, so that many cases can be in flight."""

from collections.abc import Iterator
from itertools import count
from typing import TypeVar

import hypothesis
from hypothesis import HealthCheck, Phase, Verbosity
from hypothesis.strategies import SearchStrategy, tuples

T = TypeVar("T")

# Each example of Hypothesis has a fixed cost, and begins with the simplest, so one holds several.
_IN_ONE_EXAMPLE = 8
_EXAMPLES_IN_A_BATCH = 6


def draws(strategy: SearchStrategy[T], seed: object) -> Iterator[T]:
    """An endless series that depends on the seed alone."""
    for number in count():
        yield from draw_batch(strategy, seed, number)


def draw_batch(strategy: SearchStrategy[T], seed: object, number: int) -> list[T]:
    examples: list[tuple[T, ...]] = []

    @hypothesis.seed(f"{seed}/{number}")
    @hypothesis.settings(
        max_examples=_EXAMPLES_IN_A_BATCH,
        phases=[Phase.generate],
        database=None,
        deadline=None,
        derandomize=False,
        verbosity=Verbosity.quiet,
        suppress_health_check=list(HealthCheck),
    )
    @hypothesis.given(tuples(*[strategy] * _IN_ONE_EXAMPLE))
    def collect(values: tuple[T, ...]) -> None:
        examples.append(values)

    collect()
    # The first example is always the same, the simplest.
    return [value for values in examples[1:] or examples for value in values]
