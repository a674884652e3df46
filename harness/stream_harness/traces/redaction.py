"""Hides credentials in records and in text, keeping every length, chunk edge and order."""

import json
import re
from base64 import b64decode
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import accumulate, chain
from typing import Any
from urllib.parse import unquote

import msgspec
from msgspec.structs import replace

from stream_harness.model.trace import (
    Call,
    Data,
    End,
    Fired,
    Header,
    Message,
    Missing,
    Reader,
    Record,
    Request,
    Response,
    Seen,
)
from stream_harness.traces.filler import fill
from stream_harness.traces.secrets import (
    LONGEST,
    SESSION_COOKIE,
    KnownSecrets,
    Span,
    labelled,
    names_credential,
    names_cursor,
    shaped,
    worth_trying,
)

_BATCH_BYTES = 2 << 20
_RECORD_BYTES = 256
_BLOCK_ENDS = ("\r\n\r\n", "\n\n")
_CONTEXT = LONGEST + 512
_SCHEME = re.compile(r"(?:(?:bearer|basic|token|digest|apikey) +)?", re.IGNORECASE)
_PARAMETER = re.compile(r"(?<=[?&#])([^=&#?]+)=([^&#]*)")
_PATH_PARAMETER = re.compile(r"(?<=;)(\w+)=([^;/?&#]*)")
_FORM = re.compile(r"[\w.%\[\]-]+=\S*")
# The fields that can hold a user's or a peer's text, other than headers, URLs and payloads.
_FREE_FIELDS: dict[type, tuple[str, ...]] = {
    Header: ("about",),
    Fired: ("fault", "detail"),
    End: ("detail",),
    Missing: ("cause",),
    Reader: ("case", "faults"),
    Call: ("arguments",),
    Seen: ("value",),
}


