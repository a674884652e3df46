"""The result as a person reads it on a terminal."""

import shlex
import shutil
import sys
from collections.abc import Iterator, Sequence
from textwrap import shorten

from click import style
from msgspec.structs import replace

from stream_harness.model.verdict import Finding, Result
from stream_harness.report.escaping import visible
from stream_harness.report.text import (
    causes_with_notes,
    changes_in,
    details_of,
    harm_of,
    inconclusive_cases,
    new_causes,
    scope_of,
    sections_of,
    story_of,
    subject_of,
    subjects_of,
    summary_of,
    verdict_of,
)
from stream_harness.results.compare import Comparison
from stream_harness.rules.wording import plural

_COLOURS = {
    "error": "red",
    "warning": "yellow",
    "pass": "green",
    "fail": "red",
    "inconclusive": "yellow",
}
# A result of more lines is summed up.
_SCREEN = 48
_LISTED = 12
_CAUSES_IN_A_SUMMARY = 35
_PLACES_IN_A_SUMMARY = 3
# What a summary leaves out of its first cause.
_FOR_VERBOSE = ("event", "repeated", "trace")
_SHORTEST_MESSAGE = 30


def _labelled(label: str, text: str) -> str:
    return f"    {style(label.ljust(9), dim=True)} {text}"


def _level(finding: Finding, width: int = 0) -> str:
    return style(finding.level.ljust(width), fg=_COLOURS.get(finding.level), bold=True)


def finding_lines(finding: Finding, without: Sequence[str] = ()) -> Iterator[str]:
    scope = visible(scope_of(finding))
    yield f"{_level(finding)} {style(visible(finding.id), bold=True)}  ({scope})"
    yield f"  {visible(finding.message)}"
    details = [("harm", harm_of(finding)), *details_of(finding)]
    yield from (_labelled(label, text) for label, text in details if text and label not in without)


def _cause_lines(cause: list[Finding], verbose: bool = False) -> Iterator[str]:
    first, *others = cause
    yield from finding_lines(first)
    for other in others:
        yield _labelled("also", visible(f"{other.id}  ({scope_of(other)})"))
        if verbose and other.message != first.message:
            yield _labelled("", visible(other.message))
    yield ""


def _one_line(number: int, cause: list[Finding]) -> str:
    first, *others = cause
    name = visible(first.id) + (f" +{len(others)}" if others else "")
    name += " (deprecated API)" if first.deprecated else ""
    harm, message = harm_of(first).ljust(len("needless error")), visible(first.message)
    start = f"{number:3} {_level(first, len('warning'))} {harm} {name}"
    if sys.stdout.isatty():
        room = shutil.get_terminal_size().columns - len(f"{number:3} warning {harm} {name}  ")
        message = shorten(message, room, placeholder="…") if room >= _SHORTEST_MESSAGE else ""
    return f"{start}  {style(message, dim=True)}" if message else start


def listed(title: str, lines: list[str], limit: int | None = _LISTED) -> Iterator[str]:
    if lines:
        yield style(title, bold=True)
        yield from (f"  {visible(line)}" for line in lines[:limit])
        if limit is not None and len(lines) > limit:
            yield f"  and {len(lines) - limit} more, which --json lists"
        yield ""


def _verdict_line(outcome: Result | Comparison, subject: str) -> str:
    verdict = style(verdict_of(outcome), fg=_COLOURS[outcome.verdict], bold=True)
    return f"{verdict}  {visible(subject)}"


def result_lines(result: Result, verbose: bool = False, kept_at: str = "") -> Iterator[str]:
    """Every cause in full if that fits a screen. Otherwise the worst, and a line for each other.

    `kept_at` is the path of a file that holds the result.
    """
    yield from listed("What happened", story_of(result), None)
    causes = new_causes(result)
    in_full = [line for cause in causes for line in _cause_lines(cause, verbose)]
    lists = _lists(result)
    limit = None if verbose else _LISTED
    listed_in_full = [line for title in lists for line in listed(title, lists[title], limit)]
    if verbose or not causes or len(in_full) + len(listed_in_full) <= _SCREEN:
        yield from in_full + listed_in_full
    else:
        yield from _summed_up(causes)
        # What a pass held and did not cover matters more than its warnings.
        yield from _counted(lists) if result.verdict == "fail" else listed_in_full
        again = f", or run: stream-harness show {visible(shlex.quote(kept_at))}" if kept_at else "."
        yield from [f"Add --verbose to see all of it{again}", ""]
    yield _verdict_line(result, subject_of(result))
    yield summary_of(result)


def _summed_up(causes: list[list[Finding]]) -> Iterator[str]:
    (first, *others), *rest = causes
    where = first.where[:_PLACES_IN_A_SUMMARY]
    yield from finding_lines(replace(first, where=where), without=_FOR_VERBOSE)
    if others:
        surfaces = ", ".join(sorted({other.surface for other in others}))
        yield _labelled("also", visible(f"{plural(len(others), 'finding')} on {surfaces}"))
    yield ""
    if rest:
        yield style("Other causes, worst first", bold=True)
        shown = rest[:_CAUSES_IN_A_SUMMARY]
        yield from (_one_line(number, cause) for number, cause in enumerate(shown, 2))
        if len(rest) > len(shown):
            yield f"    and {len(rest) - len(shown):,} more"
        yield ""


def _counted(lists: dict[str, list[str]]) -> Iterator[str]:
    """A line for each list, with its first entry."""
    for title, lines in lists.items():
        if lines:
            more = f" (and {len(lines) - 1:,} more)" if len(lines) > 1 else ""
            yield f"{style(title, bold=True)}: {visible(lines[0])}{more}"


def _lists(result: Result) -> dict[str, list[str]]:
    known = [finding for finding in result.findings if finding.known is not None]
    return {
        "Known failures": [f"{finding.id}  {finding.known}".rstrip() for finding in known],
        "Known, but no longer failing: remove these entries": result.stale_known,
        "Notes": result.notes,
        "Held": result.held,
        "Not covered": result.not_covered,
        "Cases that could not be judged": inconclusive_cases(result),
        "Inconclusive": result.inconclusive,
    }


def comparison_lines(comparison: Comparison) -> Iterator[str]:
    """What is new comes last, where the eye lands."""
    for kind, title, changes in reversed(list(sections_of(comparison))):
        if kind in ("broken", "found"):
            yield style(title, bold=True)
            for cause, note in causes_with_notes(changes):
                *lines, blank = _cause_lines(cause)
                yield from lines
                if note:
                    yield _labelled("change", visible(note))
                yield blank
        else:
            lines = [
                f"{change.finding.id}  ({change.note})" if change.note else change.finding.id
                for change in changes
            ]
            yield from listed(title, lines, None if kind == "fixed" else _LISTED)
    yield from listed("Inconclusive", comparison.inconclusive)
    yield _verdict_line(comparison, subjects_of(comparison))
    yield changes_in(comparison)
