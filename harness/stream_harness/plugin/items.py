"""The gate's cases as pytest items. An item only reads its outcome; the cases run together."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest
from click import unstyle

from stream_harness.engine.conclusion import Conclusion
from stream_harness.engine.search.generating import SEARCH
from stream_harness.model.verdict import CaseResult
from stream_harness.report.escaping import visible
from stream_harness.report.terminal import finding_lines
from stream_harness.results.causes import rank
from stream_harness.results.known import fails

ROOT = "stream-harness"


class Outcomes:
    """A conclusion, looked up by item. An item may stand for many cases, as a search does."""

    def __init__(self, conclusion: Conclusion, names: set[str], accepts_all: bool) -> None:
        self.conclusion, self.accepts_all = conclusion, accepts_all
        self.findings = {finding.id: finding for finding in conclusion.result.findings}
        self.cases: dict[str, list[CaseResult]] = {name: [] for name in names}
        for case in conclusion.result.cases:
            name = case.name
            while name and name not in names:
                name = name.rpartition("/")[0]
            self.cases.setdefault(name, []).append(case)

    def settle(self, name: str) -> None:
        cases, strict = self.cases[name], self.conclusion.strict
        ids = dict.fromkeys(id for case in cases for id in case.findings)
        findings = [self.findings[id] for id in ids]
        failing = [finding for finding in findings if fails(finding, strict)]
        own = {case.name for case in cases}
        found_its_own = any(finding.minimal.case in own for finding in failing)
        if name == SEARCH and failing and not found_its_own:
            # Were it to fail too, --lf would repeat the whole search for what other tests show.
            pytest.xfail("it found only what other cases fail on")
        if failing and not self.accepts_all:
            lines: list[str] = []
            for finding in sorted(failing, key=rank):
                # A cause is told in full once, by its smallest case.
                if finding.minimal.case in own:
                    lines += finding_lines(finding)
                else:
                    lines.append(visible(f"{finding.id}: {finding.message}"))
            pytest.fail(unstyle("\n".join(lines)), pytrace=False)
        if known := [finding for finding in findings if strict or finding.level == "error"]:
            reasons = (f"{finding.id} {finding.known or ''}".strip() for finding in known)
            pytest.xfail(visible("; ".join(reasons)))
        if not any(case.outcome == "passed" for case in cases):
            reason = visible(cases[0].reason) if cases else "not covered: it was not run"
            doubtful = any(case.outcome == "inconclusive" for case in cases)
            if doubtful and self.conclusion.result.inconclusive:
                pytest.fail(f"inconclusive: {reason}", pytrace=False)
            pytest.skip(f"inconclusive: {reason}" if doubtful else reason)


class CaseItem(pytest.Item):
    def __init__(self, *, outcomes: Callable[[str], Outcomes], **arguments: Any) -> None:
        super().__init__(**arguments)
        self._outcomes = outcomes

    def runtest(self) -> None:
        self._outcomes(self.name).settle(self.name)

    def reportinfo(self) -> tuple[Path, int, str]:
        return Path(ROOT), 0, self.name


class GateCollector(pytest.Collector):
    def __init__(
        self, *, names: list[str], outcomes: Callable[[str], Outcomes], **arguments: Any
    ) -> None:
        super().__init__(**arguments)
        self._names, self._outcomes = names, outcomes

    def collect(self) -> Iterator[CaseItem]:
        for name in self._names:
            # Left to pytest 9.2, a name with brackets gets an id that --lf does not know again.
            nodeid = f"{ROOT}::{name}"
            yield CaseItem.from_parent(self, name=name, nodeid=nodeid, outcomes=self._outcomes)
