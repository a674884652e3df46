"""What each of the SDKs' projections should yield for a list of events."""

from collections.abc import Sequence
from typing import Any

from stream_harness.model.jsonvalue import as_list, as_object, parse, parse_object
from stream_harness.protocols.base import Event, Filter, View
from stream_harness.protocols.langgraph.grammar import BEGINNINGS, ENDINGS
from stream_harness.protocols.langgraph.state import essence


def view(full_name: str) -> View:
    name, _, extension = full_name.partition(":")
    root: tuple[tuple[str, ...], ...] = ((),)
    values = Filter(("values",), root, 0)
    messages = View(Filter(("messages",), root, 0), _messages)
    subgraphs = View(Filter(("lifecycle", "messages")), _subgraphs, _children)
    return {
        "messages": messages,
        "messages-drained": messages,
        "values": View(values, _snapshots, _last_state, final=True),
        "output": View(values, lambda events: _snapshots(events[-1:]), _last_state, final=True),
        "tool_calls": View(Filter(("tools",), root, 0), _tool_calls, _by_id),
        "subgraphs": subgraphs,
        "subagents": View(subgraphs.filter, _subgraphs, _spoken),
        "interrupts": View(Filter(("input",)), _interrupts),
        "extensions": View(Filter((f"custom:{extension}",)), _payloads, _unwrapped),
    }.get(name, View())


def _snapshots(events: Sequence[Event]) -> list[Any]:
    return [parse(event.content) for event in events]


def _last_state(snapshots: list[Any]) -> list[Any]:
    """A client may begin with the stored state, and skip a snapshot that a newer one replaces."""
    return [essence(snapshot) for snapshot in snapshots[-1:]]


def _by_id(items: list[Any]) -> list[Any]:
    """A client may yield a call as it starts and again as it ends, and unwrap its output."""
    calls: dict[str, dict[str, Any]] = {}
    for item in map(as_object, items):
        call = calls.setdefault(str(item.get("id")), {})
        call |= {name: value for name, value in item.items() if value is not None}
        if "output" in call:
            call["output"] = as_object(call["output"]).get("content", call["output"])
        if "error" in call:
            call["error"] = bool(call["error"])
    return [calls[id] for id in sorted(calls)]


def _children(items: list[Any]) -> list[Any]:
    """Clients differ in how deep they look and in what they call a graph."""
    children = [item for item in map(as_object, items) if len(as_list(item.get("path"))) == 1]
    told = [
        {key: child[key] for key in ("path", "status", "texts") if key in child}
        for child in children
    ]
    return sorted(told, key=lambda child: str(child["path"]))


def _spoken(items: list[Any]) -> list[Any]:
    """Clients place a subagent differently, some with its parent's messages beside its own."""
    return [{"subagents": sum(bool(as_object(item).get("texts")) for item in items)}]


def _unwrapped(items: list[Any]) -> list[Any]:
    named = (set(as_object(item)) == {"name", "payload"} for item in items)
    return [item["payload"] if wraps else item for item, wraps in zip(items, named, strict=True)]


def _interrupts(events: Sequence[Event]) -> list[Any]:
    asked = _of_kind(events, "input.requested")
    return [
        {"id": request.get("interrupt_id"), "value": request.get("payload")} for request in asked
    ]


def _payloads(events: Sequence[Event]) -> list[Any]:
    return [event.get("payload") for event in _of_kind(events, "custom")]


def _of_kind(events: Sequence[Event], kind: str) -> list[dict[str, Any]]:
    return [parse_object(event.content) for event in events if event.kind == kind]


def _messages(events: Sequence[Event]) -> list[dict[str, Any]]:
    messages: list[dict[str, Any]] = []
    for step in _of_kind(events, "messages"):
        if step.get("event") == "message-start":
            messages.append({"id": step.get("id"), "text": "", "reasoning": "", "tool_calls": []})
        elif not messages:
            continue
        elif step.get("event") == "content-block-delta":
            delta = as_object(step.get("delta") or step.get("content"))
            for field in ("text", "reasoning"):
                messages[-1][field] += str(delta.get(field) or "")
        elif step.get("event") == "content-block-finish":
            if (block := as_object(step.get("content"))).get("type") == "tool_call":
                call = {field: block.get(field) for field in ("id", "name", "args")}
                messages[-1]["tool_calls"].append(call)
        elif step.get("event") == "message-finish":
            messages[-1]["usage"] = step.get("usage")
    return messages


def _tool_calls(events: Sequence[Event]) -> list[dict[str, Any]]:
    calls: dict[str, dict[str, Any]] = {}
    for step in _of_kind(events, "tools"):
        name, id = step.get("event"), str(step.get("tool_call_id"))
        if name == "tool-started":
            calls[id] = {"id": id, "name": step.get("tool_name"), "input": step.get("input")}
            calls[id]["deltas"] = []
        elif id not in calls:
            continue
        elif name == "tool-output-delta":
            calls[id]["deltas"].append(step.get("delta"))
        elif name == "tool-finished":
            calls[id]["output"] = step.get("output")
        elif name == "tool-error":
            calls[id]["error"] = step.get("message")
    return list(calls.values())


def _subgraphs(events: Sequence[Event]) -> list[dict[str, Any]]:
    graphs: dict[tuple[str, ...], dict[str, Any]] = {}
    by_scope: dict[tuple[str, ...], list[Event]] = {}
    for event in events:
        by_scope.setdefault(event.scope, []).append(event)
        if event.kind == "lifecycle" and event.scope:
            data = parse_object(event.content)
            if data.get("event") in BEGINNINGS:
                graphs[event.scope] = {"path": list(event.scope), "name": data.get("graph_name")}
            elif data.get("event") in ENDINGS and event.scope in graphs:
                graphs[event.scope]["status"] = data["event"]
    for scope, graph in graphs.items():
        graph["texts"] = [message["text"] for message in _messages(by_scope[scope])]
    return list(graphs.values())
