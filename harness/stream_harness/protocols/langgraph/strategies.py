"""A Hypothesis strategy for valid LangGraph event streams."""

import json
from functools import cache
from typing import Any

from hypothesis import strategies as st

from stream_harness.engine.search.strategies import texts
from stream_harness.model.scenario import StreamEvent


def _message(
    name: str, tokens: list[str], calls: list[str], scope: tuple[str, ...]
) -> list[StreamEvent]:
    steps: list[dict[str, Any]] = [{"event": "message-start", "role": "ai", "id": name}]

    def block(index: int, start: Any, deltas: list[Any], finish: Any) -> None:
        steps.append({"event": "content-block-start", "index": index, "content": start})
        steps.extend(
            {"event": "content-block-delta", "index": index, "delta": delta} for delta in deltas
        )
        steps.append({"event": "content-block-finish", "index": index, "content": finish})

    deltas = [{"type": "text-delta", "text": token} for token in tokens]
    block(0, {"type": "text", "text": ""}, deltas, {"type": "text", "text": "".join(tokens)})
    for index, call in enumerate(calls, 1):
        known, args = {"id": call, "name": "lookup"}, json.dumps({"word": tokens[0]})
        pieces = [{"type": "tool-call-delta", "args": piece} for piece in (args[:5], args[5:])]
        start = {"type": "tool_call_chunk", "args": "", "index": index} | known
        block(index, start, pieces, {"type": "tool_call", "args": json.loads(args)} | known)
    steps.append({"event": "message-finish"})
    return [StreamEvent("messages", step, scope) for step in steps]


def _tools(calls: list[str], tokens: list[str], scope: tuple[str, ...]) -> list[StreamEvent]:
    """Each step of every call before the next step of any, so that the calls interleave."""
    stages: list[dict[str, Any]] = [
        {"event": "tool-started", "tool_name": "lookup", "input": {"word": tokens[0]}},
        *({"event": "tool-output-delta", "delta": token} for token in tokens[:2]),
        {"event": "tool-finished", "output": {"type": "tool", "content": "".join(tokens)}},
    ]
    return [
        StreamEvent("tools", stage | {"tool_call_id": call}, scope)
        for stage in stages
        for call in calls
    ]


def _told(acts: list[tuple[str, list[str]]]) -> list[StreamEvent]:
    events: list[StreamEvent] = []
    scope: tuple[str, ...] = ()

    def lifecycle(status: str) -> None:
        data = {"event": status, "graph_name": scope[-1].partition(":")[0]}
        events.append(StreamEvent("lifecycle", data, scope))

    for number, (act, tokens) in enumerate([*acts, ("finish", ["done"])]):
        if act == "enter":
            scope += (f"graph{number}:task{number}",)
            lifecycle("started")
        while scope and act in ("leave", "finish"):
            lifecycle("completed")
            scope = scope[:-1]
        if act in ("say", "enter", "call"):
            calls = [f"call_{number}_{letter}" for letter in "ab"] if act == "call" else []
            events += _message(f"message-{number}", tokens, calls, scope) + _tools(
                calls, tokens, scope
            )
        elif act == "custom":
            events.append(StreamEvent("custom", {"name": "progress", "payload": tokens}, scope))
        else:
            events.append(StreamEvent("values", {"step": number, "text": "".join(tokens)}, scope))
    return events


@cache
def streams(max_acts: int = 4) -> st.SearchStrategy[list[StreamEvent]]:
    """Valid event sequences, with nested namespaces, interleaved tools and awkward text."""
    kinds = st.sampled_from(["values", "say", "say", "custom", "call", "enter", "leave"])
    act = st.tuples(kinds, st.lists(texts(), min_size=1, max_size=3))
    return st.lists(act, min_size=2, max_size=max(2, max_acts)).map(_told)
