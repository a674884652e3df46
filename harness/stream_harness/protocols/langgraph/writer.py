"""Streams that are made up in LangGraph's terms."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from stream_harness.model.jsonvalue import dump
from stream_harness.model.scenario import StreamEvent
from stream_harness.model.trace import Request
from stream_harness.protocols.base import Event, Filter, Flaw, Passage
from stream_harness.protocols.clients import StreamWriter
from stream_harness.protocols.langgraph.grammar import inspect_events

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy


class LangGraphWriter(StreamWriter):
    def generated(self) -> "SearchStrategy[list[StreamEvent]]":
        # Hypothesis is slow to import, and most commands never need it.
        from stream_harness.protocols.langgraph.strategies import streams

        return streams()

    def event(self, data: dict[str, Any]) -> StreamEvent:
        return StreamEvent("values", data)

    def is_valid(self, stream: Sequence[StreamEvent]) -> bool:
        return not flaws_in(stream)


WRITER = LangGraphWriter()


def flaws_in(stream: Sequence[StreamEvent]) -> list[Flaw]:
    running = StreamEvent("lifecycle", {"event": "running"})
    completed = StreamEvent("lifecycle", {"event": "completed"})
    events = [
        Event(event.event, b"", dump(event.data).encode(), scope=event.namespace)
        for event in (running, *stream, completed)
    ]
    passage = Passage(events, Request(0, 0, "", ""), Filter(), from_start=True, whole=True)
    return [found for found in inspect_events(passage) if isinstance(found, Flaw)]
