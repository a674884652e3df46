"""Runs a case again until its result does not depend on the machine, or on shortened sleeps."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from stream_harness.engine.client.cases import Case
from stream_harness.engine.client.confirming import (
    Claim,
    Confirmations,
    claim_of,
    claims_in,
    sleep_to_wait_out,
    time_asleep,
)
from stream_harness.engine.client.launcher import ALONE, URGENT, Launcher
from stream_harness.engine.client.processes import MOST_CASES
from stream_harness.engine.client.runner import Runner
from stream_harness.engine.client.watchdog import DEADLINE, has_ended, was_cut_short
from stream_harness.engine.target import MAX_CONNECTIONS
from stream_harness.model.trace import Fired, Paused, Record, Request, Seen
from stream_harness.model.verdict import Unsure
from stream_harness.results.known import read_known
from stream_harness.results.trials import Trial
from stream_harness.rules.client.check import STARVED
from stream_harness.rules.client.hangs import UNANSWERED
from stream_harness.rules.client.retries import FLOOD_ATTEMPTS
from stream_harness.rules.client.waits import BLURRED
from stream_harness.rules.judge import Judgement

SPEED = 200
# These are judged by the waits that a client asks for, and would take minutes in real time.
RETRY_RULES = ("backoff", "retry-after", "retry-limit")
_SHORT_CASE_SECONDS = 8
_TRIES = 3
_TRIES_WHEN_DISTURBED = 6
# A client's own timeouts are seconds long, unless the case sets one.
_HARMFUL_PAUSE = 1.0
_HARMFUL_SHARE_OF_A_TIMEOUT = 0.3
_CONNECTIONS_OF_A_CASE = 4
_FEW_ATTEMPTS = 4


class Scheduler:
    def __init__(self, runner: Runner, is_large_gate: bool = False) -> None:
        self.runner = runner
        on_a_target = MAX_CONNECTIONS // _CONNECTIONS_OF_A_CASE
        most_open = on_a_target if runner.job else MOST_CASES
        self.launcher = Launcher(runner.processes.main, most_open)
        self._spare = Launcher(runner.processes.spare, most_open) if is_large_gate else None
        settings = runner.target.settings
        known = settings.known if settings.known != settings.write_known else None
        self.confirmations = Confirmations(read_known(Path(known)) if known else [])
        # The ids that cases have shown, whether or not they have been confirmed yet.
        self.suspected: set[str] = set()

    def can_hurry(self, case: Case) -> bool:
        """Whether the case can be judged in full with the client's sleeps shortened."""
        able = {"speed", "waits"} <= set(case.api_call.offer.abilities)
        return able and not (case.slow or self.runner.job or "speed" in case.arguments)

    async def launch(self, case: Case, priority: float = URGENT, hurried: bool = False) -> Trial:
        """Runs a case, and again if a pause of ours or the client's may explain its result."""
        more = {"speed": SPEED} if hurried else {}
        is_rerun = self.can_hurry(case) and not hurried
        for tries in range(1, _TRIES_WHEN_DISTURBED + 1):
            trial = await self._run(case, priority, is_rerun, **more)
            if not _was_disturbed(case, trial):
                return trial
            if tries == _TRIES_WHEN_DISTURBED or not self._may_repeat(case):
                break
            priority = priority if tries == 1 else ALONE
            case = _with_more_time(case)
        reason = f"{case.name}: the harness or the client was paused each time that it ran"
        return replace(trial, judgement=Judgement(unsure=[Unsure(reason, fatal=True)]))

    async def trace(self, case: Case) -> Trial:
        """Runs a case once, and follows it through the client's own code."""
        more = {"speed": SPEED} if self.can_hurry(case) else {}
        return await self._run(case, URGENT, is_rerun=True, trace=True, **more)

    async def _run(self, case: Case, priority: float, is_rerun: bool, **more: Any) -> Trial:
        launcher = self._spare if self._spare and is_rerun else self.launcher
        async with launcher.turn(priority) as started:
            return await self.runner.run(case, started, launcher.process, **more)

    async def settle(self, case: Case, on_lead: Callable[[Trial], None] | None = None) -> Trial:
        """Runs a case until its result can be believed. `on_lead` gets one not yet confirmed."""
        hurried = self.can_hurry(case)
        trial = await self.launch(case, URGENT if case.is_control else case.priority, hurried)
        for _ in range(_TRIES - 1):
            if not _missed_its_aim(trial) or not self._may_repeat(case):
                break
            # A fault aimed at a live stream is missed if the client only gets to read a replay.
            trial = await self.launch(case, ALONE, hurried)
        self.suspected.update(violation.id for violation in trial.judgement.violations)
        if not hurried:
            trial = await self._settle_waits(case, trial)
        if not (claims := self._to_confirm(trial)):
            return trial
        if on_lead:
            on_lead(trial)
        if case.is_control:
            # All other cases of its call depend on it, so no other case speaks for it.
            return await self._in_real_time(case, trial, claims)
        return await self.confirmations.confirm(
            trial, claims, lambda: self._in_real_time(case, trial, claims)
        )

    async def _settle_waits(self, case: Case, trial: Trial) -> Trial:
        """For a client whose waits have to be measured."""
        abilities = case.api_call.offer.abilities
        backed_off = any(held.rule == "backoff" for held in trial.judgement.held)
        quick = lasted(trial) < _SHORT_CASE_SECONDS
        if backed_off and quick and "waits" not in abilities and self._may_repeat(case):
            return await self.launch(case, ALONE)
        if _outlasted_us(trial) and "speed" in abilities and self._may_repeat(case):
            _take_retry_limit(trial, await self.launch(case, hurried=True))
        return trial

    def _to_confirm(self, trial: Trial) -> set[Claim]:
        if was_cut_short(trial.records) or sleep_to_wait_out(trial.records) > DEADLINE:
            # Real time would not get as far.
            return set()
        claims = {
            claim_of(violation, trial)
            for violation in trial.judgement.violations
            if violation.blame == "client" and violation.rule not in RETRY_RULES
            if violation.symptom != "crash"
            # A real server's runs are few, so they are spent only on what rests on the clock.
            if not self.runner.job or violation.symptom.startswith(("hang", "held-back"))
        }
        return {claim for claim in claims if not self.confirmations.is_known(claim)}

    async def _in_real_time(self, case: Case, first: Trial, claims: set[Claim]) -> Trial:
        """What shows again only at a later try is a race. What never does is dropped."""
        trial = first
        missed: set[Claim] = set()
        for _ in range(_TRIES):
            if not self._may_repeat(case):
                break
            again = await self.launch(case)
            if was_cut_short(again.records):
                break
            trial = again
            for violation in trial.judgement.violations:
                violation.race |= claim_of(violation, trial) in missed
            missed |= claims - claims_in(trial)
            if claims <= claims_in(trial) or lasted(trial) >= _SHORT_CASE_SECONDS:
                break
        if trial is not first and time_asleep(first.records) > DEADLINE:
            _take_retry_limit(trial, first)
        return trial

    def _may_repeat(self, case: Case) -> bool:
        return not self.runner.needs_a_run(case) or self.runner.target.take_run()


