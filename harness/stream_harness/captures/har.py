"""HTTP archives from browsers, Playwright, mitmproxy and Polly."""

import re
from base64 import b64decode
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Literal

import msgspec

from stream_harness.captures import har_body
from stream_harness.captures.addon_notes import take_notes
from stream_harness.captures.exchange import (
    COMPLETE,
    CapturedEnd,
    CapturedExchange,
    Chunk,
    decompressed,
    failure,
    header_map,
)
from stream_harness.captures.har_schema import (
    Content,
    Har,
    HarEntry,
    HarResponse,
    SocketMessage,
    Start,
    header_pairs,
    is_string,
    parse_har,
    text_of,
)
from stream_harness.captures.source import CaptureFile
from stream_harness.model.limits import MAX_NESTING

_TOOL = re.compile("mitmproxy|playwright|firefox|polly|webinspector|webkit")
# These save a body only once it has ended.
_SAVE_AT_END = ("playwright", "polly", "webinspector", "webkit")
_YEAR = 365 * 86400
# The opcodes of WebSocket frames.
_TEXT, _BINARY, _CLOSE = 1, 2, 8


def read_har(source: CaptureFile) -> Iterator[CapturedExchange]:
    log = _parse(source).log
    named = _TOOL.search(log.creator.name.lower() if log.creator else "")
    tool = named[0] if named else ""
    starts = []
    for number, raw in enumerate(log.entries, 1):
        with _reading(source, number):
            starts.append((_seconds(msgspec.json.decode(raw, type=Start)), number))
    endings: set[int] = set()
    for started, number in sorted(starts):
        with _reading(source, number):
            entry = msgspec.json.decode(log.entries[number - 1], type=HarEntry)
            if not entry.request.url.startswith(("data:", "blob:")):
                yield _exchange(entry, started, tool, source, number, endings)
                if har_body.has_own_ids(last := (entry.events or [])[-2:]):
                    endings.add(har_body.fingerprint(last[1]))


def _parse(source: CaptureFile) -> Har:
    content = source.read()
    try:
        return parse_har(content)
    except RecursionError:
        raise source.error(f"nesting is over the limit of {MAX_NESTING} levels") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        at = re.search(r"\(byte (\d+)\)", str(error))
        line = content.count(b"\n", 0, int(at[1]) if at else None) + 1
        if "truncated" in str(error):
            raise source.error("the HAR is cut short", f"line {line}") from None
        raise source.error(f"not a valid HAR: {error}", f"line {line}" if at else "") from None


@contextmanager
def _reading(source: CaptureFile, number: int) -> Iterator[None]:
    try:
        yield
    except (msgspec.DecodeError, ValueError, TypeError, KeyError, RecursionError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise source.error(f"not a valid HAR entry: {cause}", f"entry {number}") from None


def _seconds(start: Start) -> float:
    if not start.started_date_time:
        return 0.0
    moment = datetime.fromisoformat(start.started_date_time)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _exchange(
    entry: HarEntry, started: float, tool: str, source: CaptureFile, number: int, endings: set[int]
) -> CapturedExchange:
    response = entry.response or HarResponse()
    content = response.content or Content()
    receiving = max(0, (entry.timings or {}).get("receive") or 0) / 1000
    ended = started + max(0, entry.time or 0) / 1000
    exchange = CapturedExchange(
        started=started,
        method=entry.request.method.upper(),
        url=entry.request.url,
        request_headers=header_map(header_pairs(entry.request.headers)),
        answered=ended - receiving,
        status=response.status if response.status and response.status > 0 else None,
        headers=header_map(header_pairs(response.headers)),
        ended=ended,
    )
    if content.mime_type and "/" in content.mime_type:
        exchange.headers.setdefault("content-type", content.mime_type)
    _add_request_body(exchange, entry, tool, source)
    has_text = bool(content.file) or (is_string(content.text) and len(content.text) > 2)
    if error := response.error or response.failure_text:
        exchange.outcome = failure(str(error))
    elif exchange.status and exchange.status != 101:
        seen_ending = receiving > 0 if tool == "mitmproxy" else has_text and tool in _SAVE_AT_END
        if seen_ending or not exchange.is_stream:
            exchange.outcome = COMPLETE
    notes = take_notes(exchange)

    def body() -> Iterator[Chunk]:
        with _reading(source, number):
            saved = ((ended, piece) for piece in har_body.saved_bytes(content, tool, source))
            chunks = decompressed(exchange, saved)
            if notes and (has_text or not notes.chunks):
                yield from notes.rechunk(started, chunks)
            elif entry.events and not has_text:
                native = entry.resource_type == "eventsource"
                inherited = exchange.request_headers.get("last-event-id", "") if native else ""
                yield from har_body.rebuilt(exchange, entry.events, inherited, endings)
            elif entry.events:
                chunks = har_body.inspected(exchange, chunks, content, tool)
                yield from har_body.timed_by_events(chunks, entry.events)
            else:
                yield from har_body.inspected(exchange, chunks, content, tool)
                if has_text:
                    exchange.lose_timing()

    if exchange.status == 101 or entry.messages:
        _add_messages(exchange, entry, content, source)
    elif exchange.wants_body:
        exchange.chunks = body()
    return exchange


def _add_request_body(
    exchange: CapturedExchange, entry: HarEntry, tool: str, source: CaptureFile
) -> None:
    request = entry.request
    exchange.request_body = b"".join(
        har_body.saved_bytes(request.post_data or Content(), tool, source)
    )
    # A browser leaves Content-Length out of HTTP/2 and provisional headers.
    typed = "content-type" in exchange.request_headers and exchange.method in ("POST", "PUT")
    unsized = typed and "content-length" not in exchange.request_headers
    expected = exchange.announces_request_body or (request.body_size or 0) > 0 or unsized
    if expected and not exchange.request_body:
        exchange.lose_request_body("the HAR holds no request body")


def _add_messages(
    exchange: CapturedExchange, entry: HarEntry, content: Content, source: CaptureFile
) -> None:
    messages = entry.messages
    if content.file and (lines := source.side_file(content.file)) is not None:
        messages = msgspec.json.Decoder(SocketMessage).decode_lines(lines)
    if messages is None:
        exchange.lose("body", "this HAR holds no WebSocket messages; only some tools save them")
        return
    exchange.status = 101
    exchange.headers.setdefault("upgrade", "websocket")
    kept: list[tuple[float, str | bytes, Literal["both", "client"]]] = []
    for message in messages:
        # Playwright counts in milliseconds, the others in seconds.
        t = message.time / 1000 if message.time > exchange.started + 100 * _YEAR else message.time
        text, sent = text_of(message.data), message.type == "send"
        if message.type == "error":
            exchange.outcome = failure(text)
        elif message.opcode == _CLOSE:
            exchange.outcome = CapturedEnd("client" if sent else "server", "close")
        elif message.opcode in (_TEXT, _BINARY):
            data = text if message.opcode == _TEXT else b64decode(text)
            kept.append((t, data, "client" if sent else "both"))
    exchange.messages = kept
