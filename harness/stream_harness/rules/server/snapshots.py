"""Readers that open with a snapshot, which their profile lets stand for all that came before."""

from collections.abc import Iterator

from stream_harness.model.verdict import Observation
from stream_harness.protocols.base import Surface
from stream_harness.rules.exchange import Exchange
from stream_harness.rules.server.alignment import Alignment
from stream_harness.rules.server.baseline import Baseline
from stream_harness.rules.wording import contrast, describe

# So many events after a snapshot are enough to place it among equal tokens.
_EVENTS_COMPARED = 100


def opens_with_snapshot(surface: Surface, stream: Exchange) -> bool:
    return surface.has_snapshots and any(map(surface.is_snapshot, stream.sent.events[:1]))


def last_summed_up(baseline: Baseline, stream: Exchange) -> int:
    """The position of the last event that the snapshot stands for, by the events that follow it."""
    following = stream.sent.fingerprints[1 : 1 + _EVENTS_COMPARED]

    def agreeing(position: int) -> int:
        known = baseline.fingerprints[position : position + len(following)]
        return sum(ours == theirs for ours, theirs in zip(known, following, strict=False))

    if following and (candidates := baseline.with_fingerprint(following[0])):
        return max(reversed(candidates), key=agreeing) - 1
    last = len(baseline) - 1
    is_terminal = baseline.surface.is_terminal
    still_owed_the_end = any(map(is_terminal, baseline.events[last:])) and not any(
        map(is_terminal, stream.sent.events)
    )
    return last - 1 if still_owed_the_end else last


def check_summed_up(baseline: Baseline, alignment: Alignment) -> Iterator[Observation]:
    """Only the final texts show an event that fell between the snapshot and the live events."""
    surface, got = baseline.surface, alignment.stream.sent.events
    both_ended = all(
        any(map(surface.is_terminal, events[-1:])) for events in (baseline.events, got)
    )
    if alignment.missing or not both_ended:
        return
    expected, seen = surface.final_texts(baseline.events), surface.final_texts(got)
    if expected != seen:
        yield alignment.accuse(
            "resume-complete",
            "snapshot-differs",
            "A snapshot and the events after it do not add up to what an uncut reader got.",
            events=describe(got[:2]),
            race=alignment.joined == "during",
            **contrast(expected, seen),
        )
