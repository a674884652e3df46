"""What curl's logs have in common: HTTP heads, chunk sizes, and its words for an ending."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate

from stream_harness.captures.exchange import (
    COMPLETE,
    UNKNOWN,
    USE_PROXY,
    CapturedEnd,
    CapturedExchange,
    Chunk,
    failure,
    header_map,
)

# With --trace-time, and with --trace-ids.
STAMP = rb"(?:(?P<time>\d\d:\d\d:\d\d\.\d+) )?(?:\[[\dx]+-[\dx]+\] )?"
USE_TRACE = f"capture with `curl -N --trace FILE --trace-time`, or {USE_PROXY}"

CHUNK_SIZE = rb"([0-9a-fA-F]{1,8})(?:;[^\r\n]*)?\r?\n"
_FIRST_SIZE = re.compile(CHUNK_SIZE)
_NEXT_SIZE = re.compile(rb"\r?\n" + CHUNK_SIZE)
_CUT_SIZE = re.compile(rb"\r?\n?[0-9a-fA-F]{0,8}\r?\Z")
FAILED = (
    rb"Operation (?:timed out|too slow)|transfer closed|end of response with|Recv failure"
    rb"|Fail(?:ure|ed) writing|Empty reply|HTTP/[23] stream \d+ (?:was|reset)|OpenSSL SSL_read"
)
FINISHED = rb"Connection #\d+ to |Closing connection|closing connection|shutting down connection"
_ENDING = re.compile(rb"(?P<failed>%s)|%s" % (FAILED, FINISHED))


def outcome_of(message: bytes, exchange: CapturedExchange) -> CapturedEnd:
    if not (found := _ENDING.search(message)):
        return UNKNOWN
    if found["failed"]:
        return failure(message.decode(errors="replace").strip())
    # curl also closes a connection after failures that are not listed here.
    expected = not exchange.is_stream or exchange.headers.get("connection", "").lower() == "close"
    return COMPLETE if expected or b"left intact" in message else CapturedEnd("unknown", "fin")


def _head(head: bytes) -> tuple[list[str], dict[str, str]]:
    first, *lines = [line.decode(errors="replace") for line in head.splitlines()] or [""]
    pairs = (line.partition(":") for line in lines)
    return first.split(), header_map((name, value) for name, colon, value in pairs if colon)


def set_request(exchange: CapturedExchange, head: bytes) -> None:
    words, exchange.request_headers = _head(head)
    exchange.method, exchange.url = [*words, "", ""][:2]


def set_response(exchange: CapturedExchange, head: bytes) -> None:
    words, headers = _head(head)
    if len(words) > 1 and re.fullmatch("[0-9]{3}", words[1]):
        exchange.status, exchange.headers = int(words[1]), headers


def dechunked(exchange: CapturedExchange, reads: list[Chunk]) -> list[Chunk]:
    """Strips chunk sizes if the log kept them. Each chunk has the time of the read it came in."""
    wire = b"".join(read for _, read in reads)
    chunked = exchange.status == 0 or "chunked" in exchange.headers.get("transfer-encoding", "")
    if not chunked or not _FIRST_SIZE.match(wire):
        return reads
    edges = list(accumulate(len(read) for _, read in reads))
    chunks = []
    for start, end in _chunk_spans(exchange, wire):
        while start < end:
            read = bisect_right(edges, start)
            stop = min(end, edges[read])
            chunks.append((reads[read][0], wire[start:stop]))
            start = stop
    return chunks


def _chunk_spans(exchange: CapturedExchange, wire: bytes) -> Iterator[tuple[int, int]]:
    size = _FIRST_SIZE.match(wire)
    while size:
        start = size.end()
        if not (length := int(size[1], 16)):
            exchange.outcome = COMPLETE
            return
        end = min(start + length, len(wire))
        # If an editor changed the line endings, the sizes are off, but their lines still show.
        if size := _NEXT_SIZE.match(wire, end) or _NEXT_SIZE.search(wire, start):
            end = size.start()
        elif not _CUT_SIZE.match(wire, end):
            end = len(wire)
        yield start, end
