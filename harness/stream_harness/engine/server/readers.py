"""The readers of one server run, each behind a proxy of its own, all writing one trace."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count, cycle
from math import inf

import msgspec

from stream_harness.engine import clock
from stream_harness.engine.target import Target
from stream_harness.model.errors import LimitError
from stream_harness.model.trace import (
    Data,
    FaultSpec,
    Reader,
    Record,
    Request,
    Response,
    Role,
    RunOutcome,
    RunStatus,
    Settled,
)
from stream_harness.peers.reference.follower import Follower, Retries, StreamError
from stream_harness.protocols.base import Event, Subscription, Surface
from stream_harness.rules.server.ending import may_close_early
from stream_harness.rules.wording import shorten

_QUOTED_LENGTH = 2000
# A server gets so many times as long to answer as to send the next event.
_SLOW_TO_ANSWER = 4
# A witness stays so long after its last event, and any reader after a refusal, for what follows.
_LINGER_SECONDS = 1
_NO_RESPONSE = Response(0, 0, 0)
_READER_RETRIES = Retries(first_wait=0.02)
_NO_RETRIES = Retries(reconnects=False)
# Where a server may close for its client to poll, the waits outlast any run.
_POLLING = Retries(limit=14, first_wait=0.05)


@dataclass(eq=False)
class Probe:
    """A reference client that reads until `goal` holds, its stream ends, or it is stopped."""

    surface: Surface
    subscription: Subscription
    case: str
    role: Role = "reader"
    faults: Sequence[FaultSpec] = ()
    opening: Request | None = None
    goal: Callable[["Probe"], bool] = lambda probe: False
    reconnects: bool = True
    # With 0, the pool chooses.
    replica: int = 0
    # The name of the probe whose cursor this one goes on from.
    follows: str = ""
    events: list[Event] = field(default_factory=list, init=False)
    size: int = field(default=0, init=False)
    name: str = field(default="", init=False)
    follower: Follower | None = field(default=None, init=False)
    failure: str = field(default="", init=False)
    # Its silence does not count until it has its turn to connect.
    heard: float = field(default=inf, init=False)
    task: "asyncio.Task[None]" = field(init=False)

    @property
    def done(self) -> bool:
        return self.task.done()

    @property
    def connected(self) -> bool:
        return self.done or bool(self.follower and self.follower.connected.is_set())

    @property
    def silence(self) -> float:
        return max(0, clock.now() - self.heard)

    @property
    def ended(self) -> bool:
        """Whether it has got the event that ends its stream."""
        return bool(self.follower and self.follower.ended)

    @property
    def position(self) -> Subscription:
        """The subscription that would go on from where this reader is."""
        if self.follower is None:
            return self.subscription
        known = self.follower.subscription
        return msgspec.structs.replace(known, cursor=self.follower.cursor, starts_run=False)

    def has_reached(self, event: Event) -> bool:
        """An id can be shared or changed, so either it and the content or the order must agree."""
        if not self.events:
            return False
        latest = self.events[-1]
        if self.surface.cursor_kind == "order":
            return latest.key == event.key or (latest.order or 0) >= (event.order or 0) > 0
        return (latest.key, latest.content) == (event.key, event.content)

    async def stop(self) -> None:
        self.task.cancel()
        await asyncio.wait([self.task])
        if not self.task.cancelled():
            self.task.result()


class ReaderPool:
    def __init__(self, target: Target) -> None:
        self.target = target
        self.records: list[Record] = []
        self.recorder = target.recorder(self.records.append)
        self.probes: list[Probe] = []
        # The bytes of all events read, which the trace holds in memory.
        self.size = 0
        self._numbers = count(1)
        # Runs start on the first replica, so it comes last.
        self._replicas = cycle(range(len(target.fleet.replicas), 0, -1))

    def start(self, probe: Probe) -> Probe:
        probe.name = f"{probe.role}-{next(self._numbers)}"
        if not probe.replica:
            joins = probe.role == "reader" and probe.opening is None
            probe.replica = next(self._replicas) if joins else 1
        self.recorder.add(
            Reader(
                probe.name, probe.role, probe.case, list(probe.faults), probe.replica, probe.follows
            )
        )
        probe.task = asyncio.create_task(self._read(probe))
        self.probes.append(probe)
        return probe

    def _retries_for(self, probe: Probe) -> Retries:
        if not probe.reconnects:
            return _NO_RETRIES
        if probe.role == "reader":
            return _READER_RETRIES
        polls = may_close_early(self.target.profiles[probe.surface.profile])
        # A witness that reconnected would be no witness, unless the protocol demands it.
        return _POLLING if probe.role == "witness" and polls else _NO_RETRIES

    def _credentials_of(self, probe: Probe) -> dict[str, str]:
        if probe.role == "anonymous":
            return {}
        return self.target.other_headers if probe.role == "other-user" else self.target.headers

    async def _read(self, probe: Probe) -> None:
        async with self.target.connection():
            probe.heard = clock.now()
            await self._follow(probe)

    async def _follow(self, probe: Probe) -> None:
        async with self.target.endpoint(
            self.recorder, probe.name, probe.faults, probe.replica
        ) as endpoint:
            endpoint = replace(endpoint, headers=self._credentials_of(probe))
            probe.follower = Follower(
                endpoint, probe.surface, probe.subscription, probe.opening, self._retries_for(probe)
            )
            # Some servers follow an error event with a last one.
            probe.follower.reads_past_failure = True
            probe.follower.reason_timeout = partial(clock.timeout, _LINGER_SECONDS)
            if probe.role == "witness":
                probe.follower.linger = partial(clock.timeout, _LINGER_SECONDS)
            try:
                async with aclosing(probe.follower.events()) as events:
                    async for event in events:
                        self._note(probe, event)
                        if probe.goal(probe):
                            return
                self.settle(probe)
            except (StreamError, LimitError) as error:
                probe.failure = str(error)

    def _note(self, probe: Probe, event: Event) -> None:
        probe.events.append(event)
        probe.heard = clock.now()
        probe.size += len(event.data)
        self.size += len(event.data)

    def settle(self, probe: Probe) -> None:
        """Records that the reader waited until nothing more could be expected."""
        self.recorder.add(Settled(probe.name, self.recorder.now()))

    def note_status(self, probe: Probe, status: RunOutcome) -> None:
        """Records how the run that this reader follows stands."""
        self.recorder.add(RunStatus(probe.name, self.recorder.now(), status))

    def answer_to(self, probe: Probe) -> tuple[Response, str]:
        """The reader's last response, with status 0 if it got none, and the start of its body."""
        conn, response, body = None, _NO_RESPONSE, ""
        for record in self.records:
            if type(record) is Request and record.reader == probe.name:
                conn, response, body = record.conn, _NO_RESPONSE, ""
            elif type(record) is Response and record.conn == conn:
                response = record
            elif type(record) is Data and record.conn == conn:
                body += record.text
        return response, shorten(" ".join(body.split()), _QUOTED_LENGTH)

    async def listen(self, probe: Probe, patience: float, settles: bool = False) -> bool:
        return await self.wait_out(self.start(probe), patience, settles)

    async def wait_out(self, probe: Probe, patience: float, settles: bool = False) -> bool:
        """Waits until a reader is done, or silent for so long. False if it had to be stopped."""
        try:
            while not probe.done:
                limit = patience if probe.connected else patience * _SLOW_TO_ANSWER
                if probe.silence >= limit:
                    if settles and probe.connected:
                        self.settle(probe)
                    return False
                was_connected = probe.connected
                await asyncio.wait([probe.task], timeout=0.1)
                if probe.connected and not was_connected:
                    probe.heard = clock.now()
            return True
        finally:
            await probe.stop()

    async def dismiss(self) -> None:
        for probe in self.probes:
            probe.task.cancel()
        for probe in self.probes:
            await probe.stop()
