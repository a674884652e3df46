"""What a client's gate consists of: scripted cases and a short search, or a sweep."""

import asyncio
from itertools import islice

from stream_harness.engine.bench import Bench
from stream_harness.engine.client.calls import GROUPS, Way, ways_of
from stream_harness.engine.client.cases import CONTROL, Case, plan_cases
from stream_harness.engine.client.gate import Scheduler, ScriptedRun
from stream_harness.engine.client.runner import Runner
from stream_harness.engine.scenarios import Variation
from stream_harness.engine.search.client import SEARCH, Search, generated_cases
from stream_harness.engine.search.sweep import ENDINGS, sweep, sweep_names
from stream_harness.engine.selection import Select
from stream_harness.engine.tally import Tally
from stream_harness.model.errors import UsageError
from stream_harness.model.jsonvalue import dump

_SEARCHED_CASES = 300
_SEARCH_SECONDS = 8
_SLOW_TO_SHOW = ("backoff", "retry-limit")


def _runner(bench: Bench) -> Runner:
    assert bench.runner
    return bench.runner


def _profiles(bench: Bench) -> list[str]:
    return bench.survey.profiles if _runner(bench).job else bench.asked_profiles


def all_ways(bench: Bench) -> list[Way]:
    runner, asked = _runner(bench), _profiles(bench)
    ways = ways_of(runner.driver.hello, bench.judge.profiles, list(GROUPS))
    return [
        way
        for way in ways
        if way.profile in (asked or [way.profile]) and (not runner.job or _suits_any_job(way))
    ] or _nothing_applies(runner)


def _nothing_applies(runner: Runner) -> list[Way]:
    hello = runner.driver.hello
    spoken = ", ".join(sorted({name for offer in hello.calls for name in offer.profiles}))
    raise UsageError(f"no case applies to {hello.name}, which speaks {spoken or 'no profile'}")


def _suits_any_job(way: Way) -> bool:
    return way.offer.call != "sse" and (way.default_stream == "agent" or way.views == ("values",))


def _for_a_real_server(cases: list[Case]) -> list[Case]:
    """One variation of each scenario that needs no particular stream and comes to an end."""
    chosen: dict[object, Case] = {}
    for case in cases:
        staged = case.arguments.keys() & {"pace", "after", "respond"}
        own_stream = case.stream != case.way.default_stream
        endless = any(fault.get("times") == "forever" for fault in case.faults)
        if _suits_any_job(case.way) and not (staged or own_stream or endless):
            chosen.setdefault((case.way, case.group), case)
    return list(chosen.values())


class ClientPlan:
    def __init__(self, bench: Bench, variations: list[Variation]) -> None:
        self.bench, self.runner = bench, _runner(bench)
        hello, builtin = (
            self.runner.driver.hello,
            "builtin" in (bench.settings.scenario or ["builtin"]),
        )
        self.cases = list(plan_cases(hello, bench.judge.profiles, variations, _profiles(bench)))
        if self.runner.job and builtin:
            self.cases = _for_a_real_server(self.cases)
        if not self.cases:
            _nothing_applies(self.runner)
        self.searches = builtin and not self.runner.job

    def case_names(self) -> list[str]:
        return [case.name for case in self.cases] + [SEARCH] * self.searches

    def describe_runs(self, selected: Select) -> list[str]:
        job = self.runner.job
        own = [c.name for c in self.cases if selected(c.name) and self.runner.needs_a_run(c)]
        uses = ["the calls that join a run", "the calls that join a thread", *own]
        return [f"{job.assistant} for {use}, with input {dump(job.input)}" for use in uses if job]

    async def run(self, selected: Select, tally: Tally) -> None:
        settings, scheduler = self.bench.settings, Scheduler(self.runner)
        chosen = [case for case in self.cases if selected(case.name)]
        searches = self.searches and selected(SEARCH)
        tally.planned += len(chosen) + _SEARCHED_CASES * searches
        missing = self.runner.driver.hello.missing
        tally.not_covered += [f"{name}: {why}" for name, why in missing.items()]
        scripted = ScriptedRun(scheduler, chosen, tally)
        async with asyncio.TaskGroup() as group:
            group.create_task(scripted.run())
            if searches:
                ways = all_ways(self.bench)
                sound = set(await sound_ways(scheduler, ways, scripted))
                # The search uses the time in which the long scripted cases only wait.
                await scheduler.until_calm()
                # Drawn for all ways, so that a release that mends one gets the same cases.
                drawn = generated_cases(ways, settings.seed, True) if sound else ()
                cases = islice((case for case in drawn if case.way in sound), _SEARCHED_CASES)
                await Search(scheduler, tally, leaves=_SLOW_TO_SHOW).run(cases, _SEARCH_SECONDS)


async def sound_ways(scheduler: Scheduler, ways: list[Way], scripted: ScriptedRun) -> list[Way]:
    """Those that pass with no fault. A control case that the gate does not report runs here."""

    async def is_sound(way: Way) -> bool:
        if way in scripted.sound:
            return await scripted.sound[way]
        trial = await scheduler.settle(Case(way, CONTROL, [], way.default_stream, {}))
        return not trial.judgement.errors

    verdicts = await asyncio.gather(*map(is_sound, ways))
    return [way for way, sound in zip(ways, verdicts, strict=True) if sound]


class SweepPlan:
    """One way of calling is swept, the first that the selection leaves, as each takes a while."""

    def __init__(self, bench: Bench) -> None:
        self.runner = _runner(bench)
        if self.runner.job:
            raise UsageError("a client is swept against the embedded server: drop --target-url")
        ways = [way for way in all_ways(bench) if way.group == "streams"]
        self.ways = sorted(ways, key=lambda way: way.offer.call != "runs.stream")

    def case_names(self) -> list[str]:
        return [name for way in self.ways for name in sweep_names(way)]

    def describe_runs(self, selected: Select) -> list[str]:
        return []

    async def run(self, selected: Select, tally: Tally) -> None:
        first, *others = (way for way in self.ways if any(map(selected, sweep_names(way))))
        endings = [
            how for how, name in zip(ENDINGS, sweep_names(first), strict=True) if selected(name)
        ]
        await sweep(Scheduler(self.runner), first, endings, tally)
        if others:
            names = ", ".join(way.name for way in others)
            tally.not_covered.append(
                f"only {first.name} was swept; choose another with -k: {names}"
            )
