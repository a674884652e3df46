"""The readers that follow a stream while its run goes on."""

import asyncio
from collections.abc import Callable, Sequence
from itertools import chain, zip_longest
from math import inf
from time import monotonic

from stream_harness.engine import clock
from stream_harness.engine.server.cases import FILTER, IDLE, STALLED, UNCUT, ReaderFaults
from stream_harness.engine.server.readers import Probe
from stream_harness.engine.server.watch import (
    ATTACH_SECONDS,
    GLANCE,
    MOST_BYTES_READ,
    PAST_THE_SEAM,
    PATIENCE,
    Watch,
)
from stream_harness.model.trace import FaultSpec
from stream_harness.protocols.base import Filter
from stream_harness.rules.server.timely import IDLE_LIMIT

_MOST_AT_ONCE = 7
_CUT_READERS = 2
_REJOINERS = 3
_REJOINS = 25
_LATE_JOIN_EVERY = 5
# The waits between rejoins grow, so that they spread over a run of any length.
_FIRST_REJOIN_WAIT = 0.01
_REJOIN_WAIT_GROWTH = 1.3
_CUTS: list[FaultSpec] = [
    {"fault": "cut", "event": 4, "at": "data", "how": "fin", "times": 12},
    {"fault": "cut", "event": 25, "how": "rst", "times": 12},
]
# Socket buffers swallow a smaller stream whole, and the server never notices a stall.
_STALL_AFTER_BYTES = 512 << 10
_STALL_SECONDS = 3
# Bytes that come this long after the last event are no part of a replay.
_REPLAY_IS_OVER = 1.5


