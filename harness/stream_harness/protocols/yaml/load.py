"""Reads a profile file, and refuses one that could not mean what its author meant."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from stream_harness.model.documents import read_document
from stream_harness.model.errors import InputError, unknown
from stream_harness.model.verdict import Level
from stream_harness.protocols.base import Profile
from stream_harness.protocols.yaml.fields import alternatives, fields_in
from stream_harness.protocols.yaml.naming import resuming_request, slot_of
from stream_harness.protocols.yaml.schema import Carrier, Description, RequestSpec, Resume, When
from stream_harness.protocols.yaml.surface import YamlSurface
from stream_harness.protocols.yaml.templates import STREAM, UNIQUE

_SHIPPED = Path(__file__).parent / "shipped"
# The order in which they are offered a request: a revision comes before the one that takes any.
_SHIPPED_NAMES = (
    "openai-responses",
    "openai-chat",
    "anthropic",
    "gemini",
    "ollama",
    "ai-sdk",
    "ag-ui",
    "a2a",
    "a2a-0.3",
    "mcp-2026-07-28",
    "mcp",
)
_OF_EVENT, _OF_REQUEST = ("kind", "data"), ("method", "header", "query", "body")
_TOKEN = re.compile(r"[A-Za-z0-9][\w.-]*", re.ASCII)
_PATH = re.compile(r"/(?!/)[!-\"$-~]*")

# Where in the file, and what is wrong there.
Problem = tuple[str, str]


@cache
def shipped_profiles() -> list[Profile]:
    return [load_profile(_SHIPPED / f"{name}.yaml") for name in _SHIPPED_NAMES]


def load_profile(path: Path) -> Profile:
    description = read_document(path, Description)
    for place, cause in _problems(description):
        raise InputError(path, cause, place)
    resume = description.resume
    resumes = [False, True] if resume and resume.only_with else [bool(resume)]
    levels: dict[str, Level] = {
        rule: "off" if isinstance(level, bool) else level
        for rule, level in description.levels.items()
    }
    surfaces = [YamlSurface(description, kind, path.parent == _SHIPPED) for kind in resumes]
    return Profile(
        description.name,
        description.summary,
        surfaces,
        levels,
        client="stream_harness.protocols.yaml.client:YamlClient",
        server="stream_harness.protocols.yaml.server:YamlServer",
        routes="stream_harness.protocols.yaml.routes:YamlRoutes",
        scripts="stream_harness.protocols.yaml.script:YamlScripts",
    )


def _problems(description: Description) -> Iterator[Problem]:
    events, session, serve = description.events, description.session, description.serve
    if not _TOKEN.fullmatch(description.name):
        yield "name", "a name is made of ASCII letters, digits, dots and dashes"
    yield from _call("request", description.request)
    if STREAM in description.request.path:
        yield "request.path", f"only a resume's path can hold {STREAM}"
    yield from _when("request.when", description.request.when, _OF_REQUEST)
    for at, route in enumerate(description.request.also):
        yield from _call(f"request.also[{at}]", RequestSpec(path=route.path))
        yield from _when(f"request.also[{at}].when", route.when, _OF_REQUEST)
    if description.resume:
        yield from _resume(description, description.resume)
    yield from _field("events.kind", events.kind or "-", ("event", "data"))
    yield from _field("events.order", events.order, ("id", "data"))
    yield from _field("events.key", events.key, ("id", "data"))
    conditions = ("recognise", "first", "last_content", "terminal", "failure", "trailing")
    for name in (*conditions, "ignore", "hidden"):
        yield from _when(f"events.{name}", getattr(events, name))
    if events.terminal is None and not description.resume:
        yield "events.terminal", "give this or `resume`: with neither, no cut can be noticed"
    if events.dense and not events.order:
        yield "events.dense", "say in `events.order` which number has no gaps"
    yield from _content(description)
    if any(status != "5xx" and not 400 <= status < 600 for status in description.retry.statuses):
        yield "retry.statuses", "a status is from 400 to 599, or 5xx"
    yield from _when("session.side", session.side, _OF_REQUEST)
    for at, call in enumerate(session.setup):
        yield from _call(f"session.setup[{at}]", call)
    yield from _call("serve.base", RequestSpec(path=serve.base or "/"))
    for place, other_call in (("session.listen", session.listen), ("session.close", session.close)):
        yield from _call(place, other_call or RequestSpec())
    for name, source in session.carry.items():
        yield from _field(f"session.carry.{name}", source, ("data",))
    for name, source in serve.echo.items():
        yield from _field("serve.echo", name, ("data",))
        yield from _field("serve.echo", source, _OF_REQUEST)
    for at, reply in enumerate(serve.replies):
        yield from _when(f"serve.replies[{at}].when", reply.when, _OF_REQUEST)
    for rule, level in description.levels.items():
        if level is True:
            yield f"levels.{rule}", "a level is error, warning or off"


def _content(description: Description) -> Iterator[Problem]:
    for at, text in enumerate(description.text):
        fields = [text.delta, text.whole, text.snapshot, *text.by]
        yield from _entry(f"text[{at}]", fields, [text.delta_in, text.whole_in, text.restart_in])
    for at, tools in enumerate(description.tools):
        fields = [tools.name or "-", tools.id, tools.delta, tools.whole, *tools.by]
        yield from _entry(f"tools[{at}]", fields, [tools.name_in, tools.delta_in, tools.whole_in])
    for at, span in enumerate(description.spans):
        suits = [when for pair in span.suits for when in (pair.inside, pair.open)]
        yield from _entry(f"spans[{at}]", span.by, [span.open, span.inside, span.close, *suits])
        if span.dense and not span.by:
            yield f"spans[{at}].dense", "say in `by` which number has no gaps"
    yield from _entry("finish", [description.finish.reason, *description.finish.by], [])
    yield from _entry("usage", [description.usage.input, description.usage.output], [])


def _entry(place: str, fields: list[str], conditions: list[When]) -> Iterator[Problem]:
    for name in fields:
        yield from _field(place, name, _OF_EVENT)
    for when in conditions:
        yield from _when(place, when)


def _call(place: str, call: RequestSpec) -> Iterator[Problem]:
    if not _PATH.fullmatch(call.path):
        yield f"{place}.path", "a path starts with / and has no host, space or #"
    if call.method == "GET" and call.body is not None:
        yield f"{place}.body", "a GET has no body; add `method: POST`"
    for name, value in call.headers.items():
        if not _TOKEN.fullmatch(name) or not value.isprintable():
            yield f"{place}.headers", "a header is a name and one line of text"


def _resume(description: Description, resume: Resume) -> Iterator[Problem]:
    again = resuming_request(description)
    if resume.carrier:
        yield from _carrier(resume.carrier, again)
        yield from _field("resume.cursor", resume.cursor or "-", ("id", "data"))
        if resume.cursor == "id" and description.framing == "ndjson":
            yield "resume.cursor", "JSON Lines have no SSE id: name a field, such as data.seq"
    elif resume.cursor != "id":
        yield "resume.carrier", "say which header, query or body field carries the cursor"
    yield from _call("resume", again)
    yield from _field("resume.stream", resume.stream, ("header", "body", "query", "data"))
    yield from _when("resume.when", resume.when, _OF_REQUEST)
    yield from _when("resume.snapshot", resume.snapshot)
    is_named = slot_of(again, STREAM) is not None
    has_name = bool(resume.stream or slot_of(description.request, UNIQUE))
    if (is_named and not has_name) or (resume.stream and not is_named):
        yield "resume", f"`stream` and one {STREAM} in `path` or `body` go together"
    is_feed = description.request.method == "GET" and not is_named
    if UNIQUE in again.path and not is_feed:
        yield "resume.path", f"write {STREAM} for the stream's name"
    same_request = (again.method, again.body) == (description.request.method, None)
    same_request = same_request and again.path.replace(STREAM, UNIQUE) == description.request.path
    if not (resume.carrier or is_feed) and (same_request or not is_named):
        yield (
            "resume",
            "nothing would tell this request from a new run: give a `carrier`, "
            f"or a `path` or `body` of its own that holds {STREAM}",
        )


def _carrier(carrier: Carrier, again: RequestSpec) -> Iterator[Problem]:
    if sum(map(bool, (carrier.header, carrier.query, carrier.body))) != 1:
        yield "resume.carrier", "give exactly one of header, query and body"
    if carrier.header and not _TOKEN.fullmatch(carrier.header):
        yield "resume.carrier.header", "this is not a valid header name"
    if carrier.body and again.method == "GET":
        yield "resume.carrier", "a GET has no body to carry the cursor; add `method: POST`"


def _when(place: str, when: When, roots: tuple[str, ...] = _OF_EVENT) -> Iterator[Problem]:
    for alternative in alternatives(when):
        for name in alternative:
            yield from _field(place, name or "-", roots)
            if name.startswith("header.") and name != name.lower():
                yield place, f"write {name} in lower case"


def _field(place: str, name: str, roots: tuple[str, ...]) -> Iterator[Problem]:
    for steps in fields_in(name) if name else ():
        if steps[0] not in roots:
            field = ".".join(steps)
            yield place, unknown("field", field, [*roots, f"{roots[-1]}.{field}"])
