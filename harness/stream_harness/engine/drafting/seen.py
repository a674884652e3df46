"""The streams of a capture, read with no profile."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

from stream_harness.model.jsonvalue import UNREADABLE, parse
from stream_harness.model.trace import Data, End, Header, Record, Request, Response
from stream_harness.wire.formats import JSON_LINES, SSE_FORMAT, EventFormat, format_of
from stream_harness.wire.sse import Block

# An event's plain values by their dotted names, with "event" and "id" for its SSE fields.
Fields = dict[str, Any]
_REMEMBERED_NAMES = 10_000


def flattened(value: Any, name: str) -> Fields:
    """Each plain value inside a JSON value."""
    if not isinstance(value, dict | list):
        return {} if value is None else {name: value}
    fields: Fields = {}
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if item is None or not (inner := _name_under(name, key)):
            continue
        if type(item) is dict or type(item) is list:
            fields |= flattened(item, inner)
        else:
            fields[inner] = item
    return fields


@lru_cache(_REMEMBERED_NAMES)
def _name_under(name: str, key: str | int) -> str:
    """Empty for a key that no field could name. Events share the names, which saves memory."""
    return "" if key == "" or set(str(key)) & set(".|* ") else f"{name}.{key}"


def fields_of(block: Block) -> Fields:
    value = parse(block.data)
    if value is UNREADABLE:
        value = (block.data or b"").decode(errors="replace").strip()
    of_sse = {"event": block.name, "id": block.id}
    return {name: text for name, text in of_sse.items() if text} | flattened(value, "data")


@dataclass(eq=False)
class SeenExchange:
    request: Request
    response: Response | None = None
    body: bytearray = field(default_factory=bytearray)
    ended_cleanly: bool = False
    # The file was JSON Lines with no headers, whose reader gives each line as an SSE event.
    was_bare_lines: bool = False

    @cached_property
    def format(self) -> EventFormat:
        headers = self.response.headers if self.response else {}
        if announced := format_of(headers.get("content-type", "")):
            return announced
        lines = self.body.strip().split(b"\n", 2)
        is_json_lines = len(lines) > 1 and isinstance(parse(bytes(lines[0])), dict)
        return JSON_LINES if is_json_lines else SSE_FORMAT

    @cached_property
    def blocks(self) -> list[Block]:
        if self.response is None or self.response.status >= 300:
            return []
        parser = self.format.parser()
        blocks = parser.feed(bytes(self.body))
        if self.ended_cleanly:
            blocks += parser.finish()
        return [block for block in blocks if block.data]

    @cached_property
    def events(self) -> list[Fields]:
        return [fields_of(block) for block in self.blocks]


def exchanges_in(records: Iterable[Record]) -> list[SeenExchange]:
    exchanges: dict[int, SeenExchange] = {}
    was_bare_lines = False
    for record in records:
        if isinstance(record, Header):
            was_bare_lines = record.source == "jsonl"
        elif isinstance(record, Request):
            exchanges[record.conn] = SeenExchange(record, was_bare_lines=was_bare_lines)
        elif isinstance(record, Response | Data | End) and record.conn in exchanges:
            exchange = exchanges[record.conn]
            if isinstance(record, Response):
                exchange.response = record
            elif isinstance(record, End):
                exchange.ended_cleanly = record.how == "eof" and record.by != "proxy"
            elif record.side != "delivered":
                exchange.body += record.binary or record.text.encode()
    return list(exchanges.values())
