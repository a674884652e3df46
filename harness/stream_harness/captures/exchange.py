"""One captured request and response, in the form that every reader builds."""

import heapq
import re
from codecs import getincrementaldecoder
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import IO, Literal, NamedTuple

from msgspec import Struct

from stream_harness.captures.source import GZIP_MAGIC, TOO_LARGE
from stream_harness.model.errors import LimitError
from stream_harness.model.limits import MAX_DECOMPRESSED_BYTES
from stream_harness.model.trace import (
    Data,
    End,
    Ending,
    Message,
    Missing,
    Record,
    Request,
    Response,
)
from stream_harness.wire.formats import EventFormat, format_of
from stream_harness.wire.inflate import ENCODINGS, InflateError, Inflater

Chunk = tuple[float, bytes]
Lost = Literal["body", "tail", "data", "text", "framing", "request", "timing"]

PIECE_BYTES = 1 << 16
USE_PROXY = "record with `stream-harness proxy --record`"

_LONG_STREAM_SECONDS = 15
_URL = re.compile(r"(?:[a-zA-Z][\w+.-]*://(?:[^/?#]*@)?(?P<host>[^/?#]*))?(?P<target>[^#]*)")
_NOT_TEXT = re.compile("[\0-\b\x0e-\x1f\ufffd]")
_text_decoder = getincrementaldecoder("utf-8")
_ASSET = re.compile(r"(image|video|audio|font)/|.*(css|javascript|font|wasm|pdf|zip)\b")


class CapturedEnd(NamedTuple):
    by: Literal["server", "client", "proxy", "unknown"] = "unknown"
    how: Ending = "open"
    code: int | None = None
    detail: str = ""


COMPLETE = CapturedEnd("server", "eof")
UNKNOWN = CapturedEnd()

# How browsers, curl and mitmproxy word an ending. The first that matches decides.
_FAILURES = [
    (re.compile(words, re.IGNORECASE), outcome)
    for words, outcome in (
        (r"by client|client disconnected", CapturedEnd("client", "fin")),
        (r"reset|not closed cleanly", CapturedEnd("server", "rst")),
        (
            r"abort|cancel|operation (timed out|too slow)|fail\w* writing",
            CapturedEnd("client", "fin"),
        ),
        (
            r"incomplete|mismatch|closed|empty.re|partial|bytes missing",
            CapturedEnd("server", "fin"),
        ),
    )
]


def failure(message: str) -> CapturedEnd:
    known = (outcome for words, outcome in _FAILURES if words.search(message))
    return next(known, CapturedEnd("unknown", "fin"))._replace(detail=message)


class CapturedExchange(Struct):
    """Times are on the capture's own clock. A `status` of None had no response.

    `chunks` may be lazy, and may still add to `lost` or set `outcome` while it is read.
    """

    started: float = 0.0
    method: str = ""
    url: str = ""
    request_headers: dict[str, str] = {}
    request_body: bytes | None = b""
    answered: float = 0.0
    status: int | None = None
    headers: dict[str, str] = {}
    chunks: Iterable[Chunk] = ()
    messages: Iterable[tuple[float, str | bytes, Literal["both", "client"]]] = ()
    ended: float = 0.0
    outcome: CapturedEnd = UNKNOWN
    lost: dict[Lost, tuple[str, str]] = {}

    @property
    def is_stream(self) -> bool:
        return self.format is not None

    @property
    def format(self) -> EventFormat | None:
        return format_of(self.headers.get("content-type", ""))

    @property
    def wants_body(self) -> bool:
        """Whether the response has a body that could matter: an image cannot."""
        return (
            self.status not in (None, 101, 204, *range(300, 400))
            and self.method not in ("HEAD", "OPTIONS")
            and not _ASSET.match(self.headers.get("content-type", "").lower())
        )

    @property
    def announces_request_body(self) -> bool:
        length = self.request_headers.get("content-length")
        return length != "0" if length else "transfer-encoding" in self.request_headers

    def lose(self, what: Lost, cause: str, advice: str = USE_PROXY) -> None:
        self.lost.setdefault(what, (cause, advice))

    def lose_request_body(self, cause: str, advice: str = USE_PROXY) -> None:
        self.request_body = None
        self.lose("request", cause, advice)

    def lose_timing(self) -> None:
        """A long stream saved in one piece would otherwise read as one long silence."""
        if self.is_stream and self.ended - self.started > _LONG_STREAM_SECONDS:
            self.lose("timing", "the capture has the stream's bytes, but not when each arrived")

    def records(self, conn: int) -> Iterator[Record]:
        url = _URL.match(self.url)
        assert url
        target = url["target"]
        headers = dict(self.request_headers)
        if url["host"]:
            headers.setdefault("host", url["host"])
            target = "/" + target.removeprefix("/")
        body = None if self.request_body is None else self.request_body.decode(errors="replace")
        yield Request(conn, self.started, self.method, target, headers, body)
        t = self.started
        if self.status is not None:
            t = max(t, self.answered)
            yield Response(conn, t, self.status, self.headers)
        for at, chunk in self.chunks:
            t = max(t, at)
            if chunk:
                yield Data.of(conn, t, chunk)
        for at, message, side in self.messages:
            t = max(t, at)
            if isinstance(message, str):
                yield Message(conn, t, message, b"", side)
            else:
                yield Message(conn, t, "", message, side)
        if self.status is None and self.outcome == UNKNOWN:
            self.lose("body", "the capture holds no response to this request")
        for what, (cause, advice) in self.lost.items():
            yield Missing(conn, what, cause, advice)
        by, how, code, detail = self.outcome
        unanswered = self.status is None and how != "open" and by != "client"
        yield End(conn, max(t, self.ended), by, "error" if unanswered else how, code, detail)


