"""One gate, whoever its subject is. The command line and pytest both run it from here."""

import shlex
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from stream_harness.engine.client.cases import Case, plan_cases
from stream_harness.engine.client.gate import Scheduler, run_cases
from stream_harness.engine.client.runner import Runner
from stream_harness.engine.configuration import judge_for, profiles_of
from stream_harness.engine.preflight import Survey, survey
from stream_harness.engine.scenarios import Variation, load_variations
from stream_harness.engine.selection import Select
from stream_harness.engine.server.gate import ServerGate
from stream_harness.engine.server.watch import Schedules
from stream_harness.engine.tally import Tally
from stream_harness.engine.target import Target
from stream_harness.model.errors import UsageError, unknown
from stream_harness.model.jsonvalue import dump
from stream_harness.model.settings import Settings
from stream_harness.peers.drivers.builtin import CLIENTS, builtin_driver
from stream_harness.peers.drivers.process import ProcessDriver
from stream_harness.peers.drivers.protocol import Driver
from stream_harness.peers.embedded.service import Service
from stream_harness.peers.reference.driver import ReferenceDriver
from stream_harness.profiles.registry import Profiles
from stream_harness.rules.judge import Judge


@dataclass(frozen=True)
class StandIns:
    """Peers made in Python, in place of those that the settings name."""

    service: Service | None = None
    driver: Driver | None = None


def driver_for(settings: Settings, profiles: Profiles) -> Driver | None:
    if settings.client_cmd:
        try:
            return ProcessDriver(shlex.split(settings.client_cmd))
        except ValueError as error:
            raise UsageError(f"--client-cmd: {error}") from None
    if settings.client == "reference":
        return ReferenceDriver(profiles)
    if settings.client and settings.client not in CLIENTS:
        raise UsageError(unknown("client", settings.client, ["reference", *CLIENTS]))
    if settings.client:
        return builtin_driver(settings.client, settings.client_python, settings.client_dir)
    return None


@dataclass
class Bench:
    """The peers of a run, started and checked."""

    settings: Settings
    judge: Judge
    target: Target
    survey: Survey
    asked_profiles: list[str]
    runner: Runner | None

    @property
    def subject(self) -> dict[str, str]:
        target = self.target
        subject = {"server": "embedded" if target.embedded else target.upstream.url}
        if self.survey.version:
            subject["server_version"] = self.survey.version
        if self.runner:
            hello = self.runner.driver.hello
            subject |= {"client": hello.name, "client_version": hello.version}
        return subject


@asynccontextmanager
async def open_bench(settings: Settings, stand_ins: StandIns | None = None) -> AsyncIterator[Bench]:
    stand_ins = stand_ins or StandIns()
    judge, asked = judge_for(settings), profiles_of(settings)[1]
    driver = stand_ins.driver or driver_for(settings, judge.profiles)
    async with AsyncExitStack() as stack:
        target = await stack.enter_async_context(
            Target(settings, judge.profiles, stand_ins.service)
        )
        found = await survey(target, asked)
        runner = None
        if driver:
            await stack.enter_async_context(driver)
            runner = Runner(target, driver, judge, None if target.embedded else found.jobs[0])
            stack.push_async_exit(runner.abandoned)
        yield Bench(settings, judge, target, found, asked, runner)


