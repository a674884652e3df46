"""Tells a feed's greetings and pings from its events, though they may carry an id."""

import re
from collections.abc import Iterator, Sequence
from itertools import compress, count, islice
from operator import eq

from stream_harness.rules.exchange import Exchange
from stream_harness.rules.reading import Reading

_SNAPSHOT = re.compile(r"(?<![a-z])(?i:snapshot|state|init|initial|sync|resync|reset)(?![a-z])")
_OPENING_EVENTS = 4


def replaces_history(reading: Reading, cursor: str | None) -> bool:
    """Whether a connection opens with what may be a snapshot: by its name, or by a later id."""
    for event, key in zip(reading.events[:_OPENING_EVENTS], reading.keys, strict=False):
        if key:
            break
        if _SNAPSHOT.search(event.kind) or _is_later(event.cursor or "", cursor or ""):
            return True
    return False


def _is_later(id: str, cursor: str) -> bool:
    are_numbers = all(text.replace("-", "").isdecimal() for text in (id, cursor))
    return are_numbers and (len(id), id) > (len(cursor), cursor)


def greetings_in(streams: Sequence[Exchange]) -> list[set[int]]:
    """For each of a feed's connections, the indexes of the sent events with no id of their own."""
    readings = [stream.sent for stream in streams]
    echoes = [set(_echoes(reading.keys)) for reading in readings]
    kinds = _kinds_with_no_own_id(readings, echoes)
    states = _states_under_a_cursor(streams)
    greetings = []
    for reading, indexes in zip(readings, echoes, strict=True):
        found = {index for index in indexes if reading.events[index].kind in kinds}
        greetings.append(found | {0} if reading in states else found)
    return greetings


def _echoes(keys: Sequence[int]) -> Iterator[int]:
    """Where an id may merely restate the position: at the start, or straight after the same id."""
    if any(keys[:1]):
        yield 0
    same_as_before = map(eq, keys, islice(keys, 1, None))
    yield from (index for index in compress(count(1), same_as_before) if keys[index])


def _kinds_with_no_own_id(readings: Sequence[Reading], echoes: list[set[int]]) -> set[str]:
    pairs = list(zip(readings, echoes, strict=True))
    kinds = {reading.events[index].kind for reading, indexes in pairs for index in indexes}
    has_other_events = False
    for reading, indexes in pairs:
        for index, event in enumerate(reading.events):
            if not kinds:
                return kinds
            if reading.keys[index] and index not in indexes:
                kinds.discard(event.kind)
                has_other_events = True
    if has_other_events:
        return kinds
    # An idle feed sends each connection its snapshot, and nothing else.
    only_opens = all(indexes <= {0} for indexes in echoes)
    return {kind for kind in kinds if only_opens and _SNAPSHOT.search(kind)}


def _states_under_a_cursor(streams: Sequence[Exchange]) -> set[Reading]:
    """The resumes that open with their cursor's id on something other than that id's event."""
    echoing = {
        stream.sent
        for stream in streams
        if any(stream.sent.keys[:1]) and stream.sent.events[0].key == stream.upstream_cursor
    }
    if not echoing:
        return set()
    unseen = {reading.fingerprints[0] for reading in echoing}
    for stream in streams:
        first = 1 if stream.sent in echoing else 0
        unseen.difference_update(stream.sent.fingerprints[first:])
    return {reading for reading in echoing if reading.fingerprints[0] in unseen}
