"""The dumps of `curl --trace-ascii` and `curl --trace`."""

import re
from collections.abc import Iterator
from itertools import accumulate, pairwise

from msgspec import Struct, field

from stream_harness.captures.curl_wire import (
    STAMP,
    USE_TRACE,
    dechunked,
    outcome_of,
    set_request,
    set_response,
)
from stream_harness.captures.exchange import (
    UNKNOWN,
    USE_PROXY,
    CapturedExchange,
    Chunk,
    decompressed,
)
from stream_harness.captures.source import CaptureFile

_ENTRY = re.compile(
    STAMP + rb"(?:(?:== Info:|(?:(?<![^\n])|(?<=[\d\]] ))\*) (?P<remark>[^\"\n]*$)"
    rb"|(?:=>|<=) (?P<kind>(?:Send|Recv) [\w ]+), (?P<size>\d{1,9}) bytes.*\n"
    rb"(?P<rows>(?:[0-9a-f]{4,8}:.*\n?)*+))",
    re.MULTILINE,
)
_ROW = re.compile(rb"^([0-9a-f]+): ?([^\r\n]*)", re.MULTILINE)
_HEX_DUMP = re.compile(rb"=> Send header.*\n0000: (?:[0-9a-f]{2} ){8}")
_HEX_ROW = re.compile(rb"(?:[0-9a-f]{2} ){0,16}")
_TIMED = re.compile(rb"\d\d:\d\d:\d\d\.\d+ (?:\S+ )?=> Send header")
# Dots outside JSON data, where a field or the end follows, were line feeds.
_JSON_OR_LINE_END = re.compile(
    rb'(data: ?[{\[](?:"(?:[^"\\]|\\.)*+"?|[^".]|\.(?=\d))*+)'
    rb"|\.{1,2}(?=(?:data|event|id|retry):|:|\Z)"
)
_DAY = 86400
# A row stands for at most 64 bytes and a CRLF.
_LONGEST_SPAN = 66


class _Transfer(Struct):
    exchange: CapturedExchange
    request: bytearray = field(default_factory=bytearray)
    sent: list[Chunk] = []
    response: bytearray = field(default_factory=bytearray)
    received: list[Chunk] = []


def is_timed(source: CaptureFile) -> bool:
    return bool(_TIMED.search(source.head))


def read_dump(source: CaptureFile) -> Iterator[CapturedExchange]:
    in_hex = bool(_HEX_DUMP.search(source.head))
    transfer = None
    for t, kind, data in _entries(bytes(source.read()), in_hex):
        if kind == b"Send header" and (not transfer or b"\r\n\r\n" in transfer.request):
            if transfer and not transfer.request.startswith(b"CONNECT "):
                yield _finished(transfer, in_hex)
            earlier, transfer = transfer, _Transfer(CapturedExchange(started=t))
            if earlier and t:
                cause = "each run of curl has a clock of its own, up to a second off"
                transfer.exchange.lose("timing", cause, f"to judge waits, {USE_PROXY}")
        if not transfer:
            continue
        exchange = transfer.exchange
        if kind == b"Send header":
            transfer.request += data
        elif kind == b"Send data":
            transfer.sent.append((t, data))
        elif kind == b"Recv header":
            if data.startswith(b"HTTP/"):
                exchange.answered, transfer.response = t, bytearray()
            transfer.response += data
            if b"\r\n\r\n" not in transfer.request:
                raise source.error("the rows do not fit their offsets; was white space added?")
        elif kind == b"Recv data":
            transfer.received.append((t, data))
        elif kind == b"remark" and exchange.outcome == UNKNOWN:
            exchange.outcome, exchange.ended = outcome_of(data, exchange), t
    if not transfer:
        raise source.error("the dump is cut short before its first request")
    yield _finished(transfer, in_hex)


