"""The heads that the proxy writes."""

from collections.abc import Sequence
from http import HTTPStatus

from stream_harness.faults.actions import Answer
from stream_harness.model.trace import Request
from stream_harness.proxy.upstream import Upstream
from stream_harness.wire.http import (
    Headers,
    RequestHead,
    ResponseHead,
    encode_head,
    fields_of,
    is_chunked,
    tokens_of,
    transfer_codings,
)

_HOP_BY_HOP = frozenset(
    b"connection keep-alive proxy-connection te trailer transfer-encoding upgrade".split()
)
# Without extensions, the messages of a WebSocket can be read and cut.
_NOT_FORWARDED = _HOP_BY_HOP | frozenset(
    b"host content-length expect proxy-authorization sec-websocket-extensions".split()
)
_UPGRADE = [(b"Connection", b"Upgrade"), (b"Upgrade", b"websocket")]
CLOSING = (b"Connection", b"close")


def chunked(codings: Sequence[str] = ()) -> tuple[bytes, bytes]:
    return b"Transfer-Encoding", ", ".join([*codings, "chunked"]).encode()


def _named_in_connection(fields: dict[str, str]) -> set[bytes]:
    """These headers are for one hop only. The length stays, since it frames the body."""
    return {name.encode() for name in tokens_of(fields, "connection")} - {b"content-length"}


def request_head(
    head: RequestHead, request: Request, upstream: Upstream, body_size: int | None
) -> bytes:
    """The client's head, with what faults changed in `request`. No size: the body is to come."""
    headers: Headers = [(b"Host", upstream.authority)]
    left_out = _NOT_FORWARDED | _named_in_connection(head.fields)
    for name, value in _changed(head, request.headers):
        if name.lower() not in left_out:
            is_offer = name.lower() == b"accept-encoding"
            headers.append((name, _gzip_or_nothing(value) if is_offer else value))
    length = head.fields.get("content-length")
    if head.websocket:
        headers += _UPGRADE
    elif body_size is None:
        codings = transfer_codings(head.fields)
        headers.append((b"Content-Length", length.encode()) if length else chunked(codings))
    elif body_size or length or is_chunked(head.fields):
        headers.append((b"Content-Length", b"%d" % body_size))
    target = upstream.target(request.url).encode("latin-1")
    if forwarder := upstream.forwarder(head.websocket):
        target = b"http://" + upstream.authority + target
        headers += forwarder.headers
    return encode_head(b"%b %b HTTP/1.1" % (head.method.encode(), target), headers)


def _gzip_or_nothing(offers: bytes) -> bytes:
    """Every server that compresses has gzip, so a trace need not depend on the client's choice."""
    gzip = [offer.strip() for offer in offers.split(b",") if b"gzip" in offer.lower()]
    return gzip[0] if gzip else b"identity"


def _changed(head: RequestHead, fields: dict[str, str]) -> Headers:
    if fields is head.fields:
        return head.headers
    same = {name for name, value in fields.items() if head.fields.get(name) == value}
    kept = [header for header in head.headers if header[0].decode().lower() in same]
    return kept + [(name.encode(), fields[name].encode()) for name in fields if name not in same]


def response_headers(head: ResponseHead, url: str, upstream: Upstream) -> Headers:
    headers: Headers = []
    left_out = _HOP_BY_HOP | _named_in_connection(head.fields)
    for name, value in head.headers:
        lower = name.lower()
        if lower in (b"location", b"content-location"):
            redirect = 300 <= head.status < 400
            moved = upstream.relocate(value.decode("latin-1"), url, redirect=redirect)
            headers.append((name, moved.encode("latin-1", "replace")))
        elif lower not in left_out:
            headers.append((name, value))
    return headers + _UPGRADE if head.status == 101 else headers


def answer_head(answer: Answer, request_fields: dict[str, str]) -> ResponseHead:
    """A browser hides a response from the page unless it has these CORS headers."""
    fields = {**answer.headers, "cache-control": "no-store"}
    if answer.status not in (204, 304):
        fields["content-length"] = str(len(answer.body))
    fields["access-control-allow-origin"] = request_fields.get("origin", "*")
    fields["access-control-expose-headers"] = "retry-after"
    if "origin" in request_fields:
        fields["access-control-allow-credentials"] = "true"
    headers = [(name.encode(), value.encode()) for name, value in fields.items()]
    try:
        reason = HTTPStatus(answer.status).phrase
    except ValueError:
        reason = "Injected"
    return ResponseHead(answer.status, reason.encode(), headers, fields_of(headers))


def encode_response_head(head: ResponseHead, headers: Headers) -> bytes:
    return encode_head(b"HTTP/1.1 %d %b" % (head.status, head.reason), headers)
