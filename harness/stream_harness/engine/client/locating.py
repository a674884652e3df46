"""Runs each finding's smallest case again, traced, beside the passing cases most like it."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import replace

from stream_harness.engine.client.cases import Case
from stream_harness.engine.client.launcher import URGENT
from stream_harness.engine.client.scheduler import SPEED, Scheduler
from stream_harness.engine.client.watchdog import has_ended
from stream_harness.model.jsonvalue import dump
from stream_harness.model.trail import Trail
from stream_harness.results.locations import locate
from stream_harness.results.tally import Cause, Tally, Trial

_TRIES_OF_A_RACE = 3
# Tracing slows a client several times, so a longer case would no longer be the same one.
_MOST_EVENTS = 3000


async def locate_findings(scheduler: Scheduler, tally: Tally, planned: Sequence[Case] = ()) -> None:
    """No rerun counts as a case, so none can change the verdict."""
    locator = _Locator(scheduler, tally, planned)
    if scheduler.runner.driver.hello.traces:
        await asyncio.gather(*map(locator.locate, tally.distinct_causes()))


class _Locator:
    def __init__(self, scheduler: Scheduler, tally: Tally, planned: Sequence[Case]) -> None:
        self._scheduler, self._planned = scheduler, planned
        self._failed = {name for name, case in tally.cases.items() if case.outcome != "passed"}
        self._traced: dict[str, asyncio.Task[Trial]] = {}

    async def locate(self, cause: Cause) -> None:
        trial, case = cause.trial, cause.trial.case
        if cause.violation.blame != "client":
            return
        if trial.trail:
            cause.location = locate(trial.trail, [], stopped=not has_ended(trial.records))
        elif case and self._can_repeat(case, trial):
            twins = map(self._trace, self._twins_of(case, cause))
            failing, *others = await asyncio.gather(self._fail_again(case, cause), *twins)
            passing = [twin.trail for twin in others if twin.trail and _passes(twin, cause)]
            trail = failing.trail or Trail()
            if not _shows(failing, cause):
                trail = Trail(deprecated=trail.deprecated)
            cause.location = locate(trail, passing, stopped=not has_ended(failing.records))

    def _can_repeat(self, case: Case, trial: Trial) -> bool:
        is_short = not case.slow and trial.judgement.events <= _MOST_EVENTS
        return is_short and not self._scheduler.runner.job

    async def _fail_again(self, case: Case, cause: Cause) -> Trial:
        trial = await self._trace(case)
        for _ in range(_TRIES_OF_A_RACE - 1):
            if _shows(trial, cause):
                break
            trial = await self._run(case)
        return trial

    def _twins_of(self, case: Case, cause: Cause) -> list[Case]:
        """The nearest case that is not known to fail, and then the case without its faults."""
        failed = self._failed | cause.cases | {case.name}
        variant = case.api_call.profile, case.api_call.offer.variant
        candidates = [
            other
            for other in self._planned
            if (other.api_call.profile, other.api_call.offer.variant) == variant
            # One that waits would hold up the gate.
            and not (other.name in failed or other.slow or _waits(other))
        ]
        twins = sorted(candidates, key=lambda other: _distance(case, other))[:1]
        return [*twins, replace(case, faults=[])] if case.faults else twins

    def _trace(self, case: Case) -> asyncio.Task[Trial]:
        """Many findings share a case, or a twin."""
        key = f"{case.api_call.name} {case.faults} {case.stream} {case.arguments}"
        if key not in self._traced:
            self._traced[key] = asyncio.create_task(self._run(case))
        return self._traced[key]

    async def _run(self, case: Case) -> Trial:
        hurried = {"speed": SPEED} if self._scheduler.can_hurry(case) else {}
        async with self._scheduler.launcher.turn(URGENT) as started:
            return await self._scheduler.runner.run(case, started, trace=True, **hurried)


def _shows(trial: Trial, cause: Cause) -> bool:
    return any(found.id == cause.violation.id for found in trial.judgement.violations)


def _passes(trial: Trial, cause: Cause) -> bool:
    return not (trial.judgement.errors or _shows(trial, cause))


def _waits(case: Case) -> bool:
    return bool(case.arguments.keys() & {"timeout", "pause", "delay"})


def _distance(case: Case, other: Case) -> tuple[bool, int, str]:
    differences = set(_settings_of(case)).symmetric_difference(_settings_of(other))
    return other.api_call != case.api_call, len(differences), other.name


def _settings_of(case: Case) -> Iterable[str]:
    yield f"stream {case.stream}"
    yield from (f"{name} {dump(value)}" for name, value in case.arguments.items())
    for fault in case.faults:
        yield from (f"{fault['fault']} {key} {value}" for key, value in fault.items())
