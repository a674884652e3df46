"""A feed under deploy faults. It has no end, so its readers must only go on."""

from math import inf

from msgspec.structs import replace

from stream_harness.engine import clock
from stream_harness.engine.deploy.outage import home_of
from stream_harness.engine.deploy.resumer import Resumer
from stream_harness.engine.deploy.steps import DisturbedRun
from stream_harness.engine.server.cases import NotCovered
from stream_harness.engine.server.run import ServerRun

# A feed is taken for a run of this size, whose fault comes a third of the way in.
_EVENTS = 12
_SECONDS = 30
# A reader has gone on once it has so many events from after the fault.
_EVENTS_AFTER = 3


async def follow_feed_through_faults(run: ServerRun) -> None:
    outage = run.shared.outage
    assert outage
    with outage.taking_part():
        run.start_over()
        async with run.conversation(home_of(run.plan.faults)) as conversation:
            await _DisturbedFeed(run, conversation, outage, _EVENTS, seconds=0).play()


class _DisturbedFeed(DisturbedRun):
    async def _until_named(self, first: Resumer) -> None:
        await clock.wait_until(lambda: first.probe.position.cursor or first.task.done(), _SECONDS)
        if not first.probe.position.cursor:
            self.run.check_opened(first.probe)
            raise NotCovered(f"the feed gave no id to resume from in {_SECONDS} s")

    def cannot_wait(self, index: int) -> bool:
        return False

    async def _follow(self) -> None:
        outage = self.outage
        if not await clock.wait_until(lambda: outage.has_begun, _SECONDS):
            raise NotCovered(f"the feed sent too few events in {_SECONDS} s")
        await self._until_calm()
        await clock.wait_until(lambda: outage.is_spent or outage.failure, self.patience)
        await self._until_calm()
        # Only a newcomer can tell a feed that is quiet from a resume that hangs.
        newcomer = self._from_start(self.home)
        newcomer.role = "newcomer"
        newcomer.subscription = replace(newcomer.subscription, cursor=None)
        self.run.pool.start(newcomer)
        had = {reader: len(reader.events) for reader in self.readers}

        def has_gone_on(reader: Resumer) -> bool:
            return reader.task.done() or len(reader.events) >= had[reader] + _EVENTS_AFTER

        await clock.wait_until(lambda: all(map(has_gone_on, self.readers)), inf)
        await clock.wait_until(
            lambda: newcomer.done or len(newcomer.events) >= _EVENTS_AFTER, self.patience
        )

    async def _look_back(self) -> None:
        """A feed has no status, and the newcomer has stood in for its replay."""

    def _check_that_it_was_tried(self) -> None:
        self._check_that_it_was_felt()
