"""Server-sent events, as the WHATWG HTML standard parses them."""

import re
from codecs import BOM_UTF8

from msgspec import Struct

from stream_harness.model.errors import LimitError
from stream_harness.model.limits import MAX_EVENT_BYTES

_LINE_ENDS = (b"\n", b"\r")
# Nearly every event has one data line, and a name and an id before or after it. The last group
# takes all from the first block that is otherwise. `re` is far quicker at "all but one byte" than
# at a set, so a bare LF in the data of a CRLF stream is looked for afterwards.
_USUAL = (
    rb"((?:id: ([ -~]++)<)?+(?:event: ([ -~]++)<)?+data: ([^>]*+)<(?:id: ([ -~]++)<)?+<)|(?s:(.+))"
)
_USUAL_LF = re.compile(_USUAL.replace(b"<", rb"\n").replace(b">", rb"\n")).findall
_USUAL_CRLF = re.compile(_USUAL.replace(b"<", rb"\r\n").replace(b">", rb"\r")).findall
_CR_THEN_NO_FIELD = re.compile(rb"\r(?![\r\n:]|(?:data|event|id|retry)[:\r\n]|\Z)")
_CR, _LF = b"\r\n"


class Block(Struct, gc=False):
    """The lines up to a blank one. It is an event only if it has `data`; a heartbeat has none."""

    raw: bytes
    data: bytes | None = None
    name: str = ""
    id: str | None = None
    retry: int | None = None
    # Whether a CR that was meant as text has cut a line, so that its rest is no field.
    has_stray_cr: bool = False


class SseParser:
    """Joining every block's `raw` and then `pending` gives back all that was fed."""

    def __init__(self) -> None:
        self._lines: list[bytes] = []
        self._partial = bytearray()
        self._size = 0
        self._at_start = True
        self._after_cr = False

    @property
    def pending(self) -> bytes:
        """The unfinished block, which a client must discard if the stream ends here."""
        return b"".join(self._lines) + self._partial

    def feed(self, chunk: bytes) -> list[Block]:
        blocks: list[Block] = []
        has_cr = _CR in chunk
        if self._size or self._at_start or self._after_cr:
            head, blank, chunk = chunk.partition(b"\r\n\r\n" if has_cr else b"\n\n")
            blocks = self._feed_lines(head + blank)
        add, rest = blocks.append, b""
        found = (_USUAL_CRLF if has_cr else _USUAL_LF)(chunk)
        for raw, first_id, name, data, last_id, rest in found:
            if rest:
                break
            if _LF in data:
                blocks += self._feed_lines(raw)
            else:
                id = last_id or first_id
                add(Block(raw, data, name.decode() if name else "", id.decode() if id else None))
        return blocks + self._feed_lines(rest) if rest else blocks

    def finish(self) -> list[Block]:
        """The body has ended cleanly. In SSE that completes nothing."""
        return []

    def _feed_lines(self, chunk: bytes) -> list[Block]:
        blocks: list[Block] = []
        if not chunk:
            return blocks
        lines = chunk.splitlines(keepends=True)
        held = self._lines
        if self._after_cr and lines[0] == b"\n":
            # The CR already ended the line, so that a stream of bare CRs is never held back.
            del lines[0]
            if held:
                held[-1] += b"\n"
            else:
                blocks.append(Block(b"\n"))
        self._after_cr = chunk.endswith(b"\r")
        tail = b"" if chunk.endswith(_LINE_ENDS) else lines.pop()
        if lines and self._partial:
            lines[0] = bytes(self._partial) + lines[0]
            self._partial.clear()
        if lines and self._at_start:
            self._at_start = False
            if lines[0].startswith(BOM_UTF8):
                blocks.append(Block(BOM_UTF8))
                lines[0] = lines[0].removeprefix(BOM_UTF8)
        for line in lines:
            held.append(line)
            if line == b"\r\n" or line == b"\n" or line == b"\r":
                blocks.append(parse_block(b"".join(held)))
                held.clear()
        self._partial += tail
        self._size = len(self.pending) if blocks else self._size + len(chunk)
        if self._size > MAX_EVENT_BYTES:
            raise LimitError(f"an event is over the limit of {MAX_EVENT_BYTES >> 20} MiB")
        return blocks


def parse_block(raw: bytes) -> Block:
    """The fields of one whole block."""
    block = Block(raw)
    data: list[bytes] = []
    for line in raw.splitlines():
        field, _, value = line.partition(b":")
        value = value.removeprefix(b" ")
        if field == b"data":
            data.append(value)
        elif field == b"event":
            block.name = value.decode(errors="replace")
        elif field == b"id":
            if b"\0" not in value:
                block.id = value.decode(errors="replace")
        elif field == b"retry" and value.isdigit() and len(value) < 20:
            block.retry = int(value)
    if data:
        block.data = b"\n".join(data)
        # Where every line ends in CR, a line that is no field is only an unknown field.
        block.has_stray_cr = _LF in raw and _CR_THEN_NO_FIELD.search(raw) is not None
    return block


def encode_event(
    data: bytes, name: str = "", id: str | None = None, line_end: bytes = b"\r\n"
) -> bytes:
    """An event with its fields in the order event, data, id."""
    lines = [b"event: " + name.encode()] if name else []
    lines += [b"data: " + line for line in data.split(b"\n")]
    if id is not None:
        lines.append(b"id: " + id.encode())
    return line_end.join(lines) + line_end * 2
