"""Wording that every format shares."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from stream_harness.model.verdict import Finding, Result
from stream_harness.report.escaping import visible
from stream_harness.results.causes import causes_of
from stream_harness.rules.wording import plural

if TYPE_CHECKING:
    from stream_harness.results.compare import Change, Comparison, Kind

_CHANGES: dict[Kind, str] = {
    "broken": "Newly broken",
    "found": "Newly found, in cases that the old run did not judge",
    "raced": "Rare races that the old run did not show",
    "still": "Still failing, under another id",
    "fixed": "Fixed",
    "uncovered": "No longer covered",
    "unseen": "Races that did not show this time",
    "unchanged": "Unchanged",
}


def verdict_of(outcome: Result | Comparison) -> str:
    if not isinstance(outcome, Result):
        words = {"pass": "NO REGRESSION", "fail": "REGRESSION", "inconclusive": "INCONCLUSIVE"}
        return words[outcome.verdict]
    return outcome.verdict.upper() + ("" if outcome.complete else " (INCOMPLETE)")


def story_of(result: Result) -> list[str]:
    """The lines that tell an incident, for the result of a capture."""
    return list(result.details.get("story", ()))


def inconclusive_cases(result: Result) -> list[str]:
    unjudged = (case for case in result.cases if case.outcome == "inconclusive")
    return [f"{case.name}: {case.reason}" for case in unjudged]


def subject_of(result: Result) -> str:
    return _named(result.subject)


def subjects_of(comparison: Comparison) -> str:
    old, new = _named(comparison.old) or "old", _named(comparison.new) or "new"
    # Two releases of a client have their server in common, and it is named once.
    return f"{old.removesuffix(' against ' + new.partition(' against ')[2])} → {new}"


def _named(subject: dict[str, str]) -> str:
    if "capture" in subject:
        return subject["capture"]
    if "gateway" in subject:
        return f"the gateway at {subject['gateway']}"
    server, client = (
        " ".join(filter(None, (subject.get(side), subject.get(f"{side}_version"))))
        for side in ("server", "client")
    )
    server = "the embedded server" if server == "embedded" else server
    return " against ".join(filter(None, (client, server)))


def summary_of(result: Result) -> str:
    counts = result.counts
    new = [finding for finding in result.findings if finding.known is None]
    errors = sum(finding.level == "error" for finding in new)
    found = [plural(errors, "error"), plural(len(new) - errors, "warning")]
    if len(causes := causes_of(new)) < len(new):
        found[-1] += f" from {plural(len(causes), 'cause')}"
    if len(new) < len(result.findings):
        found.append(f"{len(result.findings) - len(new)} known")
    outcomes = ("passed", "failed", "inconclusive", "skipped")
    cases = ", ".join(
        f"{getattr(counts, name):,} {name}" for name in outcomes if getattr(counts, name)
    )
    work = [plural(counts.events, "event")]
    work += [
        plural(count, noun)
        for noun, count in (
            ("schedule", counts.schedules),
            ("resume", counts.resumes),
            ("run", counts.runs),
        )
        if count
    ]
    return (
        f"{', '.join(found)}. {plural(counts.cases, 'case')}: {cases or 'none'}. "
        f"{', '.join(work)} in {result.seconds:.1f} s."
    )


def new_causes(result: Result) -> list[list[Finding]]:
    return causes_of(finding for finding in result.findings if finding.known is None)


def harm_of(finding: Finding) -> str:
    return "" if finding.harm == "other" else finding.harm


def faults_of(finding: Finding) -> str:
    from stream_harness.faults.schedule import does_nothing, format_fault

    faults = (fault for fault in finding.minimal.faults if not does_nothing(fault))
    return "  ".join(map(format_fault, faults)) or "no fault"


def details_of(finding: Finding) -> Iterator[tuple[str, str]]:
    """The labelled lines under a finding's message, made safe to show."""
    repeated = "{} of {} tries".format(*finding.repeated) if finding.repeated else ""
    lines = [
        ("smallest", faults_of(finding) if finding.minimal.case or finding.minimal.faults else ""),
        ("at", "; ".join(finding.places)),
        ("expected", finding.expected),
        ("seen", finding.seen),
        *(("event", event) for event in finding.events),
        ("repeated", repeated),
        *(("where", place) for place in finding.where),
        ("fix", finding.advice),
        ("note", finding.deprecated and f"This API is deprecated. {finding.deprecated}"),
        ("trace", finding.minimal.trace),
        ("script", finding.script or (finding.no_script and f"none: {finding.no_script}")),
        ("reproduce", finding.reproduce),
    ]
    return ((label, visible(text)) for label, text in lines if text)


def scope_of(*findings: Finding) -> str:
    blames = sorted({finding.blame for finding in findings})
    cases = sum(finding.cases for finding in findings)
    parts = [f"blame: {' and '.join(blames)}", plural(cases, "case")]
    parts += sorted({variant for finding in findings for variant in finding.variants})
    if any(finding.race for finding in findings):
        parts.append("a race")
    if replicas := {finding.replicas for finding in findings} - {0}:
        parts.append("one replica is enough" if 1 in replicas else "only with several replicas")
    if all(finding.deprecated for finding in findings):
        parts.append("deprecated API")
    return ", ".join(parts)


def sections_of(comparison: Comparison) -> Iterator[tuple[Kind, str, list[Change]]]:
    for kind, title in _CHANGES.items():
        if changes := [change for change in comparison.changes if change.kind == kind]:
            yield kind, title, changes


def causes_with_notes(changes: list[Change]) -> Iterator[tuple[list[Finding], str]]:
    """Findings are told together only if they changed in the same way."""
    for note in dict.fromkeys(change.note for change in changes):
        for cause in causes_of(change.finding for change in changes if change.note == note):
            yield cause, note


def changes_in(comparison: Comparison) -> str:
    regressions = plural(sum(change.regression for change in comparison.changes), "regression")
    counts = (
        f" {title.partition(',')[0]}: {len(changes):,}."
        for _, title, changes in sections_of(comparison)
    )
    return f"{regressions}.{''.join(counts)}"
