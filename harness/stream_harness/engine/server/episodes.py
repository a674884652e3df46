"""One thread's life on the target: its runs, and the streams that are watched meanwhile."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any

from stream_harness.engine.selection import as_word
from stream_harness.engine.server.readers import Probe, ReaderPool, until
from stream_harness.engine.server.watch import ASPECTS, Schedules, Watch
from stream_harness.engine.target import Target
from stream_harness.model.errors import TargetError
from stream_harness.model.jsonvalue import as_list, as_object, dump, parse_object
from stream_harness.model.scenario import Job
from stream_harness.model.trace import Reader, Request
from stream_harness.protocols.base import Event, Subscription, Surface
from stream_harness.protocols.langgraph.api import LangGraphApi, run_request
from stream_harness.protocols.langgraph.runs import RUNS
from stream_harness.protocols.langgraph.target_threads import TargetThreads

_RUN_STREAM, _THREAD_STREAM, _WAIT = RUNS.surfaces
_MOST_ANSWERS = 3
_LONG_RUN_EVENTS = 60
_FEED_SECONDS = 3
_FEED_EVENTS = 300


@dataclass
class Stage:
    """What the episodes of one gate share."""

    target: Target
    selected: Callable[[str], bool]
    late_slots: asyncio.Semaphore
    # Asked before a thread's second run, with what its first one showed.
    grants_second_run: Callable[["Episode"], bool] = lambda episode: False
    # Scenarios and generated schedules for a surface, as (title, faults).
    schedules: Callable[["Episode", Surface], Schedules] = lambda episode, surface: ()
    # Whether every schedule is there to hunt races, which takes a second run and rejoiners.
    hunts: bool = False
    # Whether the gate's own cases run beside the schedules.
    builtin: bool = True
    deadline: float = inf
    resumable: bool = True


class Episode:
    """`label` sets this episode's cases apart from the job's others in the same profile."""

    family = ""
    watcher = Watch
    aspects: Sequence[str] = (*ASPECTS, "second-run")

    def __init__(
        self, stage: Stage, job: Job, surfaces: Sequence[Surface], label: str = ""
    ) -> None:
        self.stage, self.target, self.job, self.surfaces = stage, stage.target, job, surfaces
        self.label = label
        self.audience = ReaderPool(stage.target)
        self.watches: list[Watch] = []
        self.traits: set[str] = set()
        self.skipped: dict[str, str] = {}
        self.idles = False
        self._scheduled: dict[Surface, Schedules] = {}
        self.thread = ""
        self.runs = 0

    def prefix(self, profile: str) -> str:
        return "/".join(filter(None, (profile, as_word(self.job.name), self.label)))

    def aspects_of(self, surface: Surface) -> list[str]:
        idles = self.idles and surface.stays_open and surface.transport == "sse"
        return [one for one in self.aspects if surface.has_channels or one != "filter"] + [
            "idle"
        ] * idles

    def _own_aspects(self, surface: Surface) -> list[str]:
        return self.aspects_of(surface) if self.stage.builtin else []

    def case_names(self) -> list[str]:
        names = [
            f"{self.prefix(s.profile)}/{one}" for s in self.surfaces for one in self._own_aspects(s)
        ]
        names += [name for surface in self.surfaces for name, _ in self._schedules(surface)]
        return list(dict.fromkeys(names))

    def describe(self) -> str:
        """The runs that it would start."""
        names = [name for name in self.case_names() if self.stage.selected(name)]
        text = f"{self.job.assistant} for {names[0]}, with input {dump(self.job.input)}"
        if self.job.respond is not None and isinstance(self, ThreadEpisode):
            text += f"; then {dump(self.job.respond)} as the answer to an interrupt"
        return text + "; then a second run" * any(name.endswith("/second-run") for name in names)

    def _schedules(self, surface: Surface) -> Schedules:
        if surface not in self._scheduled:
            prefix, offered = self.prefix(surface.profile), self.stage.schedules(self, surface)
            self._scheduled[surface] = [(f"{prefix}/{title}", faults) for title, faults in offered]
        return [one for one in self._scheduled[surface] if self.stage.selected(one[0])]

    def watch(self, surface: Surface, source: str) -> Watch:
        prefix = self.prefix(surface.profile)

        def case(aspect: str) -> str | None:
            if self.stage.hunts and aspect in ("resume-during-run", "second-run"):
                return next((name for name, _ in self._schedules(surface)), None)
            name = f"{prefix}/{aspect}"
            return (
                name if aspect in self._own_aspects(surface) and self.stage.selected(name) else None
            )

        own = (
            n for n in self.case_names() if n.startswith(surface.profile) and self.stage.selected(n)
        )
        self.watches.append(self.watcher(self.audience, surface, source, case, next(own, prefix)))
        return self.watches[-1]

    async def perform(self) -> None:
        self.audience.recorder.add(Reader("observer", "observer"))
        try:
            async with self.target.endpoint(self.audience.recorder, "observer") as endpoint:
                await self.play(LangGraphApi(endpoint))
        finally:
            for watch in self.watches:
                await watch.stop_rejoining()
            await self.audience.dismiss()

    async def play(self, api: LangGraphApi) -> None:
        raise NotImplementedError

    async def attach(self, watch: Watch, opening: Request | None = None) -> None:
        await watch.attach(opening)
        if watch.witness.failure and not watch.witness.events:
            raise TargetError(
                f"the {watch.surface.name} stream did not open: {watch.witness.failure}"
            )

    async def wind_up(self, watches: Sequence[Watch]) -> None:
        slots = self.stage.late_slots
        looks = [
            watch.look_back(slots, self._schedules(watch.surface), self.stage.deadline)
            for watch in watches
        ]
        idles = [w.idle(case) for w in watches if (case := w.cases("idle"))]
        await asyncio.gather(*looks, *idles)
        await asyncio.gather(*(watch.close() for watch in watches))

    def live_schedules(self, watch: Watch) -> Schedules:
        """A run has room for two. Every schedule is also tried on the replay."""
        return self._schedules(watch.surface)[:2]


class ThreadEpisode(Episode):
    """A run, the answers to its interrupts, and then a second run."""

    paused_for: Sequence[Any] = ()

    async def play(self, api: LangGraphApi) -> None:
        self.thread = await self.target.shared(TargetThreads).create()
        lasting = [self.watch(s, f"/threads/{self.thread}") for s in self.surfaces if s.stays_open]
        await asyncio.gather(*map(self.attach, lasting))
        state = await self._run(api, lasting, "resume-during-run", answering=False)
        for _ in range(_MOST_ANSWERS):
            if not _interrupts(state) or self.job.respond is None or not self.target.take_run():
                break
            state = await self._run(api, lasting, "resume-during-run", answering=True)
        if any(watch.cases("second-run") for watch in self.watches):
            # On a paused thread, the server would take a new input for the answer.
            if state.get("next") or _interrupts(state):
                self.skipped["second-run"] = "the first run left the thread paused or failed"
            elif self.stage.grants_second_run(self):
                await self._run(api, lasting, "second-run", answering=False)
            else:
                self.skipped["second-run"] = "over --max-runs"
        await self.wind_up(lasting)

    async def _run(
        self, api: LangGraphApi, lasting: list[Watch], aspect: str, answering: bool
    ) -> dict[str, Any]:
        self.runs += 1
        for watch in lasting:
            watch.begin_run(aspect, self.live_schedules(watch))
        own = await self.start(api, answering)
        for watch in own:
            watch.begin_run(aspect, self.live_schedules(watch))
        status = await self.target.shared(TargetThreads).finish_of_run(self.thread, self.runs, api)
        await asyncio.gather(*(watch.end_run(self.runs) for watch in lasting + own))
        state = await api.state(self.thread)
        self.paused_for = [as_object(one).get("id") for one in _interrupts(state)]
        events = (own + lasting)[0].witness.events
        self.traits |= _traits(events, status, state)
        await self.wind_up(own)
        return state

    async def start(self, api: LangGraphApi, answering: bool) -> list[Watch]:
        """Starts a run, and returns the watches of the streams that only this run has."""
        raise NotImplementedError


def _interrupts(state: dict[str, Any]) -> list[Any]:
    of_tasks = (
        one
        for task in as_list(state.get("tasks"))
        for one in as_list(as_object(task).get("interrupts"))
    )
    return as_list(state.get("interrupts")) or list(of_tasks)


def _traits(events: list[Event], status: str, state: dict[str, Any]) -> set[str]:
    nested = any(event.scope and event.kind in ("values", "lifecycle") for event in events)
    shown = {
        "long": len(events) >= _LONG_RUN_EVENTS,
        "succeeded": status == "success",
        "failed": status in ("error", "timeout"),
        "interrupted": bool(_interrupts(state)),
        "nested": nested,
    }
    return {trait for trait, present in shown.items() if present}


class EventsEpisode(ThreadEpisode):
    family = "events"

    async def start(self, api: LangGraphApi, answering: bool) -> list[Watch]:
        if not answering:
            await api.command(
                self.thread, "run.start", assistant_id=self.job.assistant, input=self.job.input
            )
            return []
        events = self.watches[0].witness.events
        beginnings = (
            at for at, e in enumerate(events) if e.kind == "lifecycle" and b'"running"' in e.content
        )
        begun = max(beginnings, default=0)
        answers = [
            {
                "interrupt_id": parse_object(event.content).get("interrupt_id"),
                "namespace": event.scope,
                "response": self.job.respond,
            }
            for event in events[begun:]
            if event.kind == "input.requested"
        ]
        answers = list({answer["interrupt_id"]: answer for answer in answers}.values())
        if not answers:
            raise TargetError("the run paused, but no input.requested event said what for")
        params = answers[0] if len(answers) == 1 else {"responses": answers}
        await api.command(self.thread, "input.respond", **params)
        return []


class RunsEpisode(ThreadEpisode):
    family = "runs"

    async def start(self, api: LangGraphApi, answering: bool) -> list[Watch]:
        several, answer = len(self.paused_for) > 1, self.job.respond
        resume = dict.fromkeys(self.paused_for, answer) if several else answer
        said = {"command": {"resume": resume}} if answering else {"input": self.job.input}
        opening = run_request(
            self.thread,
            "/stream",
            assistant_id=self.job.assistant,
            stream_subgraphs=self.label == "subgraphs",
            stream_resumable=self.stage.resumable,
            **said,
        )
        watch = self.watch(_RUN_STREAM, "")
        await self.attach(watch, opening)
        return [watch]


class WaitEpisode(Episode):
    """A call that waits for a run is cut, and rejoined at its Location."""

    family = "runs"
    aspects = ("wait",)

    async def play(self, api: LangGraphApi) -> None:
        self.thread = await self.target.shared(TargetThreads).create()
        [case] = self.case_names()
        opening = run_request(
            self.thread, "/wait", assistant_id=self.job.assistant, input=self.job.input
        )
        cut = [{"fault": "cut", "at": "body"}]
        caller = self.audience.start(
            Probe(_WAIT, Subscription(""), case, faults=cut, opening=opening)
        )
        await until(lambda: caller.connected, 30)
        if caller.failure or not caller.follower:
            raise TargetError(f"runs/wait failed: {caller.failure}")
        joiner = self.audience.start(Probe(_WAIT, caller.follower.subscription, case, "witness"))
        await self.target.shared(TargetThreads).finish_of_run(self.thread, 1, api)
        await until(lambda: caller.task.done() and joiner.task.done(), 10)
        await api.state(self.thread)


class CancelEpisode(Episode):
    """A run is cancelled under its readers, who must all be told the same."""

    family = "runs"
    aspects = ("uncut", "resume-after-run")

    async def play(self, api: LangGraphApi) -> None:
        self.thread = await self.target.shared(TargetThreads).create()
        opening = run_request(
            self.thread, "/stream", assistant_id=self.job.assistant, input=self.job.input
        )
        watch = self.watch(_RUN_STREAM, "")
        await self.attach(watch, opening)
        await until(lambda: len(watch.witness.events) > 2 or watch.witness.task.done(), 30)
        cancel = Request(0, 0, "POST", f"{watch.source}/cancel?wait=true")
        caller = Probe(_WAIT, Subscription(watch.source), watch.base, opening=cancel)
        await self.audience.listen(caller, 30)
        await self.target.shared(TargetThreads).finish_of_run(self.thread, 1, api)
        await watch.end_run(1)
        await self.wind_up([watch])


class FeedEpisode(Episode):
    """A stream that has a URL of its own. It may never end, so it is watched for a while."""

    family = "feed"
    aspects = ASPECTS

    async def source(self) -> str:
        if not self.target.embedded:
            return "/"
        self.thread = await self.target.shared(TargetThreads).create()
        return f"/sse/{self.job.assistant}?stream={self.thread}"

    async def play(self, api: LangGraphApi) -> None:
        [surface] = self.surfaces
        watch = self.watch(surface, await self.source())
        await self.attach(watch)
        witness = watch.witness
        watch.begin_run("resume-during-run", self.live_schedules(watch))
        await until(
            lambda: witness.task.done() or len(witness.events) >= _FEED_EVENTS, _FEED_SECONDS
        )
        # A slow feed gets longer, to show at least one event to resume from and two to follow.
        await until(lambda: witness.task.done() or len(witness.events) >= 3, 22)
        await watch.stop_rejoining()
        for probe in (witness, *watch.live):
            await probe.stop()
        await watch.look_back(self.stage.late_slots, self._schedules(surface))
