"""A trace, read once into the connections and events that rules look at."""

from array import array
from collections.abc import Iterable, Iterator
from copy import copy, deepcopy
from functools import cached_property
from itertools import pairwise

from msgspec.structs import replace

from stream_harness.model.limits import MAX_EVENT_BYTES
from stream_harness.model.trace import (
    Call,
    Data,
    End,
    Fired,
    Header,
    Message,
    Missing,
    Reader,
    Record,
    Request,
    Response,
    Seen,
    Settled,
)
from stream_harness.profiles.base import Subscription, Surface
from stream_harness.profiles.registry import Profiles
from stream_harness.rules.paged import PagedEvents, Pager
from stream_harness.wire.sse import Block, SseParser


class Reading:
    """The events of one connection, as the server sent them or as the client got them."""

    def __init__(self, exchange: "Exchange", pager: Pager) -> None:
        self.exchange = exchange
        self.parser = SseParser()
        self.events = PagedEvents(pager)
        # Hashes of each event's identity and content, and of its key alone (0 for none).
        self.prints = array("q")
        self.keys = array("q")
        # The indexes where the ordering key fails to rise, and of events with a flawed envelope.
        self.falls: list[int] = []
        self.flawed: dict[str, int] = {}
        self.last_order: int | None = None
        # Complete blocks that are no event but set a name or an id, after so many events.
        self.bare: list[tuple[int, Block]] = []
        self.refusals: list[str] = []

    def fork(self) -> "Reading":
        other = copy(self)
        other.parser, other.events = deepcopy(self.parser), self.events.copy()
        for name in ("prints", "keys", "falls", "flawed", "bare", "refusals"):
            setattr(other, name, copy(getattr(self, name)))
        return other

    def add(self, blocks: list[Block], surface: Surface, t: float) -> None:
        decode, last_order, fresh = surface.decode, self.last_order, []
        index = len(self.prints)
        for block in blocks:
            event = decode(block)
            if event is None:
                if refusal := surface.refusal(block):
                    self.refusals.append(refusal)
                elif block.name or block.id is not None:
                    self.bare.append((index, block))
                continue
            event.t = t
            if event.flaw:
                self.flawed.setdefault(event.flaw, index)
            if (order := event.order) is not None:
                if last_order is not None and order <= last_order:
                    self.falls.append(index)
                last_order = order
            fresh.append(event)
            index += 1
        self.last_order = last_order
        self.prints.extend([hash((e.key, e.kind, e.scope, e.content)) for e in fresh])
        self.keys.extend([hash(e.key or "") for e in fresh])
        self.events.extend(fresh)


class Exchange:
    """One request and what came back. With a `surface`, it is a stream."""

    def __init__(self, request: Request, evidence: "Evidence") -> None:
        self.request = request
        self.response: Response | None = None
        self.end: End | None = None
        self.fired: list[Fired] = []
        self.missing: dict[str, Missing] = {}
        self.commands: list[str] = []
        # Kept only where it is not parsed into events.
        self.body = bytearray()
        self.arrivals = array("d")
        self.sent = self.delivered = Reading(self, evidence.pager)
        self.surface = evidence.profiles.surface_for(request)
        self.settled = False
        self._profiles = evidence.profiles
        self._identified = False

    @property
    def reader(self) -> str:
        return self.request.reader

    @property
    def accepted(self) -> bool:
        """Whether the server itself agreed to stream. A bare body has no status to deny it."""
        response = self.response
        return response is not None and response.status in (0, 101, 200) and not response.injected

    @property
    def knows_request(self) -> bool:
        """Whether the trace shows the cursor and the filter that the client asked for."""
        carried_in_body = bool(self.surface and self.surface.cursor_kind == "order")
        return bool(self.request.method) and not (carried_in_body and self.request.body is None)

    @property
    def longest_silence(self) -> float:
        times = [self.response.t if self.response else self.request.t, *self.arrivals]
        times.append(self.end.t if self.end else times[-1])
        return max(later - earlier for earlier, later in pairwise(times))

    @cached_property
    def subscription(self) -> Subscription:
        assert self.surface
        asked = self.surface.subscription(self.request, self.response, self.commands)
        for event in self.sent.events[:1]:
            asked = self.surface.named(asked, event)
        return replace(asked, count=max(1, asked.count - len(self.sent.refusals)))

    @property
    def is_resume(self) -> bool:
        assert self.surface
        return self.subscription.cursor not in (None, self.surface.start_cursor)

    @property
    def upstream_cursor(self) -> str | None:
        """The cursor that the server was given, which a fault can take away."""
        assert self.surface
        if any(fired.fault["fault"] == "rewind" for fired in self.fired):
            return self.surface.start_cursor
        return self.subscription.cursor

    def respond(self, response: Response) -> None:
        self.response = response
        self.surface = self._profiles.surface_for(self.request, response)

    def receive(self, record: Data | Message) -> None:
        if record.side == "client":
            self.commands.append(record.text)
            return
        data = record.binary or record.text.encode()
        if record.side != "sent":
            self.arrivals.append(record.t)
        if record.side != "both" and self.sent is self.delivered:
            self.delivered = self.sent.fork()
        if not self.surface or not self.accepted or self.surface.transport == "json":
            if record.side != "sent" and len(self.body) < MAX_EVENT_BYTES:
                self.body += data
            return
        readings = [self.sent] if record.side != "delivered" else []
        if record.side != "sent" and self.delivered not in readings:
            readings.append(self.delivered)
        for reading in readings:
            whole = isinstance(record, Message)
            blocks = [Block(data, data)] if whole else reading.parser.feed(data)
            if not self._identified:
                self._identify(blocks)
            reading.add(blocks, self.surface, record.t)

    def _identify(self, blocks: list[Block]) -> None:
        if first := next((block for block in blocks if block.data), None):
            self._identified = True
            self.surface = self._profiles.surface_for(self.request, self.response, first)

    def finish(self, end: End) -> None:
        self.end = end
        if self.surface and self.surface.transport == "json" and self.accepted:
            body = bytes(self.body)
            self.delivered.add([Block(body, body)], self.surface, end.t)


