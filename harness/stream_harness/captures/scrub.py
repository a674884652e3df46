"""Replaces the content of an incident, and keeps only what its profiles need.

Headers and queries are left to redaction, which follows.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from io import BytesIO
from typing import Any

from msgspec.structs import replace

from stream_harness.captures.exchange import whole_lines
from stream_harness.captures.scrub_names import NameStandIns
from stream_harness.captures.scrub_requests import RequestScrubber
from stream_harness.captures.scrub_text import TextScrubber
from stream_harness.model.jsonvalue import UNREADABLE, parse
from stream_harness.model.needs import Needs, together
from stream_harness.model.trace import Data, Message, Record, Request, Response, Seen
from stream_harness.protocols.registry import Profiles
from stream_harness.wire.sse import Block, SseParser

_IS_JSON = re.compile(r'\s*(?:\{|\[\s*(?:[\[\]{"\d-]|\Z))')
_SIGNAL = re.compile(r"\s*(?:\[DONE\]|null|true|false)?\s*")
_SSE_START = re.compile(rb"(?:\xef\xbb\xbf)?[\r\n]*(?:data|event|id|retry)?:")
_SSE_LINE = re.compile(r"([^:\r\n]*)(: ?)?([^\r\n]*)(\r\n?|\n|\Z)")
_FIELDS = ("data", "event", "id", "retry")
_HEARTBEAT = re.compile(r"heartbeat|ping.*|keep-?alive|ok|connected", re.IGNORECASE)
# The commonest event: fields of the standard, of which one is `data`.
_OTHER_FIELDS = r"(?:(?:event|id|retry):[^\r\n]*+\r?\n)*+"
_PLAIN_BLOCK = re.compile(rf"({_OTHER_FIELDS}data: ?)([^\r\n]*+)(\r?\n{_OTHER_FIELDS}\r?\n)")
_JSON_LINES = re.compile(r"\{[^\n]*\}\r?\n")
_START_BYTES = 64 << 10

# What comes before its data, the data, what follows, and its id. An event that is not of the
# commonest form has all of its text in place of the data.
_Event = tuple[str, str, str, str | None]


def scrub(records: Iterable[Record], profiles: Profiles | None = None) -> Iterator[Record]:
    """Holds the incident in memory: the filler is chosen only once all text has been seen."""
    incident = list(records)
    needs = _needs_of(incident, profiles or Profiles())
    scrubber = TextScrubber(needs)
    requests = RequestScrubber(needs, scrubber.stand_ins)
    for record in incident:
        requests.study(record)
    bodies = list(_bodies(incident, scrubber.stand_ins))
    studying = _Contents(scrubber.study, lambda text: text)
    studying.records(incident)
    for body in bodies:
        studying.body(body)
    scrubber.settle()
    scrubbing = _Contents(scrubber.scrubbed, scrubber.filler)
    incident = scrubbing.records(incident)
    for body in bodies:
        content = BytesIO(scrubbing.body(body))
        for place, size in zip(body.places, body.sizes, strict=True):
            chunk = incident[place]
            assert isinstance(chunk, Data)
            incident[place] = Data.of(chunk.conn, chunk.t, content.read(size), chunk.side)
    return map(requests.scrubbed, incident)


def _needs_of(incident: list[Record], profiles: Profiles) -> Needs:
    """Those of the surfaces that its streams are of."""
    requests = {record.conn: record for record in incident if type(record) is Request}
    responses = {record.conn: record for record in incident if type(record) is Response}
    starts: defaultdict[int, bytearray] = defaultdict(bytearray)
    firsts: dict[int, Block] = {}
    for record in incident:
        if type(record) is Data and len(starts[record.conn]) < _START_BYTES:
            starts[record.conn] += record.data if record.side != "delivered" else b""
        elif type(record) is Message and record.side != "client":
            firsts.setdefault(record.conn, Block(b"", record.binary or record.text.encode()))
    for conn, start in starts.items():
        line = bytes(start.partition(b"\n")[0])
        blocks = (block for block in SseParser().feed(bytes(start)) if block.data)
        firsts[conn] = next(blocks, Block(line, line))
    surfaces = {
        profiles.surface_for(
            requests.get(conn, Request(conn, 0, "", "")), responses.get(conn), firsts.get(conn)
        )
        for conn in requests.keys() | firsts.keys()
    }
    return together(surface.needs for surface in surfaces if surface)


@dataclass
class _Body:
    """One side of a response. `places` are those of its chunks in the incident."""

    reader: Hashable
    places: list[int]
    sizes: list[int]
    # A stream's events, or else all of the bytes.
    content: list[_Event] | bytes


def _bodies(incident: list[Record], stand_ins: NameStandIns) -> Iterator[_Body]:
    chunks_of: defaultdict[int, dict[int, Data]] = defaultdict(dict)
    streams = set()
    for place, record in enumerate(incident):
        if type(record) is Data:
            chunks_of[record.conn][place] = record
        elif type(record) is Response and "event-stream" in str(record.headers).lower():
            streams.add(record.conn)
    for conn, chunks in chunks_of.items():
        # What was sent comes last, so it decides the chunks that both sides share.
        forked = any(chunk.side != "both" for chunk in chunks.values())
        for other in ("sent", "delivered") if forked else ("",):
            places = [place for place, chunk in chunks.items() if chunk.side != other]
            joined = BytesIO()
            sizes = [joined.write(chunks[place].data) for place in places]
            body = joined.getvalue()
            is_stream = _SSE_START.match(body) or (conn in streams and body[:1] != b"{")
            content = _events(body, stand_ins) if is_stream else body
            yield _Body((conn, other), places, sizes, content)


def _events(body: bytes, stand_ins: NameStandIns) -> list[_Event]:
    events, labels = [], set[str]()
    for block in _blocks(body):
        labels.update((block.name, block.id or ""))
        text = block.raw.decode(errors="surrogateescape")
        plain = _PLAIN_BLOCK.fullmatch(text)
        before, data, after = plain.groups() if plain else ("", text, "")
        events.append((before, data, after, block.id))
    # Events repeat their names and ids in their data.
    stand_ins.keep(*labels)
    return events


def _blocks(body: bytes) -> Iterator[Block]:
    """A few at a time, and last what is unfinished."""
    parser = SseParser()
    for piece in whole_lines(BytesIO(body)):
        yield from parser.feed(piece)
    yield Block(parser.pending, None)


class _Contents:
    """Visits every text that a server sent or an application saw, always in the same order."""

    def __init__(
        self, on_json: Callable[[str, Hashable, str | None], str], on_text: Callable[[str], str]
    ) -> None:
        self._on_json, self._on_text = on_json, on_text

    def records(self, incident: list[Record]) -> list[Record]:
        return [record if type(record) is Data else self._record(record) for record in incident]

    def body(self, body: _Body) -> bytes:
        if isinstance(body.content, bytes):
            return self._bytes(body.content, body.reader)
        content = BytesIO()
        for before, data, after, id in body.content:
            visit = self._document if before else self._block
            text = before + visit(data, body.reader, id) + after
            content.write(text.encode(errors="surrogateescape"))
        return content.getvalue()

    def _record(self, record: Record) -> Record:
        if isinstance(record, Message) and record.side != "client":
            text = self._document(record.text, record.conn)
            return replace(record, text=text, binary=self._bytes(record.binary, record.conn))
        if isinstance(record, Seen) and record.view == "shown" and isinstance(record.value, dict):
            report = {key: self._shown(part, key) for key, part in record.value.items()}
            return replace(record, value=report)
        if isinstance(record, Seen) and record.what != "timeout":
            return replace(record, value=self._item(record.value, record.view))
        return record

    def _shown(self, value: Any, part: str, is_event: bool = False) -> Any:
        """An application may list events as their data's text, parsed, or paired with a name."""
        if isinstance(value, list):
            return [self._shown(item, part, is_event=True) for item in value]
        # A number in quotes is more likely a piece of the answer than an event's whole data.
        if is_event and isinstance(value, str) and not isinstance(parse(value), int | float):
            return self._document(value, part)
        return self._item(value, part)

    def _item(self, value: Any, view: str) -> Any:
        """An SSE client reports an event's data as text, which must match the stream's."""
        if not (isinstance(value, dict) and value.keys() <= {"event", "id", "data", "json"}):
            return self._value(value, view)
        id, item = str(value.get("id") or ""), dict(value)
        if "data" in item:
            scrubbed = self._document if isinstance(item["data"], str) else self._value
            item["data"] = scrubbed(item["data"], view, id)
        if "json" in item:
            item["json"] = self._value(item["json"], (view, "json"), id)
        return item

    def _value(self, value: Any, reader: Hashable, id: str | None = None) -> Any:
        return json.loads(self._on_json(json.dumps(value, default=str), reader, id))

    def _document(self, text: str, reader: Hashable, id: str | None = None) -> str:
        if text.startswith("{"):
            return self._on_json(text, reader, id)
        if _SIGNAL.fullmatch(text):
            return text
        if _IS_JSON.match(text) or parse(text) is not UNREADABLE:
            return self._on_json(text, reader, id)
        # As one JSON string, plain text is compared with the other texts under its id.
        return str(self._value(text, reader, id))

    def _bytes(self, data: bytes, reader: Hashable) -> bytes:
        if b"\0" in data:
            return b"x" * len(data)
        text = data.decode(errors="surrogateescape")
        documents = text.split("\n") if _JSON_LINES.match(text) else [text]
        text = "\n".join(self._document(document, reader) for document in documents)
        return text.encode(errors="surrogateescape")

    def _block(self, block: str, reader: Hashable, id: str | None) -> str:
        if block == "\ufeff":
            return block
        lines = [list(line) for line in _SSE_LINE.findall(block)]
        data = "\n".join(value for name, _, value, _ in lines if name == "data")
        values = iter(self._document(data, reader, id).split("\n"))
        for line in lines:
            name, colon, value, _ = line
            if name == "data":
                line[2] = next(values)
            elif name not in _FIELDS and not (not name and _HEARTBEAT.fullmatch(value)):
                cut_field = not colon and any(field.startswith(name) for field in _FIELDS)
                line[0], line[2] = name if cut_field else self._on_text(name), self._on_text(value)
        return "".join(part for line in lines for part in line)
