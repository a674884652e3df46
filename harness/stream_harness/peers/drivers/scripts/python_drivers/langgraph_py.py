"""The driver for langgraph-sdk: what the installed release offers, and its run calls."""

import inspect
from collections.abc import AsyncIterator
from importlib.util import find_spec
from typing import Any

from stream_harness_driver import Case, Json, each, load, serve, settled

from . import parsers
from .langgraph_views import VIEW_ATTRIBUTES, ThreadApplication

sdk = load("langgraph_sdk", "langgraph-sdk")

STREAMS = ("runs.stream", "runs.join_stream", "threads.join_stream")
WAITS = ("runs.wait", "runs.join", "runs.cancel")


async def application(case: Case) -> None:
    call = case.arguments["call"]
    if call == "sse":
        await parsers.report_events(case, decoded(case))
        return
    options = case.given("url", "headers")
    if "timeout" in case.arguments:
        options["timeout"] = parsers.read_timeout(case)
    client = await case.enter((sdk.get_sync_client if case.threaded else sdk.get_client)(**options))
    if call == "threads.stream":
        await ThreadApplication(case).run(client)
        return
    result = await settled(method(client, call)(**keywords(case)))
    if call in WAITS:
        await case.item("result", result)
        return
    async for part in each(result):
        seen = {"event": part.event, "json": part.data}
        await case.item("parts", seen if part.id is None else {**seen, "id": part.id})
        if call == "threads.join_stream" and is_run_done(part):
            return


def method(client: Any, call: str) -> Any:
    resource, name = call.split(".")
    return getattr(getattr(client, resource), name, None)


def keywords(case: Case) -> Json:
    thread = {"thread_id": case.arguments.get("thread")}
    match case.arguments["call"]:
        case "runs.stream":
            return thread | case.given(
                "input",
                "stream_mode",
                assistant_id="assistant",
                stream_subgraphs="subgraphs",
                stream_resumable="resumable",
            )
        case "runs.wait":
            return thread | case.given("input", assistant_id="assistant")
        case "runs.join_stream":
            return thread | case.given("last_event_id", "stream_mode", run_id="run")
        case "threads.join_stream":
            return thread | case.given("last_event_id")
        case "runs.cancel":
            return thread | case.given(run_id="run") | {"wait": True}
        case _:
            return thread | case.given(run_id="run")


def is_run_done(part: Any) -> bool:
    is_metadata = part.event == "metadata" and isinstance(part.data, dict)
    return is_metadata and part.data.get("status") == "run_done"


async def decoded(case: Case) -> AsyncIterator[Json]:
    """Every part that the decoder returns, including those that the SDK's calls filter out."""
    client = await parsers.http_client(case)
    accept = {"Accept": "text/event-stream"}
    response = await case.enter(client.stream("GET", case.arguments["url"], headers=accept))
    response.raise_for_status()
    decoder = sdk.sse.SSEDecoder()
    async for line in sdk.sse.aiter_lines_raw(response):
        if (part := decoder.decode(bytes(line))) is not None:
            yield {"event": part.event or "message", "json": part.data, "id": part.id or ""}


def survey() -> Json:
    """Looks at clients that never connect."""
    calls: list[Json] = []
    missing: dict[str, str] = {}

    def has(name: str, present: object, what: str) -> bool:
        if not present:
            missing[name] = f"this release has no {what}"
        return bool(present)

    def offer(call: str, variant: str, profile: str, views: list[str], *abilities: str) -> None:
        calls.append(
            {
                "call": call,
                "variant": variant,
                "profiles": [profile],
                "abilities": ["reconnect", "speed", "waits", *abilities],
                "views": views,
            }
        )

    for variant, make in (("async", sdk.get_client), ("sync", sdk.get_sync_client)):
        client = make(url="http://127.0.0.1")
        for call in (*STREAMS, *WAITS):
            if has(call, function := method(client, call), f"{variant} {call}"):
                cursor = ["last-event-id"] if takes(function, "last_event_id") else []
                view = "result" if call in WAITS else "parts"
                offer(call, variant, "langgraph-runs", [view], "timeout", *cursor)
        call = "threads.stream"
        if has(call, stream := method(client, call), f"{variant} {call}"):
            # Reading some of these attributes would make a request.
            attributes = dir(stream(assistant_id="survey"))
            views = [
                view
                for view, attribute in VIEW_ATTRIBUTES.items()
                if has(view, attribute in attributes, f"{variant} thread.{attribute}")
            ]
            offer(call, variant, "langgraph-events", views, "timeout")
            websocket = takes(stream, "transport") and find_spec("websockets")
            if has("langgraph-ws", websocket, "WebSocket transport, or no websockets package"):
                offer(call, variant, "langgraph-ws", views)
    sse = dir(getattr(sdk, "sse", None))
    if has("sse", "SSEDecoder" in sse and "aiter_lines_raw" in sse, "SSEDecoder"):
        calls.append(parsers.offer("decoder"))
    return {"calls": calls, "missing": missing}


def takes(function: Any, parameter: str) -> bool:
    return parameter in inspect.signature(function).parameters


def main() -> None:
    serve(application, name="langgraph-py", **survey())
