"""What changed between two results: what a release fixed, and what it broke."""

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from stream_harness.model.errors import InputError
from stream_harness.model.verdict import (
    EXIT_STATUSES,
    RESULT_FORMAT,
    Finding,
    Level,
    Result,
    Verdict,
)
from stream_harness.results.known import is_covered

COMPARISON_FORMAT = 1
# A client's race that shows in so many cases would hardly have been missed by another run.
WIDESPREAD = 6

Kind = Literal["broken", "found", "raced", "still", "fixed", "uncovered", "unseen", "unchanged"]


class Change(Struct):
    """`finding` is the new result's, or the old one's where the change is that it went away."""

    kind: Kind
    finding: Finding
    note: str = ""
    regression: bool = False


class Comparison(Struct, kw_only=True):
    """`old` and `new` are the subjects of the two results."""

    format: int = COMPARISON_FORMAT
    verdict: Verdict
    old: dict[str, str]
    new: dict[str, str]
    changes: list[Change]
    inconclusive: list[str]

    @property
    def exit_status(self) -> int:
        return EXIT_STATUSES[self.verdict]


def read_result(path: Path) -> Result:
    from stream_harness.model.documents import convert, read_bytes

    content = read_bytes(path)
    if not content.strip():
        raise InputError(path, "the file is empty")
    try:
        value = json.loads(content)
    except json.JSONDecodeError as error:
        cause = f"it is not the JSON that --json writes: {error.msg}"
        raise InputError(path, cause, f"line {error.lineno}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(path, f"it is not the JSON that --json writes: {error}") from None
    if not isinstance(value, dict) or "format" not in value or "changes" in value:
        raise InputError(path, "it is not a result; write one with `stream-harness run --json`")
    return convert(value, Result, path, RESULT_FORMAT)


class _ComparedRun:
    def __init__(self, result: Result) -> None:
        self.result = result
        self.findings = {finding.id: finding for finding in result.findings}
        self._cases = {case.name: case for case in result.cases}
        self._showing: dict[str, list[str]] = defaultdict(list)
        for case in result.cases:
            for id in case.findings:
                self._showing[id].append(case.name)

    def cases_of(self, finding: Finding, variants: set[str] | None = None) -> list[str]:
        names = self._showing[finding.id] or [finding.minimal.case]
        return [name for name in names if variants and variants & set(name.split("/"))] or names

    def covers(self, finding: Finding, names: list[str]) -> bool:
        """Whether this run would have shown the finding in one of these cases."""
        result = self.result
        if not (result.cases or result.evidence):
            # Only the counts say what such a result ran.
            return result.complete and result.counts.passed + result.counts.failed > 0
        if "capture" in result.subject or not any(names):
            # A capture's cases are named after its files.
            return is_covered(finding, "", result)
        ran = (self._cases[name] for name in names if name in self._cases)
        return any(is_covered(finding, case.name, replace(result, cases=[case])) for case in ran)

    def folded(self, finding: Finding, names: list[str]) -> bool:
        """Whether these cases show the finding here under the id of one with other conditions."""
        base = finding.id.partition("@")[0]
        cases = [self._cases[name] for name in names if name in self._cases]
        return bool(cases) and all(
            any(id.partition("@")[0] == base for id in case.findings) for case in cases
        )

    def judged(self, names: list[str]) -> list[str]:
        cases = (self._cases[name] for name in names if name in self._cases)
        return [case.name for case in cases if case.outcome in ("passed", "failed")]

    def ids_in(self, name: str, level: Level) -> set[str]:
        """The findings of a case that are at least so grave."""
        ids = self._cases[name].findings if name in self._cases else []
        findings = (self.findings[id] for id in ids if id in self.findings)
        return {finding.id for finding in findings if finding.level in (level, "error")}


def _in_its_place(
    finding: Finding, names: list[str], own: _ComparedRun, other: _ComparedRun
) -> set[str]:
    """What these cases show in the other run instead. Empty unless each has such a finding."""
    instead = [
        other.ids_in(name, finding.level) - own.ids_in(name, "warning")
        for name in other.judged(names)
    ]
    return set().union(*instead) if all(instead) else set()


def compare(old_result: Result, new_result: Result, strict: bool = False) -> Comparison:
    old, new = _ComparedRun(old_result), _ComparedRun(new_result)
    changes = [change for finding in new_result.findings for change in _present(finding, old, new)]
    for finding in old_result.findings:
        names = old.cases_of(finding)
        if finding.id not in new.findings and not new.folded(finding, names):
            changes.append(_gone(finding, old, new, [finding.minimal.case]))
    for change in changes:
        finding = change.finding
        counts = change.kind == "broken" and finding.level == "error"
        counts |= strict and change.kind in ("broken", "found")
        # A race that the team knows of comes and goes, whatever the release.
        change.regression = counts and not (finding.race and finding.known is not None)
    doubts = list(new_result.inconclusive)
    if not doubts and (not new_result.complete or new_result.verdict == "inconclusive"):
        doubts.append("The new run did not come to a verdict.")
    regressed = any(change.regression for change in changes)
    return Comparison(
        verdict="fail" if regressed else "inconclusive" if doubts else "pass",
        old=old_result.subject,
        new=new_result.subject,
        changes=sorted(
            changes, key=lambda change: (change.finding.level != "error", change.finding.id)
        ),
        inconclusive=doubts,
    )


def _present(finding: Finding, old: _ComparedRun, new: _ComparedRun) -> Iterator[Change]:
    before, names = old.findings.get(finding.id), new.cases_of(finding)
    if before is None:
        if old.folded(finding, names):
            yield Change("unchanged", finding, "it was counted under another id")
        else:
            note = "a race, which the old run may have missed" if finding.race else ""
            yield _new(finding, old, new, names, note)
        return
    added = set(finding.variants) - set(before.variants)
    dropped = set(before.variants) - set(finding.variants)
    if finding.level == "error" and before.level != "error":
        yield Change("broken", finding, "it was a warning")
    elif added and before.variants:
        yield _new(finding, old, new, new.cases_of(finding, added), f"now also {_listed(added)}")
    else:
        note = "it was an error" if before.level != finding.level else ""
        yield Change("unchanged", finding, note)
    if dropped and finding.variants:
        yield _gone(before, old, new, old.cases_of(before, dropped), f"only {_listed(dropped)}")


def _new(
    finding: Finding, old: _ComparedRun, new: _ComparedRun, names: list[str], note: str
) -> Change:
    """A finding, or a variant of one, that only the new run shows, in the cases `names`."""
    if not old.covers(finding, names):
        return Change("found", finding, note)
    if earlier := _in_its_place(finding, names, new, old):
        return Change("still", finding, f"it was {_listed(earlier)}")
    before = old.findings.get(finding.id, finding)
    if (finding.race or before.race) and finding.blame == "client" and len(names) < WIDESPREAD:
        return Change("raced", finding, note)
    return Change("broken", finding, note)


def _gone(
    finding: Finding, old: _ComparedRun, new: _ComparedRun, names: list[str], note: str = ""
) -> Change:
    if not new.covers(finding, names):
        return Change("uncovered", finding, note)
    if later := _in_its_place(finding, names, old, new):
        return Change("still", finding, f"it is now {_listed(later)}")
    return Change("unseen" if finding.race else "fixed", finding, note)


def _listed(words: set[str]) -> str:
    return ", ".join(sorted(words))