class LiveReaders:
    def __init__(self, watch: Watch) -> None:
        self.watch, self.pool, self.surface = watch, watch.pool, watch.surface
        self._probes: list[Probe] = []
        self._stalled: Probe | None = None
        self._running = False
        self._tasks: list[asyncio.Task[None]] = []

    async def attach(self) -> None:
        """Starts the readers that are never cut: the witness's twin, and one with a filter."""
        watch = self.watch
        if watch.witness.failure or not watch.plan.can_be_joined:
            return
        if watch.case_for(UNCUT) or not self.surface.shared:
            cursor = self.surface.start_cursor if watch.opened_by_request else None
            twin = watch.reader(watch.witness.case, cursor)
            twin.role = "twin"
            self._start(twin)
        if case := watch.case_for(FILTER):
            for wanted in self.surface.filters_for([])[:1]:
                self._start(watch.reader(case, None, wanted))
        await clock.wait_until(
            lambda: all(probe.connected for probe in self._probes), ATTACH_SECONDS
        )

    def _start(self, probe: Probe) -> Probe:
        self._probes.append(self.pool.start(probe))
        return probe

    def _has_room(self) -> bool:
        """Readers that an earlier run left behind still hold their connections."""
        reading = sum(not probe.done for probe in self._probes)
        return reading < _MOST_AT_ONCE and self.pool.size < MOST_BYTES_READ

    def begin_run(self, aspect: str, schedules: Sequence[ReaderFaults] = ()) -> None:
        """Starts readers that are cut on a schedule, and others that rejoin again and again."""
        watch, surface = self.watch, self.surface
        self._running = True
        if not watch.plan.can_be_joined:
            return
        case = watch.case_for(aspect)
        cursor = watch.latest_cursor()[1] if surface.stays_open else surface.start_cursor
        scripted = [(watch.case_for(title), faults) for title, faults in schedules]
        usual = [(case, [cut]) for cut in _CUTS if case]
        in_turns = filter(None, chain.from_iterable(zip_longest(scripted, usual)))
        for name, faults in list(in_turns)[:_CUT_READERS]:
            if name and self._has_room():
                probe = watch.reader(name, cursor)
                probe.faults = faults
                self._start(probe)
        work = [self._stall_when_large(), self._try_outsiders()]
        if case:
            earlier = len(watch.witness.events) if surface.stays_open else 0
            work += [self._rejoin(case, number, earlier) for number in range(_REJOINERS)]
        self._tasks = [asyncio.create_task(job) for job in work]

    async def _while_running(self, until: Callable[[], object]) -> bool:
        await clock.wait_until(lambda: until() or not self._running, inf)
        return self._running

    async def _stall_when_large(self) -> None:
        watch = self.watch
        case = watch.case_for(STALLED)
        if case and not self._stalled:
            if await self._while_running(lambda: watch.witness.size > _STALL_AFTER_BYTES):
                self._stalled = watch.reader(case, self.surface.start_cursor)
                self._stalled.faults = [{"fault": "stall", "event": 1, "seconds": _STALL_SECONDS}]
                self._start(self._stalled)

    async def _try_outsiders(self) -> None:
        """A server may check who asks for a stored stream, and forget to for a live one."""
        if await self._while_running(lambda: self.watch.witness.events):
            for probe in self.watch.outsiders():
                await self.pool.listen(probe, GLANCE)

    async def _rejoin(self, case: str, number: int, earlier: int) -> None:
        """`earlier` events belong to the runs before this one."""
        watch, events = self.watch, self.watch.witness.events
        await self._while_running(lambda: len(events) > earlier + number)
        for turn in range(_REJOINS):
            if not (self._running and self._has_room()):
                return
            # The first rejoins at the live edge, and the others at the run's start: the longer
            # the history to replay, the wider the gap in which a race can fall.
            back = len(events) - earlier - 1 if number else 0
            covered, cursor = watch.latest_cursor(back)
            if (turn + 1) % _LATE_JOIN_EVERY == 0 and self.surface.start_cursor is None:
                covered, cursor = 0, None
            probe = watch.reader(case, cursor)
            probe.goal = self._past_the_seam(covered)
            if await self._while_running(self._start(probe).task.done):
                await asyncio.sleep(_FIRST_REJOIN_WAIT * _REJOIN_WAIT_GROWTH**turn)

    def _past_the_seam(self, covered: int) -> Callable[[Probe], bool]:
        history: int | None = None

        def goal(probe: Probe) -> bool:
            nonlocal history
            if history is None:
                history = len(self.watch.witness.events) - covered
            return len(probe.events) >= history + PAST_THE_SEAM

        return goal

    async def stop_rejoining(self) -> None:
        self._running = False
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def end_run(self) -> None:
        """Lets go of the readers that have caught up, except those that a next run needs."""
        await self.stop_rejoining()
        deadline = clock.now() + PATIENCE / 2
        while self._behind() and clock.now() < deadline:
            # One that is behind may be waiting for a connection that these hold.
            await self._let_go_of_caught_up()
            await asyncio.sleep(clock.TICK)
        await self._let_go_of_caught_up()

    async def _let_go_of_caught_up(self) -> None:
        for probe in self._probes[:]:
            is_plain = probe.role == "reader" and probe.subscription.filter == Filter()
            if is_plain and self._has_caught_up(probe):
                self._probes.remove(probe)
                await probe.stop()

    def _has_caught_up(self, probe: Probe) -> bool:
        last = self.watch.last_owed(probe)
        if probe.done or last is None:
            return True
        began_at_the_end = last.cursor is not None and probe.subscription.cursor == last.cursor
        return began_at_the_end or probe.has_reached(last)

    def _behind(self) -> list[Probe]:
        return [probe for probe in self._probes if not self._has_caught_up(probe)]

    async def wait_for_heartbeat(self) -> None:
        """Waits on the finished stream for one heartbeat, or until one is overdue."""
        if not (case := self.watch.case_for(IDLE)):
            return
        probe = self.pool.start(self.watch.reader(case, self.watch.latest_cursor()[1]))
        await clock.wait_until(
            lambda: probe.connected and probe.silence > _REPLAY_IS_OVER, IDLE_LIMIT
        )
        quiet_since = monotonic()

        def was_kept_alive() -> bool:
            return probe.done or bool(probe.follower and probe.follower.last_byte > quiet_since)

        await clock.wait_until(was_kept_alive, IDLE_LIMIT)
        await probe.stop()

    async def close(self) -> None:
        """By now the server has served whole replays, so a reader that is still behind stays so."""

        def has_given_up(probe: Probe) -> bool:
            return probe.silence >= PATIENCE + (_STALL_SECONDS if probe is self._stalled else 0)

        await clock.wait_until(lambda: all(map(has_given_up, self._behind())), inf)
        for probe in [self.watch.witness, *self._behind()]:
            if not probe.done and probe.connected:
                self.pool.settle(probe)
        await self.stop()

    async def stop(self) -> None:
        await self.stop_rejoining()
        for probe in [self.watch.witness, *self._probes]:
            await probe.stop()
