"""Peers that stay up, so that a property test can run one schedule after another on them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

from stream_harness.api.background import Background
from stream_harness.api.commands import settings_from
from stream_harness.api.outcome import Outcome
from stream_harness.engine.client.cases import CONTROL, plan_cases
from stream_harness.engine.client.scheduler import Scheduler
from stream_harness.engine.conclusion import Concluder
from stream_harness.engine.context import open_context
from stream_harness.engine.gateway.plan import GatewayPlan
from stream_harness.engine.gateway.runner import GatewayRunner
from stream_harness.engine.scenarios import Variation, variations_of
from stream_harness.engine.search.server import server_gate
from stream_harness.model.errors import UsageError
from stream_harness.model.scenario import Scenario, StreamEvent
from stream_harness.model.trace import FaultSpec
from stream_harness.results.tally import Tally


class Rig:
    """Takes the options of `run`, such as `client="langgraph-py"` or `target_url=...`."""

    def __init__(self, **options: Any) -> None:
        self._settings = replace(settings_from(options), scenario=("schedule",))
        self._concluder = Concluder(self._settings, keeps_files=False)

    def __enter__(self) -> Self:
        self._background = background = Background()
        try:
            self._context = background.wait(
                background.exits.enter_async_context(open_context(self._settings))
            )
        except BaseException:
            background.close()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self._background.close()

    def run(
        self,
        faults: Sequence[FaultSpec | str] = (),
        *,
        call: str = "streams",
        stream: str | Sequence[StreamEvent] = "",
        **arguments: Any,
    ) -> Outcome:
        """Runs one schedule on the first way of making `call` that its faults apply to.

        `arguments` go to the driver: `speed=50` shortens the client's waits. A fault that finds
        no place in the stream is left out. On a server, each schedule takes a run.
        """
        written = stream if isinstance(stream, str) else list(stream)
        scenario = Scenario(
            name="schedule", calls=[call], stream=written, arguments=arguments, faults=list(faults)
        )
        tally = Tally(self._concluder.redactor)
        tally.subject = self._context.subject
        perform = self._on_the_client if self._context.runner else self._on_the_server
        self._background.wait(perform(list(variations_of(scenario)), tally))
        return Outcome(self._concluder.conclude(tally).result)

    async def _on_the_client(self, variations: list[Variation], tally: Tally) -> None:
        context, runner = self._context, self._context.runner
        assert runner
        if isinstance(runner, GatewayRunner):
            await GatewayPlan(runner, variations).run_schedule(tally)
            return
        cases = plan_cases(
            runner.driver.hello,
            context.judge.profiles,
            variations,
            context.asked_profiles,
            not runner.job,
        )
        case = next((case for case in cases if case.title != CONTROL), None)
        if case is None:
            raise UsageError(
                f"{runner.driver.hello.name} has no such call that these faults apply to"
            )
        if runner.needs_a_run(case) and not runner.target.take_run():
            tally.skip(case.name, "not covered: over max_runs")
            return
        trial = await Scheduler(runner).launch(case)
        trial.group = ""
        tally.add(trial)

    async def _on_the_server(self, variations: list[Variation], tally: Tally) -> None:
        gate = server_gate(self._context, variations)
        gate.shared.hunts_races = False
        await gate.run(gate.case_names()[:1].__contains__, tally)
