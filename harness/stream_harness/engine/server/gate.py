"""Plans a server's runs, carries them out within the budget, and has their traces judged."""

import asyncio
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from time import monotonic

from stream_harness.captures.read import read_incident
from stream_harness.engine.deploy.rounds import deploy_plans, perform_in_rounds, runs_needed
from stream_harness.engine.preflight import Survey
from stream_harness.engine.selection import Select, everything
from stream_harness.engine.server.budget import KEPT_FOR_LATER, Budget
from stream_harness.engine.server.cases import SECOND_RUN, Deploy, NotCovered
from stream_harness.engine.server.coverage import report_coverage
from stream_harness.engine.server.judging import judge_run
from stream_harness.engine.server.protocol import RunPlan
from stream_harness.engine.server.run import Schedules, ServerRun, Shared
from stream_harness.engine.server.scripts import SCRIPTS, Steps, aspects_of
from stream_harness.engine.server.side_by_side import compare_first_runs
from stream_harness.engine.server.watching import MOST_ANSWERS, OVER_BUDGET
from stream_harness.engine.target import Target
from stream_harness.faults.schedule import format_fault
from stream_harness.model.errors import HarnessError, InputError, TargetError
from stream_harness.model.jsonvalue import dump
from stream_harness.model.scenario import Job
from stream_harness.protocols.base import Surface
from stream_harness.results.tally import Tally
from stream_harness.rules.judge import Judge

# A run holds up to 10 connections throughout, which leaves some of the 64 for the other readers.
_RUNS_AT_ONCE = 5
_LATE_READERS = 16
_CONFIRMING_READERS = 48
# The embedded server needs no sparing.
_MORE_WHEN_EMBEDDED = 2
# Servers keep a run's events for minutes, so a much later silence may only be their expiry.
_CONFIRM_AFTER = 45