class Redactor:
    """Learns the credentials of one run, and hides them wherever they turn up."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._known = KnownSecrets()
        for secret in secrets:
            self._learn_credential(secret)

    def learn_headers(self, headers: Mapping[str, str]) -> None:
        for name, value in headers.items():
            name = name.lower()
            if name == "cookie":
                self._learn_cookies(value.split(";"))
            elif name == "set-cookie":
                self._learn_cookies(part.partition(";")[0] for part in re.split("[\n,]", value))
            elif names_credential(name, "transport"):
                self._learn_credential(value)
            elif name == "sec-websocket-protocol":
                for offer in _protocol_credentials(value):
                    self._known.add(offer)
            elif "?" in value or "@" in value:
                self._learn_url(value)

    def learn(self, record: Record) -> None:
        """Notes the credentials that a client sent or was handed."""
        if isinstance(record, Request):
            self.learn_headers(record.headers)
            self._learn_url(record.url)
            self._learn_labelled(record.body or "")
            if record.body and _FORM.fullmatch(record.body):
                self._learn_url(f"?{record.body}")
        elif isinstance(record, Response):
            self.learn_headers(record.headers)
        elif isinstance(record, Message) and record.side == "client":
            self._learn_labelled(record.text)
        elif isinstance(record, Call):
            if isinstance(headers := record.arguments.get("headers"), dict):
                self.learn_headers({name: str(value) for name, value in headers.items()})
            self._learn_labelled(_to_json(record.arguments).decode())

    def text(self, text: str) -> str:
        return self._hide(text.encode(errors="replace")).decode(errors="replace")

    def value(self, value: Any) -> Any:
        """A JSON-like value, hidden just as its JSON is on the wire."""
        if isinstance(value, str):
            return self.text(value)
        return msgspec.json.decode(self._hide(_to_json(value)))

    def records(self, records: Iterable[Record]) -> Iterator[Record]:
        batches = BatchRedactor(self)
        batch: list[Record] = []
        size = 0
        for record in records:
            batch.append(record)
            size += weight(record)
            if size > _BATCH_BYTES:
                yield from batches.swap(batch)
                batch, size = [], 0
        yield from batches.swap(batch)
        yield from batches.swap([])

    def spans(self, data: bytes, cut: bool = False) -> list[Span]:
        """Where the secrets are, in order and without overlap."""
        lowered = data.lower()
        found = list(self._known.echoes(data, cut))
        if searches := worth_trying(lowered):
            found += chain(labelled(lowered, searches, cut), shaped(lowered, searches, cut))
        merged: list[Span] = []
        for start, end in sorted(found):
            if merged and start <= merged[-1][1]:
                merged[-1] = merged[-1][0], max(end, merged[-1][1])
            elif start < end:
                merged.append((start, end))
        return merged

    def whole(self, record: Record) -> Record:
        """Redacts any record but Data, which needs its neighbours."""
        if isinstance(record, Request):
            return replace(
                record,
                url=self._url(record.url),
                headers=self._headers(record.headers),
                body=record.body and self._body(record.body),
            )
        if isinstance(record, Response):
            return replace(record, headers=self._headers(record.headers))
        if isinstance(record, Message):
            return replace(record, text=self.text(record.text), binary=self._hide(record.binary))
        if isinstance(record, Call) and isinstance(sent := record.arguments.get("headers"), dict):
            headers = self._headers({name: str(value) for name, value in sent.items()})
            return replace(record, arguments=self.value(record.arguments) | {"headers": headers})
        fields = {name: getattr(record, name) for name in _FREE_FIELDS.get(type(record), ())}
        return replace(record, **{name: self.value(old) for name, old in fields.items() if old})

    def _hide(self, data: bytes) -> bytes:
        return _filled(data, self.spans(data)) if data else data

    def _headers(self, headers: dict[str, str]) -> dict[str, str]:
        # One search for all of them; the names tell it which values are ids.
        lines = [f"{name}: {value}" for name, value in headers.items()]
        joined = "\n".join(lines)
        clean = self.text(joined) == joined
        hidden = {}
        for (name, value), line in zip(headers.items(), lines, strict=True):
            if names_credential(name, "transport"):
                scheme, secret = _split_scheme(value)
                value = scheme + _fill_text(secret)
            elif "?" in value:
                value = self._url(value)
            elif not clean:
                value = self.text(line)[len(name) + 2 :]
            hidden[name] = value
        return hidden

    def _body(self, body: str) -> str:
        """A form is a query without its question mark."""
        return self._url(f"?{body}")[1:] if _FORM.fullmatch(body) else self.text(body)

    def _url(self, url: str) -> str:
        def hide(found: re.Match[str]) -> str:
            secret = names_credential(unquote(found[1]), "transport")
            return f"{found[1]}={_fill_text(found[2])}" if secret else found[0]

        return self.text(_PARAMETER.sub(hide, _PATH_PARAMETER.sub(hide, url)))

    def _learn_credential(self, value: str) -> None:
        scheme, secret = _split_scheme(value.strip())
        self._known.add(secret)
        if scheme.lower().startswith("basic"):
            with suppress(ValueError):
                user, _, password = b64decode(secret).decode().partition(":")
                self._known.add(password or user)

    def _learn_cookies(self, pairs: Iterable[str]) -> None:
        for pair in pairs:
            name, _, value = pair.partition("=")
            value = value.strip(' "')
            opaque = len(value) >= 16 and any(map(str.isdigit, value)) and not names_cursor(name)
            if opaque or SESSION_COOKIE.search(name):
                self._known.add(value)
                self._known.add(unquote(value))

    def _learn_url(self, url: str) -> None:
        # A parameter can hold the URL to go on to, with credentials of its own.
        parameters = _PARAMETER.findall(url)
        nested = [pair for _, value in parameters for pair in _PARAMETER.findall(unquote(value))]
        for name, value in parameters + nested:
            if names_credential(unquote(name), "transport"):
                self._known.add(value)
                self._known.add(unquote(value))
        if "@" in url:
            self._learn_labelled(unquote(url))

    def _learn_labelled(self, text: str) -> None:
        data = text.encode(errors="replace")
        lowered = data.lower()
        for start, end in labelled(lowered, worth_trying(lowered)):
            with suppress(msgspec.DecodeError, UnicodeDecodeError):
                self._learn_credential(msgspec.json.decode(b'"%s"' % data[start:end]))


class BatchRedactor:
    """Redacts one trace a batch behind, so that it sees both sides of every chunk edge."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._held: list[Record] = []
        # What was last sent and delivered, on connections that stopped inside an event.
        self._before: dict[int, tuple[bytes, bytes]] = {}

    def swap(self, batch: list[Record]) -> list[Record]:
        """Takes the next batch, and gives back the one before it, redacted."""
        for record in batch:
            if type(record) is not Data:
                self._redactor.learn(record)
        records, self._held = self._held, batch
        aligned: list[tuple[int, bytes]] = []
        split: dict[int, list[tuple[int, Data]]] = {}
        ended = []
        before = self._before
        for place, record in enumerate(records):
            if type(record) is Data:
                if record.conn in before or not record.text.endswith(_BLOCK_ENDS):
                    before.setdefault(record.conn, (b"", b""))
                    split.setdefault(record.conn, []).append((place, record))
                else:
                    aligned.append((place, record.text.encode()))
            else:
                records[place] = self._redactor.whole(record)
                if type(record) is End:
                    ended.append(record.conn)
        # Whole events need no context, so those of all connections are searched at once.
        self._hide(records, aligned, b"", b"", cut=False)
        if split:
            self._hide_split(records, split)
        for conn in ended:
            before.pop(conn, None)
        return records

    def _hide_split(self, records: list[Record], split: dict[int, list[tuple[int, Data]]]) -> None:
        ahead: dict[int, list[Data]] = {conn: [] for conn in split}
        for record in self._held:
            if type(record) is Data and record.conn in ahead:
                ahead[record.conn].append(record)
        for conn, chunks in split.items():
            tails, done = [], None
            contents = [(place, data.data, data.side) for place, data in chunks]
            for other, before in zip(("delivered", "sent"), self._before.pop(conn), strict=True):
                pieces = [(place, piece) for place, piece, side in contents if side != other]
                after = b"".join(_enough(data.data for data in ahead[conn] if data.side != other))
                if done != (done := (pieces, before, after[:_CONTEXT])):
                    self._hide(records, *done, cut=True)
                last = _enough(chain((piece for _, piece in reversed(pieces)), [before]))
                tail = b"".join(last[::-1])[-_CONTEXT:]
                tails.append(tail.rpartition(b"\r\n\r\n")[2].rpartition(b"\n\n")[2])
            if any(tails):
                self._before[conn] = tails[0], tails[1]

    def _hide(
        self,
        records: list[Record],
        pieces: list[tuple[int, bytes]],
        before: bytes,
        after: bytes,
        cut: bool,
    ) -> None:
        data = b"".join([before, *[piece for _, piece in pieces], after])
        if not pieces or not (spans := self._redactor.spans(data, cut)):
            return
        filled = _filled(data, spans)
        edges = list(accumulate((len(piece) for _, piece in pieces), initial=len(before)))
        touched = {
            index
            for start, end in spans
            for index in range(
                max(0, bisect_right(edges, start) - 1), min(len(pieces), bisect_right(edges, end))
            )
        }
        for index in touched:
            place, original = pieces[index]
            record = records[place]
            assert isinstance(record, Data)
            hidden = filled[edges[index] : edges[index + 1]]
            if record.data != original:
                # Both sides share this chunk, and what either of them hid stays hidden.
                both = zip(original, record.data, hidden, strict=True)
                hidden = bytes(first if first != old else second for old, first, second in both)
            records[place] = Data.of(record.conn, record.t, hidden, record.side)


