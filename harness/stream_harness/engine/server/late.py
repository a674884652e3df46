"""The readers that come back to a stream after its run."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from math import ceil, inf
from time import monotonic

from stream_harness.engine import clock
from stream_harness.engine.server.cases import AFTER_RUN, BAD_CURSOR, FILTER, ReaderFaults
from stream_harness.engine.server.readers import Probe
from stream_harness.engine.server.watch import (
    GLANCE,
    MOST_BYTES_READ,
    PAST_THE_SEAM,
    PATIENCE,
    Watch,
)
from stream_harness.protocols.base import Filter

# Every resume costs the server a replay, so a long stream gets a sample of them.
_REPLAYED_EVENTS = 15_000
_FEWEST_RESUMES = 12
_EVENTS_OF_A_RESUME = 100
# With no cursors to try, the one replay is asked for so often.
_PLAIN_REPLAYS = 4
_SOCKET_REPLAYS = 3
# After so many readers that got nothing at all, the rest wait for that to be confirmed.
_SILENT_READERS = 4
# The patience for a reader that is owed nothing.
_GLIMPSE = 0.2

# A reader, and how long it waits for its next event.
_Waiting = tuple[Probe, float]


class LateReaders:
    """`slots` limits how many read at once, across the whole gate."""

    def __init__(self, watch: Watch, slots: asyncio.Semaphore) -> None:
        self.watch, self.pool, self.surface = watch, watch.pool, watch.surface
        self._slots = asyncio.Semaphore(1) if watch.plan.one_reader else slots
        self._unfinished: list[Probe] = []
        self._refused: list[Probe] = []
        self._silent = 0
        self._put_off: list[_Waiting] = []
        self._replay: Probe | None = None

    async def run(self, schedules: Sequence[ReaderFaults], deadline: float) -> None:
        """Schedules that have not started by `deadline` are left out."""
        if self.watch.witness.events and self.surface.resumable and self.surface.resumes_after_end:
            await asyncio.gather(
                self._listen_to_all(self._other_readers(), deadline),
                self._resume_in_two_waves(
                    [*self._resumes(), *self._scheduled(schedules)], deadline
                ),
            )

    async def _resume_in_two_waves(self, readers: list[_Waiting], deadline: float) -> None:
        """A few go first, so that a server that answers none costs one wait and not dozens."""
        first, rest = readers[:_SILENT_READERS], readers[_SILENT_READERS:]
        async with asyncio.TaskGroup() as group:
            wave = group.create_task(self._listen_to_all(first, deadline))
            await clock.wait_until(lambda: wave.done() or _any_heard(first), inf)
            await self._listen_to_all(rest, deadline)

    async def _listen_to_all(self, readers: Iterable[_Waiting], deadline: float = inf) -> None:
        await asyncio.gather(*(self._listen(*reader, deadline) for reader in readers))

    async def _listen(self, probe: Probe, patience: float, deadline: float) -> None:
        async with self._slots:
            if probe.faults and monotonic() > deadline:
                return
            if self._silent >= _SILENT_READERS and patience == PATIENCE:
                self._put_off.append((probe, patience))
            elif self._may_start(probe):
                is_done = await self.pool.listen(probe, patience)
                if probe.role != "reader" or probe.faults or patience < GLANCE:
                    return
                if not is_done:
                    self._unfinished.append(probe)
                    if patience == PATIENCE and not probe.events:
                        self._silent += 1
                elif probe.failure and patience == PATIENCE:
                    self._refused.append(probe)

    def _may_start(self, probe: Probe) -> bool:
        if not self.surface.can_resume(probe.subscription):
            return False
        return not self.watch.plan.resumes_cost_runs or self.pool.target.take_run()

    def _other_readers(self) -> Iterator[_Waiting]:
        """All that do not resume from an event of the run."""
        watch, events = self.watch, self.watch.witness.events
        start = self.surface.start_cursor
        # What no replay holds is told from what a race lost by this reader, so it always runs.
        self._replay = self._reader(watch.case_for(AFTER_RUN) or watch.fallback, start)
        yield self._replay, PATIENCE
        for probe in watch.outsiders():
            yield probe, GLANCE
        if (case := watch.case_for(BAD_CURSOR)) and watch.cursors():
            for cursor in self.surface.bad_cursors(events):
                probe = self._reader(case, cursor, most=1)
                # On another replica, the fault could lie with that and not with the cursor.
                probe.replica = 1
                yield probe, GLANCE
        if case := watch.case_for(FILTER):
            for wanted in self.surface.filters_for(events):
                yield self._reader(case, start, wanted), PATIENCE

    def _scheduled(self, schedules: Sequence[ReaderFaults]) -> Iterator[_Waiting]:
        watch, start = self.watch, self.surface.start_cursor
        for aspect, faults in schedules[: MOST_BYTES_READ // max(1, watch.witness.size) + 1]:
            probe = self._reader(watch.case_for(aspect) or watch.fallback, start)
            probe.faults = faults
            yield probe, PATIENCE

    def _resumes(self) -> Iterator[_Waiting]:
        if not (case := self.watch.case_for(AFTER_RUN)):
            return
        cursors, witness = self.watch.cursors(), self.watch.witness
        if not cursors:
            for _ in range(_PLAIN_REPLAYS if self.surface.replays_from_start else 0):
                yield self._reader(case, None), PATIENCE
            return
        *earlier, last = cursors
        affordable = min(
            _REPLAYED_EVENTS // len(witness.events), MOST_BYTES_READ // max(1, witness.size)
        )
        step = ceil(len(cursors) / max(_FEWEST_RESUMES, affordable))
        # The oldest cursor is the first that a bounded buffer loses.
        for cursor in dict.fromkeys([*earlier[::-step], *earlier[:1]]):
            yield self._reader(case, cursor, most=_EVENTS_OF_A_RESUME), PATIENCE
        # Nothing follows the last cursor, unless events with no id do.
        is_last_event = witness.events[-1].cursor == last
        yield self._reader(case, last), _GLIMPSE if is_last_event else PATIENCE

    def _reader(
        self, case: str, cursor: str | None, wanted: Filter | None = None, most: int = 0
    ) -> Probe:
        """A reader that stops at the witness's last event, or after `most` events."""
        probe = self.watch.reader(case, cursor, wanted)
        last = self.watch.last_owed(probe)
        events = self.watch.witness.events
        enough = most or len(events) + PAST_THE_SEAM
        # An endless feed goes on past the witness's last event, which a reader may have missed.
        known_keys = None if self.surface.shared else {None, *(event.key for event in events)}

        def goal(probe: Probe) -> bool:
            if len(probe.events) >= enough or (last and probe.has_reached(last)):
                return True
            if known_keys is None or len(probe.events) < 2:
                return False
            return known_keys.isdisjoint(event.key for event in probe.events[-2:])

        probe.goal = goal
        return probe

    async def confirm(self, slots: asyncio.Semaphore) -> None:
        """Tries again what was silent or refused, now that our other readers are gone."""
        slots = self._slots if self.watch.plan.one_reader else slots

        async def again(probe: Probe) -> Probe:
            copy = replace(probe)
            async with slots:
                if self._may_start(copy):
                    await self.pool.listen(copy, PATIENCE, settles=True)
            return copy

        # Two of each case are enough.
        chosen = {(probe.case, at % 2): probe for at, probe in enumerate(self._unfinished)}
        doubtful = list(chosen.values())
        if self._refused:
            doubtful += [self._refused[0], self._refused[0]]
        self._unfinished, self._refused = [], []
        repeats = asyncio.gather(*map(again, doubtful))
        repeated, _ = await asyncio.gather(repeats, self._complete_replay(slots))
        put_off, self._put_off = self._put_off, []
        if put_off and all(probe.events for probe in repeated):
            # The server was only slow.
            self._silent = 0
            await self._listen_to_all(put_off)
            await self.confirm(slots)

    async def _complete_replay(self, slots: asyncio.Semaphore) -> None:
        """A socket replays the runs that it finds, which on a busy server may be only the last."""
        replay, self._replay = self._replay, None
        if replay is None or self.surface.transport != "websocket":
            return
        first_key = self.watch.witness.events[0].key
        for _ in range(_SOCKET_REPLAYS):
            if not replay.events or replay.events[0].key == first_key:
                return
            replay = replace(replay)
            async with slots:
                await self.pool.listen(replay, PATIENCE)


def _any_heard(readers: Iterable[_Waiting]) -> bool:
    return any(probe.events for probe, _ in readers)
