"""Sets the server up for one case: its thread, its script, and any run that the client joins."""

import asyncio
from contextlib import AsyncExitStack
from typing import Any

from stream_harness.engine.client.calls import THREAD_STREAM
from stream_harness.engine.client.cases import Case
from stream_harness.engine.target import Target
from stream_harness.model.errors import TargetError, UsageError
from stream_harness.model.scenario import Job
from stream_harness.peers.embedded.declared_routes import base_path
from stream_harness.peers.embedded.plain_routes import LAST_EVENT
from stream_harness.peers.embedded.scripts import written_script
from stream_harness.protocols.langgraph.api import STREAM_MODES
from stream_harness.protocols.langgraph.target_threads import DEFAULT_INPUT, TargetThreads
from stream_harness.protocols.yaml.surface import YamlSurface

_STARTS_ITS_OWN = ("runs.stream", "runs.wait", THREAD_STREAM)
_LIVE_PACE = 0.005


class Staging:
    """With a real target, `job` is what runs there, and calls that only join share one run."""

    def __init__(self, target: Target, job: Job | None) -> None:
        self.target, self.job = target, job
        self._shared: dict[bool, asyncio.Task[dict[str, Any]]] = {}

    def needs_a_run(self, case: Case) -> bool:
        call = case.api_call.offer.call
        joins = call == THREAD_STREAM and case.arguments.get("join")
        return call == "runs.cancel" or (call in _STARTS_ITS_OWN and not joins)

    async def prepare(
        self, case: Case, arguments: dict[str, Any], tidy: AsyncExitStack
    ) -> dict[str, Any]:
        api_call, call = case.api_call, case.api_call.offer.call
        arguments = api_call.arguments | arguments
        if self.job and not self.needs_a_run(case):
            on_events = call == THREAD_STREAM
            if on_events not in self._shared:
                self._shared[on_events] = asyncio.create_task(self._shared_run(on_events))
            return (
                {"last_event_id": api_call.surface.start_cursor}
                | await self._shared[on_events]
                | arguments
            )
        thread = await self.target.shared(TargetThreads).create()
        tidy.push_async_callback(self.target.shared(TargetThreads).delete, thread)
        if isinstance(api_call.surface, YamlSurface):
            sample = case.stream if isinstance(case.stream, str) else api_call.default_stream
            path = base_path(api_call.profile, sample, thread, arguments.get("pace", 0))
            input = api_call.surface.body_for(api_call.surface.description.serve.input or None)
            return {"thread": thread, "path": path, "input": input} | arguments
        assistant, input = self._job_for(case, thread, arguments, tidy)
        if call == "sse":
            names = self.target.embedded.event_names(assistant) if self.target.embedded else []
            pace = f"&pace={input['pace']}" if "pace" in input else ""
            path = f"/sse/{assistant}?stream={thread}{pace}"
            if after := arguments.get("after"):
                arguments["last_event_id"] = str(after)
            return {
                "thread": thread,
                "path": path,
                "events": [*names, LAST_EVENT],
                "stop_at": LAST_EVENT,
            } | arguments
        known: dict[str, Any] = {"thread": thread, "assistant": assistant}
        if call in _STARTS_ITS_OWN and not arguments.get("join"):
            known["input"] = input
            if call == "runs.stream":
                known |= {"stream_mode": STREAM_MODES, "subgraphs": True, "resumable": True}
            return known | arguments
        if call == "runs.cancel" and not self.job:
            input = input | {"pace": 1}
        known |= await self._start(thread, assistant, input, call == THREAD_STREAM)
        if arguments.get("join") == "finished" or arguments.get("after"):
            await self.target.shared(TargetThreads).finish_of_run(thread, 1)
        cursor = api_call.surface.start_cursor
        if arguments.get("after") and self.target.embedded:
            events = self.target.embedded.thread(thread).parts.events
            if arguments["after"] > len(events):
                raise UsageError(f"{case.name}: `after` is past the stream's {len(events)} events")
            cursor = events[arguments["after"] - 1].cursor
        return {"last_event_id": cursor} | known | arguments

    def _job_for(
        self, case: Case, thread: str, arguments: dict[str, Any], tidy: AsyncExitStack
    ) -> tuple[str, Any]:
        if self.job:
            return self.job.assistant, self.job.input
        input = DEFAULT_INPUT | {"pace": arguments.get("pace", 0)}
        if case.api_call.channel and not arguments.keys() & {"delay", "join"}:
            # Otherwise the machine's load would decide whether the client reads live or a replay.
            input |= {
                "await_channel": case.api_call.channel,
                "pace": arguments.get("pace", _LIVE_PACE),
            }
        if isinstance(case.stream, str):
            return case.stream, input
        assert self.target.embedded
        self.target.embedded.written[thread] = written_script(case.stream)
        tidy.callback(self.target.embedded.written.pop, thread)
        return thread, input

    async def _start(
        self, thread: str, assistant: str, input: Any, on_events: bool
    ) -> dict[str, Any]:
        api = self.target.shared(TargetThreads).api
        if on_events:
            await api.command(thread, "run.start", assistant_id=assistant, input=input)
            return {}
        return {
            "run": await api.create_run(
                thread, assistant_id=assistant, input=input, stream_subgraphs=True
            )
        }

    async def _shared_run(self, on_events: bool) -> dict[str, Any]:
        assert self.job
        if not self.target.take_run():
            raise TargetError("over --max-runs")
        thread = await self.target.shared(TargetThreads).create()
        started = await self._start(thread, self.job.assistant, self.job.input, on_events)
        await self.target.shared(TargetThreads).finish_of_run(thread, 1)
        return {"thread": thread, "assistant": self.job.assistant} | started
