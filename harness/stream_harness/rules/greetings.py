"""Tells a feed's greetings and pings from its events, though they may carry an id."""

import re
from collections.abc import Iterator, Sequence
from itertools import compress, count, islice
from operator import eq

from stream_harness.protocols.base import Event
from stream_harness.rules.exchange import Reading

_SNAPSHOT = re.compile(r"(?<![a-z])(?i:snapshot|state|init|initial|sync|resync|reset)(?![a-z])")
_OPENING_EVENTS = 4


def replaces_history(reading: Reading) -> bool:
    """Whether a connection opens with what may be a snapshot: by its name, or by a later id."""
    cursor = reading.exchange.upstream_cursor
    for event, key in zip(reading.events[:_OPENING_EVENTS], reading.keys, strict=False):
        if key:
            break
        if _SNAPSHOT.search(event.kind) or _is_later(event.cursor or "", cursor or ""):
            return True
    return False


def _is_later(id: str, cursor: str) -> bool:
    are_numbers = all(one.replace("-", "").isdecimal() for one in (id, cursor))
    return are_numbers and (len(id), id) > (len(cursor), cursor)


def _echoes(keys: Sequence[int]) -> Iterator[int]:
    """Where an id merely restates the position: at the start, or straight after the same id."""
    yield from range(min(1, len(keys)))
    yield from compress(count(1), map(eq, keys, islice(keys, 1, None)))


def greetings_in(readings: list[tuple[Sequence[Event], Sequence[int]]]) -> list[list[int]]:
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
    if not has_others:
        # An idle feed sends each connection its snapshot, and nothing else.
        only_opens = all(places <= {0} for places in echoes)
        kinds = {kind for kind in kinds if only_opens and _SNAPSHOT.search(kind)}
    return [[at for at in places if events[at].kind in kinds] for (events, _), places in pairs]
