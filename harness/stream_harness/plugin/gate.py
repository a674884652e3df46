"""Runs the gate under pytest: plans it at the start, and reports it once at the end."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import pytest
from click import unstyle

from stream_harness.engine import loop
from stream_harness.engine.conclusion import Concluder, Conclusion
from stream_harness.engine.configuration import load_settings
from stream_harness.engine.gate import open_plans, run_gate
from stream_harness.engine.last_failed import last_failed, remember_failures
from stream_harness.engine.privacy import redactor_for
from stream_harness.model.errors import HarnessError, Stopped
from stream_harness.model.settings import Settings
from stream_harness.plugin.items import ROOT, CaseItem, GateCollector, Outcomes
from stream_harness.plugin.sharing import scheduler, share_of
from stream_harness.report.destinations import Output, settings_for_reports
from stream_harness.report.escaping import visible
from stream_harness.report.files import write_reports
from stream_harness.report.terminal import result_lines
from stream_harness.results.parts import export, merge
from stream_harness.results.tally import Tally
from stream_harness.traces.redaction import Redactor


class GatePlugin:
    settings: Settings

    def __init__(self, config: pytest.Config, given: dict[str, Any]) -> None:
        self.config, self.given = config, given
        self.worker: dict[str, Any] | None = getattr(config, "workerinput", None)
        self.redactor = Redactor()
        self.names: list[str] = []
        self.selected: list[str] = []
        self.conclusion: Conclusion | None = None
        self._shares: dict[int, Outcomes] = {}
        self._parts: list[bytes] = []
        self._stopped = False
        if config.args_source is not pytest.Config.ArgsSource.ARGS:
            config.args[:] = []

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except HarnessError as error:
            lines = map(visible, self.redactor.text(str(error)).splitlines())
            pytest.exit("\n".join(lines), returncode=2)
        except Stopped:
            raise KeyboardInterrupt from None

    # After Hypothesis is ready, and before xdist starts its workers.
    @pytest.hookimpl(trylast=True)
    def pytest_sessionstart(self) -> None:
        with self._errors():
            self.settings = self._load_settings()
            self.redactor = redactor_for(self.settings)
            self.concluder = Concluder(self.settings)
            self.tally = Tally(self.concluder.redactor)
            self.names = self.worker[ROOT] if self.worker else loop.run(self._plan())

    def _load_settings(self) -> Settings:
        folder = self.config.invocation_params.dir
        if self.worker or self.config.option.collectonly:
            return load_settings(self.given, folder)
        pytest_report = Output("--junitxml", self.config.getoption("xmlpath", None), None)
        return settings_for_reports(self.given, [self.config.inipath], [pytest_report], folder)

    async def _plan(self) -> list[str]:
        async with open_plans(self.settings) as plans:
            return [name for plan in plans for name in plan.case_names()]

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if isinstance(collector, pytest.Session):
            gate = GateCollector.from_parent(
                collector, name=ROOT, nodeid=ROOT, names=self.names, outcomes=self._outcomes
            )
            report.result.append(gate)
        return report

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self.selected = [item.name for item in session.items if isinstance(item, CaseItem)]

    def pytest_report_header(self) -> str:
        return "stream-harness: the cases run side by side, so the first takes the time of all"

    def _share_of(self, name: str) -> int:
        return share_of(name, self.settings, self.worker["workercount"] if self.worker else 1)

    def _outcomes(self, name: str) -> Outcomes:
        share = self._share_of(name)
        if share not in self._shares:
            names = {name for name in self.selected if self._share_of(name) == share}
            with self._errors():
                conclusion = self._run(names)
            self._shares[share] = Outcomes(conclusion, names, bool(self.settings.write_known))
        return self._shares[share]

    def _run(self, names: set[str]) -> Conclusion:
        tally = Tally(self.concluder.redactor) if self.worker else self.tally
        if self.config.getoption("lf", False):
            tally.shown_before = last_failed(self.settings).findings
        try:
            loop.run(run_gate(self.settings, names.__contains__, tally))
        except Stopped:
            self._stopped = True
            raise
        if not self.worker:
            self.conclusion = self.concluder.conclude(tally)
            return self.conclusion
        self._parts.append(export(tally))
        # Files are the controller's to write.
        settings = replace(self.settings, known=None, write_known=None)
        local = Concluder(settings, keeps_files=False)
        local.known = self.concluder.known
        return local.conclude(tally)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput[ROOT] = self.names

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_xdist_make_scheduler(self, config: pytest.Config, log: Any) -> Any:
        return scheduler(config, log, self.settings)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        self._stopped |= bool(error)
        for part in getattr(node, "workeroutput", {}).pop(ROOT, ()):
            merge(self.tally, part)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self.worker:
            self.config.workeroutput[ROOT] = self._parts  # type: ignore[attr-defined]
            return
        with self._errors():
            if self.conclusion is None and (self._stopped or self.tally.cases):
                complete = not self._stopped and session.exitstatus != pytest.ExitCode.INTERRUPTED
                self.conclusion = self.concluder.conclude(self.tally, complete)
            if self.conclusion:
                remember_failures(self.settings, self.conclusion.result, ran_all=False)
                write_reports(self.conclusion, self.settings)
                session.exitstatus = session.exitstatus or self.conclusion.result.exit_status

    # In quotes, since pytest exports that class only from 8.4 on.
    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> None:
        if self.conclusion:
            terminalreporter.section(ROOT)
            verbose = self.settings.verbose or self.config.option.verbose > 0
            for line in result_lines(self.conclusion.result, verbose):
                terminalreporter.line(line if terminalreporter.hasmarkup else unstyle(line))
