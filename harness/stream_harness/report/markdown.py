"""A summary for a pull request or a job's page."""

import re
from collections.abc import Iterable, Iterator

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

# GitHub refuses a comment of more than 65,536 characters.
_MAX_CHARACTERS = 60_000
_LISTED = 30
_LINE = 1000
_SIGNS = {"pass": "✅", "fail": "❌", "inconclusive": "⚠️"}
# What is code already, and words that GitHub would turn into a link, a mention or an emoji.
_LITERAL = re.compile(r"(`[^`]+`|(?<![^\s`])\S*(?:@|://|www\.|#\d|:\w+:)\S*)")
_PUNCTUATION = re.compile(r"[\\`*_\[\]<>&|~$#!]|^[-+=]|(?<=\d)[.)](?= )")


def result_markdown(result: Result) -> str:
    return _joined(_result_blocks(result))


def comparison_markdown(comparison: Comparison) -> str:
    return _joined(_comparison_blocks(comparison))


def _result_blocks(result: Result) -> Iterator[str]:
    yield f"## {_SIGNS[result.verdict]} {verdict_of(result)}: {_prose(subject_of(result))}"
    yield summary_of(result)
    if story := story_of(result):
        yield f"### What happened\n\n{_fenced(_capped(story))}"
    stale = "Known, but no longer failing: remove these entries"
    yield from _list(stale, [_code(id) for id in result.stale_known])
    yield from _list("Inconclusive", [_prose(line) for line in result.inconclusive])
    for first, *others in new_causes(result):
        yield _finding(first, others)
    known = [finding for finding in result.findings if finding.known is not None]
    reasons = [f"{_code(finding.id)} {_prose(finding.known or '')}" for finding in known]
    yield from _list("Known failures", reasons)
    unjudged = inconclusive_cases(result)
    yield from _list("Cases that could not be judged", [_prose(line) for line in unjudged])
    yield from _list("Notes", [_prose(line) for line in result.notes])
    yield from _list("Held", [_prose(line) for line in result.held])
    yield from _list("Not covered", [_prose(line) for line in result.not_covered])


def _comparison_blocks(comparison: Comparison) -> Iterator[str]:
    sign, subjects = _SIGNS[comparison.verdict], _prose(subjects_of(comparison))
    yield f"## {sign} {verdict_of(comparison)}: {subjects}"
    yield changes_in(comparison)
    yield from _list("Inconclusive", [_prose(line) for line in comparison.inconclusive])
    for kind, title, changes in sections_of(comparison):
        if kind in ("broken", "found"):
            yield f"### {title}"
            for (first, *others), note in causes_with_notes(changes):
                yield _finding(first, others, note)
        else:
            yield from _list(
                title,
                [
                    f"{_code(change.finding.id)} {_prose(change.finding.message)} "
                    f"{_prose(change.note)}"
                    for change in changes
                ],
            )


def _finding(finding: Finding, others: list[Finding], note: str = "") -> str:
    lines = [f"{label:9} {text}" for label, text in details_of(finding)]
    lines += _capped([f"{'also':9} {other.id}" for other in others])
    scope = ", ".join(filter(None, (scope_of(finding, *others), note)))
    level = ", ".join(filter(None, (finding.level, harm_of(finding))))
    told = f"**{level}** {_prose(finding.message)}\\\n{_code(finding.id)} ({_prose(scope)})"
    if not lines:
        return told
    return f"{told}\n\n<details><summary>Smallest case</summary>\n\n{_fenced(lines)}\n\n</details>"


def _list(title: str, items: list[str]) -> Iterator[str]:
    if items:
        yield "\n".join([f"### {title}\n", *(f"- {item}".rstrip() for item in _capped(items))])


def _capped(lines: list[str]) -> list[str]:
    if len(lines) <= _LISTED:
        return lines
    return [*lines[:_LISTED], f"and {len(lines) - _LISTED:,} more"]


def _joined(blocks: Iterable[str]) -> str:
    kept, size = [], 0
    for block in blocks:
        if (size := size + len(block) + 2) > _MAX_CHARACTERS:
            kept.append("The rest is left out here. The JSON result has it all.")
            break
        kept.append(block)
    return "\n\n".join(kept) + "\n"


def _line(text: str) -> str:
    text = visible(text)
    return text if len(text) <= _LINE else text[:_LINE] + "…"


def _ticks(text: str, at_least: int) -> str:
    return "`" * max([at_least, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(text: str) -> str:
    text = _line(text)
    ticks, padding = _ticks(text, 1), " " if "`" in text else ""
    return f"{ticks}{padding}{text}{padding}{ticks}"


def _fenced(lines: list[str]) -> str:
    text = "\n".join(map(_line, lines))
    return f"{_ticks(text, 3)}text\n{text}\n{_ticks(text, 3)}"


def _prose(text: str) -> str:
    parts = _LITERAL.split(_line(text).strip())
    for at, part in enumerate(parts):
        if at % 2:
            parts[at] = _code(part[1:-1] if re.fullmatch("`[^`]+`", part) else part)
        elif not part and 0 < at < len(parts) - 1:
            # The backticks of two spans that touch would be read as one run.
            parts[at] = " "
        else:
            # A backtick beside a span would lengthen its run too, even behind a backslash.
            parts[at] = _PUNCTUATION.sub(r"\\\g<0>", part).replace("\\`", "&#96;")
    return "".join(parts)
