"""What a client's gate consists of: scripted cases, a short search and its limits."""

import asyncio
from contextlib import aclosing
from functools import partial

from stream_harness.engine.client.calls import GROUPS, ApiCall, api_calls_of
from stream_harness.engine.client.cases import Case, plan_cases
from stream_harness.engine.client.gate import ScriptedRun, is_sound
from stream_harness.engine.client.locating import Locator
from stream_harness.engine.client.runner import Runner
from stream_harness.engine.client.scheduler import Scheduler
from stream_harness.engine.context import RunContext, open_context
from stream_harness.engine.delegation import delegate
from stream_harness.engine.scenarios import Variation
from stream_harness.engine.search.client import Search
from stream_harness.engine.search.dimensions import ramps_of
from stream_harness.engine.search.generating import SEARCH, generated_cases
from stream_harness.engine.search.limits import LimitSearch
from stream_harness.engine.selection import Select
from stream_harness.model.errors import UsageError
from stream_harness.model.settings import Settings
from stream_harness.results.tally import Tally

_SEARCHED_CASES = 320
# With fewer scripted cases, the limits gain too little from running beside them.
_CASES_WORTH_A_PROCESS = 100


def _runner(context: RunContext) -> Runner:
    assert context.runner
    return context.runner


def _profiles(context: RunContext) -> list[str]:
    return context.survey.profiles if _runner(context).job else context.asked_profiles


def all_api_calls(context: RunContext) -> list[ApiCall]:
    runner, asked = _runner(context), _profiles(context)
    api_calls = api_calls_of(runner.driver.hello, context.judge.profiles, list(GROUPS))
    return [
        api_call
        for api_call in api_calls
        if api_call.profile in (asked or [api_call.profile])
        and (not runner.job or api_call.call.suits_any_job)
    ] or _nothing_applies(runner)


def _nothing_applies(runner: Runner) -> list[ApiCall]:
    hello = runner.driver.hello
    spoken = ", ".join(sorted({name for offer in hello.calls for name in offer.profiles}))
    if runner.job:
        raise UsageError(
            f"{hello.name} has no call that can be tested on this server. Its driver offers "
            f"{spoken or 'no profile'}; the server must speak one of them, in a stream with an end"
        )
    raise UsageError(
        f"no scenario fits a call of {hello.name}: check --profile and --scenario. "
        f"Its driver offers {spoken or 'no profile'}"
    )


def _for_a_real_server(cases: list[Case]) -> list[Case]:
    """One variation of each scenario that needs no particular stream and comes to an end."""
    chosen: dict[object, Case] = {}
    for case in cases:
        staged = case.arguments.keys() & {"pace", "after", "respond"}
        own_stream = case.stream != case.api_call.default_stream
        endless = any(fault.get("times") == "forever" for fault in case.faults)
        # A real answer need hold neither of these.
        needs_text = any(fault.get("at") in ("utf8", "crlf") for fault in case.faults)
        unfit = staged or own_stream or endless or needs_text
        if case.api_call.call.suits_any_job and not unfit:
            chosen.setdefault((case.api_call, case.group), case)
    return list(chosen.values())


