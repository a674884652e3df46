"""Threads and runs, played from scripts under ids of their own."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass, field
from secrets import token_hex
from time import time
from typing import Any
from uuid import uuid4

from aiohttp import web

from stream_harness.model.errors import unknown
from stream_harness.model.jsonvalue import as_object, dump, parse_object
from stream_harness.peers.embedded.log import EventLog
from stream_harness.peers.embedded.service import Service, refuse
from stream_harness.peers.embedded.timer import Timer
from stream_harness.protocols.base import Event, Filter
from stream_harness.protocols.langgraph.embedded.scripts import (
    GraphScript,
    GraphStep,
    Turn,
    golden_names,
    golden_script,
    written_script,
)
from stream_harness.protocols.langgraph.envelopes import enveloped
from stream_harness.protocols.langgraph.events import CHANNELS
from stream_harness.protocols.langgraph.runs import RUNS

_NO_STATE = b'{"values":{},"next":[],"tasks":[],"interrupts":[]}'
_ANY_CHANNEL = "*"
_AWAIT_SECONDS = 3
# Less than it takes to suspect a client of hanging.
_SECONDS_FOR_AN_EAGER_READER = 0.8
_SETTLE_SECONDS = 0.02
_STREAM = RUNS.surfaces[0]


@dataclass
class Run:
    log: EventLog
    id: str = field(default_factory=lambda: str(uuid4()))
    status: str = "running"
    error: Any = None
    task: "asyncio.Task[None]" = field(init=False)


def pace_in(input: Any) -> float | None:
    """An input's `pace` is the seconds between events. Without it they come as recorded."""
    pace = as_object(input).get("pace")
    return pace if isinstance(pace, int | float) else None


async def play(
    steps: Sequence[GraphStep], token: bytes, pace: float | None, timer: Timer
) -> AsyncIterator[Event]:
    timer = timer.for_pace(pace)
    began = timer.read()
    for number, step in enumerate(steps):
        if due := step.at - steps[0].at if pace is None else number * pace:
            await timer.sleep_until(began + due)
        content, scope = step.content.fill(token), step.scope.fill(token).decode()
        yield Event(step.kind, content, content, scope=tuple(scope.split("|")) if scope else ())


