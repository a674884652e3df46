"""Hypothesis strategies for your own `@given` tests."""

from stream_harness.engine.search.strategies import faults, schedules, texts
from stream_harness.protocols.langgraph.strategies import streams

__all__ = ["faults", "schedules", "streams", "texts"]
