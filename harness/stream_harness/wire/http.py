"""HTTP/1.1 messages."""

from collections.abc import Iterable

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser, HttpResponseParser
from msgspec import Struct

MAX_HEAD_BYTES = 256 << 10
LAST_CHUNK = b"0\r\n\r\n"
_HEAD_TOO_LONG = f"the head is over the limit of {MAX_HEAD_BYTES >> 10} KiB"

Headers = list[tuple[bytes, bytes]]


class RequestHead(Struct):
    """`headers` are as they came, and `fields` the same as text under lower-case names."""

    method: str
    target: str
    headers: Headers
    fields: dict[str, str]
    reads_chunks: bool
    keep_alive: bool
    websocket: bool


class ResponseHead(Struct):
    status: int
    reason: bytes
    headers: Headers
    fields: dict[str, str]


class RequestEnd(Struct):
    pass


class Malformed(Struct):
    cause: str


RequestPart = RequestHead | bytes | RequestEnd | Malformed


def fields_of(headers: Headers) -> dict[str, str]:
    fields: dict[str, str] = {}
    for raw_name, raw_value in headers:
        name, value = raw_name.decode().lower(), raw_value.strip().decode(errors="replace")
        fields[name] = f"{fields[name]}, {value}" if name in fields else value
    return fields


def is_chunked(fields: dict[str, str]) -> bool:
    return fields.get("transfer-encoding", "").lower().endswith("chunked")


def encode_head(first_line: bytes, headers: Iterable[tuple[bytes, bytes]]) -> bytes:
    return b"\r\n".join([first_line, *map(b": ".join, headers), b"\r\n"])


def encode_chunk(data: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(data), data)


class RequestParser:
    """The requests of one connection. All that follows a WebSocket handshake is plain bytes."""

    def __init__(self) -> None:
        self._parts: list[RequestPart] = []
        self.on_body = self._parts.append
        self._parser = HttpRequestParser(self)
        self._target = b""
        self._headers: Headers = []
        self._unyielding = 0
        self._upgraded = False
        self._declined = b""

    def feed(self, data: bytes) -> list[RequestPart]:
        if self._upgraded:
            return [data]
        self._parse(data)
        self._unyielding = 0 if self._parts else self._unyielding + len(data)
        if self._unyielding > MAX_HEAD_BYTES:
            return [Malformed(_HEAD_TOO_LONG)]
        parts = self._parts.copy()
        self._parts.clear()
        return parts

    def _parse(self, data: bytes) -> None:
        while data:
            try:
                self._parser.feed_data(data)
                return
            except HttpParserUpgrade as upgrade:
                data = data[upgrade.args[0] :]
            except HttpParserError as error:
                self._parts.append(Malformed(str(error.__context__ or error)))
                return
            if self._upgraded:
                self._parts += [data] if data else []
                return
            # llhttp skips the body of any upgrade, so one that we decline (h2c) is read again.
            data, self._declined = self._declined + data, b""
            self._parser = HttpRequestParser(self)

    def on_message_begin(self) -> None:
        self._target = b""
        self._headers = []

    def on_url(self, part: bytes) -> None:
        self._target += part

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers.append((name, value))

    def on_headers_complete(self) -> None:
        parser = self._parser
        method, version = parser.get_method(), parser.get_http_version()
        headers, self._headers = self._headers, []
        fields = fields_of(headers)
        if method == b"CONNECT":
            raise ValueError("CONNECT is not supported")
        if parser.should_upgrade():
            self._upgraded = fields["upgrade"].lower() == "websocket"
            if not self._upgraded:
                self._declined = encode_head(
                    b"%b %b HTTP/%b" % (method, self._target, version.encode()),
                    (header for header in headers if header[0].lower() != b"upgrade"),
                )
                return
        modern = version == "1.1"
        keep_alive = modern and parser.should_keep_alive() and not self._upgraded
        target = self._target.decode("latin-1")
        self._parts.append(
            RequestHead(
                method.decode(), target, headers, fields, modern, keep_alive, self._upgraded
            )
        )

    def on_message_complete(self) -> None:
        if not self._declined:
            self._parts.append(RequestEnd())


class ResponseParser:
    """One response, less any interim ones. After a 101, all that follows is its body."""

    def __init__(self, method: str) -> None:
        self.head: ResponseHead | None = None
        self.has_body = method != "HEAD"
        # The response is complete, or else malformed for the reason in `error`.
        self.stopped = False
        self.error = ""
        self.keep_alive = False
        self._body: list[bytes] = []
        self.on_body = self._body.append
        self._parser = HttpResponseParser(self)
        self._reason = b""
        self._headers: Headers = []
        self._unyielding = 0
        self._upgraded = False

    @property
    def ends_at_close(self) -> bool:
        """Whether the body has no framing, so that a FIN is its proper end."""
        if self.head is None or self._upgraded:
            return False
        return "content-length" not in self.head.fields and not is_chunked(self.head.fields)

    def feed(self, data: bytes) -> bytes:
        """The body bytes in `data`."""
        if self._upgraded:
            return data
        try:
            self._parser.feed_data(data)
        except HttpParserUpgrade as upgrade:
            self._upgraded = True
            return data[upgrade.args[0] :]
        except HttpParserError as error:
            self._fail(str(error))
        if not self._body:
            self._unyielding += len(data)
            if self._unyielding > MAX_HEAD_BYTES:
                self._fail(_HEAD_TOO_LONG)
            return b""
        self._unyielding = 0
        body = b"".join(self._body)
        self._body.clear()
        return body if self.has_body else b""

    def _fail(self, cause: str) -> None:
        self.keep_alive = False
        if not self.stopped:
            self.stopped, self.error = True, cause

    def on_message_begin(self) -> None:
        if self.stopped:
            raise ValueError("a response that nobody asked for")
        self._reason = b""
        self._headers = []

    def on_status(self, part: bytes) -> None:
        self._reason += part

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers.append((name, value))

    def on_headers_complete(self) -> None:
        status = self._parser.get_status_code()
        if status < 200 and status != 101:
            return
        headers, self._headers = self._headers, []
        self.head = ResponseHead(status, self._reason, headers, fields_of(headers))
        self.keep_alive = self._parser.should_keep_alive()
        if not self.has_body or status in (204, 304):
            self.has_body, self.stopped = False, True

    def on_message_complete(self) -> None:
        if self.head is not None and not self._parser.should_upgrade():
            self.stopped = True
