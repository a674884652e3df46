"""The request that started a run is cut. No witness may stay, since it could keep the run alive."""

import asyncio
from collections import Counter

from msgspec.structs import replace

from stream_harness.engine import clock
from stream_harness.engine.server.cases import AFTER_END, AT_ONCE, STOP, NotCovered
from stream_harness.engine.server.history import FirstRun
from stream_harness.engine.server.protocol import Conversation, RunEnd
from stream_harness.engine.server.readers import Probe
from stream_harness.engine.server.run import ServerRun
from stream_harness.engine.server.waiting import poll_interval, until_over
from stream_harness.engine.server.watch import PATIENCE, PATIENCE_AT_THE_END
from stream_harness.engine.server.watching import OVER_BUDGET, first_reader, run_undisturbed
from stream_harness.model.errors import TargetError
from stream_harness.rules.server.disconnect import DISCONNECT

_MOST_TRIES = 3
# With the undisturbed run that follows a bad outcome.
MOST_RUNS = _MOST_TRIES + 1
_EVENTS_BEFORE_LEAVING = 3
# A run is given so many times as long as it took undisturbed, before its silence counts.
_SLOWER = 5
_LEAST_PATIENCE = 8.0


async def leave_and_return(run: ServerRun, control: FirstRun) -> None:
    """A model can fail or dawdle by itself, so a bad outcome counts only when it is seen twice."""
    if run.cases[0].aspect == AFTER_END and control.refuses_old_cursors:
        raise NotCovered("once a run is over, the server refuses its first cursors")
    outcomes: Counter[str] = Counter()
    while outcomes.total() < _MOST_TRIES and run.take_run():
        run.start_over()
        timeout = run.target.settings.run_timeout
        is_only_try = not outcomes and not run.target.runs_left
        patience = timeout if is_only_try else max(_LEAST_PATIENCE, _SLOWER * control.seconds)
        async with run.conversation() as conversation:
            control.copy_into(run.pool.recorder)
            await _try_once(run, conversation, control, min(patience, timeout))
        outcome = _outcome_of(run)
        outcomes[outcome] += 1
        if outcomes[outcome] == 2 or (outcome == "held" and outcomes.total() == 1):
            break
        if outcome == "broken" and run.target.runs_left > 1:
            # The first control may have been a lucky one.
            fresh = await run_undisturbed(run)
            if fresh.outcome != "succeeded":
                raise NotCovered("the job does not always succeed, even undisturbed")
            control = fresh
    if not outcomes:
        raise NotCovered(OVER_BUDGET)
    if outcome == "untried":
        raise NotCovered(
            "the rest of the answer came at once. Use a job that streams for longer; "
            "if this one should, the server holds its events back"
        )


def _outcome_of(run: ServerRun) -> str:
    judge = run.shared.judge
    judgement = judge.judge(judge.read(run.trace()), client=False)
    if any(violation.rule == DISCONNECT for violation in judgement.violations):
        return "broken"
    return "held" if any(held.rule == DISCONNECT for held in judgement.held) else "untried"


async def _try_once(
    run: ServerRun, conversation: Conversation, control: FirstRun, patience: float
) -> None:
    pool, aspect = run.pool, run.cases[0].aspect
    await conversation.open()
    starter = await first_reader(run, conversation, aspect)
    starter.role = "starter"
    await _read_a_little(run, starter, min(_EVENTS_BEFORE_LEAVING, control.events // 4))
    if not starter.surface.can_resume(starter.position):
        raise NotCovered("the stream never gave a name or a cursor to resume it with")
    end = None
    if aspect != AT_ONCE:
        end = await _stay_away(run, conversation, starter, control)
    if run.plan.resumes_cost_runs and not run.take_run():
        raise NotCovered(OVER_BUDGET)
    returner = Probe(starter.surface, starter.position, starter.case)
    returner.reconnects = not run.plan.resumes_cost_runs
    pool.start(returner)
    if end is None:
        end = await until_over(conversation, pool, [returner], patience)
    if conversation.has_status:
        pool.note_status(starter, end.outcome)
        await pool.wait_out(returner, PATIENCE_AT_THE_END, settles=True)
    await returner.stop()
    from_start = replace(starter.position, cursor=starter.surface.start_cursor)
    if aspect != STOP and run.plan.can_be_joined and starter.surface.can_resume(from_start):
        # The whole replay shows what the resume should have held.
        replay = Probe(starter.surface, from_start, starter.case)
        await pool.listen(replay, PATIENCE)


async def _read_a_little(run: ServerRun, starter: Probe, events: int) -> None:
    def can_leave() -> bool:
        position = starter.position
        has_place = position.cursor is not None or starter.surface.cursor_kind is None
        has_enough = len(starter.events) >= (events if has_place else _EVENTS_BEFORE_LEAVING)
        return starter.connected and has_enough and starter.surface.can_resume(position)

    starter.goal = lambda probe: can_leave()
    run.pool.start(starter)
    await clock.wait_until(lambda: starter.done or can_leave(), run.target.settings.run_timeout)
    await starter.stop()
    run.check_opened(starter)


async def _stay_away(
    run: ServerRun, conversation: Conversation, starter: Probe, control: FirstRun
) -> RunEnd | None:
    """Waits until the run is over. With no way to ask, that is guessed from its first run."""
    if not conversation.has_status:
        await clock.sleep(1.5 * control.seconds + 0.5)
        return None
    began = clock.now()
    while not (end := await conversation.finish()):
        run.pool.note_status(starter, "running")
        if (waited := clock.now() - began) > run.target.settings.run_timeout:
            raise TargetError("a run took longer than --run-timeout; raise it if that is normal")
        await asyncio.sleep(poll_interval(waited))
    return end
