"""Known failures: findings that a team has accepted, and the verdict that is left."""

from collections import Counter
from pathlib import Path

from msgspec import Struct

from stream_harness.model.verdict import Finding, Result

KNOWN_FORMAT = 1


class KnownFailure(Struct, omit_defaults=True, forbid_unknown_fields=True):
    id: str
    reason: str | None
    case: str = ""
    variants: list[str] = []
    race: bool = False


class KnownFile(Struct, forbid_unknown_fields=True):
    format: int
    known: list[KnownFailure] | None


def read_known(path: Path) -> list[KnownFailure]:
    from stream_harness.model.documents import read_document

    return read_document(path, KnownFile, KNOWN_FORMAT).known or []


def is_covered(finding: Finding | KnownFailure, case: str, result: Result) -> bool:
    """Whether `result` would have shown the finding, had it still been there."""
    rule, profile, *_ = (*finding.id.split("/"), "")
    if case:
        return any(
            ran.name == case and ran.outcome in ("passed", "failed") and rule not in ran.unjudged
            for ran in result.cases
        )
    unjudged = any(ran.outcome in ("skipped", "inconclusive") for ran in result.cases)
    return rule in result.evidence.get(profile, {}) and not unjudged


def is_stale(entry: KnownFailure, result: Result) -> bool:
    shown = any(finding.id == entry.id for finding in result.findings)
    return not shown and not entry.race and is_covered(entry, entry.case, result)


def fails(finding: Finding, strict: bool) -> bool:
    return finding.known is None and (strict or finding.level == "error")


def settle(result: Result, known: list[KnownFailure], strict: bool) -> None:
    """Marks the known findings, and sets each case's outcome, the counts and the verdict."""
    entries = {entry.id: entry for entry in known}
    for finding in result.findings:
        entry = entries.get(finding.id)
        if entry and (not entry.variants or set(finding.variants) <= set(entry.variants)):
            finding.known = entry.reason or ""
    failing = {finding.id for finding in result.findings if fails(finding, strict)}
    for case in result.cases:
        if failing.intersection(case.findings):
            case.outcome = "failed"
    result.stale_known = [entry.id for entry in known if is_stale(entry, result)]
    counts, outcomes = result.counts, Counter(case.outcome for case in result.cases)
    counts.cases = len(result.cases)
    counts.passed, counts.failed = outcomes["passed"], outcomes["failed"]
    counts.inconclusive, counts.skipped = outcomes["inconclusive"], outcomes["skipped"]
    if failing or result.stale_known:
        result.verdict = "fail"
    else:
        result.verdict = "inconclusive" if result.inconclusive else "pass"
