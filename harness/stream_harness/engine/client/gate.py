"""Runs a client's cases side by side, so that their waiting overlaps."""

import asyncio
from collections.abc import Sequence

from stream_harness.engine.client.calls import Way
from stream_harness.engine.client.cases import Case
from stream_harness.engine.client.runner import Runner
from stream_harness.engine.configuration import command_for
from stream_harness.engine.tally import Tally, Trial
from stream_harness.model.trace import Seen

_TRIES = 3
# A case counts as starting until its client first answers, so a busy driver slows the launch.
_STARTING = 12
_STARTING_SECONDS = 0.5
_OPEN_CASES = 800
_OPEN_CASES_ON_A_TARGET = 24
_SHORT_CASE_SECONDS = 8


class Scheduler:
    def __init__(self, runner: Runner) -> None:
        self.runner = runner
        self._open = asyncio.Semaphore(_OPEN_CASES_ON_A_TARGET if runner.job else _OPEN_CASES)
        self._starting = asyncio.Semaphore(_STARTING)
        self._unlaunched = 0
        self._quiet = asyncio.Event()
        self._quiet.set()
        self._reruns = asyncio.Semaphore(2)

    async def launch(self, case: Case, **more: object) -> Trial:
        self._unlaunched += 1
        self._quiet.clear()
        async with self._open:
            try:
                await self._starting.acquire()
            finally:
                self._unlaunched -= 1
                if not self._unlaunched:
                    self._quiet.set()
            return await self._run(case, self._starting, **more)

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
        if _rests_on_timing(trial) and self._may_repeat(case):
            if not case.is_control:
                await self._quiet.wait()
            await self._reruns.acquire()
            trial = await self._run(case, self._reruns)
        return trial

    def _may_repeat(self, case: Case) -> bool:
        return not self.runner.needs_a_run(case) or self.runner.target.take_run()


def _rests_on_timing(trial: Trial) -> bool:
    """A busy machine fakes hangs, and hides waits that are too short."""
    judgement = trial.judgement
    hung = any(
        one.rule == "no-silent-end" and one.symptom.startswith("hang")
        for one in judgement.violations
    )
    waited = any(held.rule == "backoff" for held in judgement.held)
    lasted = max((one.t for one in trial.records if type(one) is Seen), default=0)
    return hung or (waited and lasted < _SHORT_CASE_SECONDS)


async def run_cases(scheduler: Scheduler, cases: Sequence[Case], tally: Tally) -> dict[Way, bool]:
    """Returns whether each way of calling passed its control case."""
    runner, settings = scheduler.runner, scheduler.runner.target.settings
    sound: dict[Way, asyncio.Future[bool]] = {
        case.way: asyncio.get_running_loop().create_future() for case in cases if case.is_control
    }

    async def one(case: Case) -> None:
        passed = False
        try:
            if not case.is_control and case.way in sound and not await sound[case.way]:
                tally.skip(case.name, "not covered: this call fails with no fault at all")
            elif runner.needs_a_run(case) and not runner.target.take_run():
                tally.skip(case.name, "not covered: over --max-runs")
                passed = True
            else:
                trial = await scheduler.settle(case)
                trial.reproduce = command_for(settings, "run", "-k", case.name)
                passed = not any(one.blame == "client" for one in trial.judgement.errors)
                tally.add(trial)
        finally:
            if case.is_control:
                sound[case.way].set_result(passed)

    async with asyncio.TaskGroup() as group:
        for case in sorted(cases, key=lambda case: (not case.is_control, -case.length)):
            group.create_task(one(case))
    return {way: passed.result() for way, passed in sound.items()}
