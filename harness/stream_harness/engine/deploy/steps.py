"""The script of a run under deploy faults. No witness survives one, so every reader resumes."""

import asyncio
from contextlib import suppress
from math import inf
from time import monotonic

from msgspec.structs import replace

from stream_harness.engine import clock
from stream_harness.engine.deploy.outage import Outage, home_of
from stream_harness.engine.deploy.resumer import Resumer
from stream_harness.engine.server.cases import NotCovered
from stream_harness.engine.server.history import FirstRun
from stream_harness.engine.server.protocol import Conversation, RunEnd, StreamAddress
from stream_harness.engine.server.readers import Probe
from stream_harness.engine.server.run import ServerRun
from stream_harness.engine.server.waiting import poll_interval
from stream_harness.engine.server.watch import ATTACH_SECONDS, PATIENCE
from stream_harness.engine.server.watching import OVER_BUDGET
from stream_harness.faults.schedule import build_fault
from stream_harness.model.errors import TargetError
from stream_harness.model.trace import Fired, Request
from stream_harness.peers.json_api import Refused
from stream_harness.protocols.base import Subscription

# Two undisturbed runs that agree show what a third one lacks.
CONTROLS = 2
MISSED = "the run was not under way when the fault came; use one that streams for longer"
_USUAL_EVENT = 12
# A fault waits for the other runs that share it, but not past this part of a run.
_LATEST_SHARE = 0.6
# A run that ends so soon after the fault had already been sent.
_IN_FLIGHT_SECONDS = 0.05
# A reader that has just joined can lose events between history and live ones, with no fault.
_JOINING_SECONDS = 0.2


def controls_of(run: ServerRun) -> list[FirstRun]:
    runs, surface = run.shared.history.of(run.job), run.plan.surfaces[0]
    return [each for each in runs if each.surface is surface and each.outcome == "succeeded"]


async def follow_through_faults(run: ServerRun) -> None:
    outage = run.shared.outage
    assert outage
    with outage.taking_part():
        if not (controls := controls_of(run)[:CONTROLS]):
            if run.failure:
                return
            raise NotCovered("no run succeeded undisturbed")
        if controls[0].why_no_other_run:
            raise NotCovered(controls[0].why_no_other_run)
        if not run.take_run():
            raise NotCovered(OVER_BUDGET)
        run.start_over()
        async with run.conversation(home_of(run.plan.faults)) as conversation:
            for number, control in enumerate(controls, 1):
                control.copy_into(run.pool.recorder, f"control-{number}")
            await DisturbedRun(run, conversation, outage, control.events, control.seconds).play()


