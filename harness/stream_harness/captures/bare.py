"""Bodies saved without their request: raw SSE, JSON Lines of events, and a thread's state."""

from collections.abc import Iterator
from functools import partial

from stream_harness.captures.curl_wire import USE_TRACE
from stream_harness.captures.exchange import (
    COMPLETE,
    CapturedExchange,
    Chunk,
    pieces,
    whole_lines,
)
from stream_harness.captures.last_event import with_last_blank_line
from stream_harness.captures.source import CaptureFile
from stream_harness.model.errors import LimitError
from stream_harness.model.jsonvalue import UNREADABLE, parse
from stream_harness.model.limits import MAX_EVENT_BYTES
from stream_harness.wire.formats import SSE_FORMAT


def bare_exchange(content_type: str = SSE_FORMAT.media_type) -> CapturedExchange:
    exchange = CapturedExchange(status=0, headers={"content-type": content_type})
    exchange.lose_request_body(
        "the capture holds no request, so the cursor and the filter are unknown",
        USE_TRACE,
    )
    return exchange


def read_sse(source: CaptureFile) -> Iterator[CapturedExchange]:
    exchange = bare_exchange()
    chunks = ((0.0, piece) for piece in whole_lines(source.open()))
    exchange.chunks = with_last_blank_line(chunks, source)
    yield exchange


def read_json_lines(source: CaptureFile) -> Iterator[CapturedExchange]:
    exchange = bare_exchange()
    exchange.chunks = _as_events(source)
    exchange.lose("framing", "JSON Lines hold parsed events, without SSE names, ids or comments")
    yield exchange


def _as_events(source: CaptureFile) -> Iterator[Chunk]:
    file = source.open()
    for number, line in enumerate(iter(partial(file.readline, MAX_EVENT_BYTES), b""), 1):
        place = f"line {number}"
        if len(line) == MAX_EVENT_BYTES:
            raise source.error(f"an event is over the limit of {MAX_EVENT_BYTES >> 20} MiB", place)
        if not (line := line.strip()):
            continue
        try:
            readable = parse(line) is not UNREADABLE
        except LimitError as error:
            raise source.error(str(error), place) from None
        if readable:
            yield 0.0, b"data: %s\n\n" % line.replace(b"\r", b" ")
        elif b"}\r{" in line:
            raise source.error("the lines end in CR alone; save them with LF or CRLF", place)
        elif file.read(4096).strip() or line.endswith((b"},", b",}")):
            raise source.error("this line is not JSON in UTF-8", place)
        else:
            source.note(f"{place}, the last, is incomplete, so it was left out")


def read_state(source: CaptureFile) -> Iterator[CapturedExchange]:
    body = bytes(source.read())
    if parse(body) is UNREADABLE:
        raise source.error("this JSON is cut short or malformed")
    exchange = bare_exchange("application/json")
    exchange.chunks, exchange.outcome = pieces(0.0, body), COMPLETE
    yield exchange
