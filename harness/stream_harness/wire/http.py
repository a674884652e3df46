"""HTTP/1.1 heads, and the parser of requests."""

from collections.abc import Iterable

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from msgspec import Struct

MAX_HEAD_BYTES = 256 << 10
HEAD_TOO_LONG = f"the head is over the limit of {MAX_HEAD_BYTES >> 10} KiB"
# All in IANA's registry.
_CODINGS = frozenset(
    [
        "aes128gcm",
        "br",
        "compress",
        "dcb",
        "dcz",
        "deflate",
        "exi",
        "gzip",
        "pack200-gzip",
        "x-compress",
        "x-gzip",
        "zstd",
    ]
)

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


def tokens_of(fields: dict[str, str], name: str) -> list[str]:
    """The items of a header that is a list, in lower case. A list may have empty ones."""
    if name not in fields:
        return []
    return [item.strip() for item in fields[name].lower().split(",") if item.strip()]


def is_chunked(fields: dict[str, str]) -> bool:
    return tokens_of(fields, "transfer-encoding")[-1:] == ["chunked"]


def transfer_codings(fields: dict[str, str]) -> list[str]:
    """Those other than chunked, in the order in which they were applied."""
    codings = tokens_of(fields, "transfer-encoding")
    return [coding for coding in codings if coding not in ("chunked", "identity")]


def content_codings(fields: dict[str, str]) -> list[str]:
    """Clients pass over a word that names no coding, and servers send `none` for that reason."""
    return [coding for coding in tokens_of(fields, "content-encoding") if coding in _CODINGS]


def encode_head(first_line: bytes, headers: Iterable[tuple[bytes, bytes]]) -> bytes:
    return b"\r\n".join([first_line, *map(b": ".join, headers), b"\r\n"])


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
            return [Malformed(HEAD_TOO_LONG)]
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