def _enough(pieces: Iterable[bytes]) -> list[bytes]:
    """As many of the pieces as make a context."""
    taken, size = [], 0
    for piece in pieces:
        taken.append(piece)
        if (size := size + len(piece)) >= _CONTEXT:
            break
    return taken


def weight(record: Record) -> int:
    """About how much memory a record holds, to bound a batch."""
    if type(record) is Data or type(record) is Message:
        return _RECORD_BYTES + len(record.text or record.binary)
    return _RECORD_BYTES + (len(record.body or "") if type(record) is Request else 0)


def _filled(data: bytes, spans: list[Span]) -> bytes:
    if not spans:
        return data
    filled = bytearray(data)
    for start, end in spans:
        filled[start:end] = fill(data[start:end])
    return bytes(filled)


def _fill_text(secret: str) -> str:
    return "*" * len(secret.encode(errors="replace"))


def _split_scheme(value: str) -> tuple[str, str]:
    scheme = _SCHEME.match(value)
    assert scheme
    return scheme[0], value[scheme.end() :]


def _protocol_credentials(offers: str) -> list[str]:
    """A browser cannot set headers on a WebSocket, so keys travel as subprotocols."""
    if not SESSION_COOKIE.search(offers) and "bearer" not in offers.lower():
        return []
    return [offer.strip() for offer in offers.split(",") if len(offer.strip()) >= 20]


def _to_json(value: Any) -> bytes:
    try:
        return msgspec.json.encode(value, enc_hook=str)
    except UnicodeEncodeError:
        # A client can hand its application half of a surrogate pair.
        return json.dumps(value, ensure_ascii=False, default=str).encode(errors="replace")
