"""How the embedded server writes a sample out for one case of a client's gate."""

import json
import re
from dataclasses import dataclass

from aiohttp import web

LF, CRLF = b"\n", b"\r\n"
_OUTSIDE_ASCII = re.compile(r"[^\x00-\x7f]+")


@dataclass(frozen=True)
class Style:
    line_end: bytes
    # Whether characters outside ASCII go as JSON escapes, which mean the same in a JSON string.
    is_ascii: bool

    def apply(self, events: bytes) -> bytes:
        """Takes whole events."""
        if self.is_ascii and not events.isascii():
            escaped = _OUTSIDE_ASCII.sub(lambda found: json.dumps(found[0])[1:-1], events.decode())
            events = escaped.encode()
        return events.replace(CRLF, LF).replace(LF, self.line_end)


class StyledResponse(web.StreamResponse):
    style: Style | None = None

    async def write(self, data: "bytes | bytearray | memoryview") -> None:
        await super().write(self.style.apply(bytes(data)) if self.style else data)
