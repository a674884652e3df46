"""Two runs of one job at the same time, which must not show each other's events."""

from stream_harness.engine import clock
from stream_harness.engine.server.cases import DURING_RUN
from stream_harness.engine.server.history import FirstRun
from stream_harness.engine.server.run import ServerRun
from stream_harness.engine.server.watching import open_turns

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
