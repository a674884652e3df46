"""Gates a LangGraph server: which of its APIs it has, its assistants, and the runs to try."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from difflib import get_close_matches
from typing import Any
from urllib.parse import quote
from uuid import uuid4

import aiohttp
from msgspec.structs import replace

from stream_harness.engine import clock
from stream_harness.engine.server.protocol import RunPlan, ServerSupport, disconnect_plans
from stream_harness.engine.target import DEFAULT_RUNS, Target
from stream_harness.model.errors import TargetError, UsageError, unknown
from stream_harness.model.jsonvalue import as_list, as_object, dump, parse_object
from stream_harness.model.scenario import Job
from stream_harness.model.trace import Request
from stream_harness.peers.embedded.golden import golden_folder
from stream_harness.peers.json_api import Refused
from stream_harness.protocols.base import Event, Profile, Surface
from stream_harness.protocols.langgraph.conversations import (
    SUBGRAPHS,
    EventsConversation,
    RecordedRunsConversation,
    RunsConversation,
)
from stream_harness.protocols.langgraph.embedded.scripts import golden_names
from stream_harness.protocols.langgraph.embedded.threads import EmbeddedThreads
from stream_harness.protocols.langgraph.events import (
    CHANNELS,
    EVENTS,
    WEBSOCKET,
    EventStream,
    channel_of,
)
from stream_harness.protocols.langgraph.runs import RUNS
from stream_harness.protocols.langgraph.target_threads import DEFAULT_INPUT

_HANDSHAKE_SECONDS = 30
_NO_ENDPOINT = "the server has no such endpoint"
_CHANNEL = "channel:"
_TRAITS = {
    "succeeded": "a run that succeeds: none did, so check the input and the server's own log",
    "nested": "subgraphs and namespaces: no run had one",
    "paused": "interrupts: no run paused",
    "failed": "failures: no run failed",
    "long": "races at a reconnect: no run streamed long enough to make one likely",
}


class LangGraphServer(ServerSupport):
    remote_runs = DEFAULT_RUNS

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        # Why each of the APIs that it lacks cannot be tried.
        self._absent: dict[str, str] = {}

    async def detect(self) -> list[str]:
        if await self._assistants() is None:
            return []
        return await self._spoken()

    async def _assistants(self) -> list[dict[str, Any]] | None:
        """None for a server of another kind."""
        try:
            found = await self.target.api.call("POST", "/assistants/search", {"limit": 100})
        except Refused as refusal:
            # A server may let its users run assistants that it does not let them list.
            if refusal.status == 403 and await self._has_threads():
                return []
            raise
        return list(map(as_object, found)) if isinstance(found, list) else None

    async def _has_threads(self) -> bool:
        """Whether it knows who we are, and looks a thread up for us."""
        try:
            await self.target.api.call("GET", f"/threads/{uuid4()}")
        except Refused as refusal:
            return refusal.status == 404
        return False

    async def _spoken(self) -> list[str]:
        if not await self._has_route(_events_of_no_thread()):
            self._absent[f"{EVENTS.name} and {WEBSOCKET.name}"] = _NO_ENDPOINT
            return [RUNS.name]
        try:
            async with (
                clock.timeout(_HANDSHAKE_SECONDS),
                self.target.session.ws_connect(
                    self.target.api.endpoint.url + _events_of_no_thread(),
                    headers=self.target.headers,
                ) as socket,
            ):
                if await _subscribes_before_a_run(socket):
                    return [EVENTS.name, WEBSOCKET.name, RUNS.name]
                self._absent[WEBSOCKET.name] = (
                    "the server confirms no subscription before a run, so there can be no witness"
                )
        except aiohttp.ClientError:
            self._absent[WEBSOCKET.name] = _NO_ENDPOINT
        except TimeoutError:
            self._absent[WEBSOCKET.name] = f"it did not answer within {_HANDSHAKE_SECONDS} s"
        return [EVENTS.name, RUNS.name]

    async def _has_route(self, path: str) -> bool:
        """A subscription to no channel makes nothing, whether it is refused or stays silent."""
        request = Request(
            0, 0, "POST", path, {"content-type": "application/json"}, '{"channels":[]}'
        )
        try:
            await self.target.api.send(request, reads_body=False)
        except Refused as refusal:
            # A 404 may be about the thread, which does not exist.
            is_about_thread = "thread" in refusal.detail.lower().replace(path.lower(), "")
            return refusal.status in (400, 422) or (refusal.status == 404 and is_about_thread)
        return True

    async def check(self, profiles: Sequence[Profile], jobs: list[Job]) -> list[Job]:
        target = self.target
        if target.embedded:
            return self._embedded_jobs(jobs)
        if target.settings.profile:
            spoken = await self.detect()
            for profile in profiles:
                if profile.name not in spoken:
                    speaks = ", ".join(spoken) or "none of LangGraph's APIs"
                    raise TargetError(f"the target does not speak {profile.name}; it has {speaks}")
        if not target.is_local and any(not job.assistant or job.input is None for job in jobs):
            raise UsageError(
                "a remote assistant is run only when you say which and with what: "
                "give --assistant and --input, or a --workload with both for each run"
            )
        graphs = sorted({str(each.get("graph_id")) for each in await self._assistants() or ()})
        for job in jobs:
            await self._check_name(job.assistant, graphs)
        return [_filled(job, job.assistant or _usual_graph(graphs)) for job in jobs]

    def _embedded_jobs(self, jobs: list[Job]) -> list[Job]:
        assert self.target.embedded
        if not any(job.assistant for job in jobs):
            return [
                Job(name, DEFAULT_INPUT, True, name, str(golden_folder() / f"{name}.jsonl"))
                for name in golden_names()
            ]
        names = self.target.embedded.shared(EmbeddedThreads).assistants
        for job in jobs:
            if job.assistant not in names:
                raise UsageError(unknown("assistant", job.assistant, names))
        return jobs

    async def _check_name(self, name: str, graphs: list[str]) -> None:
        """An assistant need not be listed, so only a likely misspelling is refused."""
        if name in graphs or not get_close_matches(name, graphs):
            return
        with suppress(Refused):
            search = {"graph_id": name}
            if as_list(await self.target.api.call("POST", "/assistants/search", search)):
                return
        with suppress(Refused):
            if await self.target.api.call("GET", f"/assistants/{quote(name, safe='')}"):
                return
        raise UsageError(unknown("assistant", name, graphs))

    async def version(self) -> str:
        with suppress(TargetError):
            return str(as_object(await self.target.api.call("GET", "/info")).get("version", ""))
        return ""

    def plans(self, profiles: Sequence[Profile], jobs: Sequence[Job]) -> list[RunPlan]:
        events = [profile.surfaces[0] for profile in profiles if profile is not RUNS]
        return [
            *(_event_plans(events, jobs) if events else ()),
            *(_run_plans(jobs) if RUNS in profiles else ()),
        ]

    def plans_to_record(self, profiles: Sequence[Profile], job: Job) -> list[RunPlan]:
        events = [profile.surfaces[0] for profile in profiles if profile is not RUNS]
        plans = [RunPlan(EventsConversation, events[:1], "watch", job)] if events else []
        for label in ("", SUBGRAPHS) if RUNS in profiles else ():
            plans.append(RunPlan(RecordedRunsConversation, RUNS.surfaces[:1], "watch", job, label))
        return plans

    def describe(self, plan: RunPlan, job: Job) -> str:
        return f"{job.assistant}, with input {dump(job.input)}"

    def traits(self, surface: Surface, events: Sequence[Event]) -> set[str]:
        traits = set()
        if any(event.scope and event.kind in ("values", "lifecycle") for event in events):
            traits.add("nested")
        if isinstance(surface, EventStream):
            traits.update(_CHANNEL + channel_of(event) for event in events)
        return traits

    def gaps(self, traits: set[str]) -> list[str]:
        gaps = [f"{name}: {reason}" for name, reason in self._absent.items()]
        gaps += [text for trait, text in _TRAITS.items() if trait not in traits]
        channels = {trait.removeprefix(_CHANNEL) for trait in traits if trait.startswith(_CHANNEL)}
        silent = [name for name in CHANNELS if name not in channels]
        if not any(channel.startswith("custom:") for channel in channels):
            silent.append("custom:<name>")
        if channels and silent:
            gaps.append(f"channels that no run sent anything on: {', '.join(silent)}")
        return gaps


def _events_of_no_thread() -> str:
    return f"/threads/{uuid4()}/stream/events"


async def _subscribes_before_a_run(socket: aiohttp.ClientWebSocketResponse) -> bool:
    """A second command, which is refused at once, shows a server that is not merely slow."""
    for id, method in enumerate(("subscription.subscribe", "subscription.reconnect"), 1):
        await socket.send_json({"id": id, "method": method, "params": {"channels": ["values"]}})
    first = await socket.receive()
    if first.type is not aiohttp.WSMsgType.TEXT or parse_object(first.data).get("id") != 2:
        return True
    with suppress(TimeoutError):
        async with clock.timeout(1):
            return (await socket.receive()).type is aiohttp.WSMsgType.TEXT
    return False


def _usual_graph(graphs: list[str]) -> str:
    if len(graphs) == 1:
        return graphs[0]
    if "agent" in graphs:
        return "agent"
    raise UsageError(f"choose an --assistant: {', '.join(graphs) or 'the target lists none'}")


def _filled(job: Job, assistant: str) -> Job:
    return replace(
        job, assistant=assistant, input=DEFAULT_INPUT if job.input is None else job.input
    )


def _event_plans(surfaces: list[Surface], jobs: Sequence[Job]) -> Iterator[RunPlan]:
    # A thread's history makes these go wrong, which its first run cannot show.
    worth = frozenset({"long", "paused"})
    for job in jobs:
        yield RunPlan(
            EventsConversation, surfaces, "watch", job, has_turns=True, worth_a_second_run=worth
        )
    yield RunPlan(EventsConversation, surfaces[:1], "side-by-side", label="side-by-side")


def _run_plans(jobs: Sequence[Job]) -> Iterator[RunPlan]:
    run, thread, wait = RUNS.surfaces
    for job in jobs:
        yield RunPlan(RunsConversation, [run, thread], "watch", job, has_turns=True)
    yield RunPlan(RunsConversation, [wait], "wait", jobs[0])
    yield RunPlan(RunsConversation, [run], "cancel", jobs[0], "cancel")
    plain = RunPlan(RunsConversation, [run], "side-by-side", label="side-by-side")
    yield from disconnect_plans(plain, "continue")
    yield from disconnect_plans(plain, "stop")
    yield plain
    for job in jobs:
        yield RunPlan(RunsConversation, [run], "watch", job, SUBGRAPHS, has_turns=True)
