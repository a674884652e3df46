"""What a gateway's gate consists of: the client's scenarios that suit it, its own, and a search."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace
from enum import Enum, auto
from time import monotonic

from stream_harness.engine.client.calls import api_calls_of
from stream_harness.engine.client.cases import Case, plan_cases
from stream_harness.engine.client.gate import ScriptedRun
from stream_harness.engine.gateway.preflight import connect
from stream_harness.engine.gateway.runner import GatewayRunner
from stream_harness.engine.gateway.scheduler import GatewayScheduler
from stream_harness.engine.gateway.summary import sum_up
from stream_harness.engine.scenarios import Variation
from stream_harness.engine.search.client import Search
from stream_harness.engine.search.generating import SEARCH, generated_cases
from stream_harness.engine.selection import Select
from stream_harness.faults.schedule import build_fault
from stream_harness.model.errors import UsageError
from stream_harness.model.trace import FaultSpec
from stream_harness.results.tally import Tally
from stream_harness.rules.gateway.check import NOT_JUDGED

_SEARCHED_CASES = 100
# These say how a client's application behaves, and our reader has no such ways.
_FOR_CLIENTS = {"pause", "delay", "after", "timeout"}
# Our reader leaves at the last event, so it cannot see what a gateway waits for after that.
_HELD_OPEN = "held-open"
_MIXED = "not covered: streams that run side by side mix, and so would these cases"


class _Stage(Enum):
    """In the order of running. Failures come late and refusals last, as they start cooldowns."""

    # QUIET and RETRIES measure times, so nothing else loads the gateway meanwhile.
    QUIET = auto()
    LEGAL = auto()
    BROKEN = auto()
    RETRIES = auto()
    REFUSED = auto()


class GatewayPlan:
    def __init__(self, runner: GatewayRunner, variations: list[Variation]) -> None:
        self.runner, self.scheduler = runner, GatewayScheduler(runner)
        hello, profiles = runner.driver.hello, runner.judge.profiles
        self.searches = "builtin" in (runner.target.settings.scenario or ["builtin"])
        self.api_call = next(api_calls_of(hello, profiles, ["streams"]))
        planned = plan_cases(hello, profiles, variations, [])
        self.cases = [
            case
            for case in planned
            if case.api_call == self.api_call and (_suits(case) or not self.searches)
        ]

    def case_names(self) -> list[str]:
        names = [case.name for case in self.cases]
        return [*names, SEARCH] if self.searches else names

    def describe_runs(self, selected: Select) -> list[str]:
        return []

    async def connect(self) -> None:
        if not self.runner.provider.is_listening:
            await connect(self.runner, Case.control(self.api_call))

    async def run_schedule(self, tally: Tally) -> None:
        """Runs the one schedule that a property test has drawn."""
        if not (cases := [case for case in self.cases if not case.is_control]):
            raise UsageError(f"these faults do not apply to {self.api_call.name}")
        await self.connect()
        trial = await self.scheduler.launch(cases[0])
        trial.group = ""
        tally.add(trial)

    async def run(self, selected: Select, tally: Tally) -> None:
        chosen = [case for case in self.cases if selected(case.name)]
        searches = self.searches and selected(SEARCH)
        tally.planned += len(chosen) + (_SEARCHED_CASES if searches else 0)
        await self.connect()
        stages = {stage: [case for case in chosen if _stage_of(case) == stage] for stage in _Stage}
        for stage, cases in stages.items():
            if _has_mixed(tally):
                for case in cases:
                    tally.skip(case.name, _MIXED)
                continue
            scripted = ScriptedRun(self.scheduler, cases, tally)
            async with asyncio.TaskGroup() as group:
                group.create_task(scripted.run())
                if searches and stage is _Stage.BROKEN:
                    async with aclosing(self._generated(_SEARCHED_CASES)) as series:
                        drawn = [case async for case in series]
                    search = Search(self.scheduler, tally)
                    await search.try_all(drawn)
                    await search.report(scripted)
        if _has_mixed(tally):
            tally.not_covered.append("Every other promise: streams that run side by side mix")
        else:
            sum_up(tally, self.scheduler.uncovered, whole_gate=searches and chosen == self.cases)

    async def explore(
        self, seconds: float, selected: Select, tally: Tally, cases: int | None
    ) -> None:
        if not selected(self.api_call.name):
            raise UsageError(f"-k leaves nothing to explore: the call is {self.api_call.name}")
        await self.connect()
        await ScriptedRun(self.scheduler, [Case.control(self.api_call)], tally).run()
        async with aclosing(self._generated(cases, seconds)) as drawn:
            await Search(self.scheduler, tally).run_while_drawn(drawn)
        sum_up(tally, {}, whole_gate=False)

    async def _generated(
        self, length: int | None, seconds: float = float("inf")
    ) -> AsyncGenerator[Case, None]:
        seed, deadline = self.runner.target.settings.seed, None
        async with aclosing(generated_cases([self.api_call], seed, True, length=length)) as series:
            async for case in series:
                deadline = deadline or monotonic() + seconds
                if monotonic() >= deadline:
                    return
                yield replace(case, faults=list(filter(_is_judged, case.faults)))


def _is_judged(fault: FaultSpec) -> bool:
    return not NOT_JUDGED.intersection(build_fault(fault).effects)


def _suits(case: Case) -> bool:
    is_json_lines = case.api_call.surface.transport == "ndjson"
    # A reader of JSON Lines may refuse an empty line.
    may_be_refused = is_json_lines and any(
        "adds-non-events" in build_fault(fault).effects for fault in case.faults
    )
    is_for_clients = case.arguments.keys() & _FOR_CLIENTS or case.group == _HELD_OPEN
    return all(map(_is_judged, case.faults)) and not (is_for_clients or may_be_refused)


def _stage_of(case: Case) -> _Stage:
    effects = {effect for fault in case.faults for effect in build_fault(fault).effects}
    if case.is_control or case.arguments.keys() & {"measures", "readers"}:
        return _Stage.RETRIES if "breaking" in effects else _Stage.QUIET
    if "refuses" in effects:
        return _Stage.REFUSED
    breaks = "breaking" in effects or case.stream == "failure" or "leave" in case.arguments
    return _Stage.BROKEN if breaks else _Stage.LEGAL


def _has_mixed(tally: Tally) -> bool:
    return any(proof.violation.rule == "isolation" for proof in tally.proofs.values())
