"""What one connection shows by itself: its headers, its order, its ids and its repeats."""

import re
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence

from stream_harness.model.verdict import Held, Observation
from stream_harness.protocols.sse.surface import EVENT_STREAM
from stream_harness.rules.evidence import Evidence, Source
from stream_harness.rules.exchange import Exchange
from stream_harness.rules.server.feeds import why_no_witness
from stream_harness.rules.wording import accuse, describe

_ENVELOPE_FLAWS = {
    "unreadable": "An event's data is not an event of this protocol.",
    "wrong-type": "A field of an event's envelope has the wrong type.",
    "missing-field": "An event's envelope lacks a field that the protocol requires.",
    "name-is-not-method": "An event's SSE name differs from the method in its envelope.",
    "id-is-not-seq": "An event's SSE id is neither its ordering key nor its identity.",
}
_SET_SIZE = 20_000

_UNIX_TIME = re.compile(r"(?<!\d)[12]\d{9}")


def check_connections(evidence: Evidence) -> Iterator[Observation]:
    for source in evidence.sources:
        for stream in source.accepted():
            yield from _envelope(source, stream)
            # A second subscription on one socket rightly sends old events again.
            if stream.sent.fingerprints and stream.subscription.count == 1:
                yield from _sequence(source, stream)


def _envelope(source: Source, stream: Exchange) -> Iterator[Observation]:
    assert stream.response
    content_type = stream.response.headers.get("content-type")
    streams = stream.sent.fingerprints or stream is source.witness
    if source.surface.transport == "sse" and streams and content_type is not None:
        if content_type.partition(";")[0].strip().lower() != EVENT_STREAM:
            message = "The stream's Content-Type makes standard clients refuse it."
            yield accuse(
                stream,
                "envelope",
                "content-type",
                message,
                expected=EVENT_STREAM,
                seen=content_type,
            )
    for flaw, index in stream.sent.flawed.items():
        level = "error" if flaw == "unreadable" else "warning"
        events = describe([stream.sent.events[index]])
        yield accuse(stream, "envelope", flaw, _ENVELOPE_FLAWS[flaw], level=level, events=events)
    if stream.sent.fingerprints:
        yield Held("envelope", source.surface.profile, stream.reader)


def _sequence(source: Source, stream: Exchange) -> Iterator[Observation]:
    reading, profile = stream.sent, source.surface.profile
    repeats: list[tuple[int, int]] = []
    clashes: list[tuple[int, int]] = []
    first_with_fingerprint: dict[int, int] = {}
    first_with_key: dict[int, int] = {}
    shared_keys = _recurring(reading.keys)
    for index, key in enumerate(reading.keys if shared_keys else ()):
        if key in shared_keys:
            if (
                earlier := first_with_fingerprint.setdefault(reading.fingerprints[index], index)
            ) != index:
                repeats.append((earlier, index))
            elif (earlier := first_with_key.setdefault(key, index)) != index:
                clashes.append((earlier, index))
    if any(reading.keys):
        yield Held("id-unique", profile, stream.reader)
        yield Held("no-repeat", profile, stream.reader)
    grouped = bool(clashes) and _ids_name_groups(source, stream, clashes)
    if clashes:
        message = "Different events share an id, so a resume or a dedup by that id loses one."
        events = describe(reading.events[index] for index in clashes[0])
        # Ids made from the clock clash only when the server is quick enough.
        race = bool(_UNIX_TIME.search(reading.events[clashes[0][0]].key or ""))
        found = accuse(
            stream, "id-unique", "shared-id", message, events=events, faults=[], race=race
        )
        if grouped:
            found.symptom, found.level = "grouped-ids", "warning"
        yield found
    if real := _true_repeats(source, stream, repeats, bool(clashes), grouped):
        joined = source.witness is not None and stream is not source.witness
        message = "One connection got the same event twice."
        events = describe(reading.events[index] for index in real[0])
        yield accuse(stream, "no-repeat", "repeated", message, events=events, race=joined)
    if reading.last_order is not None:
        yield Held("seq-order", profile, stream.reader)
    explained = {index for _, index in repeats + clashes}
    if (fall := next((at for at in reading.falls if at not in explained), None)) is not None:
        pair = reading.events[fall - 1 : fall + 1]
        yield accuse(
            stream,
            "seq-order",
            "not-rising",
            "The ordering key did not rise within one subscription.",
            expected=f"above {pair[0].cursor}",
            seen=str(pair[1].cursor),
            events=describe(pair),
        )


def _ids_name_groups(source: Source, stream: Exchange, clashes: list[tuple[int, int]]) -> bool:
    """Plain SSE lets an id stand for a batch or a message. A rare clash is an accident."""
    if source.surface.shared or (
        source.witness and not why_no_witness(source.witness, source.twin)
    ):
        return False
    if len(clashes) == 1 and stream.sent.events[clashes[0][1]].content == b"[DONE]":
        return True
    keys = stream.sent.keys
    groups = {keys[first] for first, _ in clashes}
    members, keyed = sum(key in groups for key in keys), len(keys) - keys.count(0)
    return members == keyed or (len(groups) > 1 and 2 * members >= keyed)


def _true_repeats(
    source: Source,
    stream: Exchange,
    repeats: list[tuple[int, int]],
    shares_ids: bool,
    grouped: bool,
) -> list[tuple[int, int]]:
    """Where ids are shared, two equal tokens in one instant look just like a repeat."""
    if not repeats:
        return repeats
    fingerprints, witness = stream.sent.fingerprints, source.witness
    if witness and witness is not stream and not grouped:
        rightful, got = Counter(witness.sent.fingerprints), Counter(fingerprints)
        return [
            pair
            for pair in repeats
            if got[fingerprints[pair[1]]] > max(1, rightful[fingerprints[pair[1]]])
        ]
    if shares_ids and (grouped or stream is witness or stream.subscription.starts_run):
        keys = stream.sent.keys
        return [(first, again) for first, again in repeats if keys[again - 1] != keys[first]]
    return repeats


def _recurring(keys: Sequence[int]) -> set[int]:
    """The keys that occur more than once. A long list is taken in parts, to bound memory."""
    count = len(keys) // _SET_SIZE + 1
    parts = [array("q") for _ in range(count)]
    for key in keys:
        parts[key % count].append(key)
    recurring: set[int] = set()
    for some in parts:
        if len(set(some)) != len(some):
            recurring.update(key for key, times in Counter(some).items() if times > 1)
    return recurring - {0}
