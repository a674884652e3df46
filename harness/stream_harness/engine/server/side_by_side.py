"""Runs at the same time, which must not show each other's events."""

from stream_harness.engine import clock
from stream_harness.engine.server.cases import DURING_RUN, NotCovered
from stream_harness.engine.server.history import FirstRun
from stream_harness.engine.server.run import ServerRun
from stream_harness.engine.server.watching import OVER_BUDGET, open_turns
from stream_harness.rules.server.isolation import FEWEST_JOBS, ISOLATION

# With a head start, an event that is in both streams is at different places in them.
_HEAD_START_EVENTS = 3


async def run_side_by_side(run: ServerRun, control: FirstRun) -> None:
    async with run.conversation() as first, run.conversation() as second:
        control.copy_into(run.pool.recorder)
        both = [await open_turns(run, conversation) for conversation in (first, second)]
        leader, follower = both
        await leader.begin(DURING_RUN)
        witness = leader.streams[0].watch.witness
        await clock.wait_until(
            lambda: len(witness.events) >= _HEAD_START_EVENTS, control.seconds / 4
        )
        await follower.begin(DURING_RUN)
        for turns in both:
            await turns.finish()
        await run.look_back(leader.streams + follower.streams)


async def compare_first_runs(run: ServerRun) -> None:
    """Where a workload leaves no runs for this, its jobs have run side by side already."""
    successes = run.shared.history.successes_on(run.plan.surfaces[0])
    firsts = [first for first in successes if not first.why_no_other_run]
    if len(firsts) < FEWEST_JOBS:
        raise NotCovered(OVER_BUDGET)
    run.start_over()
    run.not_covered, run.only_rule = {}, ISOLATION
    recorder, since = run.pool.recorder, min(first.pool.recorder.began for first in firsts)
    max(firsts, key=lambda first: first.events).copy_into(recorder)
    for number, first in enumerate(firsts, 1):
        first.copy_as_witness(recorder, f"witness-{number}", run.cases[0].name, since)
