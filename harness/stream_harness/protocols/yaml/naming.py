"""Where a stream's name is found: in its request, its response or its first event."""

import re
from collections.abc import Iterator
from urllib.parse import parse_qsl, unquote

from msgspec import Struct

from stream_harness.model.trace import Request
from stream_harness.protocols.yaml.fields import RequestFacts, value_at
from stream_harness.protocols.yaml.schema import Description, RequestSpec
from stream_harness.protocols.yaml.templates import STREAM, UNIQUE, filled, strings_in


class Slot(Struct, frozen=True):
    """A field of a request, or "path", with a pattern whose first group is the stream's name."""

    field: str
    pattern: re.Pattern[str] = re.compile("(.+)", re.DOTALL)

    def read(self, request: Request) -> str | None:
        if self.field == "path":
            found = self.pattern.search(request.url.partition("?")[0])
            return unquote(found[1]) if found else None
        value = value_at(RequestFacts(request), self.field)
        found = None if value is None else self.pattern.search(str(value))
        return found[1] if found else None


def _texts_of(spec: RequestSpec) -> Iterator[tuple[str, str]]:
    path, _, query = spec.path.partition("?")
    yield "path", path.rstrip("/")
    yield from ((f"query.{name}", value) for name, value in parse_qsl(query))
    yield from strings_in(spec.body, "body")
    yield from ((f"header.{name.lower()}", value) for name, value in spec.headers.items())


def slot_of(spec: RequestSpec, placeholder: str) -> Slot | None:
    """The first place in the request that holds the placeholder."""
    for field, text in _texts_of(spec):
        if placeholder in text:
            parts = (re.split(r"\{[^{}]+\}", part) for part in text.split(placeholder, 1))
            before, after = ("[^/]+".join(map(re.escape, part)) for part in parts)
            pattern = f"{before}([^/]+){after}/?$" if field == "path" else f"^{before}(.+){after}$"
            return Slot(field, re.compile(pattern))
    return None


def resuming_request(description: Description) -> RequestSpec:
    """The request that resumes, with `{stream}` wherever it holds the stream's name."""
    opening, resume = description.request, description.resume
    if resume is None:
        return RequestSpec(opening.method, opening.path, opening.headers)
    has_own_path = resume.path is not None and resume.body is None
    usual_method = "POST" if opening.method == "GET" and resume.body else opening.method
    method = resume.method or ("GET" if has_own_path else usual_method)
    path, headers, body = resume.path or opening.path, opening.headers | resume.headers, resume.body
    spec = RequestSpec(method, path, headers, body)
    if resume.stream or (method, path, opening.method) == ("GET", opening.path, "GET"):
        return spec
    # With no field to name the stream, the run's own id does.
    if slot_of(spec, STREAM):
        return spec
    return RequestSpec(method, *(filled(part, UNIQUE, STREAM) for part in (path, headers, body)))


def opening_slot(description: Description) -> Slot | None:
    """Where the request that starts a stream names it, if it does."""
    field = description.resume.stream if description.resume else ""
    if field.startswith(("body.", "query.")):
        return Slot(field)
    return None if field else slot_of(description.request, UNIQUE)


def name_in_header(value: str, resume_path: str) -> str:
    """A header such as Location gives a URL, in which the name follows the resume's own prefix."""
    before, has_name, _ = resume_path.partition(STREAM)
    found = re.search(f"{re.escape(before)}([^/?#&]+)", value) if has_name else None
    return unquote(found[1]) if found and before != "/" else value
