"""Carries a schedule's faults out on the fleet, under the runs that share them.

A restart takes seconds or minutes, so one serves every run that wants it. The replica that it
hits is the producer of the runs that start there, and a mere server of the others.
"""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from math import inf
from time import monotonic
from typing import Protocol, TypeGuard

from stream_harness.engine import clock
from stream_harness.engine.deploy.fleet import Fleet, Replica
from stream_harness.faults import deploys
from stream_harness.faults.schedule import build_fault, format_fault
from stream_harness.model.errors import TargetError
from stream_harness.model.trace import FaultSpec

_MOST_CRASHES = 3
_SECONDS_BETWEEN_LOOKS = 0.25


class Affected(Protocol):
    """A run under the faults, each of which is known by its index in the schedule."""

    @property
    def is_over(self) -> bool: ...

    def is_ready_for(self, index: int) -> bool: ...

    def cannot_wait(self, index: int) -> bool:
        """Whether the run is so near its end that the fault must come now."""

    def expect(self, index: int) -> None: ...

    def record(self, index: int, part: str, began: float) -> None:
        """Notes that this part was out of order from `began`, on the wall clock, until now."""


def home_of(faults: Sequence[FaultSpec]) -> int:
    """The replica where a run starts, so that its first fault hits replica 1."""
    places = (each.replica for each in map(build_fault, faults) if _hits_one_replica(each))
    return 2 if next(places, "") == "server" else 1


def _hits_one_replica(fault: object) -> TypeGuard[deploys.ReplicaFault]:
    return isinstance(fault, deploys.ReplicaFault)


def _victim_of(spec: FaultSpec, home: int) -> int:
    other = 2 if home == 1 else 1
    return other if spec.get("replica") == "server" else home


def acts_of(faults: Sequence[FaultSpec]) -> tuple[str, ...]:
    """What is done to the fleet. Schedules with equal acts can share one outage."""
    home = home_of(faults)
    return tuple(format_fault(spec | {"replica": _victim_of(spec, home)}) for spec in faults)


class Outage:
    """Waits for so many `runs`, each of which takes part once."""

    def __init__(self, fleet: Fleet, faults: Sequence[FaultSpec], runs: int) -> None:
        self.fleet, self._faults, self._home = fleet, faults, home_of(faults)
        self._expected, self._gone = runs, 0
        self._runs: list[Affected] = []
        self._news = asyncio.Event()
        self.has_begun = False
        # Whether no further fault is to come.
        self.is_spent = False
        # Since when, on our clock, the whole fleet has been back. Infinite while it is not.
        self.calm_since = 0.0
        self.failure: TargetError | None = None
        # Whether the server is known to have been disturbed, which --restart-cmd does not prove.
        self.was_felt = True

    @contextmanager
    def taking_part(self) -> Iterator[None]:
        try:
            yield
        finally:
            self._gone += 1
            self.notify()

    async def start_together(self, run: Affected) -> None:
        self._runs.append(run)
        await clock.wait_until(lambda: len(self._runs) + self._gone >= self._expected, inf)

    def notify(self) -> None:
        self._news.set()

    async def play(self) -> None:
        """Returns once every run has gone."""
        index = crashes = 0
        try:
            while self._gone < self._expected:
                self._news.clear()
                if not self.is_spent and self._is_due(index):
                    await self._inflict(index)
                    index += 1
                    self.is_spent = index == len(self._faults)
                elif self.has_begun and (crashed := self.fleet.crashed()):
                    crashes += 1
                    await self._revive(crashed[0], index - 1, crashes)
                else:
                    with suppress(TimeoutError):
                        await asyncio.wait_for(self._news.wait(), _SECONDS_BETWEEN_LOOKS)
        except TargetError as error:
            self.failure = error

    def _is_due(self, index: int) -> bool:
        if not (going := [run for run in self._runs if not run.is_over]):
            return False
        return all(run.is_ready_for(index) for run in going) or any(
            run.cannot_wait(index) for run in going
        )

    async def _revive(self, replica: Replica, index: int, crashes: int) -> None:
        """A server may exit when it loses its store, and count on its supervisor to start it."""
        assert replica.process
        if crashes > _MOST_CRASHES:
            replica.is_up = False
            raise replica.process.failure(f"{replica.name} exits again and again")
        async with self._out_of_order(index, replica.name):
            await self.fleet.stop(replica, grace=0)
            await self.fleet.start(replica)

    async def _inflict(self, index: int) -> None:
        spec, fleet = self._faults[index], self.fleet
        fault = build_fault(spec)
        victim = fleet.replicas[_victim_of(spec, self._home) - 1]
        self.has_begun = True
        for run in self._runs:
            run.expect(index)
        match fault:
            case deploys.StoreFault():
                names = [fault.store] if fault.store else list(fleet.relays)
                await asyncio.gather(*(self._break_store(index, fault, name) for name in names))
            case deploys.Pause():
                async with self._out_of_order(index, victim.name):
                    await fleet.pause(victim, fault.seconds)
            case deploys.Kill():
                await self._restart(index, victim, grace=0)
            case deploys.Restart():
                await self._restart(index, victim, fault.grace)
            case deploys.RollingRestart():
                for replica in dict.fromkeys([victim, *fleet.replicas]):
                    await self._restart(index, replica, fault.grace)

    async def _restart(self, index: int, replica: Replica, grace: float) -> None:
        async with self._out_of_order(index, replica.name):
            if self.fleet.restart_command:
                self.was_felt = await self.fleet.restart_elsewhere(replica)
            else:
                await self.fleet.stop(replica, grace)
                await self.fleet.start(replica)

    async def _break_store(self, index: int, fault: deploys.StoreFault, name: str) -> None:
        relay = self.fleet.relays[name]
        async with self._out_of_order(index, f"store {name}"):
            if isinstance(fault, deploys.StoreStall):
                await relay.stall(fault.seconds)
            elif isinstance(fault, deploys.StoreRefuse):
                await relay.refuse(fault.seconds)
            elif isinstance(fault, deploys.StoreReset):
                for still_to_come in reversed(range(fault.count)):
                    relay.reset(only_listeners=still_to_come % 2 == 1)
                    if still_to_come:
                        await clock.sleep(fault.seconds)

    @asynccontextmanager
    async def _out_of_order(self, index: int, part: str) -> AsyncIterator[None]:
        began, self.calm_since = monotonic(), inf
        try:
            yield
            self.calm_since = clock.now()
        finally:
            for run in self._runs:
                run.record(index, part, began)
