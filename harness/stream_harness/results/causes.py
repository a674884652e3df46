"""A result's causes, worst first. A cause is the findings that one patch would fix."""

from collections import defaultdict
from collections.abc import Iterable
from typing import get_args

from stream_harness.faults.schedule import build_fault
from stream_harness.model.errors import UsageError
from stream_harness.model.trace import FaultSpec
from stream_harness.model.verdict import Finding, Harm

_WORST_FIRST = get_args(Harm)
# Any network cuts, splits and delays a stream, any deploy refuses a request, and any run can fail.
_EVERYDAY_EFFECTS = {"breaking", "splits", "fails-run"}
# Everyday faults weigh 1. The others take a server that writes in an odd way, or misbehaves.
_WEIGHT_OF_A_RARE_FAULT = 3


def causes_of(findings: Iterable[Finding]) -> list[list[Finding]]:
    """Each cause starts with its worst finding. Known findings come last, apart from new ones."""
    causes: dict[tuple[bool, str], list[Finding]] = defaultdict(list)
    for finding in sorted(findings, key=rank):
        causes[finding.known is not None, finding.cause or _symptom(finding)].append(finding)
    return list(causes.values())


def rank(finding: Finding) -> tuple[object, ...]:
    return (
        finding.known is not None,
        finding.level != "error",
        bool(finding.deprecated),
        _WORST_FIRST.index(finding.harm),
        sum(map(_rarity, finding.minimal.faults)),
        # Of two that are as bad, one that shows every time is the better one to start with.
        finding.race,
        -finding.cases,
        finding.id,
    )


def _rarity(fault: FaultSpec) -> int:
    try:
        effects = build_fault(fault).effects
    except UsageError:
        # A result may name a fault that is not installed here.
        return _WEIGHT_OF_A_RARE_FAULT
    return 1 if _EVERYDAY_EFFECTS.intersection(effects) else _WEIGHT_OF_A_RARE_FAULT


def _symptom(finding: Finding) -> str:
    """Stands in for the cause in a result that names none."""
    return f"{finding.level} {finding.rule} {finding.id.rpartition('/')[2]}"