def lasted(trial: Trial) -> float:
    """For how long the client ran."""
    end = next((record.t for record in reversed(trial.records) if type(record) is Seen), 0)
    pauses = (record for record in trial.records if type(record) is Paused)
    return end - sum(pause.seconds for pause in pauses if pause.who == "client")


def _was_disturbed(case: Case, trial: Trial) -> bool:
    judgement = trial.judgement
    if any(doubt.reason in (BLURRED, STARVED, UNANSWERED) for doubt in judgement.unsure):
        return True
    if any(error.rule == "retry-limit" for error in judgement.errors):
        # Only a flood is an error, and no pause brings one about.
        return False
    timeout = case.arguments.get("timeout")
    harmful = _HARMFUL_SHARE_OF_A_TIMEOUT * timeout if timeout else _HARMFUL_PAUSE
    if timeout and paused_before_an_early_error(trial.records) >= harmful:
        return True
    if not any(type(record) is Paused and record.seconds >= harmful for record in trial.records):
        return False
    # No pause can make a client show the right events, unless the case is about waiting.
    passed = has_ended(trial.records) and not (judgement.violations or judgement.unsure)
    return not passed or case.is_about_waiting or bool(timeout)


def paused_before_an_early_error(records: Sequence[Record]) -> float:
    """Short pauses can add up to a client's timeout, which then fires before any fault has."""
    errors = (record.t for record in records if type(record) is Seen and record.what == "error")
    raised = next(errors, None)
    if raised is None or any(type(record) is Fired and record.t <= raised for record in records):
        return 0
    return sum(record.seconds for record in records if type(record) is Paused and record.t < raised)


def _with_more_time(case: Case) -> Case:
    """A longer timeout is harder to disturb, and as good, unless a fault lasts a set time."""
    timeout = case.arguments.get("timeout")
    if not timeout or any("seconds" in fault for fault in case.faults):
        return case
    return case.with_arguments(timeout=2 * timeout)


def _missed_its_aim(trial: Trial) -> bool:
    has_doubt = any(not (doubt.rule or doubt.fatal) for doubt in trial.judgement.unsure)
    return bool(trial.unfired or has_doubt) and not trial.judgement.errors


def _outlasted_us(trial: Trial) -> bool:
    """Whether the client was still retrying at the deadline, too slowly to be called a flood."""
    attempts = sum(type(record) is Request for record in trial.records)
    return was_cut_short(trial.records) and _FEW_ATTEMPTS < attempts <= FLOOD_ATTEMPTS


def _take_retry_limit(trial: Trial, hurried: Trial) -> None:
    """Whether it ever stops shows only with its waits shortened."""
    real, fast = trial.judgement, hurried.judgement
    if verdicts := {held for held in fast.held if held.rule == "retry-limit"}:
        real.held |= verdicts
        real.violations = [found for found in real.violations if found.rule != "retry-limit"]
        real.violations += [found for found in fast.violations if found.rule == "retry-limit"]
    real.unsure += [doubt for doubt in fast.unsure if doubt.fatal]