class Evidence:
    """`golden` is the trace to compare with, if there is one."""

    def __init__(
        self, records: Iterable[Record], profiles: Profiles, golden: "Evidence | None" = None
    ) -> None:
        self.profiles = profiles
        self.golden = golden
        self.pager = Pager()
        self.header = Header(0)
        self.readers: dict[str, Reader] = {}
        self.call: Call | None = None
        self.seen: list[Seen] = []
        exchanges: dict[int, Exchange] = {}
        settled: set[str] = set()
        for record in records:
            if isinstance(record, Request):
                exchanges[record.conn] = Exchange(record, self)
            elif isinstance(record, Seen):
                self.seen.append(record)
            elif isinstance(record, Header):
                self.header = record
            elif isinstance(record, Reader):
                self.readers[record.name] = record
            elif isinstance(record, Call):
                self.call = record
            elif isinstance(record, Settled):
                settled.add(record.reader)
            elif (exchange := exchanges.get(record.conn)) is None:
                continue
            elif isinstance(record, Data | Message):
                exchange.receive(record)
            elif isinstance(record, Response):
                exchange.respond(record)
            elif isinstance(record, End):
                exchange.finish(record)
            elif isinstance(record, Fired):
                exchange.fired.append(record)
            else:
                exchange.missing[record.what] = record
        self.exchanges = list(exchanges.values())
        self.streams = [one for one in self.exchanges if one.surface]
        for reader, last in {one.reader: one for one in self.streams}.items():
            # A fault of ours may be why nothing more came.
            last.settled = reader in settled and not last.fired
        self._follow_cursors()

    def _follow_cursors(self) -> None:
        """A resume that names no stream goes on with the one that gave out its cursor."""
        sources: dict[tuple[str, str | None], str] = {}
        for stream in self.streams:
            realm = stream.surface.cursor_realm(stream.request) if stream.surface else None
            if realm is not None:
                asked, sent = stream.subscription, stream.sent
                source = sources.get((realm, asked.cursor), asked.source)
                stream.subscription = replace(asked, source=source)
                given = [*(one.cursor for one in sent.events), *(one.id for _, one in sent.bare)]
                sources.update(((realm, cursor), source) for cursor in given if cursor)

    def role(self, exchange: Exchange) -> str:
        reader = self.readers.get(exchange.reader)
        return reader.role if reader else ""

    @property
    def event_count(self) -> int:
        return sum(len(stream.sent.prints) for stream in self.streams)

    @cached_property
    def sources(self) -> list["Source"]:
        """The streams that have something to judge, grouped by what they read."""
        sources: dict[tuple[Surface, str], Source] = {}
        for stream in self.streams:
            assert stream.surface
            if self.profiles.get(stream.surface.profile) and "data" not in stream.missing:
                key = (stream.surface, stream.subscription.source)
                sources.setdefault(key, Source(*key)).add(stream, self.role(stream))
        return list(sources.values())


class Source:
    """The connections to one stream of one run or thread."""

    def __init__(self, surface: Surface, name: str) -> None:
        self.surface = surface
        self.name = name
        self.streams: list[Exchange] = []
        self.witness: Exchange | None = None
        self.twin: Exchange | None = None

    def add(self, stream: Exchange, role: str) -> None:
        self.streams.append(stream)
        if role == "witness" and stream.accepted:
            self.witness = self.witness or stream
        elif role == "twin" and stream.accepted:
            self.twin = self.twin or stream

    def accepted(self) -> Iterator[Exchange]:
        return (stream for stream in self.streams if stream.accepted)
