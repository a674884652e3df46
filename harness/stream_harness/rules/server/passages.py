"""Holds a stretch of a stream to its protocol's grammar, the stored state and a golden trace."""

from collections.abc import Iterator

from msgspec.structs import replace

from stream_harness.model.verdict import Held, Observation, Violation
from stream_harness.protocols.base import Flaw, Passage
from stream_harness.rules.evidence import Evidence, Source
from stream_harness.rules.exchange import Exchange
from stream_harness.rules.server.golden import compare_with_golden
from stream_harness.rules.server.state import check_final_state
from stream_harness.rules.wording import accuse, contrast, describe


def check_passage(
    evidence: Evidence, source: Source, passage: Passage, stream: Exchange
) -> Iterator[Observation]:
    """`stream` is the passage's last connection. Each symptom is told once."""
    if evidence.was_cancelled(passage.request):
        passage = replace(passage, whole=False, end=None)
    rules_with_evidence: set[str] = set()
    told: set[tuple[str, str]] = set()
    for found in source.surface.inspect(passage):
        if isinstance(found, str):
            rules_with_evidence.add(found)
        elif (found.rule, found.symptom) not in told:
            told.add((found.rule, found.symptom))
            yield _violation(found, passage, stream)
    if passage.events:
        for rule in rules_with_evidence:
            yield Held(rule, source.surface.profile, stream.reader)
        yield from check_final_state(evidence, source, passage.events, stream)
        yield from compare_with_golden(evidence, source, passage, stream)


def _violation(flaw: Flaw, passage: Passage, stream: Exchange) -> Violation:
    change = contrast(flaw.expected, flaw.seen) if flaw.expected != flaw.seen else {}
    events = describe([passage.events[flaw.index]] if passage.events else [])
    return accuse(
        stream, flaw.rule, flaw.symptom, flaw.message, level=flaw.level, events=events, **change
    )
