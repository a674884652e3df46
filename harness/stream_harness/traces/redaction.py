"""Hides secrets in records and in text. A stream keeps every length, chunk edge and order."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import chain
from typing import Any
from urllib.parse import unquote, unquote_plus

import msgspec
from msgspec.structs import replace

from stream_harness.model.trace import (
    Call,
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
from stream_harness.protocols.registry import Profiles
from stream_harness.traces.batches import BatchRedactor, weight
from stream_harness.traces.echoes import (
    KnownFields,
    KnownSecrets,
    KnownWords,
    is_distinctive,
)
from stream_harness.traces.filler import Fillers, fill
from stream_harness.traces.learning import SecretLearner
from stream_harness.traces.paths import private_segments
from stream_harness.traces.personal import without_personal_data_in_quotes
from stream_harness.traces.placeholders import SCHEME, SENT_ARGUMENTS, Placeholders
from stream_harness.traces.secrets import (
    Span,
    credentials_in,
)
from stream_harness.traces.stream_names import StreamNames
from stream_harness.traces.vendor_keys import vendor_keys_in

_BATCH_BYTES = 2 << 20
_REMEMBERED_TEXTS = 256
_LONGEST_REMEMBERED = 2048
_ALREADY_HIDDEN = re.compile(rb"(?:\w+ )?(?:hidden-\d+|\*+\d*)")
_ELLIPSIS = re.compile(r"( ?… ?|\.\.\.)")
# The end of a URL with a query, less the punctuation of the sentence around it.
_QUOTED_URL = re.compile(r'/[^\s"`/?]*+\?[^\s"`]*[^\s"`,.;:)]')
_MEDIA_TYPES = re.compile(r"(?:(?:application|text|\*)/[a-z*+-]+(?:[,;] ?|$)(?:charset=\S+)?)+")
# The fields that can hold a user's or a peer's text, other than headers, URLs and payloads.
_FREE_FIELDS: dict[type, tuple[str, ...]] = {
    Header: ("about",),
    Fired: ("fault", "detail"),
    End: ("detail",),
    Missing: ("cause",),
    Reader: ("case", "faults"),
    Seen: ("value",),
}


class Redactor:
    """Learns the secrets of one run, and hides them wherever they turn up.

    With `guesses`, a random-looking value in a request is hidden in streams too, whatever its name.
    """

    def __init__(
        self, secrets: Iterable[str] = (), profiles: Profiles | None = None, guesses: bool = True
    ) -> None:
        self.profiles = profiles or Profiles()
        self.stream_names = StreamNames(self._hide)
        self._known = KnownSecrets()
        learner = SecretLearner(self._known, guesses)
        self._placeholders = Placeholders(self.profiles, learner.consider, self.stream_names)
        self._words = KnownWords()
        self._fields = KnownFields()
        self._fillers = Fillers()
        # Connections repeat their URLs and headers.
        self._remembered_spans = lru_cache(_REMEMBERED_TEXTS)(_spans_by_form)
        for secret in secrets:
            self.add_secret(secret)

    def add_secret(self, secret: str, name: str = "") -> None:
        """Takes a value that the user gave, which is secret however short or plain it is."""
        if is_distinctive(secret):
            self._known.add(secret)
        else:
            self._words.add(secret, name)

    def add_field(self, key: str, value: str) -> None:
        """Takes a value too plain to erase from a stream, and hides it in text that is shown."""
        self._fields.add(key, value)

    def add_header(self, name: str, value: str) -> None:
        # A rule that finds the stream's own media type hidden would blame the server.
        if not _MEDIA_TYPES.fullmatch(value) and name not in self._placeholders.needs.headers:
            self._placeholders.given_headers.add((name, value))
            self._placeholders.headers({name: value})
            self.add_secret(SCHEME.sub("", value, count=1), name)

    def add_url(self, url: str) -> None:
        self._placeholders.url(url)
        if private_segments(url):
            for segment in private_segments(url, self._placeholders.needs.paths):
                self.add_secret(unquote(segment[0]))
        for pair in filter(None, url.partition("?")[2].split("&")):
            name, has_name, value = pair.partition("=")
            if not self._placeholders.keeps_parameter(name, value):
                self.add_secret(unquote_plus(value if has_name else name), name)

    def learn(self, record: Record) -> None:
        """Notes the secrets that a client sent or was handed."""
        self.stream_names.note(record)
        self._with_placeholders(record)

    def text(self, text: str) -> str:
        """For text that is shown. A quotation in it may have been cut short at an ellipsis."""
        text = _QUOTED_URL.sub(lambda url: self._placeholders.query(url[0]), text)
        parts = [part.encode(errors="replace") for part in _ELLIPSIS.split(text)]
        for at in range(0, len(parts), 2):
            is_cut = at + 1 < len(parts)
            part = self._placeholders.quoted_paths(parts[at].decode(), is_cut).encode()
            begun = self._known.rest_at_start(part) if at else ()
            spans = _merged([*self.spans(part, is_cut), *begun, *self._fields.echoes(part)])
            parts[at] = self.filled(part, spans, is_cut)
        return without_personal_data_in_quotes(b"".join(parts).decode(errors="replace"))

    def name(self, name: str) -> str:
        """For an id or a path, which a plain word that happens to be secret must not change."""
        data = name.encode(errors="replace")
        return self.filled(data, self._certain_spans(data)).decode(errors="replace")

    def request_url(self, url: str) -> str:
        """As the record of a request has it."""
        return self.name(self._placeholders.url(url))

    def url(self, url: str) -> str:
        return self._hide_text(self._placeholders.url(url))

    def value(self, value: Any) -> Any:
        """A JSON-like value, hidden just as its JSON is on the wire."""
        if isinstance(value, str):
            return self._hide_text(value)
        return msgspec.json.decode(self._hide(_to_json(value)))

    def records(self, records: Iterable[Record]) -> Iterator[Record]:
        return chain.from_iterable(self.batches(records))

    def batches(self, records: Iterable[Record]) -> Iterator[list[Record]]:
        batches = BatchRedactor(self)
        batch: list[Record] = []
        size = 0
        for record in records:
            batch.append(record)
            size += weight(record)
            if size > _BATCH_BYTES:
                yield batches.swap(batch)
                batch, size = [], 0
        yield batches.swap(batch)
        yield batches.swap([])

    def whole(self, record: Record) -> Record:
        """Redacts any record but Data, which needs its neighbours."""
        record = self._with_placeholders(record)
        if isinstance(record, Request):
            url, body = self.name(record.url), record.body and self._hide_text(record.body)
            return replace(record, url=url, headers=self._hide_headers(record.headers), body=body)
        if isinstance(record, Response):
            return replace(record, headers=self._hide_headers(record.headers))
        if isinstance(record, Message):
            text, binary = self._hide_text(record.text), self._hide(record.binary)
            return replace(record, text=text, binary=binary)
        if isinstance(record, Call):
            return replace(record, arguments=self.value(record.arguments))
        if isinstance(record, Seen) and record.what in ("error", "warning"):
            # A client's error can quote its URL and the server's answer.
            record = replace(record, value=self._complaint(record.value))
        fields = {name: getattr(record, name) for name in _FREE_FIELDS.get(type(record), ())}
        hidden = {name: self.value(old) for name, old in fields.items() if old}
        return replace(record, **hidden) if hidden else record

    def spans(self, data: bytes, cut: bool = False) -> list[Span]:
        """Where the secrets are, in order and without overlap."""
        return _merged([*self._certain_spans(data, cut), *self._words.echoes(data)])

    def filled(self, data: bytes, spans: list[Span], cut: bool = False) -> bytes:
        filled = bytearray(data)
        for start, end in spans:
            # Which secret it is cannot be told from its start.
            filler = fill if cut and end == len(data) else self._fillers.numbered
            filled[start:end] = filler(data[start:end])
        return bytes(filled)

    def _certain_spans(self, data: bytes, cut: bool = False) -> list[Span]:
        by_form = self._remembered_spans if len(data) <= _LONGEST_REMEMBERED else _spans_by_form
        found = [*by_form(data, cut), *self._known.echoes(data, cut)]
        return _merged(found) if found else found

    def _complaint(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._complaint(item) for key, item in value.items()}
        if not isinstance(value, str):
            return value
        text = self._placeholders.quoted_paths(self._hide_text(value), is_cut=False)
        return without_personal_data_in_quotes(text)

    def _hide(self, data: bytes) -> bytes:
        return self.filled(data, self.spans(data)) if data else data

    def _hide_text(self, text: str) -> str:
        return self._hide(text.encode(errors="replace")).decode(errors="replace")

    def _hide_headers(self, headers: dict[str, str]) -> dict[str, str]:
        """What is left of them may still repeat a secret. The names show which values are ids."""
        lines = {name: f"{name}: {value}" for name, value in headers.items()}
        if not self._certain_spans("\n".join(lines.values()).encode(errors="replace")):
            return headers
        return {
            name: headers[name] if name == "cookie" else self.name(line)[len(name) + 2 :]
            for name, line in lines.items()
        }

    def _with_placeholders(self, record: Record) -> Record:
        hidden = self._placeholders
        if isinstance(record, Request):
            url, body = hidden.url(record.url), record.body and hidden.body(record.body)
            return replace(record, url=url, headers=hidden.headers(record.headers), body=body)
        if isinstance(record, Response):
            return replace(record, headers=hidden.headers(record.headers))
        if isinstance(record, Message) and record.side == "client":
            return replace(record, text=hidden.body(record.text), binary=b"*" * len(record.binary))
        if isinstance(record, Call):
            return replace(record, arguments=self._arguments(record.arguments))
        return record

    def _arguments(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        hidden = dict(arguments)
        for name, value in arguments.items():
            if name in SENT_ARGUMENTS:
                hidden[name] = self._placeholders.value(value)
            elif name == "headers" and value:
                hidden[name] = self._placeholders.headers(value)
            elif name == "url" and isinstance(value, str):
                hidden[name] = self._placeholders.url(value)
        return hidden


def _spans_by_form(data: bytes, cut: bool) -> list[Span]:
    """The secrets that are known by their label or their shape."""
    lowered = data.lower()
    found = [*credentials_in(lowered, cut), *vendor_keys_in(data, lowered)]
    return [span for span in found if not _ALREADY_HIDDEN.fullmatch(lowered, *span)]


def _merged(spans: list[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        elif start < end:
            merged.append((start, end))
    return merged


def _to_json(value: Any) -> bytes:
    try:
        return msgspec.json.encode(value, enc_hook=str)
    except UnicodeEncodeError:
        # A client can hand its application half of a surrogate pair.
        return json.dumps(value, ensure_ascii=False, default=str).encode(errors="replace")
