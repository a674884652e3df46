"""A stream shows its own run's events, and no other's."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise, permutations
from statistics import median

from stream_harness.model.jsonvalue import value_or_text
from stream_harness.model.verdict import Held, Observation
from stream_harness.protocols.base import Event
from stream_harness.rules.evidence import Evidence, Source
from stream_harness.rules.exchange import Exchange
from stream_harness.rules.wording import accuse, describe

ISOLATION = "isolation"
# One job is run twice side by side, so a trace with more runs is of several jobs.
FEWEST_JOBS = 3

# An id long enough that no text holds it by chance.
_MARK = re.compile(r"(?=[\w-]*\d)[\w-]{8,}", re.ASCII)
_OPENING_EVENTS = 8
_FEWEST_SHARED = 5
_FEWEST_WOVEN = 8
_FEWEST_GAPS = 3
_AT_ONCE_SECONDS = 0.05


def check_isolation(evidence: Evidence) -> Iterator[Observation]:
    """Judges a trace that has a control, and the witnesses of runs side by side."""
    if not evidence.controls:
        return
    witnesses = [
        (source, stream)
        for source in evidence.sources
        for stream in _first_connections(evidence, source)
    ]
    # The requests of different jobs rightly differ, as in a model's name that any stream may hold.
    is_one_job = len(witnesses) < FEWEST_JOBS
    for (source, own), (_, other) in permutations(witnesses, 2):
        if own.surface is other.surface and own.sent.fingerprints and other.sent.fingerprints:
            yield from _check_pair(evidence, source, own, other, is_one_job)


def _first_connections(evidence: Evidence, source: Source) -> list[Exchange]:
    witnesses = [stream for stream in source.accepted() if evidence.role(stream) == "witness"]
    return list({stream.reader: stream for stream in reversed(witnesses)}.values())


def _check_pair(
    evidence: Evidence, source: Source, own: Exchange, other: Exchange, is_one_job: bool
) -> Iterator[Observation]:
    marks = _marks(other, with_body=is_one_job) - _marks(own, with_body=True)
    others_alone = set(other.sent.fingerprints) - set(own.sent.fingerprints)
    for stream in source.accepted():
        if foreign := _foreign_events(stream, marks, others_alone):
            text = "A run's stream shows events of another run."
            yield accuse(stream, ISOLATION, "mixed", text, events=describe(foreign), faults=[])
            return
    if own.subscription.source == other.subscription.source:
        # A server may answer an equal request with the stream that it already has.
        is_equal_request = is_one_job or own.request.body == other.request.body
        if own.sent.fingerprints != other.sent.fingerprints or not is_equal_request:
            yield accuse(own, ISOLATION, "mixed", "Two runs were given one stream.", faults=[])
    elif shared := (
        _shared_log(own, other)
        or (_told_twice(evidence, own) if is_one_job else [])
        or _woven_in(own, other)
    ):
        text = "Two runs side by side got each other's events."
        yield accuse(own, ISOLATION, "mixed", text, events=describe(shared), faults=[])
    elif _overlap(own, other):
        yield Held(ISOLATION, source.surface.profile, own.reader)


def _overlap(own: Exchange, other: Exchange) -> bool:
    """A server may make the second run wait for the first."""
    ours, theirs = own.sent.events, other.sent.events
    return max(ours[0].t, theirs[0].t) < min(ours[-1].t, theirs[-1].t)


def _marks(witness: Exchange, with_body: bool) -> set[bytes]:
    """The ids in a run's request and in the name of its stream."""
    body = (witness.request.body or "") if with_body else ""
    texts = (witness.request.url, body, witness.subscription.source)
    return {mark.encode() for text in texts for mark in _MARK.findall(text)}


def _foreign_events(stream: Exchange, marks: set[bytes], others_alone: set[int]) -> list[Event]:
    """Those that name the other run, and those with an id that only its witness was to get."""
    reading = stream.sent
    named = [event for event in reading.events if any(mark in event.data for mark in marks)]
    rows = zip(reading.events, reading.fingerprints, reading.keys, strict=True)
    copied = [event for event, fingerprint, key in rows if key and fingerprint in others_alone]
    # One event may be equal by chance, where a race took it from this run's own witness.
    return named or (copied if len(copied) >= _FEWEST_SHARED else [])


