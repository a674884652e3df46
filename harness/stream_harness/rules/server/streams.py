"""Chooses what each stream is compared with, and which stretches of it the protocol inspects."""

from collections.abc import Iterable, Iterator

from stream_harness.model.verdict import Observation, Remark, Violation
from stream_harness.protocols.base import Filter, Passage
from stream_harness.rules.evidence import Evidence, Source
from stream_harness.rules.exchange import Exchange
from stream_harness.rules.server.across import check_across
from stream_harness.rules.server.baseline import Baseline
from stream_harness.rules.server.empty_resumes import check_empty_resumes
from stream_harness.rules.server.feeds import check_feed, why_no_witness
from stream_harness.rules.server.golden import same_run_in
from stream_harness.rules.server.passages import check_passage
from stream_harness.rules.server.refusals import check_refusals
from stream_harness.rules.server.replay import ReaderComparison
from stream_harness.rules.server.state import check_final_state
from stream_harness.rules.server.unwitnessed import check_chain, split_into_chains
from stream_harness.rules.server.witness import check_witness_end, with_witness_losses


def check_streams(evidence: Evidence) -> Iterator[Observation]:
    for source in evidence.sources:
        # A second subscription on one socket rightly sends old events again.
        streams = [stream for stream in source.accepted() if stream.subscription.count == 1]
        if len(streams) < len(list(source.accepted())) and not evidence.call:
            yield Remark("A socket that subscribed more than once was not compared with others.")
        if source.witness:
            yield from _with_witness(evidence, source, source.witness, streams)
        else:
            yield from _without_witness(evidence, source, streams)


def _with_witness(
    evidence: Evidence, source: Source, witness: Exchange, streams: list[Exchange]
) -> Iterator[Observation]:
    surface = source.surface
    obstacle = "" if surface.shared else why_no_witness(witness, source.twin)
    comparison = None
    if surface.resumable and surface.transport != "json" and not obstacle:
        comparison = _compare_with_witness(evidence, source, witness, streams)
    events = comparison.baseline.events if comparison else witness.sent.events
    passage = Passage(
        events, witness.request, Filter(), from_start=True, whole=witness.settled, end=witness.end
    )
    yield from check_passage(evidence, source, passage, witness)
    if comparison:
        yield from comparison.judge()
        yield from check_refusals(source, comparison.baseline)
        yield from check_witness_end(comparison.baseline, witness, comparison.alignments)
        if not surface.shared:
            yield from check_feed(comparison.baseline, witness, comparison.alignments)
    elif surface.transport == "json":
        for stream in streams:
            yield from check_final_state(evidence, source, stream.delivered.events, stream)
    elif surface.resumable:
        yield Remark(f"The stream {obstacle}, so resuming it is not covered.")


def _compare_with_witness(
    evidence: Evidence, source: Source, witness: Exchange, streams: list[Exchange]
) -> ReaderComparison:
    began = witness.request.t
    if source.surface.stays_open:
        began = next(_run_starts(evidence), began)
    baseline = Baseline.of(source.surface, witness)
    others = [stream for stream in streams if stream is not witness]
    for stream in others:
        # Where a server may close for its client to poll, the witness has several connections.
        if stream.reader == witness.reader:
            fingerprints = enumerate(stream.sent.fingerprints)
            new = [at for at, each in fingerprints if not baseline.with_fingerprint(each)]
            baseline.extend(stream.sent, new)
    comparison = _compare(baseline, others, began)
    # A witness that lost events is judged like any other reader.
    if (whole := with_witness_losses(baseline, comparison.alignments)) is not None:
        return _compare(whole, streams, began)
    return comparison


def _run_starts(evidence: Evidence) -> Iterator[float]:
    """When the harness asked for each run."""
    for exchange in evidence.exchanges:
        if evidence.role(exchange) in ("observer", "witness"):
            is_call = not exchange.surface and exchange.request.method == "POST"
            if is_call or (exchange.surface and exchange.subscription.starts_run):
                yield exchange.request.t


def _compare(
    baseline: Baseline, streams: Iterable[Exchange], began: float | None
) -> ReaderComparison:
    comparison = ReaderComparison(baseline, began)
    for stream in streams:
        comparison.add(stream)
    return comparison


def _without_witness(
    evidence: Evidence, source: Source, streams: list[Exchange]
) -> Iterator[Observation]:
    yield from check_empty_resumes(source)
    for stream in filter(_is_empty_answer, streams):
        passage = Passage(
            [], stream.request, Filter(), from_start=True, whole=False, end=stream.end
        )
        yield from check_passage(evidence, source, passage, stream)
    chains = split_into_chains(source, streams)
    reference = same_run_in(evidence.golden, source)
    if reference is None:
        if not source.surface.shared:
            yield from check_across(source.surface, chains)
        for chain in chains:
            yield from check_chain(evidence, source, chain, compare=True)
        return
    # The rule `golden` tells of a stream that ends before its reference does.
    baseline = Baseline(source.surface, reference.sent, is_of_a_run=False)
    yield from _compare(baseline, streams, None).judge()
    for chain in chains:
        for observation in check_chain(evidence, source, chain, compare=False):
            # Against a reference the loss itself is shown, and the wrong sum follows from it.
            if len(chain) == 1 or not _is_wrong_sum(observation):
                yield observation


def _is_empty_answer(stream: Exchange) -> bool:
    sent = stream.sent
    if sent.events or sent.refusals or stream.missing.keys() & {"body", "tail"}:
        return False
    # An id with no data primes a client to resume.
    return stream.knows_request and stream.subscription.starts_run and not sent.bare


def _is_wrong_sum(observation: Observation) -> bool:
    return isinstance(observation, Violation) and observation.rule == "message-content"
