"""LangGraph event streaming: enveloped events of a whole thread, over SSE or WebSocket."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from stream_harness.model.jsonvalue import UNREADABLE, as_list, as_object, dump, parse, parse_object
from stream_harness.model.trace import Request, Response
from stream_harness.protocols.base import (
    Event,
    Filter,
    Flaw,
    Passage,
    Profile,
    Subscription,
    Surface,
    View,
)
from stream_harness.protocols.langgraph import state, views
from stream_harness.protocols.langgraph.envelopes import event_in
from stream_harness.protocols.langgraph.grammar import ENDINGS, inspect_events
from stream_harness.protocols.langgraph.needs import NEEDS
from stream_harness.protocols.sse.surface import EVENT_STREAM
from stream_harness.protocols.websocket import is_upgrade
from stream_harness.wire.sse import Block

CHANNELS = (
    *("values", "updates", "messages", "tools", "lifecycle"),
    *("input", "checkpoints", "tasks", "custom"),
)
_PATH = re.compile(r"(/threads/[^/?]+)/stream/events/?(?:\?|$)")
_EVERYTHING = Filter()
SUBSCRIBE, RECONNECT = "subscription.subscribe", "subscription.reconnect"


def filter_from(params: dict[str, Any]) -> Filter:
    channels = {str(channel) for channel in as_list(params.get("channels"))}
    namespaces = tuple(tuple(map(str, as_list(path))) for path in as_list(params.get("namespaces")))
    if channels.issuperset(CHANNELS) and not namespaces:
        return _EVERYTHING
    depth = params.get("depth")
    return Filter(
        () if channels.issuperset(CHANNELS) else tuple(sorted(channels)),
        namespaces,
        # Servers and SDKs alike give a depth no meaning without namespaces.
        depth if namespaces and type(depth) is int else None,
    )


def _params_for(subscription: Subscription) -> dict[str, Any]:
    wanted, cursor = subscription.filter, subscription.cursor
    params: dict[str, Any] = {"channels": wanted.channels or CHANNELS}
    if wanted.namespaces:
        params["namespaces"] = wanted.namespaces
    if wanted.depth is not None:
        params["depth"] = wanted.depth
    if cursor is not None:
        params["since"] = int(cursor) if cursor.removeprefix("-").isdecimal() else cursor
    return params


def _cursor_in(params: dict[str, Any]) -> str | None:
    return None if params.get("since") is None else str(params["since"])


def _source(request: Request) -> str:
    path = _PATH.search(request.url)
    return path[1] if path else ""


def _is_under(scope: tuple[str, ...], prefix: tuple[str, ...], depth: int | None) -> bool:
    below = len(scope) - len(prefix)
    return (
        below >= 0
        and (depth is None or below <= depth)
        and all(
            wanted in (segment, segment.partition(":")[0])
            for wanted, segment in zip(prefix, scope, strict=False)
        )
    )


def channel_of(event: Event) -> str:
    if event.kind == "custom" and (name := parse_object(event.content).get("name")):
        return f"custom:{name}"
    return event.kind.partition(".")[0]


class EventStream(Surface):
    name = "events"
    needs = NEEDS
    profile = "langgraph-events"
    stays_open = True
    always_terminal = True
    cursor_kind = "order"
    promises_dedup = True
    has_channels = True
    decode = staticmethod(event_in)

    def claims(self, request: Request) -> bool:
        return request.method == "POST" and bool(_source(request))

    def recognises(self, first: Block) -> bool:
        envelope = parse_object(first.data)
        return envelope.get("type") == "event" and "namespace" in as_object(envelope.get("params"))

    def subscription(
        self, request: Request, response: Response | None = None, commands: Sequence[str] = ()
    ) -> Subscription:
        params = parse_object(request.body)
        return Subscription(_source(request), filter_from(params), _cursor_in(params))

    def request(self, subscription: Subscription) -> Request:
        headers = {"accept": EVENT_STREAM, "content-type": "application/json"}
        url = f"{subscription.source}/stream/events"
        return Request(0, 0, "POST", url, headers, dump(_params_for(subscription)))

    def without_cursor(self, request: Request) -> Request:
        params = parse_object(request.body)
        return replace(request, body=dump(params)) if params.pop("since", None) else request

    def refusal(self, block: Block) -> str | None:
        message = parse_object(block.data)
        refused = message.get("type") == "error" or block.name == "error"
        return str(message.get("error", "error")) if refused else None

    def is_terminal(self, event: Event) -> bool:
        return (
            event.kind == "lifecycle"
            and not event.scope
            and parse_object(event.content).get("event") in ENDINGS
        )

    def is_failure(self, event: Event) -> bool:
        return event.kind == "lifecycle" and parse_object(event.content).get("event") == "failed"

    def starts_run(self, request: Request) -> bool:
        return (
            "/commands" in request.url and parse_object(request.body).get("method") == "run.start"
        )

    def renumber(self, block: Block, order: int) -> Block:
        data = dump(parse_object(block.data) | {"seq": order}).encode()
        return Block(block.raw, data, block.name, block.id and str(order), block.retry)

    def matches(self, wanted: Filter, event: Event) -> bool:
        channels = wanted.channels
        return (not channels or event.kind in channels or channel_of(event) in channels) and (
            not wanted.namespaces
            or any(_is_under(event.scope, path, wanted.depth) for path in wanted.namespaces)
        )

    def filters_for(self, events: Sequence[Event]) -> list[Filter]:
        channels = {channel_of(event) for event in events} or {"values", "messages"}
        filters = [Filter((channel,)) for channel in sorted(channels)]
        for scope in list(dict.fromkeys(event.scope for event in events if event.scope))[:3]:
            names = tuple(segment.partition(":")[0] for segment in scope)
            filters += [Filter((), (names,)), Filter((), (scope,), 0)]
        if any(event.scope for event in events):
            filters += [Filter((), ((),), 0), Filter(("messages",), ((),), 1)]
        return filters

    def bad_cursors(self, events: Sequence[Event]) -> list[str]:
        return ["abc", "-1", str(max((event.order or 0 for event in events), default=0) + 1000)]

    def inspect(self, passage: Passage) -> Iterator[Flaw | str]:
        return inspect_events(passage)

    def state_url(self, source: str) -> str | None:
        return state.state_url(source)

    def final_state(self, events: Sequence[Event], stored: Any) -> tuple[Any, Any] | None:
        ended = False
        for event in reversed(events):
            if event.kind == "lifecycle" and not event.scope:
                # A failed or paused run stores writes that it has not streamed as values.
                if ended or parse_object(event.content).get("event") != "completed":
                    return None
                ended = True
            elif event.kind == "values" and not event.scope:
                values = as_object(stored).get("values")
                return state.comparable(values, parse_object(event.content)) if ended else None
        return None

    def view(self, name: str, arguments: Mapping[str, Any]) -> View:
        return View(filter_from(dict(arguments))) if name == "subscribe" else views.view(name)

    def gist(self, item: dict[str, Any], field: str) -> Any:
        params = as_object(item.get("params"))
        data = params.get("data")
        # A client may fill in a message's empty fields.
        data = state.essence(data) if item.get("method") in ("values", "updates") else data
        return [item.get("method"), item.get("event_id"), params.get("namespace"), data]

    def speaks_like(self, other: Surface) -> bool:
        return isinstance(other, EventStream)

    def item(self, event: Event) -> dict[str, Any]:
        content = parse(event.content)
        data = None if content is UNREADABLE else content
        params = {"namespace": list(event.scope), "data": data}
        return {"method": event.kind, "event_id": event.key, "params": params}


class EventSocket(EventStream):
    name = "websocket"
    profile = "langgraph-ws"
    transport = "websocket"

    def claims(self, request: Request) -> bool:
        return request.method == "GET" and bool(_source(request)) and is_upgrade(request)

    def subscription(
        self, request: Request, response: Response | None = None, commands: Sequence[str] = ()
    ) -> Subscription:
        sent = [
            command
            for command in map(parse_object, commands)
            if command.get("method") in (SUBSCRIBE, RECONNECT)
        ]
        asked = [as_object(command.get("params")) for command in sent]
        if not sent:
            return Subscription(_source(request))
        together = {
            "channels": [name for params in asked for name in as_list(params.get("channels"))]
        }
        alike = len(set(map(filter_from, asked))) == 1
        # Only `reconnect` takes a cursor; `subscribe` replays whatever it is sent.
        cursor = _cursor_in(asked[-1]) if sent[-1]["method"] == RECONNECT else None
        wanted = filter_from(asked[0] if alike else together)
        return Subscription(_source(request), wanted, cursor, count=len(sent))

    def request(self, subscription: Subscription) -> Request:
        return Request(0, 0, "GET", f"{subscription.source}/stream/events")

    def asks_for_patience(self, block: Block) -> bool:
        # A server binds the socket to the thread's run a moment after accepting it.
        return b"no_such_run" in (block.data or b"") and self.refusal(block) == "no_such_run"

    def command(self, subscription: Subscription) -> str:
        method = SUBSCRIBE if subscription.cursor is None else RECONNECT
        return dump({"id": 1, "method": method, "params": _params_for(subscription)})


def _profile(name: str, about: str, surface: Surface) -> Profile:
    return Profile(
        name,
        about,
        [surface],
        {"dedup": "error"},
        state.SIDE_PATHS,
        path_root="/threads",
        client="stream_harness.protocols.langgraph.client:EventsClient",
        server="stream_harness.protocols.langgraph.server:LangGraphServer",
        routes="stream_harness.protocols.langgraph.embedded.routes:LangGraphRoutes",
        scripts="stream_harness.protocols.langgraph.script:LangGraphScripts",
    )


EVENTS = _profile(
    "langgraph-events",
    "LangGraph event streaming over SSE, resumed with `since` and deduplicated by `event_id`.",
    EventStream(),
)
WEBSOCKET = _profile(
    "langgraph-ws",
    "LangGraph event streaming over WebSocket, resumed with `subscription.reconnect`.",
    EventSocket(),
)
