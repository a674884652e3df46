"""Runs a client's cases side by side, so that their waiting overlaps."""

import asyncio
from collections.abc import Sequence

from stream_harness.engine.client.calls import ApiCall
from stream_harness.engine.client.cases import Case
from stream_harness.engine.client.runner import Runner
from stream_harness.engine.client.watchdog import timed_out
from stream_harness.engine.reproduce import command_for
from stream_harness.engine.target import MAX_CONNECTIONS
from stream_harness.model.trace import Request, Seen
from stream_harness.results.tally import Tally, Trial
from stream_harness.rules.client.retries import FLOOD_ATTEMPTS

SPEED = 50
_TRIES = 3
_TICK = 0.2
# A case counts as starting until its client first answers, so a busy driver slows the launch.
_STARTING = 12
_STARTING_SECONDS = 0.5
_OPEN_CASES = 800
# A case may hold four connections.
_OPEN_CASES_ON_A_TARGET = MAX_CONNECTIONS // 4
_SHORT_CASE_SECONDS = 8


class Scheduler:
    def __init__(self, runner: Runner) -> None:
        self.runner = runner
        self._open = asyncio.Semaphore(_OPEN_CASES_ON_A_TARGET if runner.job else _OPEN_CASES)
        self._starting = asyncio.Semaphore(_STARTING)
        self._rerunning = asyncio.Semaphore(2)
        # Cases that wait for their turn to start, and for their turn to run again.
        self._unlaunched = 0
        self._unconfirmed = 0

    async def launch(self, case: Case, **more: object) -> Trial:
        self._unlaunched += 1
        async with self._open:
            try:
                await self._starting.acquire()
            finally:
                self._unlaunched -= 1
            return await self._run(case, self._starting, **more)

    async def until_calm(self) -> None:
        await asyncio.sleep(_TICK)
        while self._unlaunched or self._unconfirmed:
            await asyncio.sleep(_TICK)

    async def _run(self, case: Case, held: asyncio.Semaphore, **more: object) -> Trial:
        once = [held]

        def release() -> None:
            if once:
                once.pop().release()

        timer = asyncio.get_running_loop().call_later(_STARTING_SECONDS, release)
        try:
            return await self.runner.run(case, release, **more)
        finally:
            timer.cancel()

    async def settle(self, case: Case) -> Trial:
        """Runs a case until its result can be believed."""
        trial = await self.launch(case)
        for _ in range(_TRIES - 1):
            if not trial.unfired or trial.judgement.errors or not self._may_repeat(case):
                break
            trial = await self.launch(case)
        if (
            _outlasted_us(trial)
            and "speed" in case.api_call.offer.abilities
            and self._may_repeat(case)
        ):
            _take_retry_limit(trial, await self.launch(case, speed=SPEED))
        doubtful = "timeout" in case.arguments and (
            trial.judgement.violations or trial.judgement.unsure
        )
        if (doubtful or _rests_on_timing(trial)) and self._may_repeat(case):
            self._unconfirmed += 1
            try:
                while self._unlaunched and not case.is_control:
                    await asyncio.sleep(_TICK)
                await self._rerunning.acquire()
            finally:
                self._unconfirmed -= 1
            trial = await self._run(case, self._rerunning)
        return trial

    def _may_repeat(self, case: Case) -> bool:
        return not self.runner.needs_a_run(case) or self.runner.target.take_run()


def _outlasted_us(trial: Trial) -> bool:
    """Whether the client was still retrying at the deadline, too slowly to be called a flood."""
    ends = [one for one in trial.records if type(one) is Seen and one.what == "timeout"]
    attempts = sum(type(one) is Request for one in trial.records)
    return bool(ends) and 4 < attempts <= FLOOD_ATTEMPTS and not ends[0].value["idle"]


def _take_retry_limit(trial: Trial, hurried: Trial) -> None:
    """Whether it ever stops shows only with its waits shortened."""
    real, fast = trial.judgement, hurried.judgement
    if verdicts := {one for one in fast.held if one.rule == "retry-limit"}:
        real.held |= verdicts
        real.violations = [one for one in real.violations if one.rule != "retry-limit"]
        real.violations += [one for one in fast.violations if one.rule == "retry-limit"]


def _rests_on_timing(trial: Trial) -> bool:
    """A busy machine fakes hangs, and hides waits that are too short."""
    judgement = trial.judgement
    hung = any(one.symptom.startswith(("hang", "held-back")) for one in judgement.violations)
    waited = any(held.rule == "backoff" for held in judgement.held)
    return hung or (waited and _lasted(trial) < _SHORT_CASE_SECONDS)


def _lasted(trial: Trial) -> float:
    return next((one.t for one in reversed(trial.records) if type(one) is Seen), 0)


class ScriptedRun:
    """`sound` says whether each way of calling passed its control case, which the rest wait for."""

    def __init__(self, scheduler: Scheduler, cases: Sequence[Case], tally: Tally) -> None:
        self.scheduler, self.cases, self.tally = scheduler, cases, tally
        self._repeated: set[str] = set()
        self.sound: dict[ApiCall, asyncio.Future[bool]] = {
            case.api_call: asyncio.Future() for case in cases if case.is_control
        }

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            for case in sorted(self.cases, key=lambda case: (not case.is_control, -case.length)):
                group.create_task(self._control(case) if case.is_control else self._case(case))

    async def _control(self, case: Case) -> None:
        trial = await self._perform(case)
        sound = not (trial and any(one.blame == "client" for one in trial.judgement.errors))
        self.sound[case.api_call].set_result(sound)
        if not sound:
            self.tally.not_covered.append(f"{case.api_call.name} under faults: it fails with none")

    async def _case(self, case: Case) -> None:
        if case.slow and not self.scheduler.runner.target.settings.slow:
            self.tally.skip(case.name, "not covered: it takes minutes; add --slow")
        elif case.api_call in self.sound and not await self.sound[case.api_call]:
            self.tally.skip(case.name, "not covered: this call fails with no fault at all")
        else:
            await self._perform(case)

    async def _perform(self, case: Case) -> Trial | None:
        runner = self.scheduler.runner
        # On a real server, a run is better spent on a fault than on a control.
        spare = bool(runner.job) and case.is_control and len(self.cases) > runner.target.runs_left
        if runner.needs_a_run(case) and (spare or not runner.target.take_run(keep=2)):
            self.tally.skip(case.name, "not covered: over --max-runs")
            return None
        trial = await self.scheduler.settle(case)
        trial.reproduce = command_for(runner.target.settings, "run", "-k", case.name)
        if not runner.job and not timed_out(trial.records) and _lasted(trial) < _SHORT_CASE_SECONDS:
            await self._mark_races(case, trial)
        self.tally.add(trial)
        return trial

    async def _mark_races(self, case: Case, trial: Trial) -> None:
        """The first case to show a finding is run again, to learn whether it always does."""
        fresh = [one for one in trial.judgement.errors if one.id not in self._repeated]
        fresh = [one for one in fresh if one.rule not in ("backoff", "retry-limit")]
        self._repeated.update(one.id for one in fresh)
        if fresh:
            again = await asyncio.gather(
                *(self.scheduler.runner.run(case) for _ in range(_TRIES - 1))
            )
            for violation in fresh:
                shown = ([one.id for one in each.judgement.violations] for each in again)
                violation.race = not all(violation.id in ids for ids in shown)
