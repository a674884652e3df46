"""The result as a person reads it on a terminal."""

from collections.abc import Iterator

from click import style

from stream_harness.model.verdict import Finding, Result
from stream_harness.report.escaping import visible
from stream_harness.report.text import (
    alike,
    changes_in,
    details_of,
    inconclusive_cases,
    scope_of,
    sections_of,
    story_of,
    subject_of,
    subjects_of,
    summary_of,
    verdict_of,
)
from stream_harness.results.compare import Comparison

_COLOURS = {
    "error": "red",
    "warning": "yellow",
    "pass": "green",
    "fail": "red",
    "inconclusive": "yellow",
}
_LISTED = 12


def _labelled(label: str, text: str) -> str:
    return f"    {style(label.ljust(9), dim=True)} {text}"


def finding_lines(finding: Finding) -> Iterator[str]:
    level = style(finding.level, fg=_COLOURS.get(finding.level), bold=True)
    yield f"{level} {style(visible(finding.id), bold=True)}  ({visible(scope_of(finding))})"
    yield f"  {visible(finding.message)}"
    yield from (_labelled(label, text) for label, text in details_of(finding))


def listed(title: str, lines: list[str], limit: int = _LISTED) -> Iterator[str]:
    if lines:
        yield style(title, bold=True)
        yield from (f"  {visible(line)}" for line in lines[:limit])
        if len(lines) > limit:
            yield f"  and {len(lines) - limit} more, which --json lists"
        yield ""


def _verdict_line(outcome: Result | Comparison, subject: str) -> str:
    verdict = style(verdict_of(outcome), fg=_COLOURS[outcome.verdict], bold=True)
    return f"{verdict}  {visible(subject)}"


def result_lines(result: Result) -> Iterator[str]:
    story = story_of(result)
    yield from listed("What happened", story, len(story))
    for first, *others in alike([one for one in result.findings if one.known is None]):
        yield from finding_lines(first)
        for other in others:
            yield _labelled("also", visible(f"{other.id}  ({scope_of(other)})"))
        yield ""
    known = [f"{one.id}  {one.known}".rstrip() for one in result.findings if one.known is not None]
    yield from listed("Known failures", known)
    yield from listed("Known, but no longer failing: remove these entries", result.stale_known)
    yield from listed("Notes", result.notes)
    yield from listed("Held", result.held)
    yield from listed("Not covered", result.not_covered)
    yield from listed("Cases that could not be judged", inconclusive_cases(result))
    yield from listed("Inconclusive", result.inconclusive)
    yield _verdict_line(result, subject_of(result))
    yield summary_of(result)


def comparison_lines(comparison: Comparison) -> Iterator[str]:
    """What is new comes last, where the eye lands."""
    for kind, title, changes in reversed(list(sections_of(comparison))):
        if kind in ("broken", "found"):
            yield style(title, bold=True)
            for change in changes:
                yield from finding_lines(change.finding)
                yield from [_labelled("change", visible(change.note))] * bool(change.note)
                yield ""
        else:
            lines = [one.finding.id + (one.note and f"  ({one.note})") for one in changes]
            yield from listed(title, lines, len(lines) if kind == "fixed" else _LISTED)
    yield from listed("Inconclusive", comparison.inconclusive)
    yield _verdict_line(comparison, subjects_of(comparison))
    yield changes_in(comparison)
