"""What a protocol tells the proxy, the rules and the reference client."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from pkgutil import resolve_name
from typing import Any, Literal

from msgspec import Struct

from stream_harness.model.answer import AnswerPart, ModelAnswer
from stream_harness.model.jsonvalue import UNREADABLE, parse
from stream_harness.model.needs import Needs
from stream_harness.model.trace import End, Request, Response
from stream_harness.model.verdict import Level
from stream_harness.protocols.volatile import without_ids_and_times
from stream_harness.wire.formats import JSON_LINES, SSE_FORMAT, EventFormat
from stream_harness.wire.sse import Block

# How a run ended shows in its last few events: a failure may be followed by others that close it.
CLOSING_EVENTS = 8


class Event(Struct, gc=False, array_like=True):
    """One event, as its protocol understands it."""

    kind: str
    data: bytes
    # What a replay must repeat: `data`, less the fields that may change.
    content: bytes
    # The identity that dedup goes by.
    key: str | None = None
    # The ordering key.
    order: int | None = None
    # What this event sets the client's cursor to. None leaves it, and "" clears it.
    cursor: str | None = None
    scope: tuple[str, ...] = ()
    # When the server says that it happened, in milliseconds.
    stamp: float | None = None
    # What is wrong with the envelope. "unreadable" means that the content is lost.
    flaw: str | None = None
    # When it arrived, in the trace's time.
    t: float = 0.0


class Filter(Struct, frozen=True):
    """The part of a stream that a subscription asks for. No `channels` means all."""

    channels: tuple[str, ...] = ()
    namespaces: tuple[tuple[str, ...], ...] = ()
    depth: int | None = None


class Subscription(Struct, frozen=True):
    """What one connection asked for. Connections with one `source` read the same events."""

    source: str
    filter: Filter = Filter()
    cursor: str | None = None
    starts_run: bool = False
    # How many times it subscribed, which a WebSocket can do more than once.
    count: int = 1
    # The body of the request, where a resume has to repeat it.
    body: str = ""
    # The headers that belong to this run, which a resume repeats.
    headers: tuple[tuple[str, str], ...] = ()


class Flaw(Struct, frozen=True):
    """A breach of the protocol's own grammar, at the event with this index."""

    rule: str
    symptom: str
    message: str
    index: int
    level: Level = "error"
    expected: Any = None
    seen: Any = None


class Passage(Struct):
    """A stretch of a stream with no known gap, for the protocol to inspect."""

    events: Sequence[Event]
    request: Request
    filter: Filter
    from_start: bool
    # Nothing more was coming, so what is unfinished will stay so.
    whole: bool
    # How the last of its connections ended.
    end: End | None = None


class View(Struct, frozen=True):
    """What an application reads: the events of `filter`, as they are or through `project`."""

    filter: Filter = Filter()
    project: Callable[[Sequence[Event]], list[Any]] | None = None
    # Reduces a list of the view's items to what every right client agrees on.
    essence: Callable[[list[Any]], list[Any]] = list
    # Whether the view is the run's outcome rather than its course.
    final: bool = False
    # The events that a client acts on but does not pass on.
    hides: Callable[[Event], bool] = lambda event: False


