"""The order in which runs, subgraphs, messages and tools may tell their story."""

from collections.abc import Iterator
from typing import Any

import msgspec

from stream_harness.model.jsonvalue import parse_object
from stream_harness.protocols.base import Event, Flaw, Passage
from stream_harness.protocols.langgraph.messages import MessageLane, decode_step, decode_text_step

BEGINNINGS = ("started", "running")
ENDINGS = ("completed", "failed", "interrupted")

Scope = tuple[str, ...]


def inspect_events(passage: Passage) -> Iterator[Flaw | str]:
    wanted = passage.filter
    sees_runs = not wanted.namespaces and (not wanted.channels or "lifecycle" in wanted.channels)
    story = _Story(passage.from_start, sees_runs)
    lanes = story.lanes
    for index, event in enumerate(passage.events):
        if event.kind == "messages":
            try:
                # Nearly every event adds text to an open block.
                usual = decode_text_step(event.content)
                lanes[event.scope].blocks[usual.index].add_text(usual.delta.text)
            except (msgspec.DecodeError, UnicodeError, KeyError):
                yield from story.message(event, index)
        elif event.kind == "lifecycle":
            yield from story.lifecycle(event, index)
        elif event.kind == "tools":
            yield from story.tool(event, index)
        elif event.kind == "input.requested":
            yield from story.interrupt(event)
    yield "grammar"
    if passage.whole and sees_runs and story.status in BEGINNINGS:
        message = "The run is over, but no lifecycle event said so. A client would hang."
        yield Flaw("grammar", "no-terminal-event", message, len(passage.events) - 1)


class _Story:
    def __init__(self, from_start: bool, sees_runs: bool) -> None:
        self.known = from_start
        self.sees_runs = sees_runs
        self.status: str | None = None
        self.lanes: dict[Scope, MessageLane] = {}
        self.started: set[Scope] = set()
        self.unannounced: dict[Scope, int] = {}
        self.announced_calls: dict[str, Any] = {}
        self.started_calls: set[str] = set()
        self.open_calls: dict[str, int] = {}
        self.unmatched_calls: list[tuple[Any, str, int]] = []
        self.tool_errors: list[tuple[str, int]] = []

    def _note_scope(self, scope: Scope, index: int) -> None:
        if scope and scope not in self.started:
            self.unannounced.setdefault(scope, index)

    def message(self, event: Event, index: int) -> Iterator[Flaw | str]:
        try:
            step = decode_step(event.content)
        except (msgspec.DecodeError, UnicodeError):
            # Graphs may put whole messages of their own shape on this channel.
            return
        lane = self.lanes.get(event.scope)
        if step.delta and lane and (block := lane.blocks.get(step.index)):
            block.add(step.delta)
            return
        if event.scope not in self.lanes:
            self.lanes[event.scope] = MessageLane(self.known)
        if step.event == "message-start":
            # A tool's result is mirrored one level down, in a namespace that is no graph.
            self._note_scope(event.scope[:-1] if step.role == "tool" else event.scope, index)
        elif step.event == "content-block-finish" and step.content:
            if step.content.get("type") == "tool_call":
                self.announced_calls[str(step.content.get("id"))] = step.content.get("name")
        yield from self.lanes[event.scope].step(step, index)

    def tool(self, event: Event, index: int) -> Iterator[Flaw]:
        data = parse_object(event.content)
        step, call = data.get("event"), str(data.get("tool_call_id"))
        if step == "tool-started":
            self._note_scope(event.scope, index)
            self.started_calls.add(call)
            self.open_calls[call] = index
            if call not in self.announced_calls:
                self.unmatched_calls.append((data.get("tool_name"), call, index))
        elif call not in self.started_calls:
            if self.known:
                message = f"{step} came for a tool call that never started."
                yield Flaw("grammar", "tool-not-started", message, index)
        elif step in ("tool-finished", "tool-error"):
            self.open_calls.pop(call, None)
            if step == "tool-error":
                self.tool_errors.append((str(data.get("message")), index))

    def interrupt(self, event: Event) -> Iterator[Flaw]:
        interrupt = str(parse_object(event.content).get("interrupt_id"))
        for message, index in self.tool_errors:
            if interrupt in message:
                reason = "A tool that paused for input is reported as failed."
                yield Flaw("grammar", "paused-tool-failed", reason, index)

    def lifecycle(self, event: Event, index: int) -> Iterator[Flaw]:
        status = parse_object(event.content).get("event")
        if event.scope:
            if status in BEGINNINGS:
                self.started.add(event.scope)
        elif status in BEGINNINGS:
            if self.status in BEGINNINGS:
                return
            # A failed or cancelled run leaves its messages open.
            self.lanes.clear()
            self.unannounced.clear()
            self.open_calls.clear()
            self.tool_errors.clear()
            self.known, self.status = True, status
        elif status in ENDINGS:
            if self.status == "completed":
                message = f"A run that had completed is now reported as {status}."
                yield Flaw("grammar", "ended-twice", message, index, "warning")
            elif status == "completed" and self.status in BEGINNINGS:
                yield from self._loose_ends()
            self.status = status

    def _loose_ends(self) -> Iterator[Flaw]:
        for lane in self.lanes.values():
            if lane.open_messages:
                message = "A run completed with a message still open."
                yield Flaw("grammar", "message-unfinished", message, lane.started_at, "warning")
        for index in self.open_calls.values():
            message = "A run completed with a tool call still open."
            yield Flaw("grammar", "tool-unfinished", message, index, "warning")
        for scope, index in self.unannounced.items():
            if self.sees_runs and scope not in self.started:
                message = (
                    "Messages or tools carry a namespace that no graph started, so a client "
                    "that follows their graph never shows them."
                )
                yield Flaw("grammar", "foreign-namespace", message, index)
        waiting = {
            str(name): call
            for call, name in self.announced_calls.items()
            if call not in self.started_calls
        }
        for name, call, index in self.unmatched_calls:
            if str(name) in waiting and call not in self.announced_calls:
                message = "A tool ran under a different id from the one in its message."
                yield Flaw(
                    "grammar", "tool-id-differs", message, index, "error", waiting[str(name)], call
                )
        self.unmatched_calls.clear()
        self.announced_calls.clear()
