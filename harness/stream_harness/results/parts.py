"""Carries a tally from one process to another, where several are merged into one."""

from dataclasses import replace
from typing import Any

import msgspec

from stream_harness.model.verdict import CaseResult, Counts
from stream_harness.results.tally import Tally
from stream_harness.results.trials import Proof
from stream_harness.rules.judge import Judgement


class _Part(msgspec.Struct):
    subject: dict[str, str]
    counts: Counts
    cases: dict[str, CaseResult]
    proofs: list[Proof]
    evidence: dict[str, dict[str, int]]
    held: list[str]
    not_covered: list[str]
    notes: list[str]
    doubts: list[str]
    unsure_rules: dict[str, str]
    groups: dict[str, str]
    details: dict[str, Any]


def export(tally: Tally) -> bytes:
    """The traces are redacted here, since they may cross a network."""
    proofs = []
    for proof in tally.proofs.values():
        for record in proof.trial.records:
            tally.redactor.learn(record)
        records = list(tally.redactor.records(proof.trial.records))
        trial = replace(proof.trial, judgement=Judgement(), records=records, case=None, trail=None)
        proofs.append(replace(proof, trial=trial))
    part = _Part(
        tally.subject,
        tally.counts,
        tally.cases,
        proofs,
        {profile: dict(rules) for profile, rules in tally.evidence.items()},
        tally.held,
        tally.not_covered,
        list(tally.notes),
        list(tally.doubts),
        tally.unsure_rules,
        tally.groups,
        tally.details,
    )
    return msgspec.msgpack.encode(part)


def merge(tally: Tally, exported: bytes) -> None:
    part = msgspec.msgpack.decode(exported, type=_Part)
    tally.subject |= part.subject
    for name in Counts.__struct_fields__:
        setattr(tally.counts, name, getattr(tally.counts, name) + getattr(part.counts, name))
    tally.cases |= part.cases
    for proof in part.proofs:
        tally.keep(proof)
    for profile, rules in part.evidence.items():
        tally.evidence[profile].update(rules)
    tally.held = list(dict.fromkeys(tally.held + part.held))
    tally.not_covered += part.not_covered
    tally.notes |= dict.fromkeys(part.notes)
    tally.doubts |= dict.fromkeys(part.doubts)
    tally.unsure_rules |= part.unsure_rules
    for group, reason in part.groups.items():
        tally.note_group(group, reason)
    tally.details |= part.details
