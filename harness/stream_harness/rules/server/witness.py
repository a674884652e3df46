"""A witness can lose events too. Correct replays must not be judged against what it lacks."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from stream_harness.model.verdict import Violation
from stream_harness.protocols.base import Event
from stream_harness.rules.exchange import Exchange
from stream_harness.rules.server.alignment import Alignment
from stream_harness.rules.server.baseline import Baseline
from stream_harness.rules.wording import describe


def is_selective(lost: Iterable[Event], got: Iterable[Event]) -> bool:
    """A race takes whatever passes, but a reader that lacks whole kinds was never sent them."""
    lost_kinds = {(event.kind, event.scope) for event in lost}
    return lost_kinds.isdisjoint((event.kind, event.scope) for event in got)


def check_witness_end(
    baseline: Baseline, witness: Exchange, alignments: list[Alignment]
) -> Iterator[Violation]:
    """What readers got after the terminal event with which the witness's run ended."""
    surface = baseline.surface
    saw_the_end = witness.ended_cleanly and any(map(surface.is_terminal, baseline.events[-1:]))
    if not (baseline.is_of_a_run and surface.always_terminal and saw_the_end):
        return
    for alignment in alignments:
        later = [alignment.stream.sent.events[index] for index in alignment.beyond]
        if later and not alignment.from_snapshot:
            message = "A reader got an event after the one that ended the stream for another."
            symptom = f"extra-event:{later[0].kind}"
            yield alignment.accuse("replay-stable", symptom, message, events=describe(later))


def with_witness_losses(baseline: Baseline, alignments: list[Alignment]) -> Baseline | None:
    """The witness's events with those that it lost, if the fullest reader shows that it did."""
    from_start = [
        alignment
        for alignment in alignments
        if not alignment.is_filtered and alignment.resumed_after is None
    ]
    fullest = max(from_start, key=lambda alignment: len(alignment.extra), default=None)
    if fullest is None or not fullest.extra or fullest.reordered:
        return None
    got, fingerprints = fullest.stream.sent.events, fullest.stream.sent.fingerprints
    if all(baseline.with_fingerprint(fingerprints[index]) for index in fullest.extra):
        # The reader's repeat is the simpler explanation.
        return None
    extra = [got[index] for index in fullest.extra]
    if is_selective(extra, baseline.events) and not _is_start_of_the_run(fullest, alignments):
        return None
    gaps = _gaps(fullest)
    # A reader is handed from history to live events once a run. More gaps are no race.
    runs = max(1, sum(map(baseline.surface.is_terminal, baseline.events)))
    if len(gaps) > runs:
        return None
    events = _filled(baseline, gaps)
    if baseline.surface.cursor_kind == "order":
        events = _renumbered(events)
    return baseline.replaced_by(events)


def _is_start_of_the_run(fullest: Alignment, alignments: list[Alignment]) -> bool:
    """Whether its extra events come first, have ids, and are no greeting that each resume gets."""
    reading, extra = fullest.stream.sent, fullest.extra
    resumes = [each for each in alignments if each.resumed_after is not None and each.matched]
    come_first = extra == list(range(len(extra))) and all(reading.keys[index] for index in extra)
    return come_first and bool(resumes) and not any(resume.extra for resume in resumes)


def _gaps(fullest: Alignment) -> dict[int, list[Event]]:
    """What the witness lacks, by the position of the event that follows."""
    positions = {index: at for at, index in fullest.paired}
    extra = set(fullest.extra)
    gaps: dict[int, list[Event]] = {}
    gap: list[Event] = []
    for index, event in enumerate(fullest.stream.sent.events):
        if index in extra:
            gap.append(event)
        elif gap and index in positions:
            gaps[positions[index]] = gap
            gap = []
    return gaps


def _filled(baseline: Baseline, gaps: dict[int, list[Event]]) -> Iterator[Event]:
    for position, event in enumerate(baseline.events):
        yield from (replace(lost, t=event.t) for lost in gaps.get(position, ()))
        yield event


def _renumbered(events: Iterable[Event]) -> Iterator[Event]:
    """A server that numbers events as it sends them gave the witness lower numbers after a gap."""
    last = None
    for event in events:
        if event.order is not None:
            if last is not None and event.order <= last:
                event = replace(event, order=last + 1, cursor=str(last + 1))
            last = event.order
        yield event