def _entries(log: bytes, in_hex: bool) -> Iterator[tuple[float, bytes, bytes]]:
    t = clock = 0.0
    for entry in _ENTRY.finditer(log):
        if entry["time"]:
            hours, minutes, seconds = map(float, entry["time"].split(b":"))
            of_day = hours * 3600 + minutes * 60 + seconds
            before, clock = clock, of_day + _DAY * max(0, round((clock - of_day) / _DAY))
            # Another run's clock can be behind, but the log's order is the true one.
            t += max(0, clock - before)
        if not entry["kind"]:
            yield t, b"remark", entry["remark"]
        elif b"SSL" not in entry["kind"]:
            rows = _ROW.findall(entry["rows"])
            offsets = [*(int(offset, 16) for offset, _ in rows), int(entry["size"])]
            restore = _from_hex if in_hex else _from_ascii
            spans = (min(end - start, _LONGEST_SPAN) for start, end in pairwise(offsets))
            parts = [restore(row[1], span) for row, span in zip(rows, spans, strict=True)]
            if parts and entry.end() == len(log) and not log.endswith(b"\n") and not in_hex:
                parts[-1] = rows[-1][1]
            yield t, entry["kind"], b"".join(parts)


def _from_hex(row: bytes, span: int) -> bytes:
    digits = _HEX_ROW.match(row)
    assert digits
    return bytes.fromhex(digits[0].decode())[:span]


def _from_ascii(row: bytes, span: int) -> bytes:
    """A row ends at a CRLF, which it omits, or at 64 bytes. An editor may have trimmed it."""
    row = row.rstrip() if len(row) > span else row
    ended_at_crlf = len(row) + 2 <= span
    return row.ljust(span - 2) + b"\r\n" if ended_at_crlf else row.ljust(span)


def _finished(transfer: _Transfer, in_hex: bool) -> CapturedExchange:
    exchange = transfer.exchange
    head, _, body = bytes(transfer.request).partition(b"\r\n\r\n")
    set_request(exchange, head)
    upload = CapturedExchange(headers=exchange.request_headers)
    body += b"".join(data for _, data in dechunked(upload, transfer.sent))
    exchange.request_body = body if in_hex else _with_json_whitespace(body)
    if exchange.announces_request_body and not body:
        exchange.lose_request_body("the dump ends before the request body", USE_TRACE)
    set_response(exchange, bytes(transfer.response))
    if not exchange.wants_body:
        return exchange
    chunks = dechunked(exchange, transfer.received)
    if in_hex:
        exchange.chunks = decompressed(exchange, chunks)
    elif exchange.headers.get("content-encoding", "identity") != "identity":
        exchange.lose("body", "`curl --trace-ascii` cannot show a compressed body", USE_TRACE)
    else:
        exchange.chunks = _undotted(exchange, chunks)
    return exchange


def _with_json_whitespace(body: bytes) -> bytes:
    """In JSON, a dot outside a string or a number can only have been white space."""
    if not body.lstrip(b". ").startswith((b"{", b"[")):
        return body
    return re.sub(rb'("(?:[^"\\]|\\.)*+"?|\d\.\d)|\.', lambda found: found[1] or b"\n", body)


def _undotted(exchange: CapturedExchange, chunks: list[Chunk]) -> list[Chunk]:
    dotted = b"".join(data for _, data in chunks)
    if not exchange.is_stream:
        body = _with_json_whitespace(dotted)
    elif b"\r\n" in dotted:
        body = dotted
    else:
        body = _JSON_OR_LINE_END.sub(lambda found: found[1] or b"\n" * len(found[0]), dotted)
        if body != dotted:
            cause = "`curl --trace-ascii` shows line feeds as dots, so they were inferred"
            exchange.lose("framing", cause, USE_TRACE)
    # A character outside ASCII has at least two bytes.
    if b".." in body:
        exchange.lose("text", "`curl --trace-ascii` shows bytes outside ASCII as dots", USE_TRACE)
    edges = pairwise(accumulate((len(data) for _, data in chunks), initial=0))
    return [(t, body[start:end]) for (t, _), (start, end) in zip(chunks, edges, strict=True)]
