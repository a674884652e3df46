"""How the runs of a thread are started, answered and awaited, in each of LangGraph's APIs."""

from collections.abc import Sequence
from typing import Any

from stream_harness.engine.server.protocol import Conversation, RunEnd, RunPlan, StreamAddress
from stream_harness.engine.target import Target
from stream_harness.model.errors import TargetError
from stream_harness.model.jsonvalue import as_list, as_object, parse_object
from stream_harness.model.scenario import Job
from stream_harness.model.trace import Request, RunOutcome
from stream_harness.peers.json_api import JsonApi
from stream_harness.protocols.base import Event
from stream_harness.protocols.langgraph.api import LangGraphApi, run_request
from stream_harness.protocols.langgraph.runs import RUNS
from stream_harness.protocols.langgraph.target_threads import UNFINISHED, TargetThreads

SUBGRAPHS = "subgraphs"
_RUN_STREAM, _, _WAIT = RUNS.surfaces
_OUTCOMES: dict[str, RunOutcome] = {"success": "succeeded", "interrupted": "cancelled"}


class ThreadConversation(Conversation):
    has_status = True
    api: LangGraphApi

    def __init__(self, target: Target, api: JsonApi, plan: RunPlan, job: Job) -> None:
        super().__init__(target, LangGraphApi(api.endpoint), plan, job)
        self.thread = ""
        self.runs = 0
        self.interrupts: list[Any] = []

    async def open(self) -> list[StreamAddress]:
        self.thread = await self.target.shared(TargetThreads).create()
        lasting = (surface for surface in self.plan.surfaces if surface.stays_open)
        return [StreamAddress(surface, f"/threads/{self.thread}") for surface in lasting]

    async def finish(self) -> RunEnd | None:
        statuses = [str(run.get("status")) for run in await self.api.runs(self.thread)]
        self.is_queued = statuses[:1] == ["pending"]
        if len(statuses) < self.runs or any(status in UNFINISHED for status in statuses):
            return None
        return RunEnd(_OUTCOMES.get(statuses[0], "failed"))

    async def read_state(self, end: RunEnd) -> RunEnd:
        state = await self.api.state(self.thread)
        of_tasks = (
            as_list(as_object(task).get("interrupts")) for task in as_list(state.get("tasks"))
        )
        self.interrupts = as_list(state.get("interrupts")) or [
            interrupt for interrupts in of_tasks for interrupt in interrupts
        ]
        if self.interrupts and end.outcome != "failed":
            return RunEnd("paused")
        return RunEnd(end.outcome, can_go_on=not state.get("next") and end.outcome != "unknown")


class EventsConversation(ThreadConversation):
    """Runs are started by commands, and read from the thread's one stream."""

    async def start(self) -> None:
        self.runs += 1
        await self.api.command(
            self.thread, "run.start", assistant_id=self.job.assistant, input=self.job.input
        )

    async def answer(self, seen: Sequence[Event]) -> None:
        self.runs += 1
        answers: dict[Any, dict[str, Any]] = {}
        for event in seen:
            data = parse_object(event.content) if event.kind != "messages" else {}
            if event.kind == "lifecycle" and data.get("event") == "running":
                answers.clear()
            elif event.kind == "input.requested":
                answers[data.get("interrupt_id")] = {
                    "interrupt_id": data.get("interrupt_id"),
                    "namespace": event.scope,
                    "response": self.job.respond,
                }
        if not answers:
            raise TargetError("the run paused, but no input.requested event said what for")
        first, *others = answers.values()
        params = {"responses": [first, *others]} if others else first
        await self.api.command(self.thread, "input.respond", **params)


class RunsConversation(ThreadConversation):
    """Each run is started by the request for its own stream."""

    # A golden trace is about content, so its run streams are recorded without ids.
    is_resumable = True

    async def start(self) -> StreamAddress:
        return self._run(input=self.job.input)

    async def answer(self, seen: Sequence[Event]) -> StreamAddress:
        ids = [as_object(interrupt).get("id") for interrupt in self.interrupts]
        resume = dict.fromkeys(ids, self.job.respond) if len(ids) > 1 else self.job.respond
        return self._run(command={"resume": resume})

    def _run(self, **body: Any) -> StreamAddress:
        self.runs += 1
        body["assistant_id"] = self.job.assistant
        if self.plan.purpose == "wait":
            return StreamAddress(_WAIT, request=run_request(self.thread, "/wait", **body))
        body["stream_subgraphs"] = self.plan.label == SUBGRAPHS
        body["stream_resumable"] = self.is_resumable
        if self.plan.purpose == "stop":
            body["on_disconnect"] = "cancel"
        return StreamAddress(_RUN_STREAM, request=run_request(self.thread, "/stream", **body))

    def cancel(self, source: str) -> StreamAddress:
        return StreamAddress(_WAIT, source, Request(0, 0, "POST", f"{source}/cancel?wait=1"))


class RecordedRunsConversation(RunsConversation):
    is_resumable = False
