"""`explore`: generated schedules for as long as the time and the budget of runs last."""

import asyncio
from itertools import count, takewhile
from time import monotonic

from stream_harness.engine.bench import Bench, StandIns, accounted_bench
from stream_harness.engine.client.cases import CONTROL, Case
from stream_harness.engine.client.gate import Scheduler, ScriptedRun
from stream_harness.engine.client.plan import all_ways
from stream_harness.engine.search.client import LANES, Search, generated_cases, lanes_of
from stream_harness.engine.search.server import Generated
from stream_harness.engine.selection import Select
from stream_harness.engine.server.gate import ServerGate
from stream_harness.engine.tally import Tally
from stream_harness.model.errors import UsageError
from stream_harness.model.settings import Settings

_SCHEDULES_ON_ONE_STREAM = 150

# Which of so many processes this is.
Share = tuple[int, int]


async def explore(
    settings: Settings,
    seconds: float,
    selected: Select,
    tally: Tally,
    stand_ins: StandIns | None = None,
    share: Share = (0, 1),
) -> None:
    async with accounted_bench(settings, tally, stand_ins) as bench:
        if bench.runner:
            await _client(bench, seconds, selected, tally, share)
        else:
            await _server(bench, seconds, selected, tally)


async def _client(
    bench: Bench, seconds: float, selected: Select, tally: Tally, share: Share
) -> None:
    assert bench.runner
    runner, scheduler = bench.runner, Scheduler(bench.runner)
    ways = [way for way in all_ways(bench) if selected(way.name)]
    if runner.job:
        # A search takes thousands of cases, so only calls that can share a run take part.
        ways = [way for way in ways if not runner.needs_a_run(Case(way, "", [], "", {}))]
    if not ways:
        raise UsageError("no call of this client is left to explore")
    lanes = LANES[share[0] :: share[1]]
    own = [way for way, its in lanes_of(ways).items() if set(its) & set(lanes)]
    controls = ScriptedRun(
        scheduler, [Case(w, CONTROL, [], w.default_stream, {}) for w in own], tally
    )

    def is_sound(case: Case) -> bool:
        """A call joins the search once its control has passed."""
        passed = controls.sound.get(case.way)
        return passed is not None and passed.done() and passed.result()

    async with asyncio.TaskGroup() as group:
        controlled = group.create_task(controls.run())
        await asyncio.wait([controlled], timeout=2)
        while not controlled.done() and not any(
            one.done() and one.result() for one in controls.sound.values()
        ):
            await asyncio.wait([controlled], timeout=0.2)
        if not controlled.done() or any(one.result() for one in controls.sound.values()):
            deadline = monotonic() + seconds
            drawn = generated_cases(ways, bench.settings.seed, not runner.job, lanes)
            cases = filter(is_sound, takewhile(lambda case: monotonic() < deadline, drawn))
            await Search(scheduler, tally).run(cases, deadline - monotonic())


async def _server(bench: Bench, seconds: float, selected: Select, tally: Tally) -> None:
    deadline = None
    for round in count():
        generated = Generated((bench.settings.seed, round), _SCHEDULES_ON_ONE_STREAM)
        gate = ServerGate(bench.target, bench.survey, bench.judge, generated, builtin=False)
        if not any(map(selected, gate.case_names())):
            raise UsageError("no stream of this target is left to explore")
        deadline = deadline or monotonic() + seconds
        gate.saves_scenarios, gate.stage.deadline = True, deadline
        await gate.run(selected, tally)
        if monotonic() > deadline or not bench.target.runs_left:
            return