def in_time_order(exchanges: Iterable[CapturedExchange]) -> Iterator[Record]:
    """Interleaves exchanges, given by their start. Only those under way are held in memory."""
    under_way: list[tuple[float, int, Record, Iterator[Record]]] = []
    for conn, exchange in enumerate(chain(exchanges, [None]), 1):
        while under_way and (exchange is None or under_way[0][0] <= exchange.started):
            t, other, record, rest = heapq.heappop(under_way)
            yield record
            if following := next(rest, None):
                heapq.heappush(under_way, (getattr(following, "t", t), other, following, rest))
        if exchange:
            rest = exchange.records(conn)
            heapq.heappush(under_way, (exchange.started, conn, next(rest), rest))


def header_map(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    headers: dict[str, str] = {}
    for name, value in pairs:
        name, value = (part.strip().encode(errors="replace").decode() for part in (name, value))
        name = "host" if name == ":authority" else name.lower()
        if name in headers and name != "host":
            value = headers[name] + ("; " if name == "cookie" else ", ") + value
        if not name.startswith(":"):
            headers[name] = value
    return headers


def pieces(t: float, body: bytes | bytearray) -> Iterator[Chunk]:
    """A body whose chunk edges are unknown."""
    for start in range(0, len(body), PIECE_BYTES):
        yield t, bytes(body[start : start + PIECE_BYTES])


def whole_lines(file: IO[bytes]) -> Iterator[bytes]:
    """Pieces that end at a line's end, and so split no character, unless the line is very long."""
    while piece := file.read(PIECE_BYTES):
        yield piece + file.readline(PIECE_BYTES)


def decompressed(exchange: CapturedExchange, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    """Tools keep Content-Encoding whether or not they undid it, so the bytes decide."""
    rest = (chunk for chunk in chunks if chunk[1])
    first = next(rest, (0.0, b""))
    rest = (chunk for chunk in chain([first], rest))
    encoding = exchange.headers.get("content-encoding", "identity").lower()
    opening = first[1][:256]
    zlib_header = encoding == "deflate" and opening[:1] == b"\x78"
    if zlib_header or opening.startswith(GZIP_MAGIC) or opening == GZIP_MAGIC[:1]:
        yield from _inflated(exchange, rest, "gzip")
    elif encoding == "identity" or not _NOT_TEXT.search(_text_decoder("replace").decode(opening)):
        yield from rest
    elif encoding in ENCODINGS:
        yield from _inflated(exchange, rest, encoding)
    else:
        exchange.lose(
            "body",
            f"the body was saved still compressed with {encoding}",
            "send `Accept-Encoding: gzip`, or let the tool decompress",
        )


def _inflated(
    exchange: CapturedExchange, chunks: Iterable[Chunk], encoding: str
) -> Iterator[Chunk]:
    inflater = Inflater(encoding)
    total = 0
    for t, chunk in chunks:
        inflater.feed(chunk)
        try:
            while piece := inflater.read():
                total += len(piece)
                if total > MAX_DECOMPRESSED_BYTES:
                    raise LimitError(TOO_LARGE)
                yield t, piece
        except InflateError as error:
            exchange.lose("tail" if total else "body", f"the compressed body is damaged: {error}")
            return
