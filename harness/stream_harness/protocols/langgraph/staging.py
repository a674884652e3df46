"""Sets a LangGraph server up for one client case: its thread, and any run that the client joins."""

import asyncio
from typing import Any

from stream_harness.engine.target import Target
from stream_harness.model.errors import TargetError, UsageError
from stream_harness.model.scenario import Job
from stream_harness.protocols.calls import Arguments, ClientCase
from stream_harness.protocols.langgraph.api import STREAM_MODES
from stream_harness.protocols.langgraph.embedded.threads import EmbeddedThreads
from stream_harness.protocols.langgraph.target_threads import DEFAULT_INPUT, TargetThreads
from stream_harness.protocols.staging import Staging

THREAD_STREAM = "threads.stream"
RUN_STREAM_OPTIONS = {"stream_mode": STREAM_MODES, "subgraphs": True, "resumable": True}
_STARTS_ITS_OWN = ("runs.stream", "runs.wait", THREAD_STREAM)
# Seconds between events.
_LIVE_PACE = 0.005
_PACE_OF_A_RUN_TO_CANCEL = 1


def needs_a_run(case: ClientCase) -> bool:
    call = case.call.name
    joins = call == THREAD_STREAM and case.arguments.get("join")
    return call == "runs.cancel" or (call in _STARTS_ITS_OWN and not joins)


async def prepare(case: ClientCase, arguments: Arguments, staging: Staging) -> Arguments:
    target, job, call = staging.target, staging.job, case.call
    on_events = call.name == THREAD_STREAM
    from_the_start = {"last_event_id": call.surface.start_cursor}
    if job and not needs_a_run(case):
        return from_the_start | await target.shared(_SharedRuns).finished(job, on_events)

    threads = target.shared(TargetThreads)
    thread = await threads.create()
    staging.tidy.push_async_callback(threads.delete, thread)
    if target.embedded:
        target.embedded.shared(EmbeddedThreads).thread(thread).timer = staging.timer
    if job:
        assistant, input = job.assistant, job.input
    else:
        assistant, input = _assistant_for(case, thread, staging), _paced_input(case, arguments)
    known: Arguments = {"thread": thread, "assistant": assistant}
    if call.name in _STARTS_ITS_OWN and not arguments.get("join"):
        options = RUN_STREAM_OPTIONS if call.name == "runs.stream" else {}
        return known | {"input": input} | options

    if call.name == "runs.cancel" and not job:
        input = input | {"pace": _PACE_OF_A_RUN_TO_CANCEL}
    known |= await _start_run(threads, thread, assistant, input, on_events)
    after = arguments.get("after")
    if after or arguments.get("join") == "finished":
        await threads.until_run_is_over(thread)
    if after and target.embedded:
        events = target.embedded.shared(EmbeddedThreads).thread(thread).parts.events
        if after > len(events):
            raise UsageError(f"{case.name}: `after` is past the stream's {len(events)} events")
        return known | {"last_event_id": events[after - 1].cursor}
    return known | from_the_start


def _assistant_for(case: ClientCase, thread: str, staging: Staging) -> str:
    """A stream that is written out plays as an assistant with its thread's name."""
    if isinstance(case.stream, str):
        return case.stream
    staging.write(thread, case.stream)
    return thread


def _paced_input(case: ClientCase, arguments: Arguments) -> dict[str, Any]:
    channel = case.call.channel
    if channel and not arguments.keys() & {"delay", "join"}:
        # Otherwise the machine's load would decide whether the client reads live or a replay.
        return DEFAULT_INPUT | {"pace": arguments.get("pace", _LIVE_PACE), "await_channel": channel}
    return DEFAULT_INPUT | {"pace": arguments.get("pace", 0)}


async def _start_run(
    threads: TargetThreads, thread: str, assistant: str, input: Any, on_events: bool
) -> Arguments:
    if on_events:
        await threads.api.command(thread, "run.start", assistant_id=assistant, input=input)
        return {}
    body = {"assistant_id": assistant, "input": input, "stream_subgraphs": True}
    return {"run": await threads.api.create_run(thread, **body)}


class _SharedRuns:
    """On a real target, the calls that only join share one run of each of the two APIs."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self._runs: dict[bool, asyncio.Task[Arguments]] = {}

    async def finished(self, job: Job, on_events: bool) -> Arguments:
        if on_events not in self._runs:
            self._runs[on_events] = asyncio.create_task(self._run(job, on_events))
        return await self._runs[on_events]

    async def _run(self, job: Job, on_events: bool) -> Arguments:
        if not self.target.take_run():
            raise TargetError("over --max-runs")
        threads = self.target.shared(TargetThreads)
        thread = await threads.create()
        started = await _start_run(threads, thread, job.assistant, job.input, on_events)
        await threads.until_run_is_over(thread)
        return {"thread": thread, "assistant": job.assistant} | started
