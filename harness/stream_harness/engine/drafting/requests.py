"""Writes the `request` and `resume` of a draft, with no credential in them."""

import re
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

from stream_harness.engine.drafting.draft import Draft
from stream_harness.engine.drafting.events import kind_field, kind_of
from stream_harness.engine.drafting.resumes import (
    SeenResume,
    StreamName,
    path_segments,
    possible_names,
)
from stream_harness.engine.drafting.seen import SeenExchange
from stream_harness.model.jsonvalue import parse_object
from stream_harness.model.trace import Request
from stream_harness.protocols.yaml.fields import with_value
from stream_harness.protocols.yaml.templates import STREAM, UNIQUE
from stream_harness.traces.secrets import names_credential

_HARMLESS_HEADER = re.compile(r".*-(version|beta)")
# What a client makes up anew for each run.
_FRESH_FIELD = re.compile(
    r"(chat|conversation|thread|run|request|message|stream|session)?_?id", re.I
)
_NAMES_A_STREAM = re.compile(r"(stream|run|chat|job|task|conversation|location)[-_]?(id)?$", re.I)
_LAST_EVENT_ID = {"header": "Last-Event-ID"}


def _path(request: Request, name: str = "", placeholder: str = "", without: str = "") -> str:
    """The request's path and query, with the placeholder for the name, and less one field."""
    segments = [placeholder if name and part == name else part for part in path_segments(request)]
    path = "/".join(quote(segment, safe="{}:@,=+*") for segment in segments) or "/"
    pairs = [
        (key, placeholder if name and value == name else value)
        for key, value in parse_qsl(request.url.partition("?")[2])
        if f"query.{key}" != without and not names_credential(key, "transport")
    ]
    return f"{path}?{urlencode(pairs, safe='{}')}" if pairs else path


def _replaced(value: Any, name: str, placeholder: str) -> Any:
    if isinstance(value, dict):
        return {key: _replaced(item, name, placeholder) for key, item in value.items()}
    if isinstance(value, list):
        return [_replaced(item, name, placeholder) for item in value]
    return placeholder if name and value == name else value


def draft_request(draft: Draft, request: Request, own_id: str, other_bodies: bytes) -> None:
    """`own_id` is the name that the client gave the stream, if it did."""
    if not request.method:
        draft.assume("request.method", "POST", "the capture lacks the request")
        draft.assume("request.path", "/", "give the path that starts a stream")
        draft.assume("request.body", {}, "give the body, here or with --input")
        return
    draft.state("request.method", request.method)
    draft.state("request.path", _path(request, own_id, UNIQUE), "It follows --target-url.")
    harmless = {
        name: value
        for name, value in request.headers.items()
        if _HARMLESS_HEADER.fullmatch(name) and draft.redactor.value(value) == value
    }
    if harmless:
        draft.state("request.headers", harmless)
    own = (name for name in request.headers if name.startswith("x-") and name not in harmless)
    query = [key for key, _ in parse_qsl(request.url.partition("?")[2])]
    secret = (name for name in [*request.headers, *query] if names_credential(name, "transport"))
    if left_out := sorted({*own, *secret}):
        names = ", ".join(left_out)
        draft.unknown.append(f"left out, as they may be secret: {names}. Give them with --header")
    if request.method == "GET":
        return
    if request.body is None:
        body = {"id": UNIQUE} if own_id else {}
        draft.assume("request.body", body, "the capture lacks it: give it here or with --input")
        return
    if request.body and not parse_object(request.body):
        draft.assume("request.body", {}, "the body was no JSON object, which a profile needs")
        return
    body = _replaced(parse_object(request.body), own_id, UNIQUE)
    for key, value in list(body.items()):
        if names_credential(key, "payload"):
            del body[key]
            draft.unknown.append(f"left out, as it may be secret: body.{key}. Give it with --input")
        elif isinstance(value, str) and _FRESH_FIELD.fullmatch(key):
            body[key] = value if value.encode() in other_bodies else UNIQUE
    if UNIQUE in body.values():
        draft.guess("request.body", body, f"the client makes up each id that is {UNIQUE} here")
    else:
        draft.state("request.body", body, "--input is laid over it.")