class Thread:
    def __init__(self, id: str, capacity: int) -> None:
        self.id = id
        self.timer = Timer()
        self.events = EventLog(capacity)
        self.parts = EventLog(capacity)
        self.runs: dict[str, Run] = {}
        self.tasks: list[asyncio.Task[None]] = []
        self.state = _NO_STATE
        self.assistant = ""
        self._capacity = capacity
        self._token = b""
        self._turn = 0
        self._pace: float | None = None
        self._last_id = (0, 0)
        self._subscribed: dict[str, asyncio.Event] = defaultdict(asyncio.Event)

    def note_subscription(self, wanted: Filter) -> None:
        for channel in (_ANY_CHANNEL, *(wanted.channels or CHANNELS)):
            self._subscribed[channel.partition(":")[0]].set()

    async def _until_read(self, channel: str, seconds: float) -> None:
        if channel and not self._subscribed[channel].is_set():
            await self.timer.wait_for(self._subscribed[channel].wait(), seconds)

    async def _held_back(
        self, turn: Turn, token: bytes, pace: float | None, input: Any
    ) -> AsyncIterator[Event]:
        """An input's `await_channel` holds the run back until someone subscribes to that."""
        channel = str(as_object(input).get("await_channel") or "").partition(":")[0]
        # Some clients subscribe only once they have been told of a subgraph.
        nested = (
            at
            for at, step in enumerate(turn.steps)
            if step.kind == channel and step.scope.fill(token)
        )
        lead = next(nested, 0)
        if channel:
            await self._until_read(_ANY_CHANNEL, _AWAIT_SECONDS)
            await self._until_read(channel, _SECONDS_FOR_AN_EAGER_READER)
            await self.timer.sleep_until(self.timer.read() + _SETTLE_SECONDS)
        async for event in play(turn.steps[:lead], token, pace, self.timer):
            yield event
        if lead and pace != 0:
            await self._until_read(channel, _AWAIT_SECONDS)
        async for event in play(turn.steps[lead:], token, pace, self.timer):
            yield event

    @property
    def status(self) -> str:
        return "busy" if any(run.status == "running" for run in self.runs.values()) else "idle"

    def result(self, run: Run) -> bytes:
        values = parse_object(self.state).get("values")
        return dump({"__error__": run.error} if run.error else values).encode()

    def start_events(self, script: GraphScript, input: Any, answering: bool) -> Run:
        def emit(run: Run, event: Event) -> None:
            if event.kind == "lifecycle" and not event.scope:
                run.error = run.error or parse_object(event.content).get("error")
            self._emit_event(event)

        def finish(run: Run) -> None:
            if run.status == "interrupted":
                content = b'{"event":"interrupted"}'
                self._emit_event(Event("lifecycle", content, content))

        return self._start(script.events, input, answering, emit, finish)

    def start_parts(self, script: GraphScript, request: dict[str, Any]) -> Run:
        modes = request.get("stream_mode") or "values"
        names = [modes] if isinstance(modes, str) else modes
        wanted = Filter(tuple(str(name).removesuffix("-tuple") for name in names))
        resumable = bool(request.get("stream_resumable"))

        def emit(run: Run, event: Event) -> None:
            if event.kind == "metadata":
                event.data = event.content = dump({"run_id": run.id, "attempt": 1}).encode()
            elif event.kind == "error":
                run.error = parse_object(event.data)
            if _STREAM.matches(wanted, event):
                event.key = event.cursor = self._next_id() if resumable else None
                run.log.append(event)
                self.parts.append(event)

        def finish(run: Run) -> None:
            done, id = dump({"status": "run_done", "run_id": run.id}).encode(), self._next_id()
            self.parts.append(Event("metadata", done, done, id, cursor=id))

        turns = script.parts[bool(request.get("stream_subgraphs"))]
        answering = "resume" in as_object(request.get("command"))
        return self._start(turns, request.get("input"), answering, emit, finish)

    def _start(
        self,
        turns: list[Turn],
        input: Any,
        answering: bool,
        emit: Callable[[Run, Event], None],
        finish: Callable[[Run], None],
    ) -> Run:
        self._turn = min(self._turn + 1, len(turns) - 1) if answering else 0
        if not answering:
            self._token, self._pace = token_hex(4).encode(), pace_in(input)
        turn, token = turns[self._turn], self._token
        events = self._held_back(turn, token, self._pace, input)
        earlier = self.tasks[:]
        run = Run(EventLog(self._capacity))

        async def perform() -> None:
            if earlier:
                await asyncio.wait(earlier)
            self.state = dump(parse_object(self.state) | {"next": ["running"]}).encode()
            async for event in events:
                emit(run, event)
            self.state = turn.state.fill(token)

        def conclude(task: "asyncio.Task[None]") -> None:
            run.status = "interrupted" if task.cancelled() else "error" if run.error else "success"
            finish(run)
            run.log.close()

        run.task = asyncio.create_task(perform())
        run.task.add_done_callback(conclude)
        self.runs[run.id] = run
        self.tasks.append(run.task)
        return run

    def _next_id(self) -> str:
        """Milliseconds, and a counter that keeps the events of one millisecond apart."""
        millisecond, counter = self._last_id
        self._last_id = max((int(time() * 1000), 0), (millisecond, counter + 1))
        return "{}-{}".format(*self._last_id)

    def _emit_event(self, event: Event) -> None:
        event.order = len(self.events.events) + 1
        event.key, event.cursor = self._next_id(), str(event.order)
        event.stamp = self._last_id[0]
        self.events.append(enveloped(event))

    def close(self) -> None:
        for task in self.tasks:
            task.cancel()
        self.events.close()
        self.parts.close()


class EmbeddedThreads:
    """Get it with `service.shared(EmbeddedThreads)`."""

    def __init__(self, service: Service) -> None:
        self.service = service
        self.by_id: dict[str, Thread] = {}
        self.assistants = golden_names()
        service.exits.callback(self._delete_all)

    def script(self, assistant: Any) -> GraphScript:
        if str(assistant) in self.service.written:
            return written_script(self.service.written[assistant])
        if assistant not in self.assistants:
            raise refuse(web.HTTPNotFound, unknown("assistant", str(assistant), self.assistants))
        script: GraphScript = self.service.revised(golden_script(assistant))
        return script

    def thread(self, id: str) -> Thread:
        if id not in self.by_id:
            self.by_id[id] = Thread(id, self.service.buffer)
        return self.by_id[id]

    def delete(self, id: str) -> None:
        if thread := self.by_id.pop(id, None):
            thread.close()

    def _delete_all(self) -> None:
        for id in list(self.by_id):
            self.delete(id)
