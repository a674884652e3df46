"""Tells a feed's greetings and pings from its events, though they may carry an id."""

from collections.abc import Iterator, Sequence
from itertools import compress, count, islice
from operator import eq

from stream_harness.profiles.base import Event


def _echoes(keys: Sequence[int]) -> Iterator[int]:
    """Where an id merely restates the position: at the start, or straight after the same id."""
    yield from range(min(1, len(keys)))
    yield from compress(count(1), map(eq, keys, islice(keys, 1, None)))


def asides_in(readings: list[tuple[Sequence[Event], Sequence[int]]]) -> list[list[int]]:
    """For each reading's events and keys, the indexes of a kind that never has an id of its own."""
    echoes = [{at for at in _echoes(keys) if keys[at]} for _, keys in readings]
    pairs = list(zip(readings, echoes, strict=True))
    kinds = {events[at].kind for (events, _), places in pairs for at in places}
    has_others = False
    for (events, keys), places in pairs:
        for at, event in enumerate(events):
            if not kinds:
                break
            if keys[at] and at not in places:
                kinds.discard(event.kind)
                has_others = True
    return [
        [at for at in places if has_others and events[at].kind in kinds]
        for (events, _), places in pairs
    ]
