"""Reads and sets the cursor in the header, parameter or field that a profile says carries it."""

from urllib.parse import parse_qsl, urlencode

from msgspec.structs import replace

from stream_harness.model.jsonvalue import dump, parse, parse_object
from stream_harness.model.trace import Request
from stream_harness.protocols.yaml.fields import Facts, value_at, with_value
from stream_harness.protocols.yaml.schema import Carrier


def cursor_in(facts: Facts, carrier: Carrier | None) -> str | None:
    if carrier is None:
        return None
    if carrier.body:
        cursor = value_at(facts, f"body.{carrier.body}")
    elif carrier.query:
        cursor = facts["query"].get(carrier.query)
    else:
        cursor = facts["header"].get(carrier.header.lower())
    return None if cursor in (None, "") else str(cursor)


def with_cursor(
    request: Request, carrier: Carrier | None, cursor: str | None, *, as_number: bool = False
) -> Request:
    """The request with this cursor in place of its own. Only a body can hold it as a number."""
    if carrier is None:
        return request
    if carrier.body:
        value = parse(cursor) if as_number and isinstance(parse(cursor), int) else cursor
        body = with_value(parse_object(request.body), carrier.body.split("."), value)
        return replace(request, body=dump(body))
    if carrier.header:
        headers = with_value(request.headers, [carrier.header.lower()], cursor)
        return replace(request, headers=headers)
    path, _, query = request.url.partition("?")
    pairs = parse_qsl(query, keep_blank_values=True)
    pairs = [(name, value) for name, value in pairs if name != carrier.query]
    if cursor is not None:
        pairs.append((carrier.query, cursor))
    return replace(request, url=f"{path}?{urlencode(pairs)}" if pairs else path)
