"""Hypothesis strategies for your own `@given` tests."""

from stream_harness.engine.search.strategies import faults, schedules, streams, texts

__all__ = ["faults", "schedules", "streams", "texts"]
