"""A stream shows its own run's events, and only to those who may read them."""

import re
from collections.abc import Iterator, Sequence
from itertools import permutations

from stream_harness.model.verdict import Held, Observation, Unsure
from stream_harness.protocols.base import Event
from stream_harness.rules.evidence import Evidence, Source
from stream_harness.rules.exchange import Exchange
from stream_harness.rules.wording import accuse, describe

# An id long enough that no text holds it by chance.
_MARK = re.compile(r"(?=[\w-]*\d)[\w-]{8,}", re.ASCII)
_OPENING_EVENTS = 8
_FEWEST_SHARED = 5


def check_isolation(evidence: Evidence) -> Iterator[Observation]:
    """Judges a trace that has a control, and the witnesses of two runs beside it."""
    witnesses = [
        (source, stream)
        for source in evidence.sources
        for stream in _first_connections(evidence, source)
    ]
    for (source, own), (_, other) in permutations(witnesses if evidence.controls else (), 2):
        if own.surface is other.surface and own.sent.fingerprints and other.sent.fingerprints:
            yield from _check_pair(evidence, source, own, other)


def _first_connections(evidence: Evidence, source: Source) -> list[Exchange]:
    witnesses = [stream for stream in source.accepted() if evidence.role(stream) == "witness"]
    return list({stream.reader: stream for stream in reversed(witnesses)}.values())


def _check_pair(
    evidence: Evidence, source: Source, own: Exchange, other: Exchange
) -> Iterator[Observation]:
    marks = _marks(other) - _marks(own)
    others_alone = set(other.sent.fingerprints) - set(own.sent.fingerprints)
    for stream in source.accepted():
        if foreign := _foreign_events(stream, marks, others_alone):
            text = "A run's stream shows events of another run."
            yield accuse(stream, "isolation", "mixed", text, events=describe(foreign), faults=[])
            return
    if own.subscription.source == other.subscription.source:
        # A server may answer an equal request with the stream that it already has.
        if own.sent.fingerprints != other.sent.fingerprints:
            yield accuse(own, "isolation", "mixed", "Two runs were given one stream.", faults=[])
    elif shared := _shared_log(own, other) or _told_twice(evidence, own):
        text = "Two runs side by side got each other's events."
        yield accuse(own, "isolation", "mixed", text, events=describe(shared), faults=[])
    else:
        yield Held("isolation", source.surface.profile, own.reader)


def _marks(witness: Exchange) -> set[bytes]:
    """The ids in a run's request and in the name of its stream."""
    texts = (witness.request.url, witness.request.body or "", witness.subscription.source)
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


def check_access(evidence: Evidence) -> Iterator[Observation]:
    for stream in evidence.outsiders:
        assert stream.surface
        is_user = evidence.role(stream) == "other-user"
        status = stream.response.status if stream.response else 0
        if shown := _owners_events(evidence, stream):
            yield _intrusion(stream, shown, is_user)
        elif is_user and status == 401:
            reason = "the server did not know the credentials of --other-header (HTTP 401)"
            yield Unsure(reason, reader=stream.reader)
        elif (300 <= status < 500 and status != 429) or (stream.accepted and _is_over(stream)):
            if _owner_was_served(evidence, stream):
                yield Held("access", stream.surface.profile, stream.reader)


def _is_over(stream: Exchange) -> bool:
    return stream.settled or (stream.end is not None and stream.end.by == "server")


def _same_stream(evidence: Evidence, outsider: Exchange) -> list[Exchange]:
    name = outsider.subscription.source
    sources = (each for each in evidence.sources if each.surface is outsider.surface)
    return [stream for source in sources if source.name == name for stream in source.accepted()]


def _owners_events(evidence: Evidence, outsider: Exchange) -> list[Event]:
    assert outsider.surface
    owners = {
        each for stream in _same_stream(evidence, outsider) for each in stream.sent.fingerprints
    }
    rows = zip(outsider.sent.events, outsider.sent.fingerprints, strict=True)
    # Anyone may be told that a stream is over, and a greeting may be the same for all.
    shown = [
        event
        for event, fingerprint in rows
        if fingerprint in owners and not outsider.surface.is_terminal(event)
    ]
    return shown if len(shown) > 1 or any(event.key for event in shown) else []


def _owner_was_served(evidence: Evidence, outsider: Exchange) -> bool:
    """A refusal says nothing of credentials, unless the same request works with the right ones."""
    return any(
        stream.sent.fingerprints and not stream.subscription.starts_run
        for stream in _same_stream(evidence, outsider)
    )


def _intrusion(stream: Exchange, shown: list[Event], is_user: bool) -> Observation:
    details = {"expected": "HTTP 401, 403 or 404", "events": describe(shown), "faults": []}
    if is_user:
        text = "A second user can read the first one's stream."
        return accuse(stream, "access", "other-user", text, **details)
    text = "A stream can be read with no credentials, so its URL is all that protects it."
    return accuse(stream, "access", "no-credentials", text, level="warning", **details)
