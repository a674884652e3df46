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
    several = tuples(*[strategy] * _IN_ONE_EXAMPLE)
    for number in count():
        batch: list[tuple[T, ...]] = []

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
        @hypothesis.given(several)
        def collect(values: tuple[T, ...]) -> None:
            batch.append(values)  # noqa: B023 - called at once

        collect()
        # The first example is always the same, the simplest.
        for values in batch[1:] or batch:
            yield from values
