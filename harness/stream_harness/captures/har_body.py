"""A HAR entry's body as it was on the wire, or what the tool did to it."""

import json
import re
from base64 import b64decode
from codecs import getincrementaldecoder
from collections.abc import Iterable, Iterator
from itertools import pairwise

from stream_harness.captures.addon_notes import USE_ADDON
from stream_harness.captures.exchange import USE_PROXY, CapturedExchange, Chunk, pieces
from stream_harness.captures.har_schema import Content, ParsedEvent, is_string, text_of, text_pieces
from stream_harness.captures.source import CaptureFile
from stream_harness.wire.sse import SseParser, encode_event

_FIREFOX_LIMIT = 1 << 20
_AS_LATIN_1 = {
    ord(bytes([byte]).decode("cp1252", "ignore") or chr(byte)): byte for byte in range(256)
}
_NO_BODY = {
    "mitmproxy": ("mitmproxy does not keep a streamed or cut body", USE_ADDON),
    "playwright": (
        "Playwright keeps a body only if it ended, and content was asked for",
        USE_PROXY,
    ),
}
_DROPPED_BY_BROWSER = (
    "the HAR holds no body: browsers drop one that was cut or is still open",
    USE_PROXY,
)


def saved_bytes(content: Content, tool: str, source: CaptureFile) -> Iterator[bytes]:
    if content.file:
        yield from (piece for _, piece in pieces(0, source.side_file(content.file) or b""))
    elif content.encoding == "base64":
        text = "".join(text_pieces(content.text))
        # Polly keeps a compressed body as a list of the pieces it came in.
        for part in json.loads(text) if text.startswith("[") else [text]:
            yield from (piece for _, piece in pieces(0, b64decode(part + "==")))
    else:
        # mitmproxy decodes a body that names no charset as Latin-1, which loses nothing.
        named = re.search("charset=|json|html|xml", content.mime_type or "", re.IGNORECASE)
        charset = "latin-1" if tool == "mitmproxy" and not named else "utf-8"
        for text in text_pieces(content.text):
            try:
                yield text.encode(charset, "surrogateescape")
            except UnicodeEncodeError:
                yield text.encode(errors="replace")


def inspected(
    exchange: CapturedExchange, chunks: Iterable[Chunk], content: Content, tool: str
) -> Iterator[Chunk]:
    """Passes a body on, and notes whether the tool dropped, cut or garbled it."""
    size, last, all_ascii = 0, b"", True
    for t, chunk in chunks:
        if all_ascii and not chunk.isascii():
            all_ascii = False
            if tool != "mitmproxy" and _is_mojibake(chunk):
                exchange.lose(
                    "text",
                    "the text looks like UTF-8 that the browser decoded as Windows-1252",
                    USE_PROXY,
                )
        size, last = size + len(chunk), (last + chunk[-4:])[-4:]
        yield t, chunk
    shorter = size < (content.size or 0)
    at_limit = size > _FIREFOX_LIMIT - 4 and (shorter or size < _FIREFOX_LIMIT + 4)
    if not size:
        saved_empty = is_string(content.text) and not shorter and not exchange.is_stream
        if not saved_empty and exchange.headers.get("content-length") != "0":
            if content.file:
                cause = "the body's file is not in the HAR's folder"
                exchange.lose("body", cause, "keep the HAR together with the files saved beside it")
            else:
                exchange.lose("body", *_NO_BODY.get(tool, _DROPPED_BY_BROWSER))
    elif tool == "firefox" and at_limit:
        exchange.lose(
            "tail",
            "Firefox cuts a body at 1 MiB",
            "set devtools.netmonitor.responseBodyLimit to 0 in about:config",
        )
    elif shorter and exchange.is_stream and not last.endswith((b"\n\n", b"\n\r\n", b"\r\r")):
        exchange.lose("tail", f"the HAR holds {size} of the body's {content.size:.0f} bytes")


def _is_mojibake(chunk: bytes) -> bool:
    try:
        original = chunk.decode(errors="ignore").translate(_AS_LATIN_1).encode("latin-1")
        return not getincrementaldecoder("utf-8")().decode(original).isascii()
    except UnicodeError:
        return False


def timed_by_events(chunks: Iterable[Chunk], events: list[ParsedEvent]) -> Iterator[Chunk]:
    """Chrome has the exact bytes in one place, and each event's time in another."""
    parser, times, t = SseParser(), (event.time for event in events), 0.0
    for _, chunk in chunks:
        for block in parser.feed(chunk):
            t = t if block.data is None else next(times, t)
            yield t, block.raw
    yield t, parser.pending


def fingerprint(event: ParsedEvent) -> int:
    return hash((event.event_id, event.event_name, bytes(event.data)))


def has_own_ids(events: list[ParsedEvent]) -> bool:
    """Whether the id changes with every event that is not a copy of the one before it."""
    pairs = [
        (first, other) for first, other in pairwise(events) if first.event_id == other.event_id
    ]
    return len(pairs) < len(events) - 1 and all(
        first.event_id and fingerprint(first) == fingerprint(other) for first, other in pairs
    )


def rebuilt(
    exchange: CapturedExchange, events: list[ParsedEvent], inherited: str, endings: set[int]
) -> Iterator[Chunk]:
    """A body from Chrome's parsed events, each of which repeats the last id that was set.

    `endings` holds the fingerprints of events that had an id of their own and ended a connection.
    """
    inherited = "" if fingerprint(events[0]) in endings else inherited
    numbered = has_own_ids(events)
    exchange.lose("framing", "Chrome kept the parsed events, but not the stream's bytes")
    for event in events:
        if not is_string(event.data):
            exchange.lose(
                "data",
                "Chrome's sanitized export leaves out the data of events",
                'in the settings of DevTools, allow a HAR "with sensitive data", and export that',
            )
        name = "" if event.event_name == "message" else event.event_name
        # Where no other event inherits its id, a copy was sent with it too.
        own = event.event_id != inherited or (numbered and event is not events[0])
        inherited = event.event_id
        changed = inherited if own else None
        yield event.time, encode_event(text_of(event.data).encode(), name, changed, b"\n")