class ServerGate:
    """With `only_schedules`, the gate's own cases are left out. `deploys` come last."""

    def __init__(
        self,
        target: Target,
        survey: Survey,
        judge: Judge,
        schedules: Schedules,
        only_schedules: bool = False,
        deploys: Sequence[Deploy] = (),
    ) -> None:
        self.target, self.survey = target, survey
        self._scale = _MORE_WHEN_EMBEDDED if target.embedded else 1
        self.shared = Shared(target, judge, schedules, only_schedules, hunts_races=only_schedules)
        self.shared.late_slots = asyncio.Semaphore(_LATE_READERS * self._scale)
        # Whether a finding is saved as a scenario, since no case's name would repeat it.
        self.saves_scenarios = False
        self.runs = list(self._planned_runs(deploys))
        self._deploy_runs = [run for run in self.runs if run.plan.faults]
        # The usual budget is for the other cases, so --deploy brings its own.
        self._extra_runs = 0
        if target.settings.max_runs is None and target.is_local and not only_schedules:
            self._extra_runs = runs_needed(self._deploy_runs)
            target.max_runs += self._extra_runs
        goldens = {run.job.golden for run in self.runs if run.job.golden}
        self._goldens = {path: judge.read(read_incident([Path(path)]).records) for path in goldens}
        if not target.embedded:
            self._check_goldens()
        # When each run ended whose doubtful readers have not been tried again.
        self._unconfirmed: dict[ServerRun, float] = {}
        self._finished: set[ServerRun] = set()

    def _planned_runs(self, deploys: Sequence[Deploy]) -> Iterator[ServerRun]:
        idling = set()
        for speaker in self.survey.speakers:
            plans = speaker.support.plans(speaker.profiles, speaker.jobs)
            for plan in plans:
                aspects = partial(aspects_of, self.target, plan, plan.surfaces[0] not in idling)
                idling.add(plan.surfaces[0])
                yield ServerRun(self.shared, speaker.support, plan, aspects, _jobs_for(plan, plans))
            for plan, aspect in deploy_plans(plans, deploys):
                aspects = partial(_only, aspect)
                yield ServerRun(self.shared, speaker.support, plan, aspects, _jobs_for(plan, plans))

    def _check_goldens(self) -> None:
        surfaces = {surface for run in self.runs for surface in run.plan.surfaces}
        for path, golden in self._goldens.items():
            recorded = {source.surface for source in golden.sources}
            if not any(own.speaks_like(other) for other in recorded for own in surfaces):
                raise InputError(path, "it holds no stream that the target's can be compared with")

    def case_names(self) -> list[str]:
        self.shared.selected = everything
        return [case.name for run in self.runs for case in run.cases]

    def _select(self, selected: Select) -> list[ServerRun]:
        self.shared.selected = selected
        return [run for run in self.runs if run.cases]

    def describe_runs(self, selected: Select) -> list[str]:
        """One line for each request that could start a run."""
        return [line for run in self._select(selected) for line in self._requests_of(run)]

    def _requests_of(self, run: ServerRun) -> Iterator[str]:
        plan, script = run.plan, SCRIPTS[run.plan.purpose]
        name = run.cases[0].name
        request = run.support.describe(plan, run.job)
        again = ", to confirm a finding"
        faults = " and then ".join(map(format_fault, plan.faults))
        if faults:
            request += f", under the fault {faults}"
            again = ", if the first run missed it"
        if faults and plan.is_feed:
            yield f"{name}: no run, and only the fault {faults}"
        for number in range(script.most_runs):
            yield f"{name}: {request}" + (again if number >= script.runs else "")
        if plan.has_turns and run.job.respond is not None:
            for _ in range(MOST_ANSWERS):
                yield f"{name}: {dump(run.job.respond)} as the answer, if the run pauses"
        for case in run.cases:
            if case.aspect == SECOND_RUN:
                yield f"{case.name}: {request}, on the same thread"
                break
        if plan.resumes_cost_runs or (
            not plan.surfaces[0].resumable and run.schedules(plan.surfaces[0])
        ):
            for _ in range(self.target.runs_left):
                yield f"{name}: the same request again, for one resume or schedule"

    async def run(self, selected: Select, tally: Tally) -> None:
        runs = self._select(selected)
        tally.planned += sum(len(run.cases) for run in runs)
        deploys = [run for run in runs if run in self._deploy_runs]
        kept = self._extra_runs or min(runs_needed(deploys), self.target.runs_left // 2)
        try:
            with self.target.keeping_back(kept):
                await self._perform_undisturbed([run for run in runs if run not in deploys], tally)
            await perform_in_rounds(deploys, self._perform, tally.advance)
        finally:
            for run in runs:
                if run not in self._finished:
                    stopped = "stopped before it finished"
                    run.not_covered.setdefault(
                        "", stopped if self.target.runs_left else OVER_BUDGET
                    )
                golden = self._goldens.get(run.job.golden)
                judge_run(run, run in self._finished, golden, self.saves_scenarios, tally)
            report_coverage(self.survey, self.shared, self.runs, tally)

    async def _perform_undisturbed(self, runs: Sequence[ServerRun], tally: Tally) -> None:
        budget = Budget(self.target, self.shared.history, runs)
        self.shared.grants_second_run = budget.grants_second_run
        first = budget.first_round()
        rest = [run for run in runs if run not in first]
        await self._perform_all(first, budget, min(len(rest), KEPT_FOR_LATER), tally)
        # The rounds do not overlap. A server that is busy with replays spaces a run's events out,
        # which hides what only a burst shows, such as ids that are made from the clock.
        await self._perform_all(budget.by_worth(rest), budget, 0, tally)
        for run in rest:
            if run.plan.purpose == "side-by-side" and run.not_covered.get("") == OVER_BUDGET:
                await self._perform(run, compare_first_runs)
        await self._confirm(ended_before=monotonic())

    async def _perform_all(
        self, runs: Sequence[ServerRun], budget: Budget, kept: int, tally: Tally
    ) -> None:
        waiting = list(runs)

        async def work() -> None:
            while waiting and monotonic() < self.shared.deadline:
                run = waiting.pop(0)
                budget.reserved = kept + sum(SCRIPTS[each.plan.purpose].runs for each in waiting)
                if not budget.prepay(run):
                    run.not_covered[""] = OVER_BUDGET
                    continue
                try:
                    await self._perform(run, SCRIPTS[run.plan.purpose].steps)
                finally:
                    budget.refund(run)
                tally.advance(len(run.cases))
                await self._confirm(ended_before=monotonic() - _CONFIRM_AFTER)

        async with asyncio.TaskGroup() as workers:
            for _ in range(_RUNS_AT_ONCE * self._scale):
                workers.create_task(work())

    async def _perform(self, run: ServerRun, steps: Steps) -> None:
        run.job = self.shared.history.longest(run.candidates)
        try:
            await steps(run)
        except NotCovered as reason:
            run.not_covered[""] = str(reason)
        except TargetError as error:
            run.failure = str(error)
            self.shared.history.note_failure_to_start(run.job)
        except HarnessError:
            raise
        except Exception as error:
            run.failure = f"the harness failed: {error!r}"
        self._finished.add(run)
        self._unconfirmed[run] = monotonic()

    async def _confirm(self, ended_before: float) -> None:
        due = [run for run, ended in self._unconfirmed.items() if ended <= ended_before]
        for run in due:
            del self._unconfirmed[run]
        slots = asyncio.Semaphore(_CONFIRMING_READERS)
        await asyncio.gather(*(each.late.confirm(slots) for run in due for each in run.streams))


def _only(aspect: str, surface: Surface) -> Sequence[str]:
    return [aspect]


def _jobs_for(plan: RunPlan, plans: list[RunPlan]) -> list[Job]:
    """The plan's own job, or else those that other plans run on the same kind of stream."""
    if plan.job:
        return [plan.job]
    return [other.job for other in plans if other.job and plan.surfaces[0] in other.surfaces]
