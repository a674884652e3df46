"""Replaces the message text of an incident with filler, and keeps what verdicts rest on."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import count
from typing import Any

from msgspec.structs import replace

from stream_harness.captures.scrub_text import TextScrubber, is_structure
from stream_harness.model.jsonvalue import UNREADABLE, parse
from stream_harness.model.trace import Call, Data, Message, Record, Request, Response, Seen
from stream_harness.wire.sse import SseParser

_IS_JSON = re.compile(r'\s*(?:\{|\[\s*(?:[\[\]{"\d-]|\Z))')
_SIGNAL = re.compile(r"\s*(?:\[DONE\]|null|true|false)?\s*")
_SSE_START = re.compile(rb"(?:\xef\xbb\xbf)?[\r\n]*(?:data|event|id|retry)?:")
_SSE_LINE = re.compile(r"([^:\r\n]*)(: ?)?([^\r\n]*)(\r\n?|\n|\Z)")
_FIELDS = ("data", "event", "id", "retry")
_HEARTBEAT = re.compile(r"heartbeat|ping.*|keep-?alive|ok|connected", re.IGNORECASE)
_PARAMETER = re.compile(r"(?<=[?&])([^=&]+)=([^&]*)")
_SETTING = re.compile(r"true|false|[\d.-]*", re.IGNORECASE)


def scrub(records: Iterable[Record]) -> Iterator[Record]:
    """Holds the incident in memory: the filler is chosen only once all text has been seen."""
    incident = list(records)
    scrubber = TextScrubber()
    _Pass(scrubber.study, lambda text: text).over(incident)
    scrubber.settle()
    yield from _Pass(scrubber.scrubbed, scrubber.filler).over(incident)


class _Pass:
    """Visits every text of an incident, always in the same order."""

    def __init__(
        self,
        on_json: Callable[[str, Hashable, str | None, int], str],
        on_text: Callable[[str], str],
    ) -> None:
        self._on_json = on_json
        self._on_text = on_text
        self._serial = count().__next__

    def over(self, incident: list[Record]) -> list[Record]:
        records = [self._record(record) for record in incident]
        bodies: defaultdict[int, list[tuple[int, Data]]] = defaultdict(list)
        streams = set()
        for place, record in enumerate(incident):
            if isinstance(record, Data):
                bodies[record.conn].append((place, record))
            elif isinstance(record, Response) and "event-stream" in str(record.headers).lower():
                streams.add(record.conn)
        for conn, chunks in bodies.items():
            # What was sent comes last, so it decides the chunks that both sides share.
            forked = any(chunk.side != "both" for _, chunk in chunks)
            for other in ("sent", "delivered") if forked else ("",):
                side = [(place, chunk) for place, chunk in chunks if chunk.side != other]
                body = b"".join(chunk.data for _, chunk in side)
                if _SSE_START.match(body) or (conn in streams and body[:1] != b"{"):
                    body = self._stream(body, (conn, other))
                else:
                    body = self._bytes(body, conn)
                start = 0
                for place, chunk in side:
                    end = start + len(chunk.data)
                    records[place] = Data.of(conn, chunk.t, body[start:end], chunk.side)
                    start = end
        return records

    def _record(self, record: Record) -> Record:
        if isinstance(record, Request | Response):
            headers = {name: self._url(value) for name, value in record.headers.items()}
            if isinstance(record, Response):
                return replace(record, headers=headers)
            body = record.body and self._document(record.body, "requests")
            return replace(record, url=self._url(record.url), headers=headers, body=body)
        if isinstance(record, Message):
            reader = record.conn, record.side == "client"
            text, binary = self._document(record.text, reader), self._bytes(record.binary, reader)
            return replace(record, text=text, binary=binary)
        if isinstance(record, Call):
            said = {
                key: record.arguments[key] for key in ("input", "respond") & record.arguments.keys()
            }
            return replace(
                record, arguments=record.arguments | self._value(dict(sorted(said.items())), "call")
            )
        if isinstance(record, Seen) and record.view == "shown" and isinstance(record.value, dict):
            report = {key: self._shown(part, key) for key, part in record.value.items()}
            return replace(record, value=report)
        if isinstance(record, Seen):
            return replace(record, value=self._item(record.value, record.view))
        return record

    def _shown(self, value: Any, part: str, is_event: bool = False) -> Any:
        """An application may list events as their data's text, parsed, or paired with a name."""
        if isinstance(value, list):
            return [self._shown(one, part, is_event=True) for one in value]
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
        return json.loads(self._on_json(json.dumps(value, default=str), reader, id, self._serial()))

    def _url(self, url: str) -> str:
        def change(found: re.Match[str]) -> str:
            name, value = found.groups()
            kept = is_structure(name, value) or _SETTING.fullmatch(value)
            return found[0] if kept else f"{name}={self._on_text(value)}"

        return _PARAMETER.sub(change, url)

    def _document(self, text: str, reader: Hashable, id: str | None = None) -> str:
        if _SIGNAL.fullmatch(text):
            return text
        if _IS_JSON.match(text) or parse(text) is not UNREADABLE:
            return self._on_json(text, reader, id, self._serial())
        # As one JSON string, plain text is compared with the other texts under its id.
        return str(self._value(text, reader, id))

    def _bytes(self, data: bytes, reader: Hashable) -> bytes:
        if b"\0" in data:
            return b"x" * len(data)
        text = self._document(data.decode(errors="surrogateescape"), reader)
        return text.encode(errors="surrogateescape")

    def _stream(self, body: bytes, reader: Hashable) -> bytes:
        parser = SseParser()
        blocks = [(block.raw, block.id) for block in parser.feed(body)]
        texts = (
            self._block(raw.decode(errors="surrogateescape"), reader, id)
            for raw, id in [*blocks, (parser.pending, None)]
        )
        return "".join(texts).encode(errors="surrogateescape")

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
