"""Chooses what each stream is compared with, and which stretches of it the protocol inspects."""

from collections.abc import Iterator

from stream_harness.model.verdict import Held, Observation, Remark, Violation
from stream_harness.protocols.base import Filter, Flaw, Passage
from stream_harness.rules.evidence import Evidence, Source
from stream_harness.rules.exchange import Exchange
from stream_harness.rules.lineage import lineages
from stream_harness.rules.server.alignment import Alignment
from stream_harness.rules.server.baseline import Baseline
from stream_harness.rules.server.feeds import check_feed, why_no_witness
from stream_harness.rules.server.golden import compare_with_golden, same_run_in
from stream_harness.rules.server.refusals import check_refusals
from stream_harness.rules.server.replay import ReaderComparison, asked_filter
from stream_harness.rules.server.state import check_final_state
from stream_harness.rules.server.unwitnessed import check_across, ids_reused, reuses_ids
from stream_harness.rules.server.witness import mended
from stream_harness.rules.wording import accuse, contrast, describe, plural


def check_streams(evidence: Evidence) -> Iterator[Observation]:
    for source in evidence.sources:
        streams = [one for one in source.accepted() if one.subscription.count == 1]
        if source.witness:
            yield from _witnessed(evidence, source, source.witness, streams)
            continue
        reference = same_run_in(evidence.golden, source)
        if reference:
            yield from _compare(Baseline(source.surface, reference.sent), streams, None).judge()
        chains = _chains(source, streams)
        if not (reference or source.surface.shared):
            yield from check_across(source.surface, chains)
        for chain in chains:
            for observation in _unwitnessed(evidence, source, chain, compare=not reference):
                # Against a reference the loss itself is shown, and the wrong sum follows from it.
                if not (reference and _is_wrong_sum(observation) and len(chain) > 1):
                    yield observation


def _is_wrong_sum(observation: Observation) -> bool:
    return isinstance(observation, Violation) and observation.rule == "message-content"


def _compare(baseline: Baseline, streams: list[Exchange], began: float | None) -> ReaderComparison:
    comparison = ReaderComparison(baseline, began)
    for stream in streams:
        comparison.add(stream)
    return comparison


def _witnessed(
    evidence: Evidence, source: Source, witness: Exchange, streams: list[Exchange]
) -> Iterator[Observation]:
    surface, baseline = source.surface, Baseline(source.surface, witness.sent)
    comparison, why = None, "" if surface.shared else why_no_witness(witness, source.twin)
    if surface.resumable and surface.transport != "json" and not why:
        starts = (one.request.t for one in evidence.exchanges if _starts_a_run(evidence, one))
        began = next(starts, witness.request.t) if surface.stays_open else witness.request.t
        comparison = _compare(baseline, [one for one in streams if one is not witness], began)
        if whole := mended(baseline, comparison.alignments):
            baseline, comparison = whole, _compare(whole, streams, began)
    passage = Passage(
        baseline.events, witness.request, Filter(), True, witness.settled, witness.end
    )
    yield from _inspect(evidence, source, passage, witness)
    if surface.transport == "json":
        for stream in streams:
            yield from check_final_state(evidence, source, stream.delivered.events, stream)
    elif surface.resumable and why:
        yield Remark(f"The stream {why}, so resuming it is not covered.")
    if comparison is None:
        return
    yield from comparison.judge()
    yield from check_refusals(source, baseline)
    if not surface.shared:
        yield from check_feed(baseline, witness, comparison.alignments)


def _starts_a_run(evidence: Evidence, exchange: Exchange) -> bool:
    in_charge = evidence.role(exchange) in ("observer", "witness")
    return in_charge and (
        exchange.subscription.starts_run if exchange.surface else exchange.request.method == "POST"
    )


def _chains(source: Source, streams: list[Exchange]) -> list[list[Exchange]]:
    """Each subscription's connections. Where streams are not shared, no cursor means a new one."""
    chains: list[list[Exchange]] = []
    shared = source.surface.shared
    streams = [one for one in streams if one.sent.fingerprints]
    is_traceable = not shared and all(one.knows_request for one in streams)
    for lineage in lineages(streams) if is_traceable else [streams]:
        latest: dict[Filter, list[Exchange]] = {}
        for stream in lineage:
            wanted = stream.subscription.filter
            fresh = not shared if stream.knows_request else not any(stream.sent.keys)
            if wanted not in latest or (fresh and stream.upstream_cursor is None):
                chains.append([])
                latest[wanted] = chains[-1]
            latest[wanted].append(stream)
    return chains