class ClientPlan:
    def __init__(self, context: RunContext, variations: list[Variation]) -> None:
        self.context, self.runner = context, _runner(context)
        hello, profiles = self.runner.driver.hello, context.judge.profiles
        builtin = "builtin" in (context.settings.scenario or ["builtin"])
        self.cases = list(
            plan_cases(hello, profiles, variations, _profiles(context), not self.runner.job)
        )
        if self.runner.job and builtin:
            self.cases = _for_a_real_server(self.cases)
        if not self.cases:
            _nothing_applies(self.runner)
        self.searches = builtin and not self.runner.job
        api_calls = all_api_calls(context) if self.searches else []
        self.ramps = list(ramps_of(api_calls, all_in_full=context.settings.slow))

    def case_names(self) -> list[str]:
        names = [case.name for case in self.cases] + [ramp.name for ramp in self.ramps]
        return [*names, SEARCH] if self.searches else names

    def describe_runs(self, selected: Select) -> list[str]:
        if (job := self.runner.job) is None:
            return []
        shared: dict[str, None] = {}
        own = []
        for case in (case for case in self.cases if selected(case.name)):
            side, call = case.api_call.side, case.api_call.call
            run = side.describe_run(call, job)
            if side.needs_a_run(case):
                own.append(f"{run}, for {case.name}")
            elif use := side.shared_run(call):
                shared[f"{run}, for {use}"] = None
        repeats = "any of these again, if the client repeats its request or a case is run again"
        return [*shared, *own, repeats] if own else [*shared]

    async def run(self, selected: Select, tally: Tally) -> None:
        chosen = [case for case in self.cases if selected(case.name)]
        is_large = len(chosen) >= _CASES_WORTH_A_PROCESS and not self.runner.job
        scheduler = Scheduler(self.runner, is_large)
        searches = self.searches and selected(SEARCH)
        ramps = [ramp for ramp in self.ramps if selected(ramp.name)]
        tally.planned += len(chosen) + len(ramps) + (_SEARCHED_CASES if searches else 0)
        missing = self.runner.driver.hello.missing
        tally.not_covered += [f"{name}: {why}" for name, why in missing.items()]
        has_views = any(ramp.api_call.group != "streams" for ramp in ramps)
        if has_views and not self.context.settings.slow:
            tally.not_covered.append("long streams and large events in projections: add --slow")
        locator = Locator(scheduler, tally, self.cases)
        apart = self.context.can_be_copied and is_large
        async with asyncio.TaskGroup() as group:
            if ramps and apart:
                limits = partial(_try_limits, self.context.settings, {ramp.name for ramp in ramps})
                group.create_task(delegate(limits, self.context.settings, tally))
            await self._run_cases(ScriptedRun(scheduler, chosen, tally), searches, locator)
        if not apart:
            # Last, since their long streams would pause the cases that are timed.
            await LimitSearch(scheduler, tally).run(ramps)
        await locator.locate()

    async def _run_cases(self, scripted: ScriptedRun, searches: bool, locator: Locator) -> None:
        """A finding's reruns mostly wait, so each starts as soon as it is likely to be needed."""
        async with asyncio.TaskGroup() as group:
            group.create_task(scripted.run())
            if searches:
                group.create_task(self._search(scripted))
            await scripted.mostly_finished.wait()
            group.create_task(scripted.find_races())
            group.create_task(locator.trace_ahead())
            await scripted.finished.wait()
            await locator.trace_ahead()
        scripted.explain_skipped_cases()

    async def _search(self, scripted: ScriptedRun) -> None:
        search = Search(scripted.scheduler, scripted.tally)
        await search.try_all(await self._generated_cases(scripted))
        await search.report(scripted)

    async def _generated_cases(self, scripted: ScriptedRun) -> list[Case]:
        api_calls, seed = all_api_calls(self.context), self.context.settings.seed
        # Drawn for all calls, so that a release that mends one gets the same cases for the rest.
        async with aclosing(
            generated_cases(api_calls, seed, True, length=_SEARCHED_CASES)
        ) as series:
            drawn = [case async for case in series]
        sound = set(await _sound_api_calls(scripted.scheduler, api_calls, scripted))
        return [case for case in drawn if case.api_call in sound]


async def _try_limits(settings: Settings, names: set[str], tally: Tally) -> None:
    async with open_context(settings) as context:
        ramps = ramps_of(all_api_calls(context), all_in_full=settings.slow)
        chosen = [ramp for ramp in ramps if ramp.name in names]
        await LimitSearch(Scheduler(_runner(context)), tally).run(chosen)


async def _sound_api_calls(
    scheduler: Scheduler, api_calls: list[ApiCall], scripted: ScriptedRun
) -> list[ApiCall]:
    """Those that pass with no fault. A control case that the gate does not report runs here."""

    async def passes(api_call: ApiCall) -> bool:
        if api_call in scripted.sound:
            return await scripted.sound[api_call]
        trial = await scheduler.settle(Case.control(api_call))
        return is_sound(trial)

    verdicts = await asyncio.gather(*map(passes, api_calls))
    return [api_call for api_call, sound in zip(api_calls, verdicts, strict=True) if sound]
