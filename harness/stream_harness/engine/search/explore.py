"""`explore`: generated schedules for as long as the time and the budget of runs last."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing
from itertools import count
from math import inf
from time import monotonic

from stream_harness.engine import clock
from stream_harness.engine.client.cases import Case
from stream_harness.engine.client.gate import ScriptedRun
from stream_harness.engine.client.locating import Locator
from stream_harness.engine.client.plan import all_api_calls
from stream_harness.engine.client.scheduler import Scheduler
from stream_harness.engine.context import RunContext, StandIns, accounted_context
from stream_harness.engine.deploy.schedules import drawn_schedules
from stream_harness.engine.gateway.plan import GatewayPlan
from stream_harness.engine.gateway.runner import GatewayRunner
from stream_harness.engine.search.client import Search
from stream_harness.engine.search.generating import LANES, generated_cases, lanes_of
from stream_harness.engine.search.server import Generated
from stream_harness.engine.selection import Select
from stream_harness.engine.server.gate import ServerGate
from stream_harness.model.errors import UsageError
from stream_harness.model.settings import Settings
from stream_harness.results.tally import Tally

_SCHEDULES_ON_ONE_STREAM = 150
# The search waits so many seconds for controls that are slow to end.
_HEAD_START = 2

# Which of so many processes this is.
Share = tuple[int, int]


async def explore(
    settings: Settings,
    seconds: float,
    selected: Select,
    tally: Tally,
    stand_ins: StandIns | None = None,
    share: Share = (0, 1),
    cases: int | None = None,
) -> None:
    """With `cases`, a client's search also ends after so many, and is the same on any machine."""
    async with accounted_context(settings, tally, stand_ins) as context:
        if isinstance(context.runner, GatewayRunner):
            await GatewayPlan(context.runner, []).explore(seconds, selected, tally, cases)
        elif context.runner:
            await _client(context, seconds, selected, tally, share, cases)
        else:
            await _server(context, seconds, selected, tally)


async def _client(
    context: RunContext,
    seconds: float,
    selected: Select,
    tally: Tally,
    share: Share,
    cases: int | None,
) -> None:
    assert context.runner
    runner, scheduler = context.runner, Scheduler(context.runner)
    api_calls = [api_call for api_call in all_api_calls(context) if selected(api_call.name)]
    if runner.job:
        # A search takes thousands of cases, so it keeps to calls that can share a run, if any.
        sharing = [call for call in api_calls if not runner.needs_a_run(Case.control(call))]
        api_calls = sharing or api_calls
    if not api_calls:
        raise UsageError("no call of this client is left to explore")
    lanes = LANES[share[0] :: share[1]]
    own = [api_call for api_call, its in lanes_of(api_calls).items() if set(its) & set(lanes)]
    controls = ScriptedRun(scheduler, list(map(Case.control, own)), tally)

    def is_sound(case: Case) -> bool:
        """A call joins the search once its control has passed."""
        passed = controls.sound.get(case.api_call)
        return passed is not None and passed.done() and passed.result()

    def can_begin() -> bool:
        return any(passed.done() and passed.result() for passed in controls.sound.values())

    async def in_time(drawn: AsyncIterator[Case]) -> AsyncIterator[Case]:
        deadline = None
        async for case in drawn:
            deadline = deadline or monotonic() + seconds
            if monotonic() >= deadline or (
                runner.needs_a_run(case) and not runner.target.runs_left
            ):
                return
            if is_sound(case):
                yield case

    async with asyncio.TaskGroup() as group:
        controlled = group.create_task(controls.run())
        await asyncio.wait([controlled], timeout=_HEAD_START if cases is None else None)
        await clock.wait_until(lambda: controlled.done() or can_begin(), inf)
        if can_begin():
            series = generated_cases(api_calls, context.settings.seed, not runner.job, lanes, cases)
            async with aclosing(series) as drawn:
                await Search(scheduler, tally).run_while_drawn(in_time(drawn))
    await Locator(scheduler, tally).locate()


async def _server(context: RunContext, seconds: float, selected: Select, tally: Tally) -> None:
    deadline = None
    for round in count():
        generated = Generated((context.settings.seed, round), _SCHEDULES_ON_ONE_STREAM)
        deploys = drawn_schedules(context.target.fleet, context.settings.seed, round)
        gate = ServerGate(
            context.target,
            context.survey,
            context.judge,
            generated,
            only_schedules=True,
            deploys=deploys,
        )
        if not any(map(selected, gate.case_names())):
            raise UsageError("no stream of this target is left to explore")
        deadline = deadline or monotonic() + seconds
        gate.saves_scenarios, gate.shared.deadline = True, deadline
        await gate.run(selected, tally)
        if monotonic() > deadline or not context.target.runs_left:
            return
