"""The ways in which an HTTP body can hold events."""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct

from stream_harness.wire.ndjson import JsonLinesParser, encode_line, parse_line
from stream_harness.wire.sse import Block, SseParser, encode_event, parse_block

EventParser = SseParser | JsonLinesParser


class EventFormat(Struct, frozen=True):
    name: Literal["sse", "ndjson"]
    media_type: str
    parser: Callable[[], EventParser]
    # Reads the bytes of one whole event.
    parse: Callable[[bytes], Block]
    # Takes an event's data, and then optionally its name, its id and the line end.
    encode: Callable[..., bytes]


SSE_FORMAT = EventFormat("sse", "text/event-stream", SseParser, parse_block, encode_event)
JSON_LINES = EventFormat("ndjson", "application/x-ndjson", JsonLinesParser, parse_line, encode_line)

# No type is registered for JSON Lines, and servers use all of these.
_JSON_LINES_TYPES = ("ndjson", "jsonl", "json-lines", "stream+json")


def format_of(content_type: str) -> EventFormat | None:
    """The format that a Content-Type announces, if it announces a stream of events."""
    content_type = content_type.lower()
    if SSE_FORMAT.media_type in content_type:
        return SSE_FORMAT
    return JSON_LINES if any(word in content_type for word in _JSON_LINES_TYPES) else None