class DisturbedRun:
    """Undisturbed, it would have so many `events` and take so many `seconds`.

    Its first reader stays with the run's own replica, as it would if there were no other.
    """

    def __init__(
        self,
        run: ServerRun,
        conversation: Conversation,
        outage: Outage,
        events: int,
        seconds: float,
    ) -> None:
        self.run, self.conversation, self.outage, self._length = run, conversation, outage, events
        self.surface, self.case = run.plan.surfaces[0], run.cases[0].name
        self.faults = [build_fault(spec) for spec in run.plan.faults]
        self.home = home_of(run.plan.faults)
        # A job may be silent for as long as it takes undisturbed.
        self.patience = run.target.settings.recovery_timeout + seconds
        self.readers: list[Resumer] = []
        self.is_over = False
        self._leaver: Resumer | None = None
        self._has_all_readers = False
        # When the first fault came, if the run was under way then.
        self._hit_at: float | None = None

    async def play(self) -> None:
        try:
            await self._begin()
            await self._follow()
        finally:
            self.is_over = True
            for reader in self.readers:
                reader.task.cancel()
            await asyncio.gather(*(each.task for each in self.readers), return_exceptions=True)
        await self._until_calm()
        await self._look_back()
        self._check_that_it_was_tried()

    async def _until_calm(self) -> None:
        outage = self.outage
        await clock.wait_until(lambda: outage.calm_since < inf or outage.failure, inf)
        if outage.failure:
            raise outage.failure

    async def _follow(self) -> None:
        await asyncio.gather(*(reader.task for reader in self.readers))

    async def _begin(self) -> None:
        lasting = await self.conversation.open()
        if lasting:
            first = self._add(self._probe_for(lasting[0]))
            await clock.wait_until(lambda: first.probe.connected, ATTACH_SECONDS)
        await self.outage.start_together(self)
        try:
            if address := await self.conversation.start():
                self._add(self._probe_for(address))
            first, opening = self.readers[0], self.readers[0].probe
            await self._until_named(first)
            if not first.events:
                self.run.check_opened(opening)
        except TargetError as error:
            if self.outage.has_begun:
                raise NotCovered(MISSED) from None
            if self.home > 1:
                raise NotCovered(f"a run does not start on replica {self.home}: {error}") from None
            raise
        if self.run.plan.can_be_joined and self._can_join(first):
            self._leaver = self._add(self._from_start(replica=1), roams=True)
            if len(self.outage.fleet.replicas) > 1:
                self._add(self._from_start(replica=2 if self.home == 1 else 1))
        self._has_all_readers = True

    async def _until_named(self, first: Resumer) -> None:
        await clock.wait_until(lambda: self._can_join(first) or first.task.done(), inf)

    def _probe_for(self, address: StreamAddress) -> Probe:
        asked = Subscription(address.source)
        return Probe(self.surface, asked, self.case, opening=address.request, replica=self.home)

    def _add(self, probe: Probe, roams: bool = False) -> Resumer:
        # An only reader has to try the other replicas itself.
        roams = roams or not self.run.plan.can_be_joined
        reader = Resumer(self.run, self.outage, probe, self.patience, self._run_is_over, roams)
        self.readers.append(reader)
        return reader

    def _can_join(self, first: Resumer) -> bool:
        is_named = self.surface.can_resume(first.probe.position)
        return bool(first.events) and (is_named or not self.run.plan.can_be_joined)

    def _from_start(self, replica: int) -> Probe:
        first = self.readers[0]
        asked = replace(first.probe.position, cursor=self.surface.start_cursor)
        if not self.surface.can_resume(asked):
            # Only a cursor names this stream, so its first is the nearest to the start.
            cursors = (event.cursor for event in first.events if event.cursor)
            asked = replace(asked, cursor=next(cursors, first.probe.position.cursor))
        return Probe(self.surface, asked, self.case, replica=replica, reconnects=False)

    def _has_reached(self, index: int) -> bool:
        fault, events = self.faults[index], self.readers[0].events if self.readers else []
        if fault.kind:
            events = [event for event in events if event.kind == fault.kind]
        usual = 1 if fault.kind else max(1, min(_USUAL_EVENT, self._length // 3))
        return len(events) >= (fault.event if isinstance(fault.event, int) else usual)

    def is_ready_for(self, index: int) -> bool:
        if not (self._has_all_readers and self._has_reached(index)):
            return False
        joined_by = clock.now() - _JOINING_SECONDS
        return all(each.first_news <= joined_by or each.task.done() for each in self.readers)

    def cannot_wait(self, index: int) -> bool:
        late = _LATEST_SHARE * self._length
        return self._has_reached(index) and len(self.readers[0].events) >= late

    def expect(self, index: int) -> None:
        if self.readers and index == 0:
            first = self.readers[0]
            if self._has_reached(index) and not (first.has_end or first.task.done()):
                self._hit_at = clock.now()
        if self._leaver:
            # A server that drains its connections would otherwise never be asked to resume one.
            self._leaver.must_leave = True

    def record(self, index: int, part: str, began: float) -> None:
        recorder = self.run.pool.recorder
        first = self.run.pool.probes[0].name if self.run.pool.probes else None
        requests = (each for each in self.run.pool.records if type(each) is Request)
        if request := next((each for each in requests if each.reader == first), None):
            t, seconds = round(began - recorder.began, 6), round(monotonic() - began, 6)
            spec, effects = self.run.plan.faults[index], self.faults[index].effects
            recorder.add(Fired(request.conn, t, index, spec, part, effects, seconds))

    async def _status(self) -> RunEnd | None:
        """None while the run goes on."""
        try:
            return await self.conversation.finish()
        except Refused as refusal:
            if refusal.status in self.surface.retried_statuses:
                raise
            return RunEnd("unknown")

    async def _run_is_over(self, reader: Resumer) -> bool:
        if not self.conversation.has_status:
            # With nobody to ask, a clean end is believed if the stream outlasted the fault.
            return reader.last_news > self.outage.calm_since
        with suppress(TargetError):
            return self.outage.calm_since < inf and await self._status() is not None
        return False

    async def _look_back(self) -> None:
        """Adds what the server says now: the run's status, its replay and its stored state."""
        end = await self._final_status() if self.conversation.has_status else None
        if self.run.plan.can_be_joined and self.surface.resumes_after_end:
            replay = self._from_start(self.home)
            replay.role = "replay"
            replay.goal = lambda probe: self.surface.is_terminal(probe.events[-1])
            with suppress(TimeoutError):
                async with clock.timeout(self.patience):
                    await self.run.pool.listen(replay, PATIENCE)
        if end and end.outcome == "succeeded":
            with suppress(TargetError):
                await self.conversation.read_state(end)

    async def _final_status(self) -> RunEnd | None:
        """A stream that has ended says that its run has, so the status gets time to agree."""
        patience = self.patience if any(reader.has_end for reader in self.readers) else 0
        began, first = clock.now(), self.run.pool.probes[0]
        while True:
            try:
                end = await self._status()
                is_final = end is not None
            except TargetError:
                end, is_final = RunEnd("unknown"), False
            if is_final or (waited := clock.now() - began) >= patience:
                self.run.pool.note_status(first, end.outcome if end else "running")
                return end
            await asyncio.sleep(poll_interval(waited))

    def _check_that_it_was_tried(self) -> None:
        first = self.readers[0]
        if self._hit_at is None or self._was_in_flight(first, self._hit_at):
            raise NotCovered(MISSED)
        self._check_that_it_was_felt()

    def _check_that_it_was_felt(self) -> None:
        if not (self.outage.was_felt or self.readers[0].was_cut_off):
            raise NotCovered(
                "nothing showed that --restart-cmd restarted the server: have it wait for that, "
                "and give each replica's own URL"
            )

    def _was_in_flight(self, first: Resumer, hit_at: float) -> bool:
        has_failed = any(map(self.surface.is_failure, first.events[-3:]))
        return first.has_end and not has_failed and first.last_news - hit_at < _IN_FLIGHT_SECONDS