class Gate:
    def __init__(self, bench: Bench, variations: list[Variation]) -> None:
        self.bench = bench
        self.server: ServerGate | None = None
        self.cases: list[Case] = []
        if bench.runner:
            self.cases = self._client_cases(bench.runner, variations)
        else:
            self.server = self._server_gate(variations)

    def _client_cases(self, runner: Runner, variations: list[Variation]) -> list[Case]:
        bench, hello = self.bench, runner.driver.hello
        profiles = bench.survey.profiles if runner.job else bench.asked_profiles
        cases = list(plan_cases(hello, bench.judge.profiles, variations, profiles))
        if not cases:
            offered = sorted({name for offer in hello.calls for name in offer.profiles})
            raise UsageError(
                f"no scenario applies to {hello.name}, which speaks {', '.join(offered) or 'no profile'}"
            )
        return for_a_real_server(cases) if runner.job else cases

    def _server_gate(self, variations: list[Variation]) -> ServerGate:
        bench, paths = self.bench, self.bench.settings.scenario
        schedules: dict[str, Schedules] = {
            profile: [
                (f"{profile}/{one.name}", one.faults)
                for one in variations
                if one.faults
                and profile in (one.scenario.profiles or [profile])
                and (one.scenario.subject != "client" or "builtin" not in (paths or ["builtin"]))
            ]
            for profile in bench.survey.profiles
        }
        builtin = "builtin" in (paths or ["builtin"])
        return ServerGate(bench.target, bench.survey, bench.judge, schedules, builtin)

    def case_names(self) -> list[str]:
        return self.server.case_names() if self.server else [case.name for case in self.cases]

    def describe_runs(self, selected: Select) -> list[str]:
        if self.server:
            return self.server.describe_runs(selected)
        runner = self.bench.runner
        assert runner and runner.job
        own = [case.name for case in self.cases if selected(case.name) and runner.needs_a_run(case)]
        uses = ["the calls that join a run", "the calls that join a thread", *own]
        return [
            f"{runner.job.assistant} for {use}, with input {dump(runner.job.input)}" for use in uses
        ]

    async def run(self, selected: Select, tally: Tally) -> None:
        bench = self.bench
        if not any(map(selected, self.case_names())):
            raise UsageError("no case matches; `run --dry-run` lists them")
        if self.server:
            await self.server.run(selected, tally)
            return
        assert bench.runner
        chosen = [case for case in self.cases if selected(case.name)]
        tally.planned += len(chosen)
        for case in chosen:
            if case.slow and not bench.settings.slow:
                tally.skip(case.name, "takes minutes; add --slow")
        chosen = [case for case in chosen if bench.settings.slow or not case.slow]
        missing = bench.runner.driver.hello.missing
        tally.not_covered += [f"{name}: {why}" for name, why in missing.items()]
        sound = await run_cases(Scheduler(bench.runner), chosen, tally)
        tally.not_covered += [
            f"{way.name}: it fails with no fault, so no fault was tried"
            for way, passed in sound.items()
            if not passed
        ]


def for_a_real_server(cases: list[Case]) -> list[Case]:
    """One variation of each scenario that needs no particular stream. Runs go to faults first."""
    chosen: dict[object, Case] = {}
    for case in cases:
        scripted = case.stream != case.way.default_stream or case.arguments.keys() & {
            "pace",
            "after",
            "respond",
            "join",
        }
        general = case.way.default_stream == "agent" or case.way.views == ("values",)
        if general and not scripted and case.length < 99 and case.way.offer.call != "sse":
            chosen.setdefault((case.way, case.group), case)
    return list(chosen.values())


@asynccontextmanager
async def open_gate(settings: Settings, stand_ins: StandIns | None = None) -> AsyncIterator[Gate]:
    variations = load_variations(settings.scenario)
    async with open_bench(settings, stand_ins) as bench:
        yield Gate(bench, variations)


async def run_gate(
    settings: Settings, selected: Select, tally: Tally, stand_ins: StandIns | None = None
) -> None:
    variations = load_variations(settings.scenario)
    async with accounted_bench(settings, tally, stand_ins) as bench:
        await Gate(bench, variations).run(selected, tally)


@asynccontextmanager
async def accounted_bench(
    settings: Settings, tally: Tally, stand_ins: StandIns | None = None
) -> AsyncIterator[Bench]:
    """A bench whose subject, runs and leftovers go into the tally, however the work ends."""
    target = None
    try:
        async with open_bench(settings, stand_ins) as bench:
            target, tally.subject = bench.target, bench.subject
            yield bench
    finally:
        if target and not target.embedded:
            tally.counts.runs = target.runs_started
            if target.undeleted:
                tally.notes[
                    f"These threads of ours could not be deleted: {', '.join(target.undeleted)}"
                ] = None
