"""Hides what an error response repeats of its request, and what it says of a person.

A stream must keep plain words and numbers, since they may be its structure. An error need not.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from urllib.parse import parse_qsl, unquote

from stream_harness.model.jsonvalue import parse
from stream_harness.model.trace import Data, End, Record, Request, Response
from stream_harness.traces.echoes import percent_encoded, places_of, spellings
from stream_harness.traces.filler import fill_keeping_json
from stream_harness.traces.personal import without_personal_data

_SHORTEST = 4


class Refusals:
    """Is shown a trace as it goes by. `hidden` gives a request as the trace will hold it."""

    def __init__(self, hidden: Callable[[Record], Record]) -> None:
        self._hidden = hidden
        self._unanswered: dict[int, Request] = {}
        self._sent: dict[int, list[str]] = {}
        # The body of such an error is our own, and is played again from the trace.
        self._injected: set[int] = set()

    def without_echoes(self, batch: list[Record], others: list[Record]) -> list[Record]:
        """`others` are the batch's records other than Data."""
        for record in others:
            if type(record) is Request:
                self._unanswered[record.conn] = record
            elif type(record) is Response and (request := self._unanswered.pop(record.conn, None)):
                if record.status >= 400:
                    self._sent[record.conn] = self._private_values(request)
                    if record.injected:
                        self._injected.add(record.conn)
        if self._sent:
            batch = self._filled(batch)
        for record in others:
            if type(record) is End:
                self._unanswered.pop(record.conn, None)
                self._sent.pop(record.conn, None)
                self._injected.discard(record.conn)
        return batch

    def _private_values(self, request: Request) -> list[str]:
        hidden = self._hidden(request)
        assert isinstance(hidden, Request)
        private = set(_values_in(request)) - set(_values_in(hidden))
        return [value for value in private if len(value) >= _SHORTEST]

    def _filled(self, batch: list[Record]) -> list[Record]:
        bodies: dict[tuple[int, str], list[tuple[int, Data]]] = {}
        for place, record in enumerate(batch):
            if type(record) is Data and record.conn in self._sent:
                bodies.setdefault((record.conn, record.side), []).append((place, record))
        batch = list(batch)
        for (conn, _), chunks in bodies.items():
            body = _without_values(b"".join(chunk.data for _, chunk in chunks), self._sent[conn])
            if conn not in self._injected:
                body = without_personal_data(body)
            start = 0
            for place, chunk in chunks:
                end = start + len(chunk.data)
                batch[place] = Data.of(conn, chunk.t, body[start:end], chunk.side)
                start = end
        return batch


def _without_values(body: bytes, values: list[str]) -> bytes:
    forms = {form for value in values if len(value) <= len(body) for form in spellings(value)}
    find = partial(places_of, forms)
    hidden = bytearray(body)
    spans = [*find(body), *percent_encoded(find, body)]
    # The longest comes last, to cover any that lie inside it.
    for start, end in sorted(spans, key=lambda span: (span[1] - span[0], span)):
        hidden[start:end] = fill_keeping_json(body[start:end])
    return bytes(hidden)


def _values_in(request: Request) -> Iterator[str]:
    body = parse(request.body or "")
    form = "" if isinstance(body, dict | list) else request.body or ""
    path, _, query = request.url.partition("?")
    pairs = parse_qsl(query) + parse_qsl(form)
    yield from map(unquote, path.split("/"))
    pending: list[Any] = [body, form, *request.headers.values(), *(value for _, value in pairs)]
    while pending:
        value = pending.pop()
        if isinstance(value, dict | list):
            pending += value.values() if isinstance(value, dict) else value
        elif type(value) in (str, int):
            yield str(value)
