"""The readers of one thread, each behind a proxy of its own, all writing one trace."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from itertools import count
from time import monotonic
from typing import Literal

from stream_harness.engine.target import Target
from stream_harness.model.errors import LimitError
from stream_harness.model.trace import FaultSpec, Reader, Record, Request, Settled
from stream_harness.peers.reference.follower import Follower, Retries, StreamError
from stream_harness.protocols.base import Event, Subscription, Surface

_TICK = 0.02
_TURN = 0.1
# A server gets so many times as long to answer as to send the next event.
_SLOW_TO_ANSWER = 4


@dataclass(eq=False)
class Probe:
    """A reference client that reads until `goal` holds, its stream ends, or it is stopped."""

    surface: Surface
    subscription: Subscription
    case: str
    role: Literal["witness", "twin", "reader"] = "reader"
    faults: Sequence[FaultSpec] = ()
    opening: Request | None = None
    goal: Callable[["Probe"], bool] = lambda probe: False
    events: list[Event] = field(default_factory=list, init=False)
    name: str = field(default="", init=False)
    follower: Follower | None = field(default=None, init=False)
    failure: str = field(default="", init=False)
    heard: float = field(default_factory=monotonic, init=False)
    task: "asyncio.Task[None]" = field(init=False)

    @property
    def connected(self) -> bool:
        return self.task.done() or bool(self.follower and self.follower.connected.is_set())

    @property
    def silence(self) -> float:
        return monotonic() - self.heard

    async def stop(self) -> None:
        self.task.cancel()
        await asyncio.wait([self.task])
        if not self.task.cancelled():
            self.task.result()


async def until(condition: Callable[[], object], seconds: float) -> bool:
    deadline = monotonic() + seconds
    while not condition() and monotonic() < deadline:
        await asyncio.sleep(_TICK)
    return bool(condition())


class ReaderPool:
    def __init__(self, target: Target) -> None:
        self.target = target
        self.records: list[Record] = []
        self.recorder = target.recorder(self.records.append)
        self.probes: list[Probe] = []
        self._numbers = count(1)

    def start(self, probe: Probe) -> Probe:
        probe.name = f"{probe.role}-{next(self._numbers)}"
        self.recorder.add(Reader(probe.name, probe.role, probe.case, list(probe.faults)))
        probe.task = asyncio.create_task(self._read(probe))
        self.probes.append(probe)
        return probe

    async def _read(self, probe: Probe) -> None:
        await self.target.when_not_busy()
        probe.heard = monotonic()
        # A witness that reconnected would be no witness.
        uncut = probe.role != "reader"
        async with self.target.endpoint(self.recorder, probe.name, probe.faults) as endpoint:
            retries = Retries(first_wait=0.02, reconnects=not uncut)
            probe.follower = Follower(
                endpoint, probe.surface, probe.subscription, probe.opening, retries
            )
            try:
                async with aclosing(probe.follower.events()) as events:
                    async for event in events:
                        probe.events.append(event)
                        probe.heard = monotonic()
                        if probe.goal(probe):
                            return
                self.settle(probe)
            except (StreamError, LimitError) as error:
                probe.failure = str(error)

    def settle(self, probe: Probe) -> None:
        self.recorder.add(Settled(probe.name, self.recorder.now()))

    async def listen(self, probe: Probe, patience: float, settles: bool = False) -> bool:
        """Runs a reader until it is done, or silent for so long. False if it had to be stopped."""
        self.start(probe)
        try:
            # Counted in turns of the loop, so that a pause of ours is not the server's silence.
            left = patience
            while not probe.task.done() and left > 0:
                heard = probe.heard
                await asyncio.wait([probe.task], timeout=_TURN)
                spent = _TURN if probe.connected else _TURN / _SLOW_TO_ANSWER
                left = left - spent if probe.heard == heard else patience
            done = probe.task.done()
            if not done and settles and probe.connected:
                self.settle(probe)
            return done
        finally:
            await probe.stop()

    async def dismiss(self) -> None:
        for probe in self.probes:
            probe.task.cancel()
        for probe in self.probes:
            await probe.stop()
