"""Gives a saved stream back the blank line that editors and shells strip from its end."""

import re
from collections.abc import Iterable, Iterator

from stream_harness.captures.exchange import Chunk
from stream_harness.captures.source import CaptureFile
from stream_harness.model.errors import LimitError
from stream_harness.model.jsonvalue import parse
from stream_harness.model.limits import MAX_EVENT_BYTES
from stream_harness.wire.sse import Block, SseParser

_BLANK_LINES = (b"\n\r\n", b"\n\n", b"\r\r")
_FIELD = re.compile(rb"(?:^|(?<=[\r\n]))(data|event|id):")
_RECORDED_CUT = re.compile(rb"curl: \(\d+\)|\^C")


def with_last_blank_line(chunks: Iterable[Chunk], source: CaptureFile) -> Iterator[Chunk]:
    tail = bytearray()
    last_blank = 0
    t = 0.0
    for t, chunk in chunks:
        yield t, chunk
        searched = max(0, len(tail) - 2)
        tail += chunk
        if (found := _after_blank_line(tail, searched, len(tail))) > 0:
            # Enough is kept to hold an event before the last, behind any heartbeats.
            dropped = _after_blank_line(tail, 0, max(0, found - 4096))
            del tail[:dropped]
            last_blank = found - dropped
        if len(tail) - last_blank > MAX_EVENT_BYTES:
            raise LimitError(f"an event is over the limit of {MAX_EVENT_BYTES >> 20} MiB")
    parser = SseParser()
    events = [block for block in parser.feed(bytes(tail)) if block.data is not None]
    unfinished = parser.pending
    if not _FIELD.search(unfinished):
        return
    line_end = b"\r\n" if b"\r\n" in tail else b"\n"
    line_is_whole = unfinished.endswith((b"\n", b"\r"))
    ending = line_end if line_is_whole else line_end * 2
    if unfinished.endswith(b"\r"):
        ending = b"\n" + line_end
    last = parser.feed(ending)[-1]
    if _is_whole(last, events[-1] if events else None, line_is_whole):
        source.note("the last event lacks its blank line but is otherwise whole, so it counts")
        yield t, ending
    else:
        source.note("the capture stops inside an event, which does not count")


def _after_blank_line(data: bytearray, start: int, end: int) -> int:
    found = ((data.rfind(blank, start, end), len(blank)) for blank in _BLANK_LINES)
    return max((at + length for at, length in found if at >= 0), default=0)


def _is_whole(last: Block, previous: Block | None, line_is_whole: bool) -> bool:
    if last.data is None or _RECORDED_CUT.search(last.raw.rstrip().splitlines()[-1][-200:]):
        return False
    fields = _FIELD.findall(last.raw)
    if previous and _FIELD.findall(previous.raw)[-1] not in fields:
        return False
    if not _is_self_delimited(last.data):
        if previous and _is_self_delimited(previous.data or b""):
            return False
        if last.data.startswith((b"{", b"[")) or (fields[-1] == b"data" and not line_is_whole):
            return False
    if line_is_whole or fields[-1] == b"data":
        return True
    if fields[-1] == b"event":
        return previous is not None and last.name == previous.name
    return previous is not None and _could_follow(previous.id or "", last.id or "")


def _is_self_delimited(data: bytes) -> bool:
    return data.strip() == b"[DONE]" or data == b"null" or isinstance(parse(data), dict | list)


def _could_follow(previous_id: str, last_id: str) -> bool:
    """An id that lost its last characters is shorter than the one before it, or smaller."""
    if previous_id.isdigit() and last_id.isdigit():
        return (len(last_id), last_id) > (len(previous_id), previous_id)
    return len(last_id) >= len(previous_id) > 0