def _shared_log(own: Exchange, other: Exchange) -> list[Event]:
    """Runs that count alike have equal events at equal places. One log gives them at others."""
    places = {fingerprint: at for at, fingerprint in enumerate(other.sent.fingerprints)}
    if len(places) < len(other.sent.fingerprints):
        return []
    rows = enumerate(zip(own.sent.fingerprints, own.sent.keys, strict=True))
    moved = [at for at, (each, key) in rows if key and places.get(each, at) != at]
    # A stream that only lacks an event of its own has the same first event as the other.
    begin_alike = own.sent.fingerprints[0] == other.sent.fingerprints[0]
    is_most = len(moved) >= max(_FEWEST_SHARED, len(own.sent.fingerprints) // 2)
    return [own.sent.events[at] for at in moved] if is_most and not begin_alike else []


def _told_twice(evidence: Evidence, own: Exchange) -> list[Event]:
    """Where a job always says the same, a mixed stream holds its beginning twice."""
    assert own.surface
    normalised = own.surface.normalised
    controls = [stream for stream in evidence.controls if stream.surface is own.surface]
    alone = [normalised(event) for stream in controls for event in stream.sent.events]
    opening = alone[:_OPENING_EVENTS]
    if len(opening) < _OPENING_EVENTS or _holds_twice(alone, opening):
        return []
    events = list(own.sent.events)
    return events[:_OPENING_EVENTS] if _holds_twice(list(map(normalised, events)), opening) else []


def _holds_twice(events: Sequence[object], opening: Sequence[object]) -> bool:
    return all(events.count(event) >= 2 * opening.count(event) for event in opening)


def _woven_in(own: Exchange, other: Exchange) -> list[Event]:
    """The other run's tokens, all of them in order, between this run's own and under its ids.

    Two answers can be much alike, but then their common tokens come in rows, and not at one time.
    """
    ours, theirs = _tokens(own), _tokens(other)
    if not ours:
        return []
    began, ended = ours[0][0].t, ours[-1][0].t
    # The first and the last may have passed before this run's log was there, or after it.
    meanwhile = [(event, said) for event, said in theirs if began < event.t < ended][1:-1]
    # In a far longer answer, any few words can be found in order.
    if len({said for _, said in meanwhile}) < _FEWEST_WOVEN or len(ours) > 4 * len(theirs):
        return []
    places: list[int] = []
    for at, (_, said) in enumerate(ours):
        if len(places) < len(meanwhile) and said == meanwhile[len(places)][1]:
            places.append(at)
    if len(places) < len(meanwhile):
        return []
    copies = [ours[at][0] for at in places]
    gaps = sum(later > earlier + 1 for earlier, later in pairwise(places))
    delays = (abs(copy.t - event.t) for copy, (event, _) in zip(copies, meanwhile, strict=True))
    is_woven = gaps >= max(_FEWEST_GAPS, len(places) // 5) and median(delays) < _AT_ONCE_SECONDS
    return copies if is_woven else []


def _tokens(stream: Exchange) -> list[tuple[Event, frozenset[str]]]:
    """The events of the most common kind, each with the texts that are its own."""
    events = list(stream.sent.events)
    [(kind, _)] = Counter(event.kind for event in events).most_common(1)
    texts = [(event, _texts_in(event)) for event in events if event.kind == kind]
    in_all = frozenset.intersection(*(said for _, said in texts))
    return [(event, said - in_all) for event, said in texts if said - in_all]


def _texts_in(event: Event) -> frozenset[str]:
    pending = [value_or_text(event.content)]
    texts = set()
    while pending:
        if isinstance(value := pending.pop(), dict | list):
            pending += value.values() if isinstance(value, dict) else value
        elif isinstance(value, str) and value not in (event.key, event.cursor):
            texts.add(value)
    return frozenset(texts)
