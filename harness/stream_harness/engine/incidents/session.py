"""What `replay` does with an incident: plays it to a client, or tries its faults on a server."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from stream_harness.engine.client.locating import Locator
from stream_harness.engine.client.plan import ClientPlan
from stream_harness.engine.client.scheduler import Scheduler
from stream_harness.engine.configuration import judge_for
from stream_harness.engine.context import RunContext, StandIns, accounted_context
from stream_harness.engine.incidents.faults import faults_in
from stream_harness.engine.incidents.replay import Recording, play
from stream_harness.engine.incidents.story import tell
from stream_harness.engine.reproduce import command_for
from stream_harness.engine.scenarios import name_after, scenario_text, variations_of
from stream_harness.engine.search.server import server_gate
from stream_harness.engine.search.shrinking import cause_of, shows, shrink
from stream_harness.engine.selection import everything
from stream_harness.engine.server.gate import ServerGate
from stream_harness.model.errors import UsageError
from stream_harness.model.scenario import Scenario
from stream_harness.model.settings import Settings
from stream_harness.model.writing import write_whole
from stream_harness.protocols.base import Surface
from stream_harness.results.tally import Tally
from stream_harness.results.trials import Trial
from stream_harness.traces.files import write_trace
from stream_harness.traces.relevance import Selection

_ONLY_FOR_RUN = ("golden", "scenario", "traces", "slow", "sweep", "seed")


async def replay(
    settings: Settings,
    files: Sequence[str],
    speed: float,
    save: Path | None,
    tally: Tally,
    stand_ins: StandIns | None = None,
) -> None:
    async with accounted_context(settings, tally, stand_ins) as context:
        recording = Recording(", ".join(files), files, judge_for(settings, exclusive=True), tally)
        tally.details["story"] = tell(recording.evidence)
        scenario: Scenario | None
        if settings.has_target:
            scenario = await _on_a_server(context, recording, tally)
        else:
            reproduce = command_for(settings, "replay", *files, without=_ONLY_FOR_RUN)
            scenario = await _to_a_client(context, recording, speed, bool(save), reproduce, tally)
        if save:
            _save(scenario, save, recording, tally)


async def _on_a_server(context: RunContext, recording: Recording, tally: Tally) -> Scenario:
    profile = recording.chain.surface.profile
    if profile not in context.survey.profiles:
        raise UsageError(f"the incident is in {profile}, which the target does not speak")
    faults = faults_in(recording.chain)
    scenario = Scenario(name="incident", subject="server", profiles=[profile], faults=list(faults))
    variations = list(variations_of(scenario))
    context = replace(context, settings=replace(context.settings, scenario=("incident",)))
    if context.runner:
        scenario = msgspec.structs.replace(scenario, subject="client", calls=[recording.api])
        await ClientPlan(context, list(variations_of(scenario))).run(everything, tally)
        for proof in tally.proofs.values():
            proof.trial.reproduce, proof.trial.scenario = "", scenario
        return scenario
    gate = server_gate(context, variations)
    gate.saves_scenarios = True
    await gate.run(_plainest_cases(gate).__contains__, tally)
    return scenario


def _plainest_cases(gate: ServerGate) -> set[str]:
    """A protocol may run a job in several ways. The first on each kind of stream is enough."""
    firsts: dict[tuple[str, Surface], list[str]] = {}
    for run in gate.runs:
        if run.plan.job and (names := [case.name for case in run.cases]):
            firsts.setdefault((run.plan.job.name, run.plan.surfaces[0]), names)
    return {name for names in firsts.values() for name in names}


async def _to_a_client(
    context: RunContext,
    recording: Recording,
    speed: float,
    shrinks: bool,
    reproduce: str,
    tally: Tally,
) -> Scenario | None:
    """Returns the smallest scenario that fails as the incident does, if there is one."""
    runner = context.runner
    assert runner
    api_calls = recording.api_calls(runner)
    if not api_calls:
        profile = recording.chain.surface.profile
        raise UsageError(f"{runner.driver.hello.name} offers no {recording.api} in {profile}")
    trials = await asyncio.gather(
        *(play(recording, runner, call, f"{call.name}/incident", speed) for call in api_calls)
    )
    for trial in trials:
        trial.reproduce, trial.faults = reproduce, faults_in(recording.chain)
        tally.add(trial)
    if not shrinks:
        return None
    scheduler = Scheduler(runner)
    for api_call, trial in zip(api_calls, trials, strict=True):
        if violation := next(iter(trial.judgement.errors or trial.judgement.violations), None):
            case, cause = recording.as_case(api_call), cause_of(violation)
            if shows(await scheduler.launch(case), cause):
                case = await shrink(case, cause, scheduler.launch, tries=1, streams_too=True)
                smallest: Trial = await scheduler.launch(case)
                tally.add(replace(smallest, name=trial.name, reproduce=reproduce))
                await Locator(scheduler, tally).locate()
                return msgspec.structs.replace(case.as_scenario(), about=violation.message)
    return None


def trace_beside(scenario: Path) -> Path:
    return scenario.with_name(f"{scenario.stem}.trace.jsonl")


def _save(scenario: Scenario | None, path: Path, recording: Recording, tally: Tally) -> None:
    """An incident that no schedule of faults reproduces is saved whole, beside its scenario."""
    if scenario is None:
        trace = trace_beside(path)
        selection = Selection(recording.records, recording.evidence.profiles)
        write_trace(trace, list(selection.keeps(recording.records)), tally.redactor)
        scenario = Scenario(about="A captured incident, played as it was.", trace=trace.name)
    named = msgspec.structs.replace(scenario, name=name_after(path))
    write_whole(path, scenario_text(named, tally.redactor))
    tally.notes[f"Saved as {path}. Run it with --scenario."] = None
