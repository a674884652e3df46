"""LangGraph run streams, thread streams, and the calls that wait for a run."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import parse_qs, urlencode

from stream_harness.model.jsonvalue import UNREADABLE, as_list, as_object, parse, parse_object
from stream_harness.model.trace import Request, Response
from stream_harness.protocols.base import Event, Filter, Flaw, Passage, Profile, Subscription, View
from stream_harness.protocols.langgraph import state
from stream_harness.protocols.langgraph.needs import NEEDS
from stream_harness.protocols.sse.surface import LAST_EVENT_ID, IdSurface
from stream_harness.wire.sse import Block

_RUN = re.compile(r"(?:/threads/[^/?]+)?/runs/(?!(?:stream|wait)/?(?:\?|$))[^/?]+")
_NEW_RUN = re.compile(r"(?:/threads/[^/?]+)?/runs/(stream|wait)/?(?:\?|$)")
_OF_RUN = re.compile(_RUN.pattern + r"/(stream|join|cancel)/?(?:\?|$)")
_THREAD_STREAM = re.compile(r"(/threads/[^/?]+)/stream/?(?:\?|$)")
_STAMPED_ID = re.compile(r"(\d{13})-(\d{1,6})")
_MODES = ("values", "updates", "messages", "custom")
_JSON_KINDS = frozenset({*_MODES, "metadata", "error", "tasks", "checkpoints", "debug"})
_DEFAULT_THREAD_MODES = ("run_modes",)
_UNFILTERED = ("metadata", "error", "end")


def _action(request: Request) -> str:
    if "/runs/" not in request.url:
        return ""
    found = (_NEW_RUN if request.method == "POST" else _OF_RUN).search(request.url)
    found = found or _OF_RUN.search(request.url)
    return found[1] if found and request.method in ("GET", "POST") else ""


def _run_source(request: Request, response: Response | None) -> str:
    headers = response.headers if response else {}
    places = (request.url, headers.get("content-location", ""), headers.get("location", ""))
    found = next(filter(None, map(_RUN.search, places)), None)
    # Until the server names the run, no other connection is known to read it.
    return found[0] if found else request.url and f"{request.url}#{request.conn}"


def _query(url: str, name: str) -> list[str]:
    return parse_qs(url.partition("?")[2]).get(name, [])


def _modes(asked: list[str]) -> tuple[str, ...]:
    modes = (mode for value in asked for mode in as_list(parse(value)) or value.split(","))
    return tuple(sorted({str(mode).removesuffix("-tuple") for mode in modes}))


def _modes_in(url: str) -> tuple[str, ...]:
    return _modes(_query(url, "stream_mode"))


class RunStream(IdSurface):
    name = "run-stream"
    needs = NEEDS
    profile = "langgraph-runs"
    start_cursor: str | None = "-1"

    def claims(self, request: Request) -> bool:
        return _action(request) == "stream"

    def recognises(self, first: Block) -> bool:
        if first.name == "metadata":
            return "run_id" in parse_object(first.data)
        return first.name.partition("|")[0] in _MODES and bool(_STAMPED_ID.match(first.id or ""))

    def subscription(
        self, request: Request, response: Response | None = None, commands: Sequence[str] = ()
    ) -> Subscription:
        return Subscription(
            _run_source(request, response),
            Filter(_modes_in(request.url)),
            request.headers.get(LAST_EVENT_ID) or None,
            starts_run=request.method == "POST",
        )

    def url(self, subscription: Subscription) -> str:
        query = urlencode({"stream_mode": subscription.filter.channels}, doseq=True)
        return f"{subscription.source}/stream?{query}".removesuffix("?")

    def encode(self, event: Event) -> bytes:
        name = "|".join((event.kind, *event.scope))
        return self.format.encode(event.data, name, self.sse_id(event))

    def decode(self, block: Block) -> Event | None:
        if (data := block.data) is None:
            return None
        kind, *scope = block.name.split("|")
        event = Event(kind, data, data, block.id or None, None, block.id, tuple(scope))
        if block.id and (stamped := _STAMPED_ID.fullmatch(block.id)):
            event.stamp = int(stamped[1])
            event.order = event.stamp * 1_000_000 + int(stamped[2])
        return event

    def is_terminal(self, event: Event) -> bool:
        return event.kind in ("end", "error") and not event.scope

    def is_failure(self, event: Event) -> bool:
        return event.kind == "error"

    def failure(self, request: Request | None) -> Block | None:
        data = b'{"error":"RuntimeError","message":"injected by stream-harness"}'
        return Block(b"", data, "error")

    def stops_on_disconnect(self, request: Request) -> bool:
        return parse_object(request.body).get("on_disconnect") == "cancel"

    def view(self, name: str, arguments: Mapping[str, Any]) -> View:
        asked = ("run" in arguments and arguments.get("stream_mode")) or []
        return View(Filter(_modes([asked] if isinstance(asked, str) else asked)))

    def matches(self, wanted: Filter, event: Event) -> bool:
        mode = event.kind.partition("/")[0]
        return not wanted.channels or mode in wanted.channels or mode in _UNFILTERED

    def bad_cursors(self, events: Sequence[Event]) -> list[str]:
        return ["abc", "9999999999999-0"]

    def inspect(self, passage: Passage) -> Iterator[Flaw | str]:
        return _inspect_parts(passage)

    def state_url(self, source: str) -> str | None:
        return state.state_url(source)

    def final_state(self, events: Sequence[Event], stored: Any) -> tuple[Any, Any] | None:
        stored = as_object(stored)
        last = next((e for e in reversed(events) if e.kind == "values" and not e.scope), None)
        # A run that has more to do has stored writes that it has not streamed as values.
        if last is None or stored.get("next") or events[-1].kind == "error":
            return None
        return state.comparable(stored.get("values"), parse_object(last.content))

    def item(self, event: Event) -> dict[str, Any]:
        return super().item(event) | {"event": "|".join((event.kind, *event.scope))}

    def same_job(self, one: Request, other: Request) -> bool:
        first, second = parse_object(one.body), parse_object(other.body)
        shaping = ("stream_mode", "stream_subgraphs")
        return not (first and second) or all(first.get(k) == second.get(k) for k in shaping)

    def normalised(self, event: Event) -> Any:
        normal = super().normalised(event)
        if event.kind == "messages" and len(pair := as_list(normal["data"])) == 2:
            # The rest of a message's metadata names the host and its versions.
            normal["data"] = [pair[0], as_object(pair[1]).get("langgraph_node")]
        return normal


class ThreadStream(RunStream):
    name = "thread-stream"
    stays_open = True
    always_terminal = True
    start_cursor = "-"

    def claims(self, request: Request) -> bool:
        return request.method == "GET" and bool(_THREAD_STREAM.search(request.url))

    def recognises(self, first: Block) -> bool:
        return False

    def subscription(
        self, request: Request, response: Response | None = None, commands: Sequence[str] = ()
    ) -> Subscription:
        path = _THREAD_STREAM.search(request.url)
        modes = _modes(_query(request.url, "stream_modes"))
        if modes == _DEFAULT_THREAD_MODES:
            modes = ()
        cursor = request.headers.get(LAST_EVENT_ID) or None
        # Other modes are other streams, not parts of this one.
        return Subscription("#".join((path[1] if path else "", *modes)), cursor=cursor)

    def is_terminal(self, event: Event) -> bool:
        return event.kind == "metadata" and parse_object(event.data).get("status") == "run_done"

    def final_state(self, events: Sequence[Event], stored: Any) -> tuple[Any, Any] | None:
        ended = len(events) > 1 and self.is_terminal(events[-1]) and events[-2].kind != "error"
        return super().final_state(events, stored) if ended else None


class RunResult(RunStream):
    """Newlines while the run lasts, then one JSON value. Its Location gives the same again."""

    name = "wait"
    transport = "json"
    always_terminal = True
    cursor_kind = None
    start_cursor = None

    def claims(self, request: Request) -> bool:
        if (action := _action(request)) == "cancel":
            return any(wait.lower() in ("1", "true") for wait in _query(request.url, "wait")[:1])
        return action in ("wait", "join")

    def recognises(self, first: Block) -> bool:
        return False

    def subscription(
        self, request: Request, response: Response | None = None, commands: Sequence[str] = ()
    ) -> Subscription:
        return Subscription(_run_source(request, response), starts_run=_action(request) == "wait")

    def request(self, subscription: Subscription) -> Request:
        return Request(0, 0, "GET", f"{subscription.source}/join")

    def decode(self, block: Block) -> Event | None:
        data = (block.data or b"").strip()
        return None if parse(data) is UNREADABLE else Event("result", data, data)

    def is_terminal(self, event: Event) -> bool:
        return True

    def bad_cursors(self, events: Sequence[Event]) -> list[str]:
        return []

    def inspect(self, passage: Passage) -> Iterator[Flaw | str]:
        return iter(())

    def final_state(self, events: Sequence[Event], stored: Any) -> tuple[Any, Any] | None:
        result, stored = parse_object(events[-1].data), as_object(stored)
        if "__error__" in result or stored.get("next"):
            return None
        return state.comparable(stored.get("values"), result)

    def is_failure(self, event: Event) -> bool:
        return "__error__" in parse_object(event.data)

    def view(self, name: str, arguments: Mapping[str, Any]) -> View:
        if arguments.get("call") == "runs.cancel":
            # It waits for the run to stop, and need return nothing.
            return View(project=lambda events: [], essence=lambda items: [], final=True)
        return View(project=lambda events: [parse(event.data) for event in events[-1:]], final=True)


def _inspect_parts(passage: Passage) -> Iterator[Flaw | str]:
    asked = parse_object(passage.request.body)
    flat = passage.request.method == "POST" and bool(asked) and not asked.get("stream_subgraphs")
    graphs: set[tuple[str, ...]] = set()
    speaking: dict[tuple[str, ...], int] = {}
    speakers: dict[str, int] = {}
    updated: set[str] = set()
    finished = passage.whole and passage.from_start
    for index, event in enumerate(passage.events):
        value = parse(event.data) if event.kind in _JSON_KINDS else None
        if value is UNREADABLE:
            yield Flaw("envelope", "unreadable", "An event's data is not JSON.", index)
        elif flat and event.scope:
            message = "A stream asked for without subgraphs holds a subgraph's event."
            yield Flaw("filter", "subgraph-event", message, index)
        elif event.kind == "messages":
            speaking.setdefault(event.scope, index)
            if flat and len(pair := as_list(value)) == 2:
                speakers.setdefault(str(as_object(pair[1]).get("langgraph_node", "")), index)
        elif event.kind == "values":
            graphs.add(event.scope)
        elif event.kind == "updates":
            updated.update(as_object(value))
        elif event.kind == "error":
            finished = False
    yield "grammar"
    if flat:
        yield "filter"
    if not finished or "__interrupt__" in updated:
        return
    # Both are inferred from what is absent, which a graph can also bring about on purpose.
    for scope, index in speaking.items():
        if graphs and scope not in graphs:
            message = "Messages carry a namespace that belongs to no graph."
            yield Flaw("grammar", "foreign-namespace", message, index, "warning")
    for node, index in speakers.items():
        if updated and node and node not in updated:
            message = f"Without subgraphs, messages came from {node!r}, no node of the root graph."
            yield Flaw("filter", "subgraph-message", message, index, "warning")


RUNS = Profile(
    "langgraph-runs",
    "LangGraph run and thread streams, wait, join and cancel, resumed at their Location.",
    [RunStream(), ThreadStream(), RunResult()],
    side_paths=state.SIDE_PATHS,
    path_root="/threads",
    client="stream_harness.protocols.langgraph.client:RunsClient",
    server="stream_harness.protocols.langgraph.server:LangGraphServer",
    routes="stream_harness.protocols.langgraph.embedded.routes:LangGraphRoutes",
    scripts="stream_harness.protocols.langgraph.script:LangGraphScripts",
)
