"""Runs each finding's smallest case again, traced, beside the passing cases most like it."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import replace

from stream_harness.engine.client.cases import Case
from stream_harness.engine.client.scheduler import RETRY_RULES, Scheduler
from stream_harness.engine.client.watchdog import BRIEF_TIME_TO_HANG_UP, has_ended, was_cut_short
from stream_harness.model.jsonvalue import dump
from stream_harness.model.trail import Trail
from stream_harness.results.locations import locate, steps_in
from stream_harness.results.tally import Tally
from stream_harness.results.trials import Proof, Trial
from stream_harness.rules.client.conduct import LEFT_OPEN
from stream_harness.rules.client.retries import ENDLESS_ATTEMPTS

_TRIES_OF_A_RACE = 3
# Enough to show an endless loop, and much cheaper than the flood that proved it.
_REQUESTS_OF_A_LOOP = ENDLESS_ATTEMPTS + 8
# Tracing slows a client several times, so a longer case would no longer be the same one.
_MOST_EVENTS = 3000


class Locator:
    """No rerun counts as a case, so none can change the verdict."""

    def __init__(self, scheduler: Scheduler, tally: Tally, planned: Sequence[Case] = ()) -> None:
        self._scheduler, self._tally, self._planned = scheduler, tally, planned
        self._traced: dict[str, asyncio.Task[Trial]] = {}

    async def trace_ahead(self) -> None:
        """Traces the findings so far, which spares `locate` the same runs."""
        if self._scheduler.runner.driver.hello.traces:
            await asyncio.gather(
                *map(self._trace_proof, _of_the_client(self._tally.proofs.values()))
            )

    async def locate(self) -> None:
        if not self._scheduler.runner.driver.hello.traces:
            return
        proofs = _of_the_client(self._tally.distinct_proofs())
        traced = await asyncio.gather(*map(self._trace_proof, proofs))
        passing = steps_in(twin for _, twins in traced for twin in twins)
        for proof, (trial, twins) in zip(proofs, traced, strict=True):
            if trial.trail:
                proof.location.functions = {step.function for step in trial.trail.ran}
            if trial.trail and _shows(trial, proof):
                # A client that we stopped in the midst of its retries was not stuck there.
                stopped = not (has_ended(trial.records) or was_cut_short(trial.records))
                proof.location.where = locate(trial.trail, twins, stopped, passing)
        _mark_deprecated(proofs, [trial for trial, _ in traced])

    async def _trace_proof(self, proof: Proof) -> tuple[Trial, list[Trail]]:
        """The smallest case, traced if it can be, and the trails of its twins that passed."""
        case = proof.trial.case
        if proof.trial.trail or not (case and self._can_repeat(case, proof.trial)):
            return proof.trial, []
        twins = (self._trace(twin, proof) for twin in self._twins_of(case, proof))
        failing, *others = await asyncio.gather(self._fail_again(case, proof), *twins)
        return failing, [twin.trail for twin in others if twin.trail and _passes(twin, proof)]

    def _can_repeat(self, case: Case, trial: Trial) -> bool:
        is_short = not case.slow and trial.judgement.events <= _MOST_EVENTS
        return is_short and not self._scheduler.runner.job

    async def _fail_again(self, case: Case, proof: Proof) -> Trial:
        if proof.violation.rule in RETRY_RULES:
            case = case.with_arguments(most_requests=_REQUESTS_OF_A_LOOP)
        tries = _TRIES_OF_A_RACE if proof.violation.race else 1
        trials = await asyncio.gather(*(self._trace(case, proof, n) for n in range(tries)))
        return next((trial for trial in trials if _shows(trial, proof)), trials[0])

    def _twins_of(self, case: Case, proof: Proof) -> list[Case]:
        """The nearest case that is not known to fail, and then the case without its faults."""
        results = self._tally.cases.values()
        failed = {result.name for result in results if result.outcome != "passed"}
        failed |= proof.cases | {case.name}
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

    def _trace(self, case: Case, proof: Proof, number: int = 0) -> asyncio.Task[Trial]:
        """Many findings share a case, or a twin."""
        if proof.violation.symptom != LEFT_OPEN:
            case = case.with_arguments(time_to_hang_up=BRIEF_TIME_TO_HANG_UP)
        key = f"{case.api_call.name} {case.faults} {case.stream} {case.arguments} {number}"
        if key not in self._traced:
            self._traced[key] = asyncio.create_task(self._scheduler.trace(case))
        return self._traced[key]


def _of_the_client(proofs: Iterable[Proof]) -> list[Proof]:
    return [proof for proof in proofs if proof.violation.blame == "client"]


def _mark_deprecated(proofs: list[Proof], trials: list[Trial]) -> None:
    """A finding that was not traced goes by the others of its call, whose name starts its own."""
    by_call = {
        trial.case.api_call.offer.call: trial.trail.deprecated
        for trial in trials
        if trial.trail and trial.case
    }
    for proof, trial in zip(proofs, trials, strict=True):
        calls = [call for call in by_call if f"{proof.violation.surface}.".startswith(f"{call}.")]
        if trial.trail:
            proof.location.deprecated = trial.trail.deprecated
        elif calls:
            proof.location.deprecated = by_call[max(calls, key=len)]


def _shows(trial: Trial, proof: Proof) -> bool:
    return any(found.id == proof.violation.id for found in trial.judgement.violations)


def _passes(trial: Trial, proof: Proof) -> bool:
    return not (trial.judgement.errors or _shows(trial, proof))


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
