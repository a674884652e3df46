"""Everything that is tried on one stream: readers during its run, and readers after it."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from math import inf
from time import monotonic

from stream_harness.engine.server.readers import Probe, ReaderPool, until
from stream_harness.model.trace import FaultSpec, Request
from stream_harness.protocols.base import Event, Filter, Subscription, Surface
from stream_harness.rules.server.timely import IDLE_LIMIT

ASPECTS = ("uncut", "resume-during-run", "resume-after-run", "bad-cursor", "filter")
PATIENCE = 2.5
_LIVE_READERS = 7
_REJOINERS = 3
_REJOINS = 25
# How far a rejoining reader reads past the point where history gives way to live events.
_PAST_THE_SEAM = 10
# Every resume costs the server a replay, so a long stream gets a sample of them.
_REPLAYED_EVENTS = 15_000
_CUTS: list[FaultSpec] = [
    {"fault": "cut", "event": 4, "at": "data", "how": "fin", "times": 12},
    {"fault": "cut", "event": 25, "how": "rst", "times": 12},
]

# The name of the case for an aspect, or None if that case was not selected.
Cases = Callable[[str], str | None]
Schedules = Sequence[tuple[str, list[FaultSpec]]]


class Watch:
    def __init__(
        self, audience: ReaderPool, surface: Surface, source: str, cases: Cases, base: str
    ) -> None:
        self.audience, self.surface, self.cases, self.base = audience, surface, cases, base
        self.source = source
        self.witness: Probe
        self.live: list[Probe] = []
        self.unsettled: list[Probe] = []
        self._running = False
        self._rejoiners: list[asyncio.Task[None]] = []

    def _probe(self, case: str, cursor: str | None = None, wanted: Filter | None = None) -> Probe:
        return Probe(self.surface, Subscription(self.source, wanted or Filter(), cursor), case)

    async def attach(self, opening: Request | None = None) -> None:
        """`opening` starts the run, for a stream that cannot be joined before that."""
        case = self.cases("uncut") or self.base
        self.witness = Probe(
            self.surface, Subscription(self.source), case, "witness", opening=opening
        )
        self.audience.start(self.witness)
        await until(lambda: self.witness.connected, 30)
        if self.witness.follower:
            self.source = self.witness.follower.subscription.source
        if self.witness.failure or self.surface.transport == "json":
            return
        if self.cases("uncut") or not self.surface.shared:
            cursor = self.surface.start_cursor if opening else None
            self.live.append(
                Probe(self.surface, Subscription(self.source, cursor=cursor), case, "twin")
            )
        if filtered := self.cases("filter"):
            filters = self.surface.filters_for([])[:1]
            self.live += [self._probe(filtered, None, wanted) for wanted in filters]
        for probe in self.live:
            self.audience.start(probe)
        await until(lambda: all(probe.connected for probe in self.live), 10)

    def _latest_cursor(self, back: int = 0) -> tuple[int, str | None]:
        events = self.witness.events
        for at in range(len(events) - 1 - back, -1, -1):
            if events[at].cursor:
                return at + 1, events[at].cursor
        return 0, self.surface.start_cursor

    def begin_run(self, aspect: str, schedules: Schedules = ()) -> None:
        """Readers that are cut on a schedule, and others that rejoin again and again."""
        self._running = True
        case = self.cases(aspect) if self.surface.cursor_kind else None
        cursor = self._latest_cursor()[1] if self.surface.stays_open else self.surface.start_cursor
        cuts = [(case, [cut]) for cut in _CUTS if case]
        for name, faults in [*schedules[:1], *cuts[:1], *schedules[1:], *cuts[1:]][:2]:
            if self._has_room():
                probe = self._probe(name, cursor)
                probe.faults = faults
                self.live.append(self.audience.start(probe))
        if case:
            known = len(self.witness.events) if self.surface.stays_open else 0
            rejoiners = (self._rejoin(case, back, known) for back in range(_REJOINERS))
            self._rejoiners = list(map(asyncio.create_task, rejoiners))

    def _has_room(self) -> bool:
        """Readers that an earlier run left behind still hold their connections."""
        return sum(not probe.task.done() for probe in self.live) < _LIVE_READERS

    async def _rejoin(self, case: str, back: int, known: int) -> None:
        await until(lambda: len(self.witness.events) > known + back or not self._running, 3600)
        for turn in range(_REJOINS):
            if not (self._running and self._has_room()):
                return
            # The longer the history to replay, the wider the gap in which a race can fall.
            position, cursor = self._latest_cursor(
                len(self.witness.events) - known - 1 if back else 0
            )
            # One in five is a late join, which has no cursor.
            if turn % 5 == 4 and self.surface.start_cursor is None:
                position, cursor = 0, None
            probe = self._probe(case, cursor)
            probe.goal = self._past_the_seam(position)
            self.live.append(self.audience.start(probe))
            await until(lambda: probe.task.done() or not self._running, 3600)  # noqa: B023
            await asyncio.sleep(0.01 * 1.3**turn if self._running else 0)

    def _past_the_seam(self, position: int) -> Callable[[Probe], bool]:
        seam: list[int] = []

        def goal(probe: Probe) -> bool:
            seam[:] = seam or [len(self.witness.events) - position]
            return len(probe.events) >= seam[0] + _PAST_THE_SEAM

        return goal

    async def end_run(self, runs: int) -> None:
        """The run is over on the server; its last events may still be on their way."""
        witness, surface = self.witness, self.surface

        def told() -> bool:
            ends = sum(map(surface.is_terminal, witness.events)) if surface.stays_open else 0
            return witness.task.done() or (ends >= runs and witness.silence > 0.25)

        while not await until(told, 1) and witness.silence < 4 * PATIENCE:
            continue
        await self.stop_rejoining()
        await until(lambda: not self._behind(), PATIENCE / 2)
        for probe in [one for one in self.live if one.role == "reader" and self._caught_up(one)]:
            if probe.subscription.filter == Filter():
                self.live.remove(probe)
                await probe.stop()

    async def stop_rejoining(self) -> None:
        self._running = False
        for task in self._rejoiners:
            task.cancel()
        await asyncio.gather(*self._rejoiners, return_exceptions=True)

    def _owed(self, probe: Probe) -> list[Event]:
        wanted = probe.subscription.filter
        return [event for event in self.witness.events if self.surface.matches(wanted, event)]

    def _caught_up(self, probe: Probe) -> bool:
        owed = self._owed(probe)
        at_the_end = not owed or probe.subscription.cursor == owed[-1].cursor is not None
        return probe.task.done() or at_the_end or _reached(probe, owed[-1])

    def _behind(self) -> list[Probe]:
        return [probe for probe in self.live if not self._caught_up(probe)]

    async def look_back(
        self, slots: asyncio.Semaphore, schedules: Schedules = (), deadline: float = inf
    ) -> None:
        async def one(probe: Probe, patience: float) -> None:
            async with slots:
                if probe.faults and monotonic() > deadline:
                    return
                if not await self.audience.listen(probe, patience) and patience >= 1:
                    self.unsettled.append(probe)

        if self.witness.events:
            await asyncio.gather(*(one(*late) for late in self._late_readers(schedules)))

    def _late_readers(self, schedules: Schedules) -> Iterator[tuple[Probe, float]]:
        events, surface = self.witness.events[:], self.surface

        known = {event.key for event in events} | {None}

        def is_past(probe: Probe) -> bool:
            news = (event.key not in known for event in probe.events[-2:])
            return not surface.shared and sum(news) == 2

        def reader(
            case: str, cursor: str | None, wanted: Filter | None = None, most: int = 0
        ) -> Probe:
            probe = self._probe(case, cursor, wanted)
            last = (self._owed(probe) if wanted else events)[-1:]
            # An endless feed goes on past the witness's last event, which a reader may have missed.
            enough = most or len(events) + _PAST_THE_SEAM
            probe.goal = lambda p: (
                is_past(p) or len(p.events) >= enough or any(_reached(p, one) for one in last)
            )
            return probe

        if not surface.cursor_kind:
            return
        # What no replay holds is told from what a race lost by this reader, so it always runs.
        yield reader(self.cases("resume-after-run") or self.base, surface.start_cursor), PATIENCE
        if case := self.cases("resume-after-run"):
            cursors = list(dict.fromkeys(event.cursor for event in events if event.cursor))
            step = -(-len(cursors) // max(12, _REPLAYED_EVENTS // len(events))) or 1
            for cursor in cursors[-2::-step]:
                yield reader(case, cursor, most=100), PATIENCE
            # Nothing follows the last event, so a short wait is enough to see a repeat.
            yield from ((reader(case, cursor), 0.2) for cursor in cursors[-1:])
        if (case := self.cases("bad-cursor")) and any(event.cursor for event in events):
            for cursor in surface.bad_cursors(events):
                yield reader(case, cursor, most=1), 1
        if case := self.cases("filter"):
            for wanted in surface.filters_for(events):
                yield reader(case, surface.start_cursor, wanted), PATIENCE
        for name, faults in schedules:
            probe = reader(name, surface.start_cursor)
            probe.faults = faults
            yield probe, PATIENCE

    async def idle(self, case: str) -> None:
        """Waits on the finished stream for one heartbeat, or until one is overdue."""
        probe = self.audience.start(self._probe(case, self._latest_cursor()[1]))

        def kept_alive() -> bool:
            beat = probe.follower.last_byte if probe.follower else 0
            return probe.task.done() or beat - probe.heard > 1.5

        await until(kept_alive, IDLE_LIMIT + 2)
        await probe.stop()

    async def close(self) -> None:
        """By now the server has served whole replays, so a reader that is still behind stays so."""
        while (behind := self._behind()) and min(one.silence for one in behind) < PATIENCE:
            await asyncio.sleep(0.1)
        for probe in [self.witness, *behind]:
            if not probe.task.done() and probe.connected:
                self.audience.settle(probe)
        for probe in [self.witness, *self.live]:
            await probe.stop()

    async def confirm(self, slots: asyncio.Semaphore) -> None:
        """Silence under load proves nothing, so it is listened to again on a quiet machine."""

        async def again(probe: Probe) -> None:
            async with slots:
                twin = Probe(self.surface, probe.subscription, probe.case, goal=probe.goal)
                await self.audience.listen(twin, PATIENCE, settles=True)

        plain = [probe for probe in self.unsettled if not probe.faults]
        chosen = {(probe.case, number % 2): probe for number, probe in enumerate(plain)}
        await asyncio.gather(*map(again, chosen.values()))


def _reached(probe: Probe, last: Event) -> bool:
    """An id can be shared or changed, so either it and the content or the cursor must agree."""
    got = probe.events[-1] if probe.events else None
    if got is None:
        return False
    if probe.surface.cursor_kind == "order":
        return got.key == last.key or (got.order or 0) >= (last.order or 0) > 0
    return (got.key, got.content) == (last.key, last.content)
