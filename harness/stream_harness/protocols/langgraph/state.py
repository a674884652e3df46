"""A thread's stored state, and what of it a stream can be held to."""

import re
from typing import Any

from stream_harness.model.jsonvalue import as_list, as_object

SIDE_PATHS = re.compile(r"/(threads|runs|assistants|store)(/|$)|/(ok|info)$")
_NUMBER = re.compile(r"-?[0-9]{1,15}(\.[0-9]+)?")
_THREAD = re.compile(r"/threads/[^/]+")


def state_url(source: str) -> str | None:
    thread = _THREAD.search(source)
    return f"{thread[0]}/state" if thread else None


def text_of(content: Any) -> str:
    """The text of a message's content, which is a string or a list of blocks."""
    if isinstance(content, str):
        return content
    parts = (
        block if isinstance(block, str) else as_object(block).get("text")
        for block in as_list(content)
    )
    return "".join(part for part in parts if isinstance(part, str))


def essence(value: Any) -> Any:
    """Streams and the store serialise a message differently, but agree on its id and text."""
    if isinstance(value, list):
        return [essence(item) for item in value]
    # A Decimal is stored as text and streamed as a number.
    if isinstance(value, str) and _NUMBER.fullmatch(value):
        return float(value)
    if not isinstance(value, dict):
        return value
    # JavaScript's message classes move a list of blocks to another key.
    if value.keys() & {"content", "contentBlocks"} and value.keys() & {"type", "role"}:
        content = value.get("content") or value.get("contentBlocks")
        return {"id": value.get("id"), "text": text_of(content)}
    return {key: essence(item) for key, item in value.items() if not key.startswith("__")}


def comparable(stored: Any, streamed: Any) -> tuple[Any, Any]:
    """Keys that only one side has are left out: some channels are never stored or never sent."""
    stored, streamed = essence(stored), essence(streamed)
    if isinstance(stored, dict) and isinstance(streamed, dict):
        shared = [key for key in stored if key in streamed]
        return {key: stored[key] for key in shared}, {key: streamed[key] for key in shared}
    return stored, streamed
