"""Runs a client's scripted cases side by side, so that their waiting overlaps."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import compress, islice

from stream_harness.engine.client.calls import ApiCall
from stream_harness.engine.client.cases import Case
from stream_harness.engine.client.scheduler import RETRY_RULES, Scheduler, lasted
from stream_harness.engine.client.watchdog import timed_out
from stream_harness.engine.reproduce import command_for
from stream_harness.results.compare import WIDESPREAD
from stream_harness.results.tally import Tally
from stream_harness.results.trials import Proof, Trial
from stream_harness.rules.wording import plural

# How often a finding's smallest case is repeated, to learn whether it always shows the finding.
_REPEATS = 2
_REPEATS_OF_A_RARE_FINDING = 6
_QUICK_TO_REPEAT_SECONDS = 5
_RUNS_KEPT_FOR_THE_SERVER = 2
# By then, most findings have their smallest case.
_MOSTLY = 0.8
HELD_BACK_BY_CONTROL = "not covered: this call fails with no fault at all"


def is_sound(control: Trial) -> bool:
    """A race comes and goes, so it must not decide which cases run."""
    return not any(error.blame == "client" and not error.race for error in control.judgement.errors)


class ScriptedRun:
    """`sound` says whether each way of calling passed its control case, which the rest wait for."""

    def __init__(self, scheduler: Scheduler, cases: Sequence[Case], tally: Tally) -> None:
        self.scheduler, self.cases, self.tally = scheduler, cases, tally
        scheduler.confirmations.take_as_known(tally.shown_before)
        self.mostly_finished, self.finished = asyncio.Event(), asyncio.Event()
        self._repeats: dict[str, list[asyncio.Task[Trial]]] = defaultdict(list)
        self.sound: dict[ApiCall, asyncio.Future[bool]] = {
            case.api_call: asyncio.Future() for case in cases if case.is_control
        }

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            tasks = [
                group.create_task(self._control(case) if case.is_control else self._case(case))
                for case in self.cases
            ]
            for task in islice(asyncio.as_completed(tasks), int(_MOSTLY * len(tasks))):
                await task
            self.mostly_finished.set()
        self.finished.set()
        for proof in await self.find_races():
            self.tally.proofs[proof.violation.id].violation.race = True

    async def find_races(self) -> list[Proof]:
        """Among the findings so far. An early call spares the last one most of its runs."""
        cases = {} if self.scheduler.runner.job else {case.name: case for case in self.cases}
        proofs = [proof for proof in self.tally.proofs.values() if proof.trial.name in cases]
        asked = (self._is_a_race(proof, cases[proof.trial.name]) for proof in proofs)
        return list(compress(proofs, await asyncio.gather(*asked)))

    def explain_skipped_cases(self) -> None:
        results = (self.tally.cases[case.name] for case in self.cases)
        reasons = Counter(result.reason for result in results if result.outcome == "skipped")
        # A failed control has a line of its own.
        del reasons[HELD_BACK_BY_CONTROL]
        for reason, count in reasons.items():
            why = reason.removeprefix("not covered: ")
            self.tally.not_covered.append(f"{plural(count, 'skipped case')}: {why}")

    async def _control(self, case: Case) -> None:
        sound = self.sound[case.api_call]

        def go_on_if_it_only_warns(trial: Trial) -> None:
            if is_sound(trial):
                sound.set_result(True)

        trial = await self._perform(case, go_on_if_it_only_warns)
        if not sound.done():
            sound.set_result(trial is None or is_sound(trial))
        if not sound.result():
            why = "it fails even with no fault, so its other cases were skipped"
            self.tally.not_covered.append(f"{case.api_call.name}: {why}")

    async def _case(self, case: Case) -> None:
        if case.slow and not self.scheduler.runner.target.settings.slow:
            self.tally.skip(case.name, "not covered: each takes minutes; add --slow")
        elif case.api_call in self.sound and not await self.sound[case.api_call]:
            self.tally.skip(case.name, HELD_BACK_BY_CONTROL)
        else:
            await self._perform(case)

    async def _perform(
        self, case: Case, on_lead: Callable[[Trial], None] | None = None
    ) -> Trial | None:
        runner = self.scheduler.runner
        target = runner.target
        # On a real server, a run is better spent on a fault than on a control.
        spare = bool(runner.job) and case.is_control and len(self.cases) > target.runs_left
        if runner.needs_a_run(case) and (spare or not target.take_run(_RUNS_KEPT_FOR_THE_SERVER)):
            self.tally.skip(case.name, f"not covered: raise --max-runs, which is {target.max_runs}")
            return None
        trial = await self.scheduler.settle(case, on_lead)
        trial.reproduce = command_for(target.settings, "run", "-k", case.name)
        self.tally.add(trial)
        return trial

    async def _is_a_race(self, proof: Proof, case: Case) -> bool:
        violation = proof.violation
        if violation.id in self.tally.shown_before:
            return self.tally.shown_before[violation.id]
        if violation.race or violation.rule in RETRY_RULES or self._is_slow(case, proof.trial):
            return False
        if violation.symptom == "crash":
            # It has shown three times already, and would take other cases down with it.
            return False
        repeats = _REPEATS if len(proof.cases) >= WIDESPREAD else _REPEATS_OF_A_RARE_FINDING
        judgements = [trial.judgement for trial in await self._repeat(case, repeats)]
        return not all(
            judgement.unsure or any(found.id == violation.id for found in judgement.violations)
            for judgement in judgements
        )

    def _is_slow(self, case: Case, trial: Trial) -> bool:
        if self.scheduler.can_hurry(case) and timed_out(trial.records):
            # The trial may be the one in real time, and the repeats will be hurried.
            return False
        return lasted(trial) >= _QUICK_TO_REPEAT_SECONDS

    async def _repeat(self, case: Case, times: int) -> list[Trial]:
        """Findings that share their smallest case share its repeats."""
        repeats, hurried = self._repeats[case.name], self.scheduler.can_hurry(case)
        while len(repeats) < times:
            repeats.append(asyncio.create_task(self.scheduler.launch(case, hurried=hurried)))
        return await asyncio.gather(*repeats[:times])
