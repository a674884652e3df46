"""The part of a finding's trace that is worth showing, with its credentials hidden."""

from dataclasses import dataclass

from stream_harness.model.trace import Reader, Record, Request
from stream_harness.protocols.registry import Profiles
from stream_harness.results.tally import Cause
from stream_harness.rules.client.chains import chains_in
from stream_harness.rules.evidence import Evidence
from stream_harness.rules.exchange import Exchange
from stream_harness.traces.redaction import Redactor


@dataclass
class Scene:
    """`streams` are the connections of the reader concerned, in order, without the witness."""

    records: list[Record]
    evidence: Evidence
    accused: Exchange
    witness: Exchange | None
    streams: list[Exchange]


def scene_of(cause: Cause, redactor: Redactor, profiles: Profiles) -> Scene | None:
    """None where the trace does not hold the stream that the finding is about."""
    violation, records = cause.violation, cause.trial.records
    readers = {one.name for one in records if isinstance(one, Reader) and one.role == "witness"}
    readers.add(violation.reader)
    others = {one.conn for one in records if isinstance(one, Request) and one.reader not in readers}
    others.discard(violation.conn or -1)
    kept = list(redactor.records(one for one in records if getattr(one, "conn", -1) not in others))
    evidence = Evidence(kept, profiles)
    accused = next((one for one in evidence.streams if one.request.conn == violation.conn), None)
    if accused is None:
        return None
    if evidence.call and not evidence.role(accused):
        streams = [stream for chain in chains_in(evidence) for stream in chain.streams]
        sources = [one for one in evidence.sources if one.surface is accused.surface]
    else:
        sources = [one for one in evidence.sources if accused in one.streams]
        streams = [one for source in sources for one in source.streams]
    witness = next((source.witness for source in sources if source.witness), None)
    own = {accused, *(one for one in streams if one.reader == accused.reader)} - {witness}
    ordered = [stream for stream in evidence.streams if stream in own]
    return Scene(kept, evidence, accused, witness, ordered)
