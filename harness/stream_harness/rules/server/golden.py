"""Compares a stream with a recording of another run of the same job."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import compress

from stream_harness.model.jsonvalue import dump
from stream_harness.model.verdict import Held, Observation, Violation
from stream_harness.protocols.base import Event, Filter, Passage
from stream_harness.rules.evidence import Evidence, Source
from stream_harness.rules.exchange import Exchange
from stream_harness.rules.wording import accuse, contrast, describe, label
from stream_harness.traces.filler import agree

# A few events may follow the one that ends a run, so that is looked for among this many.
_TERMINAL_REACH = 3


def _references(golden: Evidence | None, source: Source) -> list[Exchange]:
    """The longest reading of each stream in the golden trace that speaks the same events."""
    return [
        other.witness or max(other.accepted(), key=lambda stream: len(stream.sent.events))
        for other in (golden.sources if golden else ())
        if source.surface.speaks_like(other.surface)
        and any(stream.sent.events for stream in other.streams)
    ]


def same_run_in(golden: Evidence | None, source: Source) -> Exchange | None:
    """A reference of the very same run serves as its witness."""
    for reference in _references(golden, source):
        known = set(reference.sent.fingerprints)
        for stream in source.accepted():
            with_an_id = compress(stream.sent.fingerprints, stream.sent.keys)
            if not known.isdisjoint(with_an_id):
                return reference
    return None


def compare_with_golden(
    evidence: Evidence, source: Source, passage: Passage, stream: Exchange
) -> Iterator[Observation]:
    same_run = same_run_in(evidence.golden, source)
    if same_run and not source.witness:
        # Its events were compared one by one, as with a witness. That leaves its end.
        yield Held("golden", source.surface.profile, stream.reader)
        yield from _ends_early(source, passage, stream, same_run)
        return
    references = [same_run] if same_run else _references(evidence.golden, source)
    if reference := _counterpart(evidence, source, passage, stream, references):
        yield Held("golden", source.surface.profile, stream.reader)
        yield from _differences(source, passage, stream, reference)


def _counterpart(
    evidence: Evidence,
    source: Source,
    passage: Passage,
    stream: Exchange,
    references: list[Exchange],
) -> Exchange | None:
    surface = source.surface
    began_midway = stream.upstream_cursor not in (None, surface.start_cursor)
    if not references or (began_midway and len(source.streams) == 1):
        return None
    alike = [other for other in references if surface.same_job(other.request, passage.request)]
    # A thread's later runs have more history than the recording of its first.
    run_number = [other for other in evidence.sources if other.surface is surface].index(source)
    return alike[run_number] if run_number < len(alike) else None


def _differences(
    source: Source, passage: Passage, stream: Exchange, reference: Exchange
) -> Iterator[Violation]:
    surface, events = source.surface, passage.events
    recorded = [event for event in reference.sent.events if surface.matches(passage.filter, event)]
    expected = [surface.normalised(event) for event in recorded]
    got = [surface.normalised(event) for event in events]
    common = min(len(expected), len(got))
    at = next((at for at in range(common) if not agree(expected[at], got[at])), None)
    if at is None:
        if len(got) < len(expected) and _has_ended(source, passage):
            yield _too_short(stream, recorded[common:])
        elif len(got) > len(expected) and _is_whole_run(reference):
            message = "The stream goes on after the golden trace has ended."
            yield accuse(stream, "golden", "differs", message, events=describe(events[common:]))
    elif Counter(map(dump, expected[:common])) == Counter(map(dump, got[:common])):
        yield accuse(
            stream,
            "golden",
            "reordered",
            "The stream has the golden trace's events in another order, as parallel work may.",
            level="warning",
            expected=label(recorded[at]),
            seen=label(events[at]),
        )
    else:
        yield accuse(
            stream,
            "golden",
            "differs",
            f"Event {at + 1} differs from the golden trace.",
            events=describe([recorded[at], events[at]]),
            **contrast(expected[at], got[at]),
        )


def _is_whole_run(reference: Exchange) -> bool:
    return reference.subscription.starts_run and reference.ended_cleanly


def _has_ended(source: Source, passage: Passage) -> bool:
    surface = source.surface
    if surface.stays_open and any(map(surface.is_terminal, passage.events[-_TERMINAL_REACH:])):
        # The golden trace may go on with a run that was never started here.
        return False
    return passage.whole or surface.is_terminal(passage.events[-1])


def _too_short(stream: Exchange, rest: Sequence[Event]) -> Violation:
    message = "The stream ended before the golden trace does."
    return accuse(stream, "golden", "ends-early", message, events=describe(rest))


def _ends_early(
    source: Source, passage: Passage, stream: Exchange, reference: Exchange
) -> Iterator[Violation]:
    last, known = stream.sent.fingerprints[-1], reference.sent
    if stream.ended_cleanly and not source.surface.stays_open and last in known.fingerprints:
        rest = known.events[known.fingerprints.index(last) + 1 :]
        if rest and passage.filter == Filter():
            yield _too_short(stream, rest)
