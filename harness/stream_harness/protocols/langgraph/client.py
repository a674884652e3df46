"""The calls of LangGraph's SDKs, and what the reference client does for each."""

import asyncio
from collections.abc import Mapping
from typing import Any

from stream_harness.model.growth import Growth
from stream_harness.model.jsonvalue import dump, parse_object
from stream_harness.model.scenario import Job, StreamEvent
from stream_harness.model.trace import Request
from stream_harness.peers.embedded.playback import until_played
from stream_harness.peers.embedded.service import Service, encoded
from stream_harness.peers.embedded.styles import CRLF
from stream_harness.peers.reference.follower import Endpoint
from stream_harness.protocols.base import Event, Subscription
from stream_harness.protocols.calls import Arguments, ClientCall, ClientCase
from stream_harness.protocols.clients import ClientSide, Opening
from stream_harness.protocols.langgraph.api import LangGraphApi, run_request
from stream_harness.protocols.langgraph.embedded.scripts import DEFAULT_ASSISTANT, golden_names
from stream_harness.protocols.langgraph.embedded.threads import EmbeddedThreads, Thread
from stream_harness.protocols.langgraph.growing import stream_for
from stream_harness.protocols.langgraph.replay import LangGraphReplay
from stream_harness.protocols.langgraph.staging import THREAD_STREAM, needs_a_run, prepare
from stream_harness.protocols.langgraph.writer import WRITER
from stream_harness.protocols.staging import Staging

# Each view's golden trace, and the channel whose connection its faults are aimed at.
_VIEWS = {
    "events": ("agent", "messages"),
    "subscribe": ("agent", "messages"),
    "messages": ("agent", "messages"),
    "messages-drained": ("agent", "messages"),
    "values": ("tools", "values"),
    "output": ("agent", "lifecycle"),
    "tool_calls": ("tools", "tools"),
    "subgraphs": ("nested", "messages"),
    "subagents": ("subagents", "messages"),
    "interrupts": ("approval", "input"),
    "extensions:progress": ("custom", "custom:progress"),
}
_RAW_VIEWS = (("events",), ("subscribe",))


class _LangGraphClient(ClientSide):
    writer = WRITER
    replay = LangGraphReplay()

    def samples(self) -> list[str]:
        return golden_names()

    def grown(self, call: ClientCall, growth: Growth) -> list[StreamEvent] | None:
        if call.name == "runs.cancel":
            return None
        return stream_for(call.views[0] if call.views else call.view, growth.pieces())

    async def prepare(self, case: ClientCase, arguments: Arguments, staging: Staging) -> Arguments:
        prepared = await prepare(case, arguments, staging)
        return prepared | staging.keep_plain(prepared["thread"], case, CRLF)

    def needs_a_run(self, case: ClientCase) -> bool:
        return needs_a_run(case)

    def describe_run(self, call: ClientCall, job: Job) -> str:
        return f"{job.assistant} with input {dump(job.input)}"

    def reference_abilities(self, call: ClientCall) -> tuple[str, ...]:
        return ("reconnect", "timeout", "last-event-id", "speed")

    def witness_source(self, call: ClientCall, arguments: Mapping[str, Any]) -> str:
        thread = f"/threads/{arguments['thread']}"
        if call.surface.stays_open:
            return thread
        return f"{thread}/runs/{arguments.get('run', 'unknown')}"

    async def _played_thread(self, arguments: Mapping[str, Any], service: Service) -> Thread:
        thread = service.shared(EmbeddedThreads).thread(arguments["thread"])
        await until_played(thread.tasks, thread.timer)
        return thread


