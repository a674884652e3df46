"""Wording that every format shares, and the defusing of text that came from a stream."""

import re
from collections.abc import Iterator
from itertools import groupby

from stream_harness.faults.schedule import format_fault
from stream_harness.model.verdict import Finding, Result
from stream_harness.rules.wording import plural

# Control characters, line separators, direction overrides, and what XML cannot hold.
_UNSAFE = re.compile(
    "[\0-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def visible(text: str) -> str:
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def subject_of(result: Result) -> str:
    subject = result.subject
    if "capture" in subject:
        return subject["capture"]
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
    found += [f"{len(result.findings) - len(new)} known"] * (len(new) < len(result.findings))
    outcomes = ("passed", "failed", "inconclusive", "skipped")
    cases = ", ".join(
        f"{getattr(counts, name):,} {name}" for name in outcomes if getattr(counts, name)
    )
    work = [plural(counts.events, "event")]
    work += [
        plural(count, noun)
        for noun, count in (("resume", counts.resumes), ("run", counts.runs))
        if count
    ]
    return f"{', '.join(found)}. {plural(counts.cases, 'case')}: {cases or 'none'}. {', '.join(work)} in {result.seconds:.1f} s."


def faults_of(finding: Finding) -> str:
    return "  ".join(map(format_fault, finding.minimal.faults)) or "no fault"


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
        ("trace", finding.minimal.trace),
        ("reproduce", finding.reproduce),
    ]
    return ((label, visible(text)) for label, text in lines if text)


def scope_of(finding: Finding) -> str:
    parts = [plural(finding.cases, "case"), *finding.variants, *["a race"] * finding.race]
    return ", ".join([f"blame: {finding.blame}", *parts])


def alike(findings: list[Finding]) -> list[list[Finding]]:
    """One symptom on several surfaces is told once, smallest case first."""

    def symptom(finding: Finding) -> tuple[object, ...]:
        last = finding.id.rpartition("/")[2]
        return finding.known is not None, finding.level != "error", finding.rule, last

    ordered = sorted(findings, key=lambda one: (symptom(one), len(one.minimal.faults), one.id))
    return [list(group) for _, group in groupby(ordered, symptom)]
