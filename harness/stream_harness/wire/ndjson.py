"""JSON Lines, also called NDJSON: one event to a line, ended by LF or CRLF."""

from codecs import BOM_UTF8

from stream_harness.model.errors import LimitError
from stream_harness.model.jsonvalue import parse
from stream_harness.model.limits import MAX_EVENT_BYTES
from stream_harness.wire.sse import Block

_CR = ord("\r")


class JsonLinesParser:
    """Joining every block's `raw` and then `pending` gives back all that was fed."""

    def __init__(self) -> None:
        self._partial = bytearray()

    @property
    def pending(self) -> bytes:
        """The line that has no end yet."""
        return bytes(self._partial)

    def feed(self, chunk: bytes) -> list[Block]:
        *lines, rest = chunk.split(b"\n")
        if lines:
            lines[0] = self.pending + lines[0]
            self._partial.clear()
        self._partial += rest
        if len(self._partial) > MAX_EVENT_BYTES:
            raise LimitError(f"an event is over the limit of {MAX_EVENT_BYTES >> 20} MiB")
        # Nearly every line is one object and nothing else.
        return [
            Block(line + b"\n", line)
            if line[:1] == b"{" and line[-1] != _CR
            else parse_line(line + b"\n")
            for line in lines
        ]

    def finish(self) -> list[Block]:
        """The body has ended cleanly. Its last line needs no newline, if it is surely whole."""
        block = parse_line(self.pending)
        # A number that has lost its last digits is still JSON.
        if block.data is None or not isinstance(parse(block.data), dict | list | str):
            return []
        self._partial.clear()
        return [block]


def parse_line(raw: bytes) -> Block:
    """A blank line is a block with no data, as a comment is in SSE."""
    data = raw.removeprefix(BOM_UTF8).rstrip(b"\r\n")
    return Block(raw, data if data.strip() else None)


def encode_line(
    data: bytes, name: str = "", id: str | None = None, line_end: bytes = b"\n"
) -> bytes:
    """A line has no place for a name or an id. In JSON, a bare newline is only white space."""
    return b" ".join(data.splitlines()) + line_end
