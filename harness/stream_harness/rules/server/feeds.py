"""A stream that is not known to be the same for every reader."""

from collections.abc import Iterator

from stream_harness.model.verdict import Observation, Remark
from stream_harness.rules.exchange import Exchange
from stream_harness.rules.server.alignment import Alignment
from stream_harness.rules.server.baseline import Baseline
from stream_harness.rules.wording import accuse, describe


def why_no_witness(witness: Exchange, twin: Exchange | None) -> str:
    """Empty if both got the same under each id that they share. To lack some is a loss."""
    ours, theirs = (
        {
            (key, print)
            for key, print in zip(one.sent.keys, one.sent.fingerprints, strict=True)
            if key
        }
        for one in (witness, twin or witness)
    )
    if not ours:
        return "has no ids"
    shared = {key for key, _ in ours} & {key for key, _ in theirs}
    alike = {key for key, _ in ours & theirs}
    same = twin and shared == alike and len(alike) >= min(2, len(ours))
    return "" if same else "gives two readers different events"


def check_feed(
    baseline: Baseline, witness: Exchange, alignments: list[Alignment]
) -> Iterator[Observation]:
    closed = witness.end is not None and witness.end.by == "server"
    if closed and any(one.beyond for one in alignments):
        yield Remark(
            "The stream closes after each page of events. Only the first page was compared."
        )
    kinds = {event.kind for event in baseline.events if event.key}
    for one in alignments:
        if one.matched and one.anchor is not None and not one.missing:
            last, index = one.matched[-1]
            owed = [
                e for e in baseline.events[one.anchor + 1 : last] if not e.key and e.kind in kinds
            ]
            got = sum(not e.key and e.kind in kinds for e in one.stream.sent.events[:index])
            if got < len(owed):
                # They look like the stream's content, but may be one connection's pings.
                message = "A resumed reader got fewer of the events that have no id."
                yield accuse(
                    one.stream,
                    "resume-complete",
                    "unnumbered-lost",
                    message,
                    level="warning",
                    expected=f"{len(owed)} events without an id",
                    seen=str(got),
                    events=describe(owed),
                    faults=[{"fault": "cut", "event": one.anchor + 1}] * (one.anchor >= 0),
                )
