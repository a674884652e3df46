"""The result as a person reads it on a terminal."""

from collections.abc import Iterator

from click import style

from stream_harness.model.verdict import Finding, Result
from stream_harness.report.text import alike, details_of, scope_of, subject_of, summary_of, visible

_COLOURS = {
    "error": "red",
    "warning": "yellow",
    "pass": "green",
    "fail": "red",
    "inconclusive": "yellow",
}
_LISTED = 12


def finding_lines(finding: Finding) -> Iterator[str]:
    level = style(finding.level, fg=_COLOURS[finding.level], bold=True)
    yield f"{level} {style(visible(finding.id), bold=True)}  ({visible(scope_of(finding))})"
    yield f"  {visible(finding.message)}"
    for label, text in details_of(finding):
        yield f"    {style(label.ljust(9), dim=True)} {text}"


def listed(title: str, lines: list[str]) -> Iterator[str]:
    if lines:
        yield style(title, bold=True)
        yield from (f"  {visible(line)}" for line in lines[:_LISTED])
        if len(lines) > _LISTED:
            yield f"  and {len(lines) - _LISTED} more, which --json lists"
        yield ""


def result_lines(result: Result) -> Iterator[str]:
    for first, *others in alike([one for one in result.findings if one.known is None]):
        yield from finding_lines(first)
        for other in others:
            yield f"    {style('also'.ljust(9), dim=True)} {visible(other.id)}  ({visible(scope_of(other))})"
        yield ""
    known = [f"{one.id}  {one.known}".rstrip() for one in result.findings if one.known is not None]
    yield from listed("Known failures", known)
    yield from listed("Known, but no longer failing: remove these entries", result.stale_known)
    yield from listed("Notes", result.notes)
    yield from listed("Not covered", result.not_covered)
    yield from listed("Inconclusive", result.inconclusive)
    verdict = result.verdict if result.complete else f"{result.verdict} (incomplete)"
    yield f"{style(verdict.upper(), fg=_COLOURS[result.verdict], bold=True)}  {visible(subject_of(result))}"
    yield summary_of(result)
