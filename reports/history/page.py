"""Writes the table of bugs."""

from collections.abc import Mapping, Sequence

from history.bugs import Bug, Gate
from stream_harness.model.verdict import Result

Results = Mapping[Gate, Result | None]

_PREAMBLE = """\
# Reported bugs

`make history` writes this page from [a list of bugs](history/bugs.yaml). It installs the release
that had each bug and the one that fixed it, and runs the default gate on both. To save time, a
client's gate is limited to the way of calling that the report concerns: all of that call's
scenarios and limits, and no generated cases. A bug is caught if a finding is of the kind that the
list expects. The expected kinds are model-labelled.
"""
_NOT_GATED = "not gated"
_BLIND = "Chosen before the gate was tried on them"
_STUDIED = "Known while the gate was built"


def _caught(bug: Bug, results: Results) -> bool:
    result = results[bug.gate(bug.buggy)]
    return bool(result and bug.findings_in(result))


def _in_buggy(bug: Bug, results: Results) -> str:
    if (result := results[bug.gate(bug.buggy)]) is None:
        return _NOT_GATED
    ids = sorted((finding.id for finding in bug.findings_in(result)), key=len)
    if not ids:
        return "**missed**"
    return f"`{ids[0]}`, missed at first" if bug.missed_at_first else f"`{ids[0]}`"


def _in_fixed(bug: Bug, results: Results) -> str:
    if not (bug.fixed and _caught(bug, results)):
        return "-"
    if (result := results[bug.gate(bug.fixed)]) is None:
        return _NOT_GATED
    if bug.findings_in(result):
        return "**still found**"
    return "inconclusive" if result.inconclusive else "gone"


def _row(bug: Bug, results: Results) -> list[str]:
    package = f"{bug.package} (npm)" if bug.registry == "npm" else bug.package
    told = f"[{bug.bug}]({bug.source})" if bug.source else bug.bug
    return [
        package,
        f"{bug.buggy} → {bug.fixed}" if bug.fixed else bug.buggy,
        f"{told}. {bug.note}" if bug.note else told,
        _in_buggy(bug, results),
        _in_fixed(bug, results),
    ]


def summary(bugs: Sequence[Bug], results: Results) -> str:
    caught = [bug for bug in bugs if _caught(bug, results)]
    after = [_in_fixed(bug, results) for bug in caught if bug.fixed]
    after = [state for state in after if state != _NOT_GATED]
    gated = sum(results[bug.gate(bug.buggy)] is not None for bug in bugs)
    told = (
        f"{len(caught)} of {gated} are caught. Of those, {len(after)} were gated in a fixed "
        f"release too, and the finding is gone in {after.count('gone')}."
    )
    return told if gated == len(bugs) else f"{told} Not gated: {len(bugs) - gated} more."


def _first_tries(bugs: Sequence[Bug]) -> str:
    caught = sum(not bug.missed_at_first for bug in bugs)
    return (
        f"At the first try {caught} of {len(bugs)} were caught, which is the better guide to a bug "
        "that is not on this list. The gate has been extended since, for those marked so."
    )


def _section(title: str, bugs: Sequence[Bug], results: Results, *remarks: str) -> str:
    head = ["Package", "Releases", "Bug", "Finding", "In the fixed release"]
    rows = [head, ["---"] * len(head), *(_row(bug, results) for bug in bugs)]
    table = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    introduction = " ".join((summary(bugs, results), *remarks))
    return f"## {title}\n\n{introduction}\n\n{table}"


def page(bugs: Sequence[Bug], results: Results) -> str:
    linked = sum(bool(bug.source) for bug in bugs)
    sources = f"{linked} of all {len(bugs)} link to their public thread or changelog."
    total = f"{summary(bugs, results)} {sources}\n"
    chosen_blind = [bug for bug in bugs if bug.blind]
    blind = _section(_BLIND, chosen_blind, results, _first_tries(chosen_blind))
    studied = _section(_STUDIED, [bug for bug in bugs if not bug.blind], results)
    return "\n".join((_PREAMBLE, total, blind, studied))
