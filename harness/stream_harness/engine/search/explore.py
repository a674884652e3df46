"""`explore`: generated schedules for as long as the time and the budget of runs last."""

import asyncio
from itertools import count, takewhile
from time import monotonic

from stream_harness.engine.client.cases import CONTROL, Case
from stream_harness.engine.client.gate import Scheduler, ScriptedRun
from stream_harness.engine.client.plan import all_api_calls
from stream_harness.engine.context import RunContext, StandIns, accounted_context
from stream_harness.engine.search.client import LANES, Search, generated_cases, lanes_of
from stream_harness.engine.search.server import Generated
from stream_harness.engine.selection import Select
from stream_harness.engine.server.gate import ServerGate
from stream_harness.model.errors import UsageError
from stream_harness.model.settings import Settings
from stream_harness.results.tally import Tally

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
    async with accounted_context(settings, tally, stand_ins) as context:
        if context.runner:
            await _client(context, seconds, selected, tally, share)
        else:
            await _server(context, seconds, selected, tally)


async def _client(
    context: RunContext, seconds: float, selected: Select, tally: Tally, share: Share
) -> None:
    assert context.runner
    runner, scheduler = context.runner, Scheduler(context.runner)
    api_calls = [api_call for api_call in all_api_calls(context) if selected(api_call.name)]
    if runner.job:
        # A search takes thousands of cases, so only calls that can share a run take part.
        api_calls = [
            api_call
            for api_call in api_calls
            if not runner.needs_a_run(Case(api_call, "", [], "", {}))
        ]
    if not api_calls:
        raise UsageError("no call of this client is left to explore")
    lanes = LANES[share[0] :: share[1]]
    own = [api_call for api_call, its in lanes_of(api_calls).items() if set(its) & set(lanes)]
    controls = ScriptedRun(
        scheduler, [Case(w, CONTROL, [], w.default_stream, {}) for w in own], tally
    )

    def is_sound(case: Case) -> bool:
        """A call joins the search once its control has passed."""
        passed = controls.sound.get(case.api_call)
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
            drawn = generated_cases(api_calls, context.settings.seed, not runner.job, lanes)
            cases = filter(is_sound, takewhile(lambda case: monotonic() < deadline, drawn))
            await Search(scheduler, tally).run(cases, deadline - monotonic())


async def _server(context: RunContext, seconds: float, selected: Select, tally: Tally) -> None:
    deadline = None
    for round in count():
        generated = Generated((context.settings.seed, round), _SCHEDULES_ON_ONE_STREAM)
        gate = ServerGate(context.target, context.survey, context.judge, generated, builtin=False)
        if not any(map(selected, gate.case_names())):
            raise UsageError("no stream of this target is left to explore")
        deadline = deadline or monotonic() + seconds
        gate.saves_scenarios, gate.stage.deadline = True, deadline
        await gate.run(selected, tally)
        if monotonic() > deadline or not context.target.runs_left:
            return