class Surface(ABC):
    """One kind of stream endpoint. A WebSocket message is a block whose `data` is its payload."""

    name: str
    profile: str
    transport: Literal["sse", "ndjson", "websocket", "json"] = "sse"
    # Whether the server keeps the connection after the last event of a run.
    stays_open = False
    # Whether every stream finishes with a terminal event, so that any other end is a cut.
    always_terminal = False
    # What a client sends back: the SSE id, the ordering key, or nothing at all.
    cursor_kind: Literal["id", "order"] | None = "id"
    # Whether events carry their cursor as the SSE id, rather than in their data.
    cursor_in_id = True
    # Whether a stream that is lost before its first event is lost for good.
    needs_cursor = False
    # The cursor that asks for everything. With None, no cursor does.
    start_cursor: str | None = None
    # Whether a dropped stream can be picked up again at all.
    resumable = True
    # Whether a resume carries no cursor, so that the server sends the stream from its start.
    replays_from_start = False
    # Whether a resume may open with one event that sums up all before it, in place of a replay.
    has_snapshots = False
    # Whether a run that is over can still be resumed.
    resumes_after_end = True
    # Whether a server may leave the endpoint that resumes out.
    resume_is_optional = False
    # What a run does when its first reader leaves.
    on_disconnect: Literal["continue", "stop"] = "continue"
    # Whether the protocol tells clients to drop an event whose key they have seen.
    promises_dedup = False
    # Whether a client chooses among named channels, and may hold a connection for each choice.
    has_channels = False
    # Whether only the response may show that a request was for this stream.
    known_by_url = False
    # Whether two readers are known to get the same events.
    shared = True
    # What must stay readable in a trace. Redaction hides other headers, parameters and fields.
    needs = Needs()
    # The parts of a model's answer that `model_answer` can find in its events.
    answer_parts: frozenset[AnswerPart] = frozenset()
    retried_statuses: frozenset[int] = frozenset({429, *range(500, 600)})

    @property
    def format(self) -> EventFormat:
        """How its events are written in an HTTP body: the parser, the encoder and the type."""
        return JSON_LINES if self.transport == "ndjson" else SSE_FORMAT

    @abstractmethod
    def claims(self, request: Request) -> bool:
        """Whether the request asks for this kind of stream."""

    def is_side(self, request: Request) -> bool:
        """Whether this is another call of the protocol, which is a stream only if answered so."""
        return False

    def cancelled(self, requests: Sequence[Request]) -> set[int]:
        """The `conn` of each of these requests that a later one calls off."""
        return set()

    def is_whole_answer(self, response: Response) -> bool:
        """Whether the server has answered in one piece, as the protocol allows."""
        return False

    def disowns(self, response: Response, first: Block | None) -> bool:
        """Whether the answer shows that a request which it claims was another protocol's."""
        return False

    def recognises(self, first: Block) -> bool:
        """Whether a stream whose request says nothing is of this kind, by its first event."""
        return False

    @abstractmethod
    def subscription(
        self, request: Request, response: Response | None = None, commands: Sequence[str] = ()
    ) -> Subscription:
        """`commands` are the messages that a WebSocket client has sent so far."""

    @abstractmethod
    def request(self, subscription: Subscription) -> Request:
        """The request that opens or resumes the subscription."""

    def named(self, subscription: Subscription, event: Event) -> Subscription:
        """The subscription under the source that one of its first events gives it."""
        return subscription

    def as_application_asked(self, subscription: Subscription) -> Subscription:
        """What a request from an unknown application means, where it may use a convention."""
        return subscription

    def cursor_realm(self, request: Request) -> str | None:
        """Where only its cursor says which stream a request resumes: what cursors are unique in."""
        return None

    def can_resume(self, subscription: Subscription) -> bool:
        return self.resumable and not (self.needs_cursor and subscription.cursor is None)

    def command(self, subscription: Subscription) -> str:
        """What a WebSocket client sends once it is connected."""
        return ""

    @abstractmethod
    def without_cursor(self, request: Request) -> Request:
        """The same request, asking for the stream from its start."""

    @abstractmethod
    def decode(self, block: Block) -> Event | None:
        """None for what is no event: a heartbeat, or the reply to a command."""

    def encode(self, event: Event) -> bytes:
        """The event as the embedded server sends it."""
        return self.format.encode(event.data, event.kind, self.sse_id(event))

    def sse_id(self, event: Event) -> str | None:
        return event.cursor if self.cursor_in_id else event.key

    def count(self, blocks: list[Block]) -> int:
        """How many of the blocks are events."""
        return sum([self.decode(block) is not None for block in blocks if block.data is not None])

    def refusal(self, block: Block) -> str | None:
        """Why the server turned the subscription down, if this block that is no event says so."""
        return None

    def asks_for_patience(self, block: Block) -> bool:
        """Whether this is a refusal that the same command, sent again shortly, gets past."""
        return False

    def is_terminal(self, event: Event) -> bool:
        return False

    def is_failure(self, event: Event) -> bool:
        """Whether the event says that the run failed, which a client may raise."""
        return False

    def failure(self, request: Request | None) -> Block | None:
        """An event that says that the run of this request has failed, if the protocol has one."""
        return None

    def is_snapshot(self, event: Event) -> bool:
        """Whether the event sums up all that came before it."""
        return False

    def stops_on_disconnect(self, request: Request) -> bool:
        """Whether the run that this request starts is meant to stop when its reader leaves."""
        return self.on_disconnect == "stop"

    def final_texts(self, events: Sequence[Event]) -> Any:
        """What the events add up to, where a snapshot stands for all before it."""
        return None

    def model_answer(self, events: Sequence[Event]) -> ModelAnswer:
        """What the events add up to, in terms that another protocol's can be compared in."""
        return ModelAnswer()

    def asks_for_usage(self, request: Request) -> bool:
        """Whether the answer to this request has counts of tokens, where the protocol has any."""
        return True

    def is_whole(self, events: Sequence[Event]) -> bool:
        """Whether the answer is all there, though its terminal event may not be."""
        return False

    def starts_run(self, request: Request) -> bool:
        return self.claims(request) and self.subscription(request).starts_run

    def renumber(self, block: Block, order: int) -> Block:
        """The block's fields with the ordering key set to `order`; `raw` is left stale."""
        return Block(block.raw, block.data, block.name, str(order), block.retry)

    def matches(self, wanted: Filter, event: Event) -> bool:
        return not wanted.channels or event.kind in wanted.channels

    def filters_for(self, events: Sequence[Event]) -> list[Filter]:
        """Filters worth trying on a stream with these events."""
        return []

    def bad_cursors(self, events: Sequence[Event]) -> list[str]:
        """Cursors that the server never gave out."""
        return ["not-a-cursor"]

    def inspect(self, passage: Passage) -> Iterator[Flaw | str]:
        """The flaws in what the events say, and the name of each rule that had evidence."""
        return iter(())

    def state_url(self, source: str) -> str | None:
        """Where the server keeps the state that this stream reports on."""
        return None

    def final_state(self, events: Sequence[Event], stored: Any) -> tuple[Any, Any] | None:
        """The stored state and the one that the events end with, made comparable."""
        return None

    def view(self, name: str, arguments: Mapping[str, Any]) -> View:
        """What a driver's view shows, given the arguments of its call."""
        return View()

    def item(self, event: Event) -> dict[str, Any]:
        """What an application sees of an event, in the driver protocol's terms."""
        item: dict[str, Any] = {"event": event.kind, "data": event.data.decode(errors="replace")}
        if (value := parse(event.data)) is not UNREADABLE:
            item["json"] = value
        return item

    def gist(self, item: dict[str, Any], field: str) -> Any:
        """The parts of an item that every right client reports alike. `field` holds its data."""
        return [item.get("event") or "message", item.get(field)]

    def typed_gist(self, item: dict[str, Any], field: str) -> Any:
        """The same, for a client whose own types may drop or rewrite the fields that say little."""
        return self.gist(item, field)

    def speaks_like(self, other: "Surface") -> bool:
        """Whether a recording of `other` can stand as this surface's golden trace."""
        return other is self

    def same_job(self, one: Request, other: Request) -> bool:
        """False where two requests are known to ask for different streams of one job."""
        return True

    def normalised(self, event: Event) -> Any:
        """What another run of the same deterministic job would repeat."""
        value = parse(event.content)
        content = event.content.decode(errors="replace") if value is UNREADABLE else value
        return without_ids_and_times({"event": event.kind, "scope": event.scope, "data": content})


class Profile(Struct, frozen=True):
    """`levels` overrides the level of a rule, or of one symptom as "rule/symptom"."""

    name: str
    summary: str
    surfaces: Sequence[Surface]
    levels: Mapping[str, Level] = {}
    # Paths of calls that belong to the protocol but are no streams.
    side_paths: re.Pattern[str] | None = None
    # Where its paths start, if a deployment may put a prefix of its own before them.
    path_root: str = ""
    # The parts below are classes. Written as "module:Class", one is imported only once it is used.
    # A `ClientSide`, without which no client can be tested in this profile.
    client: type | str | None = None
    # The `Routes` by which the embedded server speaks it.
    routes: type | str | None = None
    # A `ServerSupport`, without which no server can be gated in this profile.
    server: type | str | None = None
    # A `ScriptSupport`, without which a server's findings get no script.
    scripts: type | str | None = None


@cache
def load_part(part: type | str) -> Any:
    return resolve_name(part) if isinstance(part, str) else part
