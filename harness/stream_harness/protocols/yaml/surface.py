"""The surface that a profile file describes: what its events mean."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msgspec.json import encode
from msgspec.structs import replace

from stream_harness.model.answer import ModelAnswer
from stream_harness.model.jsonvalue import UNREADABLE, dump, parse, parse_object
from stream_harness.model.trace import Request, Response
from stream_harness.protocols.base import Event, Flaw, Passage, Surface, View, load_part
from stream_harness.protocols.yaml.answer import answer_parts
from stream_harness.protocols.yaml.fields import (
    EventFacts,
    RequestFacts,
    condition,
    value_at,
    with_value,
)
from stream_harness.protocols.yaml.grammar import Grammar
from stream_harness.protocols.yaml.needs import needs_of
from stream_harness.protocols.yaml.requests import DescribedRequests
from stream_harness.protocols.yaml.schema import Description, Reply
from stream_harness.wire.formats import format_of
from stream_harness.wire.sse import Block


class YamlSurface(DescribedRequests):
    def __init__(self, description: Description, resumes: bool, is_shipped: bool) -> None:
        super().__init__(description, resumes)
        events, resume = description.events, self.resume
        self.is_shipped = is_shipped
        self.profile = description.name
        self.needs = needs_of(description)
        self.name = "resumable" if resume and resume.only_with else "stream"
        self.transport = description.framing
        self.always_terminal = events.terminal is not None
        self.promises_dedup = events.dedup
        self.has_snapshots = resume is not None and resume.snapshot is not None
        self.retried_statuses = frozenset(
            status
            for listed in description.retry.statuses
            for status in (range(500, 600) if listed == "5xx" else [listed])
        )
        self._cursor = resume.cursor if resume and resume.carrier else ""
        self._key = events.key or self._cursor or events.order
        self.cursor_in_id = self._cursor == "id"
        if not self._cursor:
            self.cursor_kind = None
        elif self._cursor == events.order and not self.cursor_in_id:
            # An SSE id is opaque to clients even if it rises.
            self.cursor_kind = "order"
        self._is_ours = condition(events.recognise)
        self._is_ignored = condition(events.ignore)
        self._is_hidden = condition(events.hidden)
        self._is_snapshot = condition(resume.snapshot if resume else None)
        self._expects_json = "'data." in repr((events, self._cursor, description.text))
        reads_kind = events.kind != "event"
        # Whether any field of an event has a bearing on how it is decoded.
        self._reads_fields = bool(reads_kind or events.ignore or events.varies or self._key)
        self.grammar = Grammar(description)
        self.answer_parts = answer_parts(description)

    def disowns(self, response: Response, first: Block | None) -> bool:
        if not self.description.request.ambiguous:
            return False
        if format_of(response.headers.get("content-type", "")) not in (None, self.format):
            return True
        event = self.decode(first) if first else None
        return event is not None and not self._is_ours(EventFacts(event))

    def recognises(self, first: Block) -> bool:
        # A relay that numbers the events itself has a way of resuming that is its own.
        event = self.decode(first) if self.cursor_in_id or not first.id else None
        return event is not None and self._is_ours(EventFacts(event))

    def decode(self, block: Block) -> Event | None:
        if not (data := block.data):
            return None
        value = parse(data)
        readable = value is not UNREADABLE
        if readable and not self._reads_fields:
            return Event(block.name or "message", data, encode(value))
        events = self.description.events
        value = value if readable else data.decode(errors="replace").strip()
        facts = {"event": block.name or None, "id": block.id, "data": value}
        named = None if events.kind == "event" else value_at(facts, events.kind)
        facts["kind"] = kind = str(named or block.name or "message")
        if events.ignore and self._is_ignored(facts):
            return None
        stable = value
        if events.varies and isinstance(value, dict):
            stable = value.copy()
            for name in events.varies:
                stable.pop(name, None)
        event = Event(kind, data, encode(stable) if readable else data)
        if self._key and (key := value_at(facts, self._key)) not in (None, ""):
            event.key = str(key)
        if self._cursor and (cursor := value_at(facts, self._cursor)) is not None:
            event.cursor = str(cursor)
        if events.order:
            order = value_at(facts, events.order)
            order = parse(order) if isinstance(order, str) else order
            event.order = order if type(order) is int else None
            if event.order is None and not (self.grammar.ends(facts) or self._is_snapshot(facts)):
                event.flaw = "missing-field" if order is None else "wrong-type"
        if self._expects_json and not readable and not self.grammar.ends(facts):
            event.flaw = "unreadable"
        return event

    def is_terminal(self, event: Event) -> bool:
        return self.grammar.ends(EventFacts(event))

    def is_failure(self, event: Event) -> bool:
        return self.grammar.fails(EventFacts(event))

    def failure(self, request: Request | None) -> Block | None:
        # It reads the samples, which only a few runs need.
        find = load_part("stream_harness.protocols.yaml.failures:failure_for")
        block: Block | None = find(self, request)
        return block

    def is_snapshot(self, event: Event) -> bool:
        return self._is_snapshot(EventFacts(event))

    def renumber(self, block: Block, order: int) -> Block:
        root, *steps = self.description.events.order.split(".")
        if root != "data":
            return super().renumber(block, order)
        if not (fields := parse_object(block.data)):
            return block
        data = dump(with_value(fields, steps, order)).encode()
        return Block(block.raw, data, block.name, block.id, block.retry)

    def inspect(self, passage: Passage) -> Iterator[Flaw | str]:
        request = passage.request
        opened = self.opens(request)
        if passage.events:
            starts_run = opened and self.subscription(request).starts_run
            yield from self.grammar.inspect(passage, starts_run and passage.from_start)
        # Any other GET listens to a stream that need not have an end.
        has_end = opened or request.method != "GET" or self.is_named
        if self.always_terminal and has_end and (passage.events or opened):
            resumable = self.resumable and any(event.cursor for event in passage.events)
            asked_for = self.claims(request) or self.is_side(request)
            yield from self.grammar.unfinished(passage, asked_for, resumable)

    def final_texts(self, events: Sequence[Event]) -> list[dict[str, str]]:
        return self.grammar.texts(events)

    def model_answer(self, events: Sequence[Event]) -> ModelAnswer:
        return self.grammar.model_answer(events)

    def asks_for_usage(self, request: Request) -> bool:
        return self.grammar.asks_for_usage(request)

    def is_whole(self, events: Sequence[Event]) -> bool:
        return self.grammar.is_whole(events)

    def view(self, name: str, arguments: Mapping[str, Any]) -> View:
        grammar = self.grammar
        sums = {"text": grammar.answer, "usage": grammar.usage, "tool_calls": grammar.tool_calls}
        if name in sums:
            return View(project=sums[name])
        return View(hides=lambda event: self._is_hidden(EventFacts(event)))

    def gist(self, item: dict[str, Any], field: str) -> Any:
        """SDKs give an event's data, and seldom its SSE name or the fields that vary."""
        data, varies = item.get(field), self.description.events.varies
        if varies and isinstance(data, dict):
            data = {name: value for name, value in data.items() if name not in varies}
        return [data]

    def typed_gist(self, item: dict[str, Any], field: str) -> Any:
        """What the event adds to the answer, and whether it ends it."""
        event = self.decode(Block(b"", dump(item.get(field)).encode()))
        if event is None or not self.description.text:
            return self.gist(item, field)
        added = [self.grammar.texts([event]), self.grammar.model_answer([event])]
        return [event.kind, self.is_terminal(event), self.is_failure(event), *added]

    def speaks_like(self, other: Surface) -> bool:
        return other.profile == self.profile

    def reply_to(self, request: Request) -> Reply | None:
        """What a stand-in for the server answers to a call that is no stream."""
        facts = RequestFacts(request)
        for reply in self.description.serve.replies:
            if condition(reply.when)(facts):
                return replace(reply, body=reply.body and self.echoing(reply.body, request))
        return None

    def echoing(self, data: Any, request: Request) -> Any:
        """`data` with the fields that repeat a part of the request, where it has them."""
        for name, source in self.description.serve.echo.items():
            value = value_at(RequestFacts(request), source)
            if value is not None and value_at({"data": data}, name) is not None:
                data = with_value(data, name.split(".")[1:], value)
        return data
