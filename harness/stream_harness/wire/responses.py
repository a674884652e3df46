"""An HTTP/1.1 response, read as leniently as RFC 9112 allows."""

import re

from stream_harness.wire.chunks import ChunkReader
from stream_harness.wire.http import (
    HEAD_TOO_LONG,
    MAX_HEAD_BYTES,
    Headers,
    ResponseHead,
    fields_of,
    is_chunked,
    tokens_of,
)

_HEAD_END = re.compile(rb"\n\r?\n").search
_FOLD = re.compile(rb"\r?\n[ \t]+")
_STATUS_LINE = re.compile(rb"HTTP/1\.(\d) ([1-9]\d\d)(?: ([^\r\0]*))?\r?").fullmatch
_FIELD_LINES = re.compile(rb"(?m)^([\w!#$%&'*+.^`|~-]++)[ \t]*+:[ \t]*+([^\r\n\0]*+)\r?$").findall
_LENGTH = re.compile(r"[0-9]{1,19}").fullmatch


class ResponseParser:
    """One response. After a 101, all that follows is its body."""

    def __init__(self, method: str) -> None:
        self.head: ResponseHead | None = None
        # The 1xx responses before it. The caller empties the list.
        self.interim: list[ResponseHead] = []
        self.has_body = method != "HEAD"
        # The response is complete, or else malformed for the reason in `error`.
        self.stopped = False
        self.error = ""
        self.keep_alive = False
        # Whether the body has no framing, so that a FIN is its proper end.
        self.ends_at_close = False
        self._unread = b""
        self._chunks: ChunkReader | None = None
        self._length: int | None = None

    def feed(self, data: bytes) -> bytes:
        """The body bytes in `data`."""
        if self.head is None and not self.stopped:
            data = self._read_heads(data)
        if self.stopped:
            self._stop(surplus=data)
            return b""
        if chunks := self._chunks:
            body = chunks.feed(data)
            if chunks.error:
                self._fail(chunks.error)
            elif chunks.surplus is not None:
                self._stop(chunks.surplus)
            return body
        if self._length is None:
            return data
        body = data[: self._length]
        self._length -= len(body)
        if not self._length:
            self._stop(surplus=data[len(body) :])
        return body

    def _stop(self, surplus: bytes) -> None:
        self.stopped = True
        if surplus:
            self.keep_alive = False

    def _fail(self, cause: str) -> None:
        self.stopped, self.keep_alive, self.error = True, False, cause

    def _read_heads(self, data: bytes) -> bytes:
        """Returns what follows the final head, once that is whole."""
        data, self._unread = self._unread + data, b""
        try:
            while self.head is None:
                data = data.lstrip(b"\r\n")
                first, is_whole, _ = data.partition(b"\n")
                if not (_STATUS_LINE(first) if is_whole else b"HTTP/".startswith(first[:5])):
                    raise ValueError("the status line is not one of HTTP/1")
                end = _HEAD_END(data)
                if (end.start() if end else len(data)) > MAX_HEAD_BYTES:
                    raise ValueError(HEAD_TOO_LONG)
                if not end:
                    self._unread = data
                    return b""
                self._take_head(data[: end.start()])
                data = data[end.end() :]
        except ValueError as error:
            self._fail(str(error))
        return data

    def _take_head(self, text: bytes) -> None:
        first, _, rest = text.partition(b"\n")
        status_line = _STATUS_LINE(first)
        assert status_line
        minor_version, status, reason = status_line.groups(b"")
        headers = _headers_in(_FOLD.sub(b" ", rest))
        head = ResponseHead(int(status), reason, headers, fields_of(headers))
        if head.status < 200 and head.status != 101:
            self.interim.append(head)
            return
        if not self.has_body or head.status in (204, 304):
            self.has_body, self.stopped = False, True
        elif head.status != 101:
            self._choose_framing(head)
        options = tokens_of(head.fields, "connection")
        lasting = "close" not in options if minor_version != b"0" else "keep-alive" in options
        self.head, self.keep_alive = head, lasting and not self.ends_at_close

    def _choose_framing(self, head: ResponseHead) -> None:
        """Leaves the head with one Content-Length if that frames the body, and else with none."""
        declared = head.fields.get("content-length")
        if "transfer-encoding" in head.fields or declared is None:
            self._chunks = ChunkReader() if is_chunked(head.fields) else None
            self.ends_at_close = self._chunks is None
            length = None
        else:
            length, *others = tokens_of(head.fields, "content-length") or [""]
            if not _LENGTH(length) or any(other != length for other in others):
                raise ValueError("the Content-Length is not one number")
            self._length = int(length)
        if length != declared:
            head.headers = _with_length(head.headers, length)
            head.fields = fields_of(head.headers)


def _headers_in(text: bytes) -> Headers:
    headers = _FIELD_LINES(text)
    if text and len(headers) <= text.count(b"\n"):
        raise ValueError("a line of the head is not a header")
    return [(name, value.rstrip(b" \t")) for name, value in headers]


def _with_length(headers: Headers, length: str | None) -> Headers:
    others = [header for header in headers if header[0].lower() != b"content-length"]
    return others if length is None else [*others, (b"Content-Length", length.encode())]
