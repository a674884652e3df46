"""What `curl -i`, `-v` and `--raw` print, with standard error mixed in or not."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise

from stream_harness.captures.bare import bare_exchange
from stream_harness.captures.curl_wire import (
    FAILED,
    FINISHED,
    STAMP,
    USE_TRACE,
    dechunked,
    outcome_of,
    set_request,
    set_response,
)
from stream_harness.captures.exchange import UNKNOWN, CapturedExchange, decompressed, pieces
from stream_harness.captures.last_event import with_last_blank_line
from stream_harness.captures.source import CaptureFile
from stream_harness.wire.formats import JSON_LINES, SSE_FORMAT

REQUEST_LINE = rb"> [A-Z]+ \S+ HTTP/[\d.]+[ \t\r]*\n"
STATUS_LINE = rb"HTTP/[\d.]+ \d{3}\b[^\r\n\"]*\r*\n"

# A head can follow a cut body in mid-line. After a quoted one, the event goes on.
_NOT_QUOTED = rb"(?!(?:data|event|id|retry):|\r*\n)"
_REQUEST = re.compile(REQUEST_LINE + _NOT_QUOTED)
_SENT = re.compile(rb"^%s> ?(?P<line>.*\n)" % STAMP, re.MULTILINE)
_RECEIVED = re.compile(rb"^%s<(?: |(?=\r*\n))(?P<line>.*\n)" % STAMP, re.MULTILINE)
_HEAD = re.compile(
    STATUS_LINE
    + rb"(?:%s|(?<=\r\n)(?=\r\n))" % _NOT_QUOTED
    + rb"(?:[\w-]+:.*\n)*+(?:\r*\n|[^\n]*\Z)"
)
METER = re.compile(
    rb"\r *\d+ +[\d.]+[kMGT]? +\d+ +[\d.]+[kMGT]? +\d+ +[\d.]+[kMGT]?(?: +[\d.]+[kMGT]?){2}"
    rb"(?: +[\d-]+:[\d-]+:[\d-]+){3} [ \d.kMGT]{5}"
)
# The progress meter, and the bold type of headers on a terminal.
DECORATION = re.compile(
    METER.pattern + rb"(?:\n(?=\Z|[\d:. ]*\* |curl: |  % Total))?"
    rb"|  % Total    % Received.*\n.*Dload.*\n|\x1b\[[\d;]*m"
)
# curl writes these between any two bytes of the body. An unknown remark counts only at the start
# of a line, and no remark holds a quote, so that a model's bullet list is left alone.
_REMARK = re.compile(
    rb"(?:[{}] \[\d+ bytes data\]|curl: \(\d+\) [^\"\n]*|(?:^|(?<=\.\d{6} ))\* .*"
    rb"|\* (?:%s|%s|TLSv1\.\d \(|Leftovers after|old SSL session)[^\"\n]*)\r*(?:\n|\Z)"
    % (FAILED, FINISHED),
    re.MULTILINE,
)
_STAMP_BEFORE = re.compile(STAMP + rb"\Z")
_NEXT_COMMAND = re.compile(rb"\n(?!data:|:)[^\n]{0,80}?[$#%>] curl ")


def read_verbose(source: CaptureFile) -> Iterator[CapturedExchange]:
    log = DECORATION.sub(b"", source.read())
    starts = [request.start() for request in _REQUEST.finditer(log)] or [0]
    for start, end in pairwise([*starts, len(log)]):
        exchange, part = CapturedExchange(), log[start:end]
        head, position = _marked_head(_SENT, part, 0)
        set_request(exchange, head)
        if not exchange.method:
            exchange = bare_exchange()
        elif exchange.announces_request_body:
            exchange.lose_request_body("`curl -v` does not show request bodies", USE_TRACE)
        while _is_interim(exchange.status):
            head, head_end = _marked_head(_RECEIVED, part, position)
            if not head:
                break
            set_response(exchange, head)
            position = head_end
        body = _without_remarks(exchange, part[position:])
        if echoed := _HEAD.match(body):
            body = body[echoed.end() :]
        if exchange.wants_body and not body.strip() and b"{ [" in part[position:]:
            exchange.lose("body", "the log has curl's remarks but not its output", USE_TRACE)
        if exchange.method != "CONNECT":
            yield _with_body(exchange, body, source)


def read_included(source: CaptureFile) -> Iterator[CapturedExchange]:
    log = DECORATION.sub(b"", source.read())
    heads = list(_HEAD.finditer(log))
    if not heads:
        raise source.error("the response headers are cut short or malformed")
    for head, end in zip(heads, [*(head.start() for head in heads[1:]), len(log)], strict=True):
        exchange = bare_exchange()
        set_response(exchange, head[0])
        if not _is_interim(exchange.status) and b"connection established" not in head[0].lower():
            yield _with_body(exchange, _without_remarks(exchange, log[head.end() : end]), source)


def read_raw(source: CaptureFile) -> Iterator[CapturedExchange]:
    log = DECORATION.sub(b"", source.read())
    holds_json = log.partition(b"\n")[2].startswith(b"{")
    exchange = bare_exchange((JSON_LINES if holds_json else SSE_FORMAT).media_type)
    yield _with_body(exchange, _without_remarks(exchange, log), source)


def _is_interim(status: int | None) -> bool:
    return not status or (status < 200 and status != 101)


def _marked_head(marked: re.Pattern[bytes], log: bytes, position: int) -> tuple[bytes, int]:
    """The lines that `>` or `<` marks, up to the blank one, and where they end."""
    lines: list[bytes] = []
    for found in marked.finditer(log, position):
        line, position = found["line"], found.end()
        if not line.strip():
            # With -i as well, each line comes twice.
            if lines and log.endswith(lines[-1] * 2, 0, found.start()):
                position += len(line)
            break
        lines.append(line)
    return b"".join(lines), position


def _without_remarks(exchange: CapturedExchange, log: bytes) -> bytes:
    kept, position = [], 0
    for remark in _REMARK.finditer(log):
        text = log[position : remark.start()]
        stamp = _STAMP_BEFORE.search(text, max(0, len(text) - 40))
        kept.append(text[: stamp.start() if stamp else None])
        position = remark.end()
        if exchange.outcome == UNKNOWN:
            exchange.outcome = outcome_of(remark[0].removeprefix(b"* "), exchange)
    body = b"".join([*kept, log[position:]])
    command = _NEXT_COMMAND.search(body) if b" curl " in body else None
    return body[: command.start() + 1] if command else body


def _with_body(exchange: CapturedExchange, body: bytes, source: CaptureFile) -> CapturedExchange:
    if not exchange.wants_body:
        return exchange
    if "json" in exchange.headers.get("content-type", "") and body.lstrip()[:1] in (b"{", b"["):
        # A shell prompt may follow it.
        with suppress(ValueError, RecursionError):
            text = body.decode()
            end = json.JSONDecoder().raw_decode(text, len(text) - len(text.lstrip()))[1]
            if not text[end:].lstrip().startswith(("{", "[")):
                body = text[:end].encode()
    reads = list(pieces(0.0, body))
    chunks = dechunked(exchange, reads)
    exchange.chunks = decompressed(exchange, chunks)
    if exchange.format is SSE_FORMAT and chunks is reads and exchange.outcome == UNKNOWN:
        exchange.chunks = with_last_blank_line(exchange.chunks, source)
    return exchange
