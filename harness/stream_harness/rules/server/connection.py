"""What one connection shows by itself: its headers, its order, its ids and its repeats."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from stream_harness.model.verdict import Held, Observation, Violation
from stream_harness.rules.evidence import Evidence, Source
from stream_harness.rules.exchange import Exchange
from stream_harness.rules.hashes import NOTHING, recurring
from stream_harness.rules.reading import Reading
from stream_harness.rules.server.feeds import why_no_witness
from stream_harness.rules.wording import accuse, describe
from stream_harness.wire.formats import SSE_FORMAT

_ENVELOPE_FLAWS = {
    "unreadable": "An event's data is not an event of this protocol.",
    "wrong-type": "A field of an event's envelope has the wrong type.",
    "missing-field": "An event's envelope lacks a field that the protocol requires.",
    "name-is-not-method": "An event's SSE name differs from the method in its envelope.",
    "id-is-not-seq": (
        "An event's SSE id matches neither the sequence number nor the id in its data."
    ),
    "stray-cr": (
        "A carriage return inside an event ends its line, and the rest is no field, so clients "
        "drop it. Split the data into lines at CR as well as at LF."
    ),
}
_UNIX_TIME = re.compile(r"(?<!\d)[12]\d{9}")

# The index of an event, and that of a later one with the same id.
_Twice = tuple[int, int]


def check_connections(evidence: Evidence) -> Iterator[Observation]:
    for source in evidence.sources:
        for stream in source.accepted():
            yield from _content_type(source, stream)
            yield from _envelopes(source, stream)
            # A second subscription on one socket rightly sends old events again.
            if stream.sent.events and stream.subscription.count == 1:
                keys = _ids_of(stream.sent)
                repeats, clashes = _ids_used_twice(keys, stream.sent.fingerprints)
                yield from _ids(source, stream, repeats, clashes)
                yield from _order(source, stream, {later for _, later in repeats + clashes})


def _content_type(source: Source, stream: Exchange) -> Iterator[Violation]:
    assert stream.response
    content_type = stream.response.headers.get("content-type")
    streams = stream.sent.events or stream is source.witness
    if source.surface.transport != "sse" or not streams or content_type is None:
        return
    if content_type.partition(";")[0].strip().lower() != SSE_FORMAT.media_type:
        message = "The stream's Content-Type makes standard clients refuse it."
        yield accuse(
            stream,
            "envelope",
            "content-type",
            message,
            expected=SSE_FORMAT.media_type,
            seen=content_type,
        )


def _envelopes(source: Source, stream: Exchange) -> Iterator[Observation]:
    for flaw, index in stream.sent.flawed.items():
        level = "error" if flaw == "unreadable" else "warning"
        events = describe([stream.sent.events[index]])
        yield accuse(stream, "envelope", flaw, _ENVELOPE_FLAWS[flaw], level=level, events=events)
    if stream.sent.events:
        yield Held("envelope", source.surface.profile, stream.reader)


def _ids_of(reading: Reading) -> Sequence[int]:
    """Where the profile goes by no id, a client or a relay may still go by the SSE id."""
    return reading.keys if any(reading.keys) else reading.unused_ids


def _ids_used_twice(
    keys: Sequence[int], fingerprints: Sequence[int]
) -> tuple[list[_Twice], list[_Twice]]:
    """The repeats, where one event comes again, and the clashes, where another has its id."""
    repeats: list[_Twice] = []
    clashes: list[_Twice] = []
    if not (used_twice := recurring(keys)):
        return repeats, clashes
    first_with_fingerprint: dict[tuple[int, int], int] = {}
    first_with_key: dict[int, int] = {}
    for index, key in enumerate(keys):
        if key not in used_twice:
            continue
        same_event = first_with_fingerprint.setdefault((key, fingerprints[index]), index)
        same_id = first_with_key.setdefault(key, index)
        if same_event != index:
            repeats.append((same_event, index))
        elif same_id != index:
            clashes.append((same_id, index))
    return repeats, clashes


def _ids(
    source: Source, stream: Exchange, repeats: list[_Twice], clashes: list[_Twice]
) -> Iterator[Observation]:
    reading = stream.sent
    if any(_ids_of(reading)):
        yield Held("id-unique", source.surface.profile, stream.reader)
        yield Held("no-repeat", source.surface.profile, stream.reader)
    grouped = bool(clashes) and _ids_name_groups(source, stream, clashes)
    if clashes:
        pair = [reading.events[index] for index in clashes[0]]
        yield accuse(
            stream,
            "id-unique",
            "grouped-ids" if grouped else "shared-id",
            "Different events share an id, so a resume or a dedup by that id loses one.",
            level="warning" if grouped else None,
            events=describe(pair),
            faults=[],
            # Ids made from the clock clash only when the server is quick enough.
            race=bool(_UNIX_TIME.search(pair[0].key or "")),
        )
    if repeats := _true_repeats(source, stream, repeats, bool(clashes), grouped):
        joined_a_run = source.witness is not None and stream is not source.witness
        message = "One connection got the same event twice."
        events = describe(reading.events[index] for index in repeats[0])
        yield accuse(stream, "no-repeat", "repeated", message, events=events, race=joined_a_run)


def _ids_name_groups(source: Source, stream: Exchange, clashes: list[_Twice]) -> bool:
    """Plain SSE lets an id stand for a batch or a message. A rare clash is an accident."""
    surface, witness = source.surface, source.witness
    if not (surface.resumable or surface.promises_dedup):
        # Nobody resumes at the id, so nothing is lost by it.
        return True
    if surface.shared or (witness and not why_no_witness(witness, source.twin)):
        return False
    if len(clashes) == 1 and stream.sent.events[clashes[0][1]].content == b"[DONE]":
        return True
    keys = stream.sent.keys
    groups = {keys[first] for first, _ in clashes}
    in_a_group, with_an_id = sum(key in groups for key in keys), len(keys) - keys.count(NOTHING)
    return in_a_group == with_an_id or (len(groups) > 1 and in_a_group >= with_an_id / 2)


def _true_repeats(
    source: Source, stream: Exchange, repeats: list[_Twice], shares_ids: bool, grouped: bool
) -> list[_Twice]:
    """Where ids are shared, two equal tokens in one instant look just like a repeat."""
    if not repeats:
        return repeats
    fingerprints, keys, witness = stream.sent.fingerprints, _ids_of(stream.sent), source.witness
    if witness and witness is not stream and not grouped and any(stream.sent.keys):
        rightful, got = Counter(witness.sent.fingerprints), Counter(fingerprints)
        too_often = {event for event, times in got.items() if times > max(1, rightful[event])}
        return [(first, again) for first, again in repeats if fingerprints[again] in too_often]
    if shares_ids and (grouped or stream is witness or stream.subscription.starts_run):
        # Only an event that comes back after another id is surely a repeat.
        return [(first, again) for first, again in repeats if keys[again - 1] != keys[first]]
    return repeats


def _order(source: Source, stream: Exchange, explained: set[int]) -> Iterator[Observation]:
    """`explained` are the indexes of events whose id came before, which is told already."""
    reading = stream.sent
    if reading.last_order is not None:
        yield Held("seq-order", source.surface.profile, stream.reader)
    fall = next((index for index in reading.falls if index not in explained), None)
    if fall is not None:
        earlier, later = reading.events[fall - 1 : fall + 1]
        yield accuse(
            stream,
            "seq-order",
            "not-rising",
            "An event's sequence number is not higher than that of the event before it.",
            expected=f"above {earlier.cursor}",
            seen=str(later.cursor),
            events=describe([earlier, later]),
        )
