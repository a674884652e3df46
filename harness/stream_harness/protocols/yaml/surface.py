"""The surface that a profile file describes."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode

from msgspec.json import encode
from msgspec.structs import replace

from stream_harness.model.jsonvalue import UNREADABLE, dump, parse, parse_object
from stream_harness.model.trace import Request, Response
from stream_harness.protocols.base import Event, Flaw, Passage, Profile, Subscription, Surface, View
from stream_harness.protocols.sse.surface import EVENT_STREAM
from stream_harness.protocols.yaml.fields import (
    EventFacts,
    Facts,
    RequestFacts,
    condition,
    merged,
    path_pattern,
    value_at,
    with_value,
)
from stream_harness.protocols.yaml.grammar import Grammar
from stream_harness.protocols.yaml.schema import Carrier, Description, Reply, RequestSpec
from stream_harness.wire.sse import Block

STREAM = "{stream}"
_JSON = "application/json"


class YamlSurface(Surface):
    """A source is the URL that resumes, with `#` and a connection where that names no stream."""

    def __init__(self, description: Description, resumes: bool, is_shipped: bool) -> None:
        self.description, self.is_shipped = description, is_shipped
        opening, events = description.request, description.events
        self.resume = resume = description.resume if resumes else None
        self.profile = description.name
        self.name = "resumable" if resume and resume.only_with else "stream"
        self.resumable = self.shared = resumes
        self.always_terminal = events.terminal is not None
        self.promises_dedup = events.dedup
        self._cursor = resume.cursor if resume else ""
        self._key = events.key or self._cursor or events.order
        self.cursor_in_id = self._cursor == "id"
        # Where it is the SSE id, a cursor is opaque to clients even if it rises.
        counts = self._cursor == events.order and not self.cursor_in_id
        self.cursor_kind = None if not resume else "order" if counts else "id"
        self.retried_statuses = frozenset(
            status
            for one in description.retry.statuses
            for status in (range(500, 600) if one == "5xx" else [one])
        )
        self.is_named = bool(resume and resume.stream)
        # A feed is there before anyone asks for it. Any other stream is made by its request.
        self.is_feed = opening.method == "GET" and not self.is_named
        self.needs_cursor = resumes and not self.is_feed
        self._again = RequestSpec(
            (resume and resume.method) or ("GET" if resume and resume.path else opening.method),
            (resume and resume.path) or opening.path,
            opening.headers,
        )
        self.repeats_request = (self._again.method, self._again.path) == (
            opening.method,
            opening.path,
        )
        self._opening_path, self._resume_path = map(path_pattern, (opening.path, self._again.path))
        # Most requests are another protocol's, and a search for a literal turns them away fastest.
        stems = (re.split("[?{]", path)[0].rstrip("/") for path in (opening.path, self._again.path))
        self._could_claim = re.compile("|".join(map(re.escape, stems))).search
        self._opens, self._resumes = (
            condition(opening.when, True),
            condition(resume.when if resume else None, True),
        )
        self._is_side, self._is_ours = (
            condition(description.session.side),
            condition(events.recognise),
        )
        self._is_ignored, self._is_hidden = condition(events.ignore), condition(events.hidden)
        self._expects_json = "'data." in repr((events, self._cursor, description.text))
        self.grammar = Grammar(description)

    def _opening_base(self, request: Request, facts: Facts) -> str | None:
        if request.method != self.description.request.method:
            return None
        found = self._opening_path.fullmatch(request.url.partition("?")[0])
        if not found or not self._opens(facts):
            return None
        needed = self.description.resume.only_with if self.description.resume else {}
        if needed and (merged(facts["body"], needed) == facts["body"]) != self.resumable:
            return None
        return found["base"]

    def _cursor_in(self, facts: Facts) -> str | None:
        carrier = self.resume.carrier if self.resume else Carrier()
        cursor = (
            value_at(facts, f"body.{carrier.body}")
            if carrier.body
            else facts["query"].get(carrier.query)
            if carrier.query
            else facts["header"].get(carrier.header.lower())
        )
        return None if cursor in (None, "") else str(cursor)

    def _resumed(self, request: Request, facts: Facts) -> re.Match[str] | None:
        if not self.resume or request.method != self._again.method:
            return None
        found = self._resume_path.fullmatch(request.url.partition("?")[0])
        identified = found and (self.is_named or self._cursor_in(facts) is not None)
        return found if identified and self._resumes(facts) else None

    def claims(self, request: Request) -> bool:
        if not self._could_claim(request.url):
            return False
        facts = RequestFacts(request)
        return bool(self._resumed(request, facts)) or self._opening_base(request, facts) is not None

    def is_side(self, request: Request) -> bool:
        return self._is_side(RequestFacts(request))

    def is_whole_answer(self, response: Response) -> bool:
        is_json = response.headers.get("content-type", "").lower().startswith(_JSON)
        return response.status == 202 or (response.status == 200 and is_json)

    def recognises(self, first: Block) -> bool:
        # A relay that numbers the events itself has a way of resuming that is its own.
        event = self.decode(first) if self.cursor_in_id or not first.id else None
        return event is not None and self._is_ours(EventFacts(event))

    def subscription(
        self, request: Request, response: Response | None = None, commands: Sequence[str] = ()
    ) -> Subscription:
        if not request.method:
            return Subscription("")
        facts = RequestFacts(request)
        cursor, resumed = self._cursor_in(facts), self._resumed(request, facts)
        if self.is_feed:
            return Subscription(self._carrying(request, None).url, cursor=cursor)
        if resumed and self.is_named:
            path = self._again.path.replace(STREAM, resumed["stream"])
            return Subscription(resumed["base"] + path, cursor=cursor)
        base = resumed["base"] if resumed else self._opening_base(request, facts)
        url = (base or "") + self._again.path
        return Subscription(
            f"{url.rstrip('/') or '/'}#{request.conn}",
            cursor=cursor,
            starts_run=(not resumed and request.method != "GET") or self.is_named,
            body=request.body or "",
        )

    def named(self, subscription: Subscription, event: Event) -> Subscription:
        if STREAM not in subscription.source or (name := self.name_in(event)) is None:
            return subscription
        url = subscription.source.partition("#")[0]
        return replace(subscription, source=url.replace(STREAM, quote(name, safe="")))

    def name_in(self, event: Event) -> str | None:
        field = self.resume.stream if self.resume else ""
        name = value_at(EventFacts(event), field) if field else None
        return None if name is None else str(name)

    def can_resume(self, subscription: Subscription) -> bool:
        return (
            STREAM not in subscription.source if self.is_named else super().can_resume(subscription)
        )

    def cursor_realm(self, request: Request) -> str | None:
        if not self.needs_cursor or self.is_named:
            return None
        return request.headers.get(self.description.session.header.lower(), "")

    def starts_run(self, request: Request) -> bool:
        """Where nothing resumes, to ask again is the only way to recover."""
        return self.resumable and super().starts_run(request)

    def body_for(self, input: Any) -> Any:
        body = self.description.request.body
        body = body if input is None else merged(body, input)
        return (
            merged(body, self.resume.only_with)
            if self.name == "resumable" and self.resume
            else body
        )

    def opening(self, base: str, input: Any) -> Request:
        """The request that starts a stream, with `input` laid over the profile's body."""
        body = None if self.description.request.method == "GET" else self.body_for(input)
        return self.call(self.description.request, base + self.description.request.path, body)

    def call(self, call: RequestSpec, url: str, body: Any) -> Request:
        def fill(found: re.Match[str]) -> str:
            return quote(str(value_at({"body": body}, found[1])))

        headers = {"accept": EVENT_STREAM} | ({} if body is None else {"content-type": _JSON})
        for name, value in call.headers.items():
            headers[name.lower()] = re.sub(r"\{(body\.[^{}]+)\}", fill, value)
        return Request(0, 0, call.method, url, headers, "" if body is None else dump(body))

    def request(self, subscription: Subscription) -> Request:
        body = None if self._again.method == "GET" else parse_object(subscription.body)
        request = self.call(self._again, subscription.source.partition("#")[0] or "/", body)
        return self._carrying(request, subscription.cursor)

    def _carrying(self, request: Request, cursor: str | None) -> Request:
        if not self.resume:
            return request
        carrier = self.resume.carrier
        if carrier.body:
            is_number = self.cursor_kind == "order" and isinstance(parse(cursor), int)
            value = parse(cursor) if is_number else cursor
            body = with_value(parse_object(request.body), carrier.body.split("."), value)
            return replace(request, body=dump(body))
        if carrier.header:
            headers = with_value(request.headers, [carrier.header.lower()], cursor)
            return replace(request, headers=headers)
        path, _, query = request.url.partition("?")
        pairs = [one for one in parse_qsl(query, keep_blank_values=True) if one[0] != carrier.query]
        pairs += [] if cursor is None else [(carrier.query, cursor)]
        return replace(request, url=f"{path}?{urlencode(pairs)}" if pairs else path)

    def without_cursor(self, request: Request) -> Request:
        """Where only the cursor names the stream, there is no asking for it from its start."""
        keeps = (
            self.cursor_realm(request) is not None or self._cursor_in(RequestFacts(request)) is None
        )
        return request if keeps else self._carrying(request, None)

    def decode(self, block: Block) -> Event | None:
        if not (data := block.data):
            return None
        events, value = self.description.events, parse(data)
        readable = value is not UNREADABLE
        value = value if readable else data.decode(errors="replace").strip()
        facts = {"event": block.name or None, "id": block.id, "data": value}
        facts["kind"] = kind = str(value_at(facts, events.kind) or block.name or "message")
        if self._is_ignored(facts):
            return None
        stable = value
        if events.varies and isinstance(value, dict):
            stable = {name: one for name, one in value.items() if name not in events.varies}
        event = Event(kind, data, encode(stable) if readable else data)
        if self._key and (key := value_at(facts, self._key)) not in (None, ""):
            event.key = str(key)
        if self._cursor and (cursor := value_at(facts, self._cursor)) is not None:
            event.cursor = str(cursor)
        if events.order:
            order = value_at(facts, events.order)
            order = parse(order) if isinstance(order, str) else order
            event.order = order if type(order) is int else None
            if event.order is None and not self.grammar.ends(facts):
                event.flaw = "missing-field" if order is None else "wrong-type"
        if self._expects_json and not readable and not self.grammar.ends(facts):
            event.flaw = "unreadable"
        return event

    def is_terminal(self, event: Event) -> bool:
        return self.grammar.ends(EventFacts(event))

    def is_failure(self, event: Event) -> bool:
        return self.grammar.fails(EventFacts(event))

    def renumber(self, block: Block, order: int) -> Block:
        root, *steps = self.description.events.order.split(".")
        if root != "data":
            return super().renumber(block, order)
        if not (fields := parse_object(block.data)):
            return block
        data = dump(with_value(fields, steps, order)).encode()
        return Block(block.raw, data, block.name, block.id, block.retry)

    def bad_cursors(self, events: Sequence[Event]) -> list[str]:
        # A server that does not know the cursor could take the request for a new run.
        return [] if self.repeats_request and not self.is_feed else super().bad_cursors(events)

    def inspect(self, passage: Passage) -> Iterator[Flaw | str]:
        if not passage.events:
            return
        yield from self.grammar.inspect(passage)
        request = passage.request
        opened = self._opening_base(request, RequestFacts(request)) is not None
        # Any other GET listens to a stream that need not have an end.
        if self.always_terminal and (opened or request.method != "GET"):
            resumable = self.resumable and any(event.cursor for event in passage.events)
            asked_for = opened or self.is_side(request)
            yield from self.grammar.unfinished(passage, asked_for, resumable)

    def view(self, name: str, arguments: Mapping[str, Any]) -> View:
        if name == "text":
            return View(project=self.grammar.answer)
        return View(hides=lambda event: self._is_hidden(EventFacts(event)))

    def gist(self, item: dict[str, Any], field: str) -> Any:
        """SDKs give an event's data, and seldom its SSE name."""
        return [item.get(field)]

    def speaks_like(self, other: Surface) -> bool:
        return other.profile == self.profile

    def reply_to(self, request: Request) -> Reply | None:
        """What a stand-in for the server answers to a call that is no stream."""
        facts = RequestFacts(request)
        for reply in self.description.serve.replies:
            if condition(reply.when)(facts):
                return replace(reply, body=reply.body and self.echoing(reply.body, request))
        return None

    def echoing(self, data: Any, request: Request) -> Any:
        """`data` with the fields that repeat a part of the request, where it has them."""
        for name, source in self.description.serve.echo.items():
            value = value_at(RequestFacts(request), source)
            if value is not None and value_at({"data": data}, name) is not None:
                data = with_value(data, name.split(".")[1:], value)
        return data


def declared_calls(profile: Profile) -> dict[str, YamlSurface]:
    """The calls that a client can offer in a profile that is data, and the surface of each."""
    first, last = profile.surfaces[0], profile.surfaces[-1]
    if not (isinstance(first, YamlSurface) and isinstance(last, YamlSurface)):
        return {}
    calls = {"stream": first} | ({"stream.text": first} if first.description.text else {})
    return calls | ({} if last is first else {"stream.resumable": last})
