"""What the applications of SSE parsers share. They make one request and never reconnect."""

from collections.abc import AsyncIterator
from importlib import import_module
from typing import Any

from stream_harness_driver import Case, Json


def offer(variant: str) -> Json:
    return {
        "call": "sse",
        "variant": variant,
        "profiles": ["sse"],
        "abilities": ["timeout", "last-event-id"],
        "views": ["events"],
    }


def read_timeout(case: Case) -> Any:
    return import_module("httpx").Timeout(None, read=case.arguments.get("timeout"))


async def http_client(case: Case) -> Any:
    headers = dict(case.arguments.get("headers", {}))
    if cursor := case.arguments.get("last_event_id"):
        headers["Last-Event-ID"] = cursor.encode()
    httpx = import_module("httpx")
    client = httpx.Client if case.threaded else httpx.AsyncClient
    return await case.enter(client(headers=headers, timeout=read_timeout(case)))


async def report_events(case: Case, events: AsyncIterator[Json]) -> None:
    async for event in events:
        await case.item("events", event)
        if event["event"] == case.arguments.get("stop_at"):
            return
