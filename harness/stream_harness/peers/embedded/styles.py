"""How the embedded server writes a sample out for one case of a client's gate."""

import codecs
import json
from dataclasses import dataclass

from aiohttp import web

CR, LF, CRLF = b"\r", b"\n", b"\r\n"
_AS_JSON_ESCAPES = "stream-harness-json-escapes"


def _as_json_escapes(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    return json.dumps(error.object[error.start : error.end])[1:-1], error.end


codecs.register_error(_AS_JSON_ESCAPES, _as_json_escapes)


@dataclass(frozen=True)
class Style:
    line_end: bytes
    # Whether characters outside ASCII go as JSON escapes, which mean the same in a JSON string.
    is_ascii: bool

    def apply(self, events: bytes) -> bytes:
        """Takes whole events."""
        if self.is_ascii and not events.isascii():
            events = events.decode().encode("ascii", _AS_JSON_ESCAPES)
        events = _with_lf(events)
        return events if self.line_end == LF else events.replace(LF, self.line_end)


def _with_lf(events: bytes) -> bytes:
    if CR not in events:
        return events
    # A search for one byte is over ten times as fast as one for two, and a stray CR is rare.
    without_cr = events.replace(CR, b"")
    if without_cr.replace(LF, CRLF) == events:
        return without_cr
    return events.replace(CRLF, LF)


class StyledResponse(web.StreamResponse):
    style: Style | None = None

    async def write(self, data: "bytes | bytearray | memoryview") -> None:
        await super().write(self.style.apply(bytes(data)) if self.style else data)