def _unwitnessed(
    evidence: Evidence, source: Source, chain: list[Exchange], compare: bool
) -> Iterator[Observation]:
    """With no witness, what earlier connections got is the baseline for the later ones."""
    surface = source.surface
    rivals = [one for one in chain if one.sent.fingerprints[0] == chain[0].sent.fingerprints[0]]
    rivals = [one for one in rivals if one is chain[0] or not one.is_resume]
    first = previous = max(rivals, key=lambda one: len(one.sent.fingerprints))
    comparisons = [ReaderComparison(Baseline(surface, first.sent), None)]
    passages = [first]
    for stream in chain:
        if stream is first:
            continue
        comparison = comparisons[-1]
        is_tied = surface.shared and stream.knows_request
        alignment = None
        if is_tied or not reuses_ids(comparison.baseline, stream):
            alignment = comparison.add(stream)
        elif not surface.shared and surface.resumable:
            yield ids_reused(stream)
        if alignment and _continues(comparison.baseline, alignment, previous):
            if not stream.knows_request and not surface.promises_dedup and alignment.matched:
                yield _overlap(stream, alignment)
            comparison.baseline.extend(stream.sent, alignment.beyond)
        else:
            if alignment and not stream.knows_request:
                # Nothing shows that it is the same stream at all.
                comparison.alignments.pop()
            comparisons.append(ReaderComparison(Baseline(surface, stream.sent), None))
            passages.append(stream)
        previous = stream
    for comparison, stream in zip(comparisons, passages, strict=True):
        if compare:
            yield from comparison.judge()
        from_start = stream.knows_request and stream.subscription.starts_run
        events, wanted = comparison.baseline.events, asked_filter(stream)
        last = previous if comparison is comparisons[-1] else stream
        passage = Passage(events, stream.request, wanted, from_start, False, last.end)
        yield from _inspect(evidence, source, passage, last)


def _overlap(stream: Exchange, alignment: Alignment) -> Violation:
    message = (
        f"A later connection got {plural(len(alignment.matched), 'event')} again. The capture "
        "lacks its request, so it cannot show whether the client sent a cursor."
    )
    events = describe(stream.sent.events[index] for _, index in alignment.matched)
    return accuse(
        stream, "resume-exclusive", "overlap", message, "unknown", level="warning", events=events
    )


def _continues(baseline: Baseline, alignment: Alignment, previous: Exchange) -> bool:
    """Whether the server owed this connection everything that follows the baseline."""
    if alignment.matched or alignment.anchor is not None:
        return True
    stream = alignment.stream
    before, after = baseline.events[-1].order, stream.sent.events[0].order
    adjacent = before is not None and after == before + 1
    return adjacent and not stream.knows_request and "tail" not in previous.missing


def _inspect(
    evidence: Evidence, source: Source, passage: Passage, stream: Exchange
) -> Iterator[Observation]:
    held: set[str] = set()
    told: set[tuple[str, str]] = set()
    for said in source.surface.inspect(passage):
        if isinstance(said, str):
            held.add(said)
        elif (said.rule, said.symptom) not in told:
            told.add((said.rule, said.symptom))
            yield _violation(said, passage, stream)
    if passage.events:
        yield from (Held(rule, source.surface.profile, stream.reader) for rule in held)
        yield from check_final_state(evidence, source, passage.events, stream)
        yield from compare_with_golden(evidence, source, passage, stream)


def _violation(flaw: Flaw, passage: Passage, stream: Exchange) -> Violation:
    change = contrast(flaw.expected, flaw.seen) if flaw.expected != flaw.seen else {}
    events = describe([passage.events[flaw.index]])
    return accuse(
        stream, flaw.rule, flaw.symptom, flaw.message, level=flaw.level, events=events, **change
    )
