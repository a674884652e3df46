"""Searches a client with generated cases, and reports each distinct cause once, shrunk."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass, field, replace

from stream_harness.engine.client.cases import Case
from stream_harness.engine.client.confirming import claims_in
from stream_harness.engine.client.gate import ScriptedRun
from stream_harness.engine.client.launcher import URGENT
from stream_harness.engine.client.runner import NEVER_FIRED
from stream_harness.engine.client.scheduler import RETRY_RULES, Scheduler
from stream_harness.engine.search.generating import SEARCH
from stream_harness.engine.search.shrinking import cause_of, shows, shrink
from stream_harness.results.tally import Tally
from stream_harness.results.trials import Trial
from stream_harness.rules.judge import Judgement

_IN_FLIGHT = 96
# After the first few variations of each scenario. A lead takes long to shrink and confirm.
_PRIORITY = 0.15
_CONFIRMATIONS = 3
# The smallest may show the cause only by a race, or only with sleeps shortened.
_CASES_OF_A_LEAD = 4
_TRIES_OF_A_RACE = 4
_SHRINKING_AT_ONCE = 8


@dataclass
class _Lead:
    """A cause that generated cases have shown, and those cases."""

    cause: str
    names: list[str] = field(default_factory=list)
    smallest: list[tuple[Case, Trial]] = field(default_factory=list)

    def add(self, case: Case, trial: Trial) -> None:
        self.names.append(trial.name)
        self.smallest.append((case, trial))
        self.smallest.sort(key=lambda pair: (len(pair[0].faults), pair[0].name))
        del self.smallest[_CASES_OF_A_LEAD:]


class Search:
    def __init__(self, scheduler: Scheduler, tally: Tally) -> None:
        self.scheduler, self.tally = scheduler, tally
        self.runner = scheduler.runner
        self._leads: dict[str, _Lead] = {}
        self._shrinking = asyncio.Semaphore(_SHRINKING_AT_ONCE)

    async def try_all(self, cases: Sequence[Case]) -> None:
        async with asyncio.TaskGroup() as group:
            for case in cases:
                group.create_task(self._try(case, lambda lead: None))

    async def report(self, scripted: ScriptedRun) -> None:
        """Adds what only the cases of `try_all` showed, whichever of them ended first."""
        suspected = {id.partition("@")[0] for id in self.scheduler.suspected}

        async def pursue(lead: _Lead) -> Trial | None:
            if lead.cause in suspected:
                await scripted.finished.wait()
            return None if self.tally.proof_like(lead.cause) else await self._pursue(lead)

        # How a client retries is slow to show, and left to the scripted cases.
        causes = [cause for cause in self._leads if not cause.startswith(RETRY_RULES)]
        async with asyncio.TaskGroup() as group:
            pursuits = {cause: group.create_task(pursue(self._leads[cause])) for cause in causes}
            await scripted.finished.wait()
            for cause in filter(self.tally.proof_like, causes):
                pursuits.pop(cause).cancel()
        for pursuit in pursuits.values():
            if trial := pursuit.result():
                self.tally.add(trial)
        self._count_the_cases()

    async def run_while_drawn(self, cases: AsyncIterator[Case]) -> None:
        """Reports each cause once it is confirmed, since the user may not wait for the end."""
        room = asyncio.Semaphore(_IN_FLIGHT)

        async def report(lead: _Lead) -> None:
            if not self.tally.proof_like(lead.cause) and (trial := await self._pursue(lead)):
                self.tally.add(trial)

        async with asyncio.TaskGroup() as group:
            async for case in cases:
                await room.acquire()
                trying = self._try(case, lambda lead: group.create_task(report(lead)))
                group.create_task(trying).add_done_callback(lambda task: room.release())
        self._count_the_cases()

    async def _try(self, case: Case, on_new_lead: Callable[[_Lead], object]) -> None:
        trial = await self._hurried(case, _PRIORITY)
        trial.name = f"{SEARCH}/{case.name}"
        for cause in set(map(cause_of, trial.judgement.violations)):
            if cause not in self._leads:
                self._leads[cause] = _Lead(cause)
                on_new_lead(self._leads[cause])
            self._leads[cause].add(case, trial)
        # Until it is confirmed, a failure is only a lead. A drawn fault may well never fire.
        unsure = [doubt for doubt in trial.judgement.unsure if NEVER_FIRED not in doubt.reason]
        judgement = replace(trial.judgement, violations=[], unsure=unsure)
        self.tally.add(replace(trial, judgement=judgement))

    def _count_the_cases(self) -> None:
        for lead in self._leads.values():
            self.tally.attach(lead.cause, lead.names)

    async def _hurried(self, case: Case, priority: float = URGENT) -> Trial:
        return await self._attempt(case, "speed" in case.api_call.offer.abilities, priority)

    async def _attempt(self, case: Case, hurried: bool, priority: float = URGENT) -> Trial:
        if self.runner.needs_a_run(case) and not self.runner.target.take_run():
            return Trial(case.name, Judgement())
        return await self.scheduler.launch(case, priority, hurried)

    async def _pursue(self, lead: _Lead) -> Trial | None:
        """The smallest case that shows the cause in real time, ready to be reported."""
        cause, tried = lead.cause, list(lead.smallest)
        async with self._shrinking:
            repeats, case, first = await self._steadiest(tried, cause)
            smallest = case
            if repeats:
                tries = 1 if repeats == _CONFIRMATIONS else _TRIES_OF_A_RACE
                smallest = await shrink(case, cause, self._hurried, tries, not self.runner.job)
        for candidates in ([(smallest, first)], tried):
            runs = await asyncio.gather(*(self._failures(each, cause) for each, _ in candidates))
            failed, (candidate, origin) = max(
                zip(runs, candidates, strict=True), key=lambda pair: len(pair[0])
            )
            if failed:
                repeated = len(failed), _CONFIRMATIONS
                found = _as_finding(candidate, failed[0], cause, origin.name, repeated)
                for violation in found.judgement.violations:
                    violation.race |= repeats < _CONFIRMATIONS
                return found
        return self._unconfirmed(case, first, cause)

    async def _steadiest(
        self, tried: list[tuple[Case, Trial]], cause: str
    ) -> tuple[int, Case, Trial]:
        """The first case that shows the cause every time, or else most often, and how often."""
        counted = []
        for case, trial in tried:
            again = await asyncio.gather(*(self._hurried(case) for _ in range(_CONFIRMATIONS)))
            counted.append((sum(shows(each, cause) for each in again), case, trial))
            if counted[-1][0] == _CONFIRMATIONS:
                break
        return max(counted, key=lambda entry: entry[0])

    async def _failures(self, case: Case, cause: str) -> list[Trial]:
        """Of a few tries, those that show the cause. They are in real time, unless it is known."""
        hurried = False
        if self.scheduler.can_hurry(case) and self.scheduler.confirmations.knows_any:
            claims = claims_in(await self._hurried(case))
            hurried = all(map(self.scheduler.confirmations.is_known, claims)) and bool(claims)
        tries = (self._attempt(case, hurried) for _ in range(_CONFIRMATIONS))
        return [trial for trial in await asyncio.gather(*tries) if shows(trial, cause)]

    def _unconfirmed(self, case: Case, trial: Trial, cause: str) -> Trial | None:
        """Shortened waits can fake a hang or a flood, but not wrong data."""
        if "/hang" in cause or cause.startswith(RETRY_RULES):
            return None
        if "speed" in case.api_call.offer.abilities:
            self.tally.notes[
                f"{cause} showed only while the client's sleeps were shortened, "
                "so it is not reported."
            ] = None
            return None
        return _as_finding(case, trial, cause, trial.name, (1, 1 + 2 * _CONFIRMATIONS))


def _as_finding(
    case: Case, trial: Trial, cause: str, name: str, repeated: tuple[int, int]
) -> Trial:
    own = [violation for violation in trial.judgement.violations if cause_of(violation) == cause]
    judgement = replace(trial.judgement, violations=own, unsure=[], events=0)
    scenario = replace(case, faults=trial.faults).as_scenario()
    return replace(trial, name=name, judgement=judgement, scenario=scenario, repeated=repeated)
