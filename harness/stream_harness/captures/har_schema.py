"""The parts of a HAR that matter here. Large values stay undecoded until they are wanted."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from msgspec import DecodeError, Raw, Struct, field
from msgspec.json import decode

_NULL = Raw(b"null")
# A JSON string can be cut after six plain characters: no escape is longer.
_SAFE_CUT = re.compile(rb"[^\\\x80-\xff]{6}")
# Tools write lone surrogates for bytes that are no text, and msgspec refuses even to skip those.
# Until the standard library decodes them, their `\u` is spelled with bytes that UTF-8 never has.
_ESCAPE = re.compile(rb"(?i)\\(?:\\|ud[89ab]..\\ud[c-f]|(ud[89a-f]))")
_DISGUISE = b"\xff\xff"


class Creator(Struct):
    name: str = ""


class HarLog(Struct):
    entries: list[Raw]
    creator: Creator | None = None


class Har(Struct):
    log: HarLog


class Start(Struct, rename="camel"):
    started_date_time: str = ""


class Content(Struct, rename="camel"):
    """A response's `content`, or a request's `postData`."""

    size: float | None = None
    mime_type: str | None = None
    text: Raw = _NULL
    encoding: str | None = None
    file: str | None = field(default=None, name="_file")


class HarRequest(Struct, rename="camel"):
    method: str
    url: str
    headers: Raw = _NULL
    post_data: Content | None = None
    body_size: float | None = None


class HarResponse(Struct):
    status: int | None = None
    headers: Raw = _NULL
    content: Content | None = None
    error: Any = field(default=None, name="_error")
    failure_text: Any = field(default=None, name="_failureText")


class SocketMessage(Struct):
    type: str
    time: float = -1
    opcode: int = 1
    data: Raw = _NULL


class ParsedEvent(Struct, rename="camel"):
    time: float = -1
    event_name: str = ""
    event_id: str = ""
    data: Raw = _NULL


class HarEntry(Struct):
    request: HarRequest
    response: HarResponse | None = None
    time: float | None = None
    timings: dict[str, Any] | None = None
    resource_type: str | None = field(default=None, name="_resourceType")
    messages: list[SocketMessage] | None = field(default=None, name="_webSocketMessages")
    events: list[ParsedEvent] | None = field(default=None, name="_eventSourceMessages")


def parse_har(content: bytearray) -> Har:
    # A pasted file can have a prompt after it.
    document = memoryview(content)[: content.rfind(b"}") + 1]
    with suppress(DecodeError):
        return decode(document, type=Har)
    for escape in _ESCAPE.finditer(document):
        if escape[1]:
            document[escape.start() : escape.start() + 2] = _DISGUISE
    return decode(document, type=Har)


def _loads(text: bytes) -> Any:
    return json.loads(text.replace(_DISGUISE, b"\\u"))


def is_string(raw: Raw) -> bool:
    return bytes(memoryview(raw)[:1]) == b'"'


def text_pieces(raw: Raw) -> Iterator[str]:
    """A JSON string, a piece at a time: whole, one emoji would make it four times as large."""
    view = memoryview(raw)[1:-1] if is_string(raw) else memoryview(b"")
    start = 0
    while start < len(view):
        cut = _SAFE_CUT.search(view, start + (1 << 16))
        end = cut.end() if cut else len(view)
        yield _loads(b'"%s"' % view[start:end])
        start = end


def text_of(raw: Raw) -> str:
    return "".join(text_pieces(raw)).encode(errors="replace").decode()


def header_pairs(raw: Raw) -> list[tuple[str, str]]:
    return [(str(pair["name"]), str(pair["value"])) for pair in _loads(bytes(raw)) or []]
