"""A stream that is not known to be the same for every reader."""

from collections.abc import Iterator

from stream_harness.model.verdict import Observation, Remark
from stream_harness.rules.exchange import Exchange
from stream_harness.rules.server.alignment import Alignment
from stream_harness.rules.server.baseline import Baseline
from stream_harness.rules.wording import describe

# One event in common could be a greeting.
_EVENTS_IN_COMMON = 2


def why_no_witness(witness: Exchange, twin: Exchange | None) -> str:
    """Empty if both got the same under each id that they share. To lack some is a loss."""
    ours = _identities(witness)
    if not ours:
        return "has no ids"
    theirs = _identities(twin) if twin else set()
    common_keys = {key for key, _ in ours} & {key for key, _ in theirs}
    agreeing_keys = {key for key, _ in ours & theirs}
    if agreeing_keys == common_keys and len(common_keys) >= min(_EVENTS_IN_COMMON, len(ours)):
        return ""
    return "gives two readers different events"


def _identities(stream: Exchange) -> set[tuple[int, int]]:
    """The key and the fingerprint of each event that has an id."""
    pairs = zip(stream.sent.keys, stream.sent.fingerprints, strict=True)
    return {(key, fingerprint) for key, fingerprint in pairs if key}


def check_feed(
    baseline: Baseline, witness: Exchange, alignments: list[Alignment]
) -> Iterator[Observation]:
    closed = witness.end is not None and witness.end.by == "server"
    if closed and any(alignment.beyond for alignment in alignments):
        yield Remark(
            "The stream closes after each page of events. Only the first page was compared."
        )
    content_kinds = {event.kind for event in baseline.events if event.key}
    for alignment in alignments:
        yield from _unnumbered_lost(baseline, alignment, content_kinds)


def _unnumbered_lost(
    baseline: Baseline, alignment: Alignment, content_kinds: set[str]
) -> Iterator[Observation]:
    """Events with no id cannot be matched, so they are counted, up to the last that could."""
    if not alignment.matched or alignment.anchor is None or alignment.missing:
        return
    last_position, last_index = alignment.matched[-1]
    owed, got = (
        [event for event in events if not event.key and event.kind in content_kinds]
        for events in (
            baseline.events[alignment.anchor + 1 : last_position],
            alignment.stream.sent.events[:last_index],
        )
    )
    if len(got) < len(owed):
        yield alignment.accuse(
            "resume-complete",
            "unnumbered-lost",
            "A resumed reader got fewer of the events that have no id.",
            # They look like the stream's content, but may be one connection's pings.
            level="warning",
            expected=f"{len(owed)} events without an id",
            seen=str(len(got)),
            events=describe(owed),
        )
