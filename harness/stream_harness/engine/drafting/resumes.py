"""Finds, in a capture, a request that resumed a stream, and how it did."""

import re
from collections.abc import Iterator
from urllib.parse import parse_qsl, unquote

from msgspec import Struct

from stream_harness.engine.drafting.events import ending_of, is_ping
from stream_harness.engine.drafting.seen import Fields, SeenExchange, flattened
from stream_harness.model.jsonvalue import parse_object
from stream_harness.model.trace import Request

_ID_FIELD = re.compile(r"(^|[._-])id$|Id$|ID$")
_API_VERSION = re.compile(r"v\d+([a-z]+\d*)?")
_PLAIN_HEADERS = re.compile(r"content-|accept|host|date|server|connection|sec-|cache-|user-agent")
# A resume may lag this many events behind, since a cut can take unread ones with it.
_CURSOR_LAG = 50


class StreamName(Struct, frozen=True):
    """`field` is where the opening exchange has it: "path", or a field for `resume.stream`."""

    field: str
    value: str


class SeenResume(Struct, frozen=True):
    exchange: SeenExchange
    name: StreamName | None
    # The field of the request that carried the cursor, and of the event that gave it.
    carrier: str = ""
    cursor: str = ""


def path_segments(request: Request) -> list[str]:
    return [unquote(segment) for segment in request.url.partition("?")[0].split("/")]


def request_fields(request: Request) -> Fields:
    query = parse_qsl(request.url.partition("?")[2])
    headers = request.headers.items()
    return (
        {f"header.{name}": value for name, value in headers if not _PLAIN_HEADERS.match(name)}
        | {f"query.{name}": value for name, value in query}
        | flattened(parse_object(request.body), "body")
    )


def looks_like_id(segment: str) -> bool:
    return any(map(str.isdigit, segment)) and not _API_VERSION.fullmatch(segment)


def possible_names(opening: SeenExchange) -> Iterator[StreamName]:
    """The values that could name the stream, the likeliest first."""
    for segment in reversed(path_segments(opening.request)):
        if looks_like_id(segment):
            yield StreamName("path", segment)
    asked = request_fields(opening.request)
    fields = {name: value for name, value in asked.items() if not name.startswith("header.")}
    for name, value in (opening.response.headers if opening.response else {}).items():
        if name in ("location", "content-location"):
            segments = filter(looks_like_id, value.partition("?")[0].split("/")[1:])
            fields[f"header.{name}"] = ["", *segments][-1]
        elif not _PLAIN_HEADERS.match(name):
            fields[f"header.{name}"] = value
    fields |= {name: value for name, value in opening.events[0].items() if name.startswith("data.")}
    for name, value in sorted(fields.items(), key=lambda field: not _ID_FIELD.search(field[0])):
        is_id = _ID_FIELD.search(name) or (isinstance(value, str) and looks_like_id(value))
        if is_id and value and not isinstance(value, bool):
            yield StreamName(name, str(value))


class _Opening:
    """What is asked of a stream once for each later one that may resume it."""

    def __init__(self, exchange: SeenExchange) -> None:
        self.request = exchange.request
        self.fields = request_fields(exchange.request)
        self.names = list(possible_names(exchange))
        self.events = [event for event in exchange.events if not is_ping(event)]


def _cursor_of(opening: _Opening, later: SeenExchange, asked: Fields) -> tuple[str, str]:
    """The field of the later request that repeats one of a late event, and that event's field."""
    fresh = {
        str(value): name
        for name, value in reversed(asked.items())
        if opening.fields.get(name) != value
    }
    events = opening.events if fresh else []
    for event in reversed(events[-_CURSOR_LAG:]):
        for name, value in event.items():
            if str(value) in fresh and name != "event" and not isinstance(value, bool):
                seen = [other[name] for other in events + later.events[-1:] if name in other]
                if len(set(seen)) * 2 > len(seen) > 1:
                    return fresh[str(value)], name
    if "header.last-event-id" in fresh.values():
        return "header.last-event-id", "id"
    return "", ""


def _name_of(
    opening: _Opening, later: SeenExchange, asked: Fields, carrier: str
) -> StreamName | None:
    in_url = {
        str(value) for name, value in asked.items() if name.startswith("query.") and name != carrier
    }
    in_url |= set(path_segments(later.request))
    in_body = {
        str(value)
        for name, value in asked.items()
        if name.startswith("body.") and name != carrier and opening.fields.get(name) != value
    }
    names, path = opening.names, path_segments(opening.request)
    # A segment that both paths share may name only the user or the chat that holds the run.
    own = [name for name in names if name.value not in path]
    found = (name for name in (*own, *names) if name.value in in_url | in_body)
    name = next(found, None)
    if name is None and opening.request.body is None and later.request.method == "GET":
        # The capture lacks the body, which is then the only place left for the name.
        segments = filter(looks_like_id, reversed(path_segments(later.request)))
        return next((StreamName("body.id", segment) for segment in segments), None)
    return name


def find_resume(opening: SeenExchange, later_ones: list[SeenExchange]) -> SeenResume | None:
    if not (opening.request.method and later_ones):
        return None
    known = _Opening(opening)
    for later in later_ones:
        if not later.request.method:
            continue
        asked = request_fields(later.request)
        carrier, cursor = _cursor_of(known, later, asked)
        name = _name_of(known, later, asked, carrier)
        if carrier:
            return SeenResume(later, name, carrier, cursor)
        replays = later.blocks[0].data == opening.blocks[0].data
        if later.request.method == "GET" and replays and name:
            return SeenResume(later, name)
        # Otherwise it may be the chat's next turn, unless the first stream was cut.
        is_joined = name and not ending_of(opening.events)
        if is_joined and (later.request.method == "GET" or not _is_like(opening, later)):
            return SeenResume(later, name)
    return None


def _is_like(opening: SeenExchange, later: SeenExchange) -> bool:
    """Whether the later exchange has all the fields that started a run, and begins as one."""
    return (
        path_segments(opening.request) == path_segments(later.request)
        and request_fields(opening.request).keys() <= request_fields(later.request).keys()
        and opening.events[0].keys() == later.events[0].keys()
    )