class EventsClient(_LangGraphClient):
    """`threads.stream`, with one call for each view of it."""

    def calls(self) -> list[ClientCall]:
        return [self._reading(view) for view in _VIEWS]

    def call_named(self, api: str) -> ClientCall | None:
        views = api.removeprefix(f"{THREAD_STREAM}.").split("+")
        is_known = all(view in _VIEWS or view.startswith("extensions:") for view in views)
        return self._reading(*views) if is_known and api.startswith(THREAD_STREAM) else None

    def _reading(self, *views: str) -> ClientCall:
        extension = ("custom", views[0].replace("extensions", "custom"))
        stream, channel = _VIEWS.get(views[0], extension)
        return ClientCall(
            THREAD_STREAM,
            self.profile.surfaces[0],
            views=views,
            group="streams" if views in _RAW_VIEWS else "projections",
            default_stream=stream,
            channel=channel,
            suits_any_job=stream == DEFAULT_ASSISTANT or views == ("values",),
            takes_generated_streams=stream == DEFAULT_ASSISTANT,
        )

    def could_start_run(self, request: Request) -> bool:
        return parse_object(request.body).get("method") == "run.start"

    def shared_run(self, call: ClientCall) -> str:
        return "the calls that join a thread"

    async def open(self, call: ClientCall, arguments: Arguments, endpoint: Endpoint) -> Opening:
        thread = arguments["thread"]
        if "input" in arguments:
            await LangGraphApi(endpoint).command(
                thread, "run.start", assistant_id=arguments["assistant"], input=arguments["input"]
            )
            await asyncio.sleep(arguments.get("delay", 0))
        return Opening(Subscription(f"/threads/{thread}"))

    async def respond(self, events: list[Event], arguments: Arguments, endpoint: Endpoint) -> None:
        if asked := next((event for event in events if event.kind == "input.requested"), None):
            await LangGraphApi(endpoint).command(
                arguments["thread"],
                "input.respond",
                interrupt_id=parse_object(asked.content).get("interrupt_id"),
                namespace=asked.scope,
                response=arguments["respond"],
            )

    async def played(
        self, call: ClientCall, arguments: Mapping[str, Any], service: Service
    ) -> list[bytes]:
        events = (await self._played_thread(arguments, service)).events.events
        if call.surface.transport == "websocket":
            return [event.data for event in events]
        return [encoded(call.surface, events)]


class RunsClient(_LangGraphClient):
    swept_call = "runs.stream"

    def calls(self) -> list[ClientCall]:
        run_stream, thread_stream, wait = self.profile.surfaces
        surfaces = {
            "runs.stream": run_stream,
            "runs.join_stream": run_stream,
            "threads.join_stream": thread_stream,
            "runs.wait": wait,
            "runs.join": wait,
            "runs.cancel": wait,
        }
        return [
            ClientCall(
                name,
                surface,
                view="result" if surface is wait else "parts",
                group="results" if surface is wait else "streams",
                default_stream=DEFAULT_ASSISTANT,
                takes_generated_streams=True,
            )
            for name, surface in surfaces.items()
        ]

    def shared_run(self, call: ClientCall) -> str:
        return "the calls that join a run"

    async def open(self, call: ClientCall, arguments: Arguments, endpoint: Endpoint) -> Opening:
        thread = f"/threads/{arguments['thread']}" if arguments.get("thread") else ""
        run, cursor = f"{thread}/runs/{arguments.get('run')}", arguments.get("last_event_id")
        match call.name:
            case "runs.join_stream":
                wanted = call.surface.view("parts", arguments).filter
                return Opening(Subscription(run, wanted, cursor))
            case "threads.join_stream":
                return Opening(Subscription(thread, cursor=cursor))
            case "runs.join":
                return Opening(Subscription(run))
            case "runs.cancel":
                return Opening(Subscription(run), Request(0, 0, "POST", f"{run}/cancel?wait=true"))
        body = {"assistant_id": arguments["assistant"], "input": arguments["input"]}
        if call.name == "runs.wait":
            return Opening(request=run_request(arguments["thread"], "/wait", **body))
        body |= {
            "stream_mode": arguments["stream_mode"],
            "stream_subgraphs": arguments["subgraphs"],
            "stream_resumable": arguments["resumable"],
        }
        return Opening(request=run_request(arguments["thread"], "/stream", **body))

    async def played(
        self, call: ClientCall, arguments: Mapping[str, Any], service: Service
    ) -> list[bytes]:
        thread = await self._played_thread(arguments, service)
        if call.name == "threads.join_stream":
            return [encoded(call.surface, thread.parts.events)]
        if (run := next(iter(thread.runs.values()), None)) is None:
            return []
        is_result = call.group == "results"
        return [thread.result(run) if is_result else encoded(call.surface, run.log.events)]
