"""A result's causes, worst first. A cause is the findings that one patch would mend."""

from collections import defaultdict
from collections.abc import Iterable
from typing import get_args

from stream_harness.model.verdict import Finding, Harm

_WORST_FIRST = get_args(Harm)


def causes_of(findings: Iterable[Finding]) -> list[list[Finding]]:
    """Each cause starts with the finding that tells it best. Known findings come last, apart."""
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
        len(finding.minimal.faults),
        finding.id,
    )


def _symptom(finding: Finding) -> str:
    """Stands in for the cause in a result that names none."""
    return f"{finding.level} {finding.rule} {finding.id.rpartition('/')[2]}"
