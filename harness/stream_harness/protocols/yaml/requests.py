"""The requests that start and resume a stream that a profile file describes."""

import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote, unquote
from uuid import uuid4

from msgspec.structs import replace

from stream_harness.model.jsonvalue import dump, parse_object
from stream_harness.model.trace import Request, Response
from stream_harness.protocols.base import Event, Subscription, Surface
from stream_harness.protocols.yaml.carriers import cursor_in, with_cursor
from stream_harness.protocols.yaml.fields import (
    EventFacts,
    Facts,
    RequestFacts,
    condition,
    merged,
    value_at,
)
from stream_harness.protocols.yaml.naming import (
    name_in_header,
    opening_slot,
    resuming_request,
    slot_of,
)
from stream_harness.protocols.yaml.schema import Description, RequestSpec
from stream_harness.protocols.yaml.templates import (
    STREAM,
    UNIQUE,
    filled,
    longest_literal,
    path_pattern,
    quoting_body,
)

_JSON = "application/json"


class DescribedRequests(Surface):
    """The half of a YAML surface that deals with requests.

    A source is the URL that resumes. `#` and the stream's name follow where the URL lacks the
    name, and `#` and the number of a connection while no name is known.
    """

    def __init__(self, description: Description, resumes: bool) -> None:
        self.description = description
        opening = description.request
        self.resume = resume = description.resume if resumes else None
        self.carrier = resume.carrier if resume else None
        self.resumable = self.shared = resumes
        self.replays_from_start = resumes and self.carrier is None
        self.resumes_after_end = not (resume and resume.only_live)
        self.resume_is_optional = bool(resume and resume.optional)
        self.on_disconnect = description.on_disconnect or ("continue" if resumes else "stop")

        self._again = again = resuming_request(replace(description, resume=resume))
        self._name_in_resume = slot_of(again, STREAM)
        self.is_named = self._name_in_resume is not None
        self._name_in_opening = opening_slot(description) if self.is_named else None
        self._name_field = resume.stream if resume else ""
        # A feed is there before anyone asks for it. Any other stream is made by its request.
        self.is_feed = opening.method == "GET" and not self.is_named
        self.is_named_by_events = self._name_field.startswith("data")
        is_named_at_once = self.is_named and not self.is_named_by_events
        self.needs_cursor = resumes and not self.is_feed and not is_named_at_once
        same_path = again.path.replace(STREAM, UNIQUE) == opening.path
        has_own_body = again.body is not None and self.is_named
        self.repeats_request = again.method == opening.method and same_path and not has_own_body

        routes = [(opening.path, opening.when)]
        routes += [(route.path, route.when) for route in opening.also]
        self._openings = [(path_pattern(path), condition(when, True)) for path, when in routes]
        self._resume_path = path_pattern(again.path)
        self._resumes = condition(resume.when if resume else None, True)
        self._is_side = condition(description.session.side)
        # Most requests are another protocol's, and a search for a literal turns them away fastest.
        literals = [longest_literal(path) for path in (again.path, *dict(routes))]
        self._could_claim = re.compile("|".join(map(re.escape, literals))).search

    def claims(self, request: Request) -> bool:
        if not self._could_claim(request.url):
            return False
        facts = RequestFacts(request)
        if self._resume_base(request, facts) is not None:
            return True
        return self._opening_base(request, facts) is not None

    def opens(self, request: Request) -> bool:
        """Whether this is the request that starts a stream, and not one that resumes it."""
        facts = RequestFacts(request)
        is_resume = not self.repeats_request and self._resume_base(request, facts) is not None
        return not is_resume and self._opening_base(request, facts) is not None

    def _opening_base(self, request: Request, facts: Facts) -> str | None:
        """What precedes the profile's path in the URL, if the request starts a stream."""
        if request.method != self.description.request.method:
            return None
        path = request.url.partition("?")[0]
        for pattern, applies in self._openings:
            if (found := pattern.fullmatch(path)) and applies(facts):
                return found["base"] if self._suits_this_surface(facts) else None
        return None

    def _suits_this_surface(self, facts: Facts) -> bool:
        """With `resume.only_with`, a profile has one surface that resumes and one that does not."""
        resume = self.description.resume
        if not (resume and resume.only_with):
            return True
        asks_to_resume: bool = merged(facts["body"], resume.only_with) == facts["body"]
        return asks_to_resume == self.resumable

    def _resume_base(self, request: Request, facts: Facts) -> str | None:
        """What precedes the profile's path in the URL, if the request resumes a stream."""
        if not self.resume or request.method != self._again.method:
            return None
        found = self._resume_path.fullmatch(request.url.partition("?")[0])
        if not found or not self._resumes(facts):
            return None
        if self._name_in_resume and not self.repeats_request:
            is_resume = self._name_in_resume.read(request) is not None
            is_resume = is_resume and self._has_resume_body(facts)
        else:
            is_resume = cursor_in(facts, self.carrier) is not None
        return found["base"] if is_resume else None

    def _has_resume_body(self, facts: Facts) -> bool:
        """At the URL that also starts streams, a resume is known by the fixed words of its body."""
        if self._again.path != self.description.request.path or (self.resume and self.resume.when):
            return True
        words = (self._again.body or {}).items()
        return all(
            facts["body"].get(key) == value
            for key, value in words
            if isinstance(value, str) and "{" not in value
        )

    def is_side(self, request: Request) -> bool:
        return self._is_side(RequestFacts(request))

    def cancelled(self, requests: Sequence[Request]) -> set[int]:
        session, called_off = self.description.session, set[int]()
        if session.cancel is None:
            return called_off
        is_cancel = condition(session.cancel.when)
        under_way: dict[tuple[str | None, str], int] = {}
        for request in requests:
            facts, session_id = RequestFacts(request), request.headers.get(session.header.lower())
            if is_cancel(facts):
                conn = under_way.get((session_id, dump(value_at(facts, session.cancel.names))))
                if conn is not None:
                    called_off.add(conn)
            elif (id := value_at(facts, session.cancel.id)) is not None:
                under_way[session_id, dump(id)] = request.conn
        return called_off

    def is_whole_answer(self, response: Response) -> bool:
        media_type = response.headers.get("content-type", "").partition(";")[0].strip().lower()
        # Many servers label JSON Lines as plain JSON.
        is_json = media_type == _JSON and self.description.framing == "sse"
        return response.status == 202 or (response.status == 200 and is_json)

    def subscription(
        self, request: Request, response: Response | None = None, commands: Sequence[str] = ()
    ) -> Subscription:
        if not request.method:
            return Subscription("")
        facts = RequestFacts(request)
        cursor, headers = cursor_in(facts, self.carrier), self._headers_of_run(request)
        if self.is_feed:
            source = with_cursor(request, self.carrier, None).url
            return Subscription(source, cursor=cursor, headers=headers)
        base = self._resume_base(request, facts)
        is_resume = base is not None
        if base is None:
            base = self._opening_base(request, facts) or ""
        source = (base + quoting_body(self._again.path, facts["body"])).rstrip("/") or "/"
        if self.is_named and STREAM not in source:
            source += f"#{STREAM}"
        asked = Subscription(
            f"{source}#{request.conn}",
            cursor=cursor,
            starts_run=not is_resume and (request.method != "GET" or self.is_named),
            body=request.body or "",
            headers=headers,
        )
        return self._under(asked, self.name_asked_for(request, response))

    def _headers_of_run(self, request: Request) -> tuple[tuple[str, str], ...]:
        """The headers whose value belongs to one run, which its resumes repeat."""
        templates = self.description.request.headers.items()
        session = self.description.session
        filled_in = [name for name, value in templates if "{" in value]
        names = [name.lower() for name in (*filled_in, session.header, *session.carry)]
        return tuple((name, request.headers[name]) for name in names if name in request.headers)

    def name_asked_for(self, request: Request, response: Response | None = None) -> str | None:
        """The stream's name, where the request or the head of its response gives it."""
        if self._name_in_resume and not self.repeats_request and not self.opens(request):
            return self._name_in_resume.read(request)
        if self._name_in_opening:
            return self._name_in_opening.read(request)
        root, _, header = self._name_field.partition(".")
        if root == "header" and response and (value := response.headers.get(header.lower())):
            return name_in_header(value, self._again.path)
        return None

    def name_in(self, event: Event) -> str | None:
        """The stream's name, where its events give it."""
        if not self.is_named_by_events:
            return None
        name = value_at(EventFacts(event), self._name_field)
        return None if name is None else str(name)

    def named(self, subscription: Subscription, event: Event) -> Subscription:
        if STREAM not in subscription.source:
            return subscription
        return self._under(subscription, self.name_in(event))

    def _under(self, subscription: Subscription, name: str | None) -> Subscription:
        if name is None or STREAM not in subscription.source:
            return subscription
        source = subscription.source.rpartition("#")[0].replace(STREAM, quote(name, safe=""))
        return replace(subscription, source=source)

    def can_resume(self, subscription: Subscription) -> bool:
        if self.is_named:
            return STREAM not in subscription.source
        return super().can_resume(subscription)

    def cursor_realm(self, request: Request) -> str | None:
        if not self.needs_cursor or self.is_named:
            return None
        return request.headers.get(self.description.session.header.lower(), "")

    def starts_run(self, request: Request) -> bool:
        """Where nothing resumes, to ask again is the only way to recover."""
        return self.resumable and super().starts_run(request)

    def body_for(self, input: Any) -> Any:
        body = self.description.request.body
        if input is not None:
            body = merged(body, input)
        if self.resume and self.resume.only_with:
            body = merged(body, self.resume.only_with)
        return body

    def opening(self, base: str, input: Any) -> Request:
        """The request that starts a stream, with `input` laid over the profile's body."""
        spec = self.description.request
        body = None if spec.method == "GET" else self.body_for(input)
        return self.call(spec, base + spec.path, body)

    def call(self, call: RequestSpec, url: str, body: Any) -> Request:
        """A request of the profile, with one fresh id for each `{unique}` in it."""
        url, templates, body = filled([url, call.headers, body], UNIQUE, str(uuid4()))
        headers = {"accept": self.format.media_type}
        if body is not None:
            headers["content-type"] = _JSON
        headers |= {name.lower(): quoting_body(value, body) for name, value in templates.items()}
        text = "" if body is None else dump(body)
        return Request(0, 0, call.method, quoting_body(url, body), headers, text)

    def request(self, subscription: Subscription) -> Request:
        url, _, name = subscription.source.partition("#")
        again = self._again
        if self._name_in_resume:
            in_url = self._name_in_resume.read(Request(0, 0, "GET", url, {}, ""))
            name = unquote(name) if name else in_url or ""
            headers, body = filled([again.headers, again.body], STREAM, name)
            again = replace(again, headers=headers, body=body)
        body = again.body
        if body is None and again.method != "GET":
            body = parse_object(subscription.body)
        request = self.call(again, url or "/", body)
        request = replace(request, headers=request.headers | dict(subscription.headers))
        as_number = self.cursor_kind == "order"
        return with_cursor(request, self.carrier, subscription.cursor, as_number=as_number)

    def without_cursor(self, request: Request) -> Request:
        # Where only the cursor names the stream, there is no asking for it from its start.
        if self.cursor_realm(request) is not None:
            return request
        has_cursor = cursor_in(RequestFacts(request), self.carrier) is not None
        return with_cursor(request, self.carrier, None) if has_cursor else request

    def bad_cursors(self, events: Sequence[Event]) -> list[str]:
        # A server that does not know the cursor could take the request for a new run.
        could_start_run = self.repeats_request and not self.is_feed
        return [] if could_start_run or self.replays_from_start else super().bad_cursors(events)
