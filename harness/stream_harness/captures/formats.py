"""Tells a capture's format from its content, and skips what was pasted above it."""

import re
from collections.abc import Callable, Iterator

from msgspec import Struct

from stream_harness.captures import bare, curl_text, curl_trace, pasted
from stream_harness.captures.curl_wire import CHUNK_SIZE, STAMP
from stream_harness.captures.exchange import CapturedExchange
from stream_harness.captures.flows import read_flows
from stream_harness.captures.source import CaptureFile


class Format(Struct, frozen=True):
    """`start` matches where the content begins. A trace has no `read`: it is records already."""

    name: str
    start: bytes
    read: Callable[[CaptureFile], Iterator[CapturedExchange]] | None
    timed: Callable[[CaptureFile], bool] = lambda source: False


def _read_har(source: CaptureFile) -> Iterator[CapturedExchange]:
    from stream_harness.captures.har import read_har

    return read_har(source)


def _read_cassette(source: CaptureFile) -> Iterator[CapturedExchange]:
    from stream_harness.captures.cassette import read_cassette

    return read_cassette(source)


_OBJECT = rb'^[ \t]*\{\s*(?:"[^"]*"\s*:\s*(?:"[^"]*"|\d+)\s*,\s*)*'
_SSE_LINE = rb"(?:data|event|id|retry)?:"
_EVENT_KEY = rb'"(?:type|method|event|jsonrpc|object|choices|data|seq|id|done)"\s*:'

# The format that starts first wins, and of two that start together, the one listed first.
_FORMATS = [
    Format("mitmproxy", rb"\A\d{1,12}:\d{1,3}:\w+;", read_flows, lambda source: True),
    Format("har", _OBJECT + rb'"log"\s*:\s*\{', _read_har, lambda source: True),
    Format("vcrpy", _OBJECT + rb'"interactions"\s*:', _read_cassette),
    Format("vcrpy", rb"^(?:version: \d+\s+)?interactions:", _read_cassette),
    Format("vcr", _OBJECT + rb'"http_interactions"\s*:', _read_cassette),
    Format("vcr", rb"^(?:recorded_with: .*\s+)?http_interactions:", _read_cassette),
    Format("trace", rb'^\{(?=.*"type": ?"(?:trace"|request", ?"conn"))', None),
    Format("state", rb'^\{(?=\s*"values"\s*:)(?s:(?=.*"next"\s*:|.{200000}))', bare.read_state),
    Format("jsonl", rb"^\{(?=.*%s)(?:.*\}\s*$|.*\Z)" % _EVENT_KEY, bare.read_json_lines),
    Format("jsonl", rb'^\{".*\}\s*\n\{"', bare.read_json_lines),
    Format("curl-trace", STAMP + rb"=> Send header, ", curl_trace.read_dump, curl_trace.is_timed),
    Format("curl-v", curl_text.REQUEST_LINE + rb"|< HTTP/[\d.]+ \d{3}", curl_text.read_verbose),
    Format("curl-i", rb"(?:^|(?<=\d))" + curl_text.STATUS_LINE, curl_text.read_included),
    Format("curl-raw", b"^" + CHUNK_SIZE + rb'(?:%s|\{")' % _SSE_LINE, curl_text.read_raw),
    Format("sse", rb"(?:^|(?<=\r))" + _SSE_LINE, bare.read_sse),
]
_PREAMBLE_BYTES = 1 << 15
_PASTED = ("curl-v", "curl-i", "curl-raw", "sse")
_NUMBERED = ("har", "vcrpy", "vcr", "trace", "jsonl")


def detect(source: CaptureFile) -> Format:
    """Leaves `source.head` at the start of the content."""
    found = format_in(source.head)
    if not found or found[0].name in (*_PASTED, "jsonl"):
        head = source.head
        pasted.remove_progress_meter(source)
        pasted.undo_terminal_line_ends(source)
        found = found if source.head is head else format_in(source.head)
    head = source.head
    if not head.strip():
        raise source.error("the file is empty")
    if not found or found[0].name in (*_PASTED, "curl-trace"):
        pasted.refuse_lone_carriage_returns(source)
    if not found:
        if not _is_binary(head) and not _is_pretty_document(head):
            pasted.refuse_damaged_text(source)
        raise source.error(_why_unknown(head), "line 1")
    best, start = found
    if best.name in _PASTED:
        pasted.refuse_damaged_text(source, start)
    elif best.name == "jsonl":
        pasted.refuse_event_as_title(source, start)
    # Blank lines in place of the preamble keep line numbers true.
    blank = b"\n" * head.count(b"\n", 0, start) if best.name in _NUMBERED else b""
    source.head = blank + head[start:]
    return best


def format_in(head: bytes) -> tuple[Format, int] | None:
    """The format, and where its content starts."""
    best, start = None, _PREAMBLE_BYTES
    for candidate in _FORMATS:
        found = re.search(candidate.start, head, re.MULTILINE) if start else None
        if found and found.start() < start:
            best, start = candidate, found.start()
    if not best or b"\0" in head[:start] or _is_pretty_document(head[:start]):
        return None
    return best, start


def _is_pretty_document(preamble: bytes) -> bool:
    """Other JSON, which merely quotes something that looks like a capture."""
    return bool(re.match(rb'\s*(?:\[\s*)?\{\s*"', preamble))


def _is_binary(head: bytes) -> bool:
    return b"\0" in head[:4096] or "\ufffd" in head[:4096].decode(errors="replace")[:-1]


def _why_unknown(head: bytes) -> str:
    if _is_binary(head):
        return "this is binary data, or text that is not UTF-8"
    if re.match(rb"\s*\[\s*\{", head):
        return "this is a JSON array; if it lists events, put each on a line with `jq -c '.[]'`"
    if re.match(rb"\s*\{.*\},\s*\n\s*\{", head):
        return "this line ends in a comma, and JSON Lines have none between them"
    return (
        "not a capture: expected a trace, a HAR, mitmproxy flows, a VCR cassette, curl's output, "
        "an SSE body or JSON Lines of events"
    )
