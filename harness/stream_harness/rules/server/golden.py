"""Compares a stream with a recording of another run of the same job."""

from collections import Counter
from collections.abc import Iterator

from stream_harness.model.jsonvalue import dump
from stream_harness.model.verdict import Held, Observation
from stream_harness.protocols.base import Filter, Passage
from stream_harness.rules.evidence import Evidence, Source
from stream_harness.rules.exchange import Exchange
from stream_harness.rules.wording import accuse, contrast, describe, label


def _references(golden: Evidence | None, source: Source) -> list[Exchange]:
    """The longest reading of each stream in the golden trace that speaks the same events."""
    return [
        other.witness or max(other.accepted(), key=lambda one: len(one.sent.fingerprints))
        for other in (golden.sources if golden else ())
        if source.surface.speaks_like(other.surface)
        and any(s.sent.fingerprints for s in other.streams)
    ]


def same_run_in(golden: Evidence | None, source: Source) -> Exchange | None:
    """A reference of the very same run serves as its witness."""
    for reference in _references(golden, source):
        known = set(reference.sent.fingerprints)
        for stream in source.accepted():
            keyed = zip(stream.sent.fingerprints, stream.sent.keys, strict=True)
            if any(key and print in known for print, key in keyed):
                return reference
    return None


def compare_with_golden(
    evidence: Evidence, source: Source, passage: Passage, stream: Exchange
) -> Iterator[Observation]:
    surface = source.surface
    references = _references(evidence.golden, source)
    if not references:
        return
    same_run = same_run_in(evidence.golden, source)
    references = [same_run] if same_run else references
    if same_run and not source.witness:
        yield Held("golden", surface.profile, stream.reader)
        yield from _ends_early(source, passage, stream, same_run)
        return
    if stream.upstream_cursor not in (None, surface.start_cursor) and len(source.streams) == 1:
        return
    alike = [one for one in references if surface.same_job(one.request, passage.request)]
    if not alike:
        return
    got = [surface.normalised(event) for event in passage.events]
    # A thread's later runs have more history than the recording of its first.
    position = [s for s in evidence.sources if s.surface is surface].index(source)
    if position >= len(alike):
        return
    events = [e for e in alike[position].sent.events if surface.matches(passage.filter, e)]
    expected = [surface.normalised(event) for event in events]
    yield Held("golden", surface.profile, stream.reader)
    length = min(len(expected), len(got))
    at = next((at for at in range(length) if expected[at] != got[at]), None)
    if at is None:
        ended = passage.whole or surface.is_terminal(passage.events[-1])
        if len(got) < len(expected) and ended and not _between_runs(source, passage):
            yield _too_short(stream, describe(events[len(got) :]))
    elif Counter(map(dump, expected[:length])) == Counter(map(dump, got[:length])):
        message = "The stream has the golden trace's events in another order, as parallel work may."
        seen = {"expected": label(events[at]), "seen": label(passage.events[at])}
        yield accuse(stream, "golden", "reordered", message, level="warning", **seen)
    else:
        message = f"Event {at + 1} differs from the golden trace."
        pair = describe([events[at], passage.events[at]])
        yield accuse(
            stream, "golden", "differs", message, events=pair, **contrast(expected[at], got[at])
        )


def _between_runs(source: Source, passage: Passage) -> bool:
    """The golden trace may go on with a run that was never started here."""
    return source.surface.stays_open and any(map(source.surface.is_terminal, passage.events[-3:]))


def _too_short(stream: Exchange, events: list[str]) -> Observation:
    message = "The stream ended before the golden trace does."
    return accuse(stream, "golden", "ends-early", message, events=events)


def _ends_early(
    source: Source, passage: Passage, stream: Exchange, reference: Exchange
) -> Iterator[Observation]:
    closed = stream.end is not None and (stream.end.by, stream.end.how) == ("server", "eof")
    last = stream.sent.fingerprints[-1]
    if closed and not source.surface.stays_open and last in reference.sent.fingerprints:
        rest = reference.sent.events[reference.sent.fingerprints.index(last) + 1 :]
        if rest and passage.filter == Filter():
            yield _too_short(stream, describe(rest))
