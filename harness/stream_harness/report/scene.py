"""The part of a finding's trace that is worth showing, with its credentials hidden."""

from collections import defaultdict
from dataclasses import dataclass

from stream_harness.model.trace import Data, Message, Reader, Request
from stream_harness.protocols.registry import Profiles
from stream_harness.results.trials import Proof
from stream_harness.rules.client.chains import chains_in
from stream_harness.rules.evidence import Evidence
from stream_harness.rules.exchange import Exchange
from stream_harness.traces.redaction import Redactor


@dataclass
class Scene:
    """`streams` are the connections of the reader concerned, in order, without the witness."""

    # By connection.
    chunks: dict[int, list[Data | Message]]
    evidence: Evidence
    accused: Exchange
    witness: Exchange | None
    streams: list[Exchange]


def scene_of(proof: Proof, redactor: Redactor, profiles: Profiles) -> Scene | None:
    """None where the trace does not hold the stream that the finding is about."""
    violation, records = proof.violation, proof.trial.records
    readers = {
        record.name for record in records if isinstance(record, Reader) and record.role == "witness"
    }
    readers.add(violation.reader)
    others = {
        record.conn
        for record in records
        if isinstance(record, Request) and record.reader not in readers
    }
    others.discard(violation.conn or -1)
    kept = list(
        redactor.records(record for record in records if getattr(record, "conn", -1) not in others)
    )
    evidence = Evidence(kept, profiles)
    accused = next(
        (stream for stream in evidence.streams if stream.request.conn == violation.conn), None
    )
    if accused is None:
        return None
    if evidence.call and not evidence.role(accused):
        streams = [stream for chain in chains_in(evidence) for stream in chain.streams]
        sources = [source for source in evidence.sources if source.surface is accused.surface]
    else:
        sources = [source for source in evidence.sources if accused in source.streams]
        streams = [stream for source in sources for stream in source.streams]
    witness = next((source.witness for source in sources if source.witness), None)
    own = {accused, *(stream for stream in streams if stream.reader == accused.reader)} - {witness}
    ordered = [stream for stream in evidence.streams if stream in own]
    chunks = defaultdict(list)
    for record in kept:
        if isinstance(record, Data | Message):
            chunks[record.conn].append(record)
    return Scene(chunks, evidence, accused, witness, ordered)