def draft_resume(draft: Draft, opening: SeenExchange, resume: SeenResume) -> None:
    first, request, name = opening.request, resume.exchange.request, resume.name
    value = name.value if name else ""
    path = _path(request, value, STREAM, resume.carrier)
    body = _replaced(parse_object(request.body), value, STREAM)
    if resume.carrier.startswith("body."):
        body = with_value(body, resume.carrier.split(".")[1:], None)
    is_own_body = body != _replaced(parse_object(first.body), value, STREAM)
    if path != _path(first, value, STREAM) or request.method != first.method or is_own_body:
        draft.state("resume.method", request.method)
        if name and name.field == "path" and UNIQUE not in draft.value_of("request.path"):
            path = path.replace(STREAM, quote(value))
        draft.state("resume.path", path)
        if request.method != "GET" and is_own_body:
            draft.state("resume.body", body)
        if name and name.field != "path":
            draft.guess("resume.stream", name.field, "the resuming request repeats its value")
    if resume.carrier:
        place, _, field = resume.carrier.partition(".")
        draft.guess("resume.carrier", {place: field}, "it held a value of a late event")
        draft.guess("resume.cursor", resume.cursor, "this is the value that was sent back")
    elif resume.exchange.blocks[0].data == opening.blocks[0].data:
        draft.guessed.append("resume: no carrier (the second connection began from the start)")
    else:
        events = resume.exchange.events
        kind = kind_of(events[0], kind_field(opening.events + events))
        draft.guess("resume.snapshot", kind, "the resume had no cursor, and opened with this")


def draft_only_live(draft: Draft, resume: SeenResume, exchanges: list[SeenExchange]) -> None:
    url = resume.exchange.request.url
    answers = (exchange.response for exchange in exchanges if exchange.request.url == url)
    if any(answer and answer.status == 204 for answer in answers):
        draft.guess("resume.only_live", True, "a resume got 204, as if no run was under way")
    elif not resume.carrier:
        draft.suggest("resume.only_live", True, "turn this on if a run that has ended is gone")


def _rank_as_a_name(name: StreamName) -> int:
    """Lowest for the likeliest. A name that the server gives out beats an id in the request."""
    place, _, field = name.field.partition(".")
    if place in ("data", "header") and _NAMES_A_STREAM.search(field):
        return 0
    # Any other header is more likely to name the request, for a log.
    return {"data": 1, "header": 3}.get(place, 2)


def draft_unseen_resume(draft: Draft, opening: SeenExchange) -> None:
    has_ids = sum("id" in event for event in opening.events) * 2 > len(opening.events)
    headers = opening.response.headers if opening.response else {}
    names = [name for name in possible_names(opening) if name.field != "path"]
    located = next((name for name in names if name.field.endswith("location")), None)
    if has_ids and opening.request.method == "GET":
        draft.guess("resume.carrier", _LAST_EVENT_ID, "the events have ids")
    elif has_ids and located:
        url = urlsplit(headers[located.field.removeprefix("header.")])
        path = _path(Request(0, 0, "GET", f"{url.path}?{url.query}"), located.value, STREAM)
        draft.guess("resume.path", path, "the response points there")
        draft.state("resume.stream", located.field)
        draft.guess("resume.carrier", _LAST_EVENT_ID, "the events have ids")
    else:
        name = min(names, key=_rank_as_a_name, default=StreamName("data.id", ""))
        example: dict[str, Any] = {"path": f"/streams/{STREAM}", "stream": name.field}
        if has_ids:
            example["carrier"] = _LAST_EVENT_ID
        advice = "if the stream can be resumed, complete this, or draft from a capture of a resume"
        draft.suggest("resume", example, advice)
