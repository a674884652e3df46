"""Long or large LangGraph streams, made of the events that each view reads."""

from collections.abc import Sequence
from typing import Any

from stream_harness.model.scenario import StreamEvent

_CHILD = ("tools:task",)
_CALLED = {"type": "toolCall", "tool_call_id": "call"}


def stream_for(view: str, pieces: Sequence[str]) -> list[StreamEvent] | None:
    """One event for each piece of text. None for a view that cannot be fed so."""
    name, _, extension = view.partition(":")
    match name:
        case "messages" | "messages-drained":
            # A short one comes first, at which the application can stop reading.
            return _message("first", ["hello"]) + _message("second", pieces)
        case "subgraphs":
            return _child(pieces)
        case "subagents":
            started, finished = _tool_call([], "task")
            return [started, *_child(pieces, cause=_CALLED), finished]
        case "tool_calls":
            return _tool_call(pieces)
        case "extensions":
            return [StreamEvent("custom", {"name": extension, "payload": text}) for text in pieces]
        case "interrupts":
            # A stream that is written out always completes, which clears them.
            return None
    return [StreamEvent("values", {"text": text}) for text in pieces]


def _message(name: str, pieces: Sequence[str], scope: tuple[str, ...] = ()) -> list[StreamEvent]:
    def block(event: str, **fields: Any) -> dict[str, Any]:
        return {"event": f"content-block-{event}", "index": 0, **fields}

    steps = [
        {"event": "message-start", "role": "ai", "id": name},
        block("start", content={"type": "text", "text": ""}),
        *(block("delta", delta={"type": "text-delta", "text": text}) for text in pieces),
        block("finish", content={"type": "text", "text": "".join(pieces)}),
        {"event": "message-finish"},
    ]
    return [StreamEvent("messages", step, scope) for step in steps]


def _child(pieces: Sequence[str], **more: Any) -> list[StreamEvent]:
    started = StreamEvent("lifecycle", {"event": "started", "graph_name": "child", **more}, _CHILD)
    completed = StreamEvent("lifecycle", {"event": "completed", "graph_name": "child"}, _CHILD)
    return [started, *_message("inner", pieces, _CHILD), completed]


def _tool_call(pieces: Sequence[str], name: str = "lookup") -> list[StreamEvent]:
    steps: list[dict[str, Any]] = [
        {"event": "tool-started", "tool_name": name, "input": {}},
        *({"event": "tool-output-delta", "delta": text} for text in pieces),
        {"event": "tool-finished", "output": {"type": "tool", "content": "done"}},
    ]
    return [StreamEvent("tools", step | {"tool_call_id": "call"}) for step in steps]
