"""What each of the SDKs' projections should yield for a list of events."""

from collections.abc import Iterable
from typing import Any

from stream_harness.model.jsonvalue import as_object, parse, parse_object
from stream_harness.profiles.base import Event
from stream_harness.profiles.langgraph.grammar import BEGINNINGS, ENDINGS


def project(view: str, events: Iterable[Event]) -> list[Any] | None:
    name, _, argument = view.partition(":")
    if name in ("events", "subscribe"):
        return None
    everything = list(events)
    root = [event for event in everything if not event.scope]
    if name in ("messages", "messages-drained"):
        return _messages(root)
    if name in ("values", "output"):
        snapshots = [parse(event.content) for event in root if event.kind == "values"]
        return snapshots if name == "values" else snapshots[-1:]
    if name == "tool_calls":
        return _tool_calls(root)
    if name in ("subgraphs", "subagents"):
        return _subgraphs(everything)
    if name == "interrupts":
        asked = _of_kind(everything, "input.requested")
        return [{"id": one.get("interrupt_id"), "value": one.get("payload")} for one in asked]
    custom = _of_kind(everything, "custom")
    return [one.get("payload") for one in custom if one.get("name") == argument]


def _of_kind(events: list[Event], kind: str) -> list[dict[str, Any]]:
    return [parse_object(event.content) for event in events if event.kind == kind]


def _messages(events: list[Event]) -> list[dict[str, Any]]:
    messages: list[dict[str, Any]] = []
    for step in _of_kind(events, "messages"):
        if step.get("event") == "message-start":
            messages.append({"id": step.get("id"), "text": "", "reasoning": "", "tool_calls": []})
        elif not messages:
            continue
        elif step.get("event") == "content-block-delta":
            delta = as_object(step.get("delta") or step.get("content"))
            for field in ("text", "reasoning"):
                messages[-1][field] += str(delta.get(field, ""))
        elif step.get("event") == "content-block-finish":
            if (block := as_object(step.get("content"))).get("type") == "tool_call":
                call = {field: block.get(field) for field in ("id", "name", "args")}
                messages[-1]["tool_calls"].append(call)
        elif step.get("event") == "message-finish":
            messages[-1]["usage"] = step.get("usage")
    return messages


def _tool_calls(events: list[Event]) -> list[dict[str, Any]]:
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


def _subgraphs(events: list[Event]) -> list[dict[str, Any]]:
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
