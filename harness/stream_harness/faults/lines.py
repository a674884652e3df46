"""Finding and changing the lines of an event, with its other bytes left as they were."""

from stream_harness.faults.frames import Transport
from stream_harness.wire.ndjson import encode_line, parse_line
from stream_harness.wire.sse import Block, parse_block


def field_of(line: bytes) -> bytes:
    return line.partition(b":")[0].rstrip(b"\r\n")


def line_end_of(block: Block) -> bytes:
    if block.raw.endswith(b"\r\n"):
        return b"\r\n"
    return b"\r" if block.raw.endswith(b"\r") else b"\n"


def with_field(block: Block, field: bytes, values: list[bytes]) -> Block:
    """The event with a line for each value, where the field's first line was or else last."""
    lines = block.raw.splitlines()
    kept = [line for line in lines if field_of(line) != field]
    place = next((n for n, line in enumerate(lines) if field_of(line) == field), len(lines) - 1)
    kept[place:place] = [field + (b": " + value if value else b":") for value in values]
    return of_lines(kept, line_end_of(block))


def with_data(block: Block, data: bytes, transport: Transport) -> Block:
    """The event with other data, and all else as it was."""
    if transport == "sse":
        return with_field(block, b"data", data.split(b"\n"))
    if transport == "ndjson":
        return parse_line(encode_line(data, line_end=line_end_of(block)))
    return Block(data, data)


def of_lines(lines: list[bytes], line_end: bytes) -> Block:
    return parse_block(line_end.join(lines) + line_end)


def middle(data: bytes) -> int:
    """An offset half way in, and between two characters."""
    offset = (len(data) + 1) // 2
    while offset < len(data) and data[offset] & 0xC0 == 0x80:
        offset += 1
    return offset


def value_span(raw: bytes, field: bytes) -> tuple[int, int] | None:
    """Where the field's first value that is not empty starts and ends."""
    start = 0
    for line in raw.splitlines(keepends=True):
        text = line.rstrip(b"\r\n")
        if field_of(text) == field and (value := text.partition(b":")[2].removeprefix(b" ")):
            return start + len(text) - len(value), start + len(text)
        start += len(line)
    return None


def end_of_field(raw: bytes, field: bytes) -> int | None:
    """The offset just after the field's last line."""
    end, found = 0, None
    for line in raw.splitlines(keepends=True):
        end += len(line)
        if field_of(line) == field:
            found = end
    return found
