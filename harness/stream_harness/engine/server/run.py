"""One plan, carried out on the target: its conversations, their readers, and one trace."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from math import inf

from stream_harness.engine import clock
from stream_harness.engine.deploy.outage import Outage
from stream_harness.engine.selection import Select, as_word, everything
from stream_harness.engine.server.cases import (
    DURING_RUN,
    SECOND_RUN,
    NotCovered,
    ReaderFaults,
    ServerCase,
)
from stream_harness.engine.server.history import RunHistory
from stream_harness.engine.server.late import LateReaders
from stream_harness.engine.server.live import LiveReaders
from stream_harness.engine.server.protocol import (
    Conversation,
    RunPlan,
    ServerSupport,
    StreamAddress,
)
from stream_harness.engine.server.readers import Probe, ReaderPool
from stream_harness.engine.server.watch import Watch
from stream_harness.engine.target import Target, needs_credentials
from stream_harness.model.errors import TargetError, UsageError
from stream_harness.model.scenario import Job
from stream_harness.model.trace import Reader, Record
from stream_harness.peers.json_api import JsonApi
from stream_harness.protocols.base import Surface
from stream_harness.rules.judge import Judge

_NO_SUCH_ENDPOINT = (404, 405, 501)
_DOCUMENTS = ("text/html", "application/json")
# How a server says that it takes no more runs for now.
_BUSY = (409, 423, 429)

Schedules = Callable[["ServerRun", Surface], Sequence[ReaderFaults]]


@dataclass
class Shared:
    """What the runs of one gate have in common."""

    target: Target
    judge: Judge
    # Scenarios and generated schedules, for each stream.
    schedules: Schedules = lambda run, surface: ()
    only_schedules: bool = False
    # Whether schedules get the rejoiners and second runs that the gate's own cases would have.
    hunts_races: bool = False
    selected: Select = everything
    deadline: float = inf
    late_slots: asyncio.Semaphore = field(default_factory=asyncio.Semaphore)
    history: RunHistory = field(default_factory=RunHistory)
    grants_second_run: Callable[["ServerRun"], bool] = lambda run: False
    # The deploy faults that are being carried out.
    outage: Outage | None = None


@dataclass
class Stream:
    """A stream that is watched, with its readers."""

    watch: Watch
    live: LiveReaders
    late: LateReaders


class ServerRun:
    """`aspects` gives the gate's own cases for each surface. One of `candidates` is its job."""

    def __init__(
        self,
        shared: Shared,
        support: ServerSupport,
        plan: RunPlan,
        aspects: Callable[[Surface], Sequence[str]],
        candidates: Sequence[Job],
    ) -> None:
        self.shared, self.target, self.support = shared, shared.target, support
        self.plan, self.aspects = plan, aspects
        self.candidates, self.job = candidates, candidates[0]
        self.pool = ReaderPool(self.target)
        self.streams: list[Stream] = []
        self.traits: set[str] = set()
        # Why cases were not tried, by aspect. The key "" is for all of them.
        self.not_covered: dict[str, str] = {}
        self.missing_endpoints: list[Surface] = []
        self.failure = ""
        # Runs that the budget has counted already.
        self.prepaid = 0
        # The one rule that judges it, if its trace holds only copies of streams of other runs.
        self.only_rule = ""
        self._scheduled: dict[Surface, Sequence[ReaderFaults]] = {}

    def case(self, surface: Surface, aspect: str) -> ServerCase:
        job = as_word(self.plan.job.name) if self.plan.job else ""
        return ServerCase(surface.profile, job, self.plan.label, aspect)

    def cases_of(self, surface: Surface) -> list[ServerCase]:
        """The selected cases that read this surface."""
        has_own = self.plan.faults or not self.shared.only_schedules
        own = self.aspects(surface) if has_own else ()
        aspects = dict.fromkeys([*own, *(each.aspect for each in self.schedules(surface))])
        cases = (self.case(surface, aspect) for aspect in aspects)
        return [case for case in cases if self.shared.selected(case.name)]

    @property
    def cases(self) -> list[ServerCase]:
        every = (case for surface in self.plan.surfaces for case in self.cases_of(surface))
        return list(dict.fromkeys(every))

    def schedules(self, surface: Surface) -> list[ReaderFaults]:
        if surface not in self._scheduled:
            self._scheduled[surface] = self.shared.schedules(self, surface)
        offered = self._scheduled[surface]
        aspects = {schedule.aspect for schedule in offered}
        chosen = {
            aspect for aspect in aspects if self.shared.selected(self.case(surface, aspect).name)
        }
        return [schedule for schedule in offered if schedule.aspect in chosen]

    def _case_name(self, cases: dict[str, ServerCase], aspect: str) -> str | None:
        if self.shared.hunts_races and aspect in (DURING_RUN, SECOND_RUN):
            return next((case.name for case in cases.values()), None)
        return cases[aspect].name if aspect in cases else None

    @asynccontextmanager
    async def conversation(self, replica: int = 1) -> AsyncIterator[Conversation]:
        """A new conversation about the job. Its readers are stopped at the end."""
        if not self.pool.records:
            self.pool.recorder.add(Reader("observer", "observer", replica=replica))
        try:
            async with self.target.endpoint(
                self.pool.recorder, "observer", replica=replica
            ) as endpoint:
                yield self.plan.conversation(self.target, JsonApi(endpoint), self.plan, self.job)
        finally:
            for stream in self.streams:
                await stream.live.stop_rejoining()
            await self.pool.dismiss()

    def take_run(self) -> bool:
        """Counts a run that is about to start, if the budget has room."""
        if self.prepaid:
            self.prepaid -= 1
            return True
        return self.target.take_run()

    def start_over(self) -> None:
        """Begins a new trace, for another try."""
        self.pool, self.streams = ReaderPool(self.target), []

    async def attach(self, address: StreamAddress) -> Stream:
        """Starts the stream's witness, and the readers that are never cut."""
        cases = {case.aspect: case for case in self.cases_of(address.surface)}
        fallback = next(iter([*cases.values(), *self.cases]), self.case(address.surface, ""))
        case_for = partial(self._case_name, cases)
        watch = Watch(self.pool, self.plan, address, case_for, fallback.name)
        await watch.attach()
        self.check_opened(watch.witness)
        stream = Stream(watch, LiveReaders(watch), LateReaders(watch, self.shared.late_slots))
        self.streams.append(stream)
        await stream.live.attach()
        return stream

    async def attach_lasting(self, conversation: Conversation) -> list[Stream]:
        """Opens the conversation, and attaches to the streams that exist before its runs."""

        async def attach(address: StreamAddress) -> Stream | None:
            try:
                return await self.attach(address)
            except MissingEndpoint:
                self.missing_endpoints.append(address.surface)
                return None

        addresses = await conversation.open()
        wanted = [each for each in addresses if self.cases_of(each.surface) or not self.cases]
        return list(filter(None, await asyncio.gather(*map(attach, wanted))))

    def check_opened(self, probe: Probe) -> None:
        """Raises the fitting error if the server turned this reader away."""
        if probe.events or not probe.failure:
            return
        response, body = self.pool.answer_to(probe)
        status, content_type = response.status, response.headers.get("content-type", "")
        said = f"HTTP {status} {body}".strip() if status >= 400 else probe.failure
        if location := response.headers.get("location", "") if 300 <= status < 400 else "":
            said = f"a redirect to {location.partition('?')[0]}, which is never followed"
        problem = f"the request for a stream in {probe.surface.profile} failed: {said}"
        job_works = self.shared.history.has_succeeded(self.job)
        starts_run = probe.opening is not None and self.plan.purpose != "listen"
        is_optional = self.plan.purpose != "feed" and (job_works or not starts_run)
        if status in _NO_SUCH_ENDPOINT and is_optional:
            raise MissingEndpoint(f"the server has no such endpoint ({problem})")
        if status == 401 and not job_works:
            raise UsageError(needs_credentials(status))
        is_document = status == 200 and content_type.startswith(_DOCUMENTS)
        if (
            starts_run
            and not job_works
            and (location or is_document or status in _NO_SUCH_ENDPOINT)
        ):
            raise UsageError(f"{problem}. Check --target-url, the profile and the job's input")
        if status in _BUSY and job_works:
            raise NotCovered(f"the server takes no further run for now ({problem})")
        raise TargetError(problem)

    async def look_back(self, streams: Sequence[Stream]) -> None:
        """Runs the readers that come after the run, and then closes the streams."""
        work = [stream.live.wait_for_heartbeat() for stream in streams]
        for stream in streams:
            if self.plan.one_reader:
                await stream.live.close()
            work.append(stream.late.run(self.schedules(stream.watch.surface), self.shared.deadline))
        await asyncio.gather(*work)
        await asyncio.gather(*(stream.live.close() for stream in streams))

    def trace(self) -> list[Record]:
        return [*self.pool.records, *clock.pauses(self.pool.recorder)]


class MissingEndpoint(NotCovered):
    """The server lacks an endpoint that others of its kind have."""
