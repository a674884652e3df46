"""Puts together the tool calls of an answer."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from stream_harness.model.jsonvalue import UNREADABLE, dump, parse
from stream_harness.protocols.base import Flaw
from stream_harness.protocols.yaml.fields import (
    Facts,
    condition,
    each_item,
    identity,
    texts_at,
    value_at,
    values_at,
)
from stream_harness.protocols.yaml.schema import Tools
from stream_harness.protocols.yaml.texts import compare_sum


@dataclass
class StreamedCall:
    # The event that began it.
    index: int
    id: str = ""
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    whole: str | None = None
    # Whether it took the index of the call before it, so that a client joins the two.
    shares_index: bool = False

    def is_followed_by(self, id: str) -> bool:
        """Some servers repeat the name in every delta, and some give every call one index."""
        if id or self.id:
            return bool(id and self.id) and id != self.id
        return (
            bool(self.pieces) and self.pieces[-1].endswith("}") and isinstance(self.arguments, dict)
        )

    @property
    def arguments(self) -> Any:
        """The JSON value, or the text where it is no JSON."""
        text = "".join(self.pieces) if self.whole is None else self.whole
        value = parse(text.strip() or "{}")
        return text if value is UNREADABLE else value


class ToolCalls:
    def __init__(self, tools: Tools) -> None:
        self.tools = tools
        self.calls: list[StreamedCall] = []
        self._latest: dict[str, StreamedCall] = {}
        self._is_start = condition(tools.name_in, True)
        self._is_delta = condition(tools.delta_in, True)
        self._is_whole = condition(tools.whole_in, True)

    def step(self, facts: Facts, index: int) -> Iterator[Flaw | str]:
        tools = self.tools
        if not (self.calls or values_at(facts, tools.name)):
            return
        for item in each_item(facts, tools.name):
            if self._is_start(item) and (name := value_at(item, tools.name)):
                yield from self._begin(item, str(name), index)
            pieces = texts_at(item, tools.delta) if tools.delta and self._is_delta(item) else []
            whole = value_at(item, tools.whole) if tools.whole and self._is_whole(item) else None
            call = (pieces or whole is not None) and self._latest.get(identity(item, tools.by))
            if not call:
                continue
            call.pieces += pieces
            if whole is not None:
                call.whole = whole if isinstance(whole, str) else dump(whole)
                if isinstance(whole, str) and call.pieces:
                    yield from compare_sum("".join(call.pieces), whole, index)

    def _begin(self, item: Facts, name: str, index: int) -> Iterator[Flaw]:
        key = identity(item, self.tools.by)
        id = str(value_at(item, self.tools.id) or "") if self.tools.id else ""
        latest = self._latest.get(key) if self.tools.by else None
        if latest is None or latest.is_followed_by(id):
            is_shared = bool(latest and latest.id and latest.pieces) and self._is_numbered(item)
            if is_shared:
                message = "Two tool calls have one index, so clients join their arguments."
                yield Flaw("message-content", "shared-index", message, index, level="warning")
            self._latest[key] = StreamedCall(index, id, name, shares_index=is_shared)
            self.calls.append(self._latest[key])

    def _is_numbered(self, item: Facts) -> bool:
        """A format that states the finished arguments may number its calls anew in each step."""
        return not self.tools.whole and type(value_at(item, self.tools.by[-1])) is int

    def unparsable(self) -> Iterator[Flaw | str]:
        """Where the server states the finished arguments, those are the model's own doing."""
        for call in self.calls:
            text = "".join(call.pieces)
            if call.whole is None and text.strip():
                yield "message-content"
                if parse(text) is UNREADABLE:
                    message = "The deltas of a tool call's arguments do not add up to JSON."
                    symptom = "arguments-not-json"
                    yield Flaw("message-content", symptom, message, call.index, seen=text)
