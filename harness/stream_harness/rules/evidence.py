"""A trace, read once into the connections and events that rules look at."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from functools import cached_property

from msgspec.structs import replace

from stream_harness.model.trace import (
    Call,
    End,
    Fired,
    Header,
    Message,
    Missing,
    Paused,
    Reader,
    Record,
    Request,
    Response,
    RunStatus,
    Seen,
    Settled,
    Waited,
)
from stream_harness.protocols.base import Surface
from stream_harness.protocols.registry import Profiles
from stream_harness.rules.exchange import Exchange
from stream_harness.rules.greetings import greetings_in
from stream_harness.rules.hashes import NOTHING
from stream_harness.rules.intake import SharedValues, batched
from stream_harness.rules.paged import Pager
from stream_harness.traces.relevance import asks_for_page

# Up to this many, to share what they repeat is not worth its time.
_FEW_CONNECTIONS = 1000
# A driver's client waits at least this many seconds for a read, unless its case sets a timeout.
_SHORTEST_DEFAULT_TIMEOUT = 1


def _segments(exchange: Exchange) -> set[str]:
    return set(exchange.request.url.partition("?")[0].split("/"))


def _asked_at(exchange: Exchange) -> float:
    return exchange.request.t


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
        self.pauses: list[Paused] = []
        self.waits: list[Waited] = []
        # By the reader that followed the run.
        self.statuses: dict[str, list[RunStatus]] = {}
        # The readers that waited until nothing more could be expected.
        self.settled: set[str] = set()
        self.exchanges = self._read(records)
        self._adopt_refusals()
        self.streams = [exchange for exchange in self.exchanges if exchange.surface]
        self.pauses.sort(key=lambda pause: pause.t)
        for reader, last in {stream.reader: stream for stream in self.streams}.items():
            # A fault of ours may be why nothing more came.
            last.settled = reader in self.settled and not last.fired
        is_of_an_unknown_client = not (self.call or self.readers)
        for stream in self.streams:
            assert stream.surface
            stream.is_timed = self.header.timed and "timing" not in stream.missing
            if self.call:
                timeout = self.call.arguments.get("timeout") or _SHORTEST_DEFAULT_TIMEOUT
                stream.shortest_timeout = min(timeout, _SHORTEST_DEFAULT_TIMEOUT)
            if is_of_an_unknown_client:
                stream.subscription = stream.surface.as_application_asked(stream.subscription)
        self._follow_cursors()
        self.controls = self._set_apart("control")
        self.outsiders = self._set_apart("other-user", "anonymous")
        if not self.call:
            self._unkey_greetings()

    def _read(self, records: Iterable[Record]) -> list[Exchange]:
        exchanges: dict[int, Exchange] = {}
        for record in batched(records):
            kind = type(record)
            if len(exchanges) > _FEW_CONNECTIONS and kind in (Request, Response):
                record = self._shared_values.share(record)
            if kind is list:
                if exchange := exchanges.get(record[0].conn):
                    exchange.receive(record)
            elif kind is Request:
                exchanges[record.conn] = Exchange(record, self.profiles, self.pager)
            elif not hasattr(record, "conn"):
                self._note(record)
            elif (exchange := exchanges.get(record.conn)) is None:
                continue
            elif kind is Message:
                exchange.receive([record])
            elif kind is Response:
                exchange.respond(record)
            elif kind is End:
                exchange.finish(record)
            elif kind is Fired:
                exchange.note_fault(record)
            elif kind is Missing:
                exchange.note_missing(record)
        return list(exchanges.values())

    @cached_property
    def _shared_values(self) -> SharedValues:
        return SharedValues()

    def _note(self, record: Record) -> None:
        """Takes a record that belongs to no connection."""
        if isinstance(record, Seen):
            self.seen.append(record)
        elif isinstance(record, Header):
            self.header = record
        elif isinstance(record, Reader):
            self.readers[record.name] = record
        elif isinstance(record, Call):
            self.call = record
            # The rules for a call hold all its events at once, so paging would save nothing.
            self.pager.keeps_all = True
        elif isinstance(record, Paused):
            self.pauses.append(record)
        elif isinstance(record, Waited):
            self.waits.append(record)
        elif isinstance(record, RunStatus):
            self.statuses.setdefault(record.reader, []).append(record)
        elif isinstance(record, Settled):
            self.settled.add(record.reader)

    def _set_apart(self, *roles: str) -> list[Exchange]:
        """Takes the connections of these readers from the streams, since no event is owed them."""
        apart = [stream for stream in self.streams if self.role(stream) in roles]
        if apart:
            self.streams = [stream for stream in self.streams if self.role(stream) not in roles]
        return apart

    def _adopt_refusals(self) -> None:
        """A client need not say that it wants a stream, so a refused one is known by its URL."""
        surfaces = {
            (exchange.request.method, exchange.request.url): exchange.surface
            for exchange in self.exchanges
            if exchange.surface and exchange.surface.known_by_url
        }
        called = self.profiles.get(self.call.profile) if self.call else None
        only_call = called if called and called.surfaces[0].known_by_url else None
        for exchange in self.exchanges:
            if not exchange.surface and not exchange.accepted:
                exchange.surface = surfaces.get((exchange.request.method, exchange.request.url))
                if only_call and not exchange.surface:
                    exchange.surface = only_call.surfaces[0]

    def _unkey_greetings(self) -> None:
        """An id on a greeting or a ping is taken as inherited, which it means."""
        for source in self.sources:
            if not source.surface.shared and any(any(s.sent.keys) for s in source.streams):
                greetings = greetings_in(source.streams)
                for stream, indexes in zip(source.streams, greetings, strict=True):
                    for index in indexes:
                        stream.sent.keys[index] = NOTHING

    def _follow_cursors(self) -> None:
        """A resume that names no stream goes on with the one that gave out its cursor."""
        sources: dict[tuple[str, str | None], str] = {}
        for stream in self.streams:
            realm = stream.surface.cursor_realm(stream.request) if stream.surface else None
            if realm is not None:
                asked, sent = stream.subscription, stream.sent
                source = sources.get((realm, asked.cursor), asked.source)
                stream.subscription = replace(asked, source=source)
                given = [event.cursor for event in sent.events]
                given += [block.id for _, block in sent.bare]
                sources.update(((realm, cursor), source) for cursor in given if cursor)

    def was_cancelled(self, request: Request) -> bool:
        """Whether the client called the request off, so that no more of its answer is due."""
        return request.conn in self._cancelled

    @cached_property
    def _cancelled(self) -> set[int]:
        requests = [exchange.request for exchange in self.exchanges]
        surfaces = {stream.surface for stream in self.streams if stream.surface}
        return {conn for surface in surfaces for conn in surface.cancelled(requests)}

    def role(self, exchange: Exchange) -> str:
        reader = self.readers.get(exchange.reader)
        return reader.role if reader else ""

    def paused_between(self, start: float, end: float) -> float:
        """For how many of these seconds the harness or the client was not running."""
        paused = 0.0
        for pause in self.pauses:
            until = min(end, pause.t + pause.seconds)
            paused += max(0.0, until - max(start, pause.t))
            start = max(start, until)
        return paused

    def running_time(self, start: float, end: float) -> float:
        """The part of a span that may be counted against a peer."""
        return end - start - self.paused_between(start, end)

    def page_loaded(self, start: float, end: float) -> bool:
        """Whether a browser asked for a page meanwhile, whose script knows nothing of the last."""
        return bisect_right(self._page_loads, start) < bisect_right(self._page_loads, end)

    @cached_property
    def _page_loads(self) -> list[float]:
        return sorted(
            exchange.request.t for exchange in self.exchanges if asks_for_page(exchange.request)
        )

    @property
    def event_count(self) -> int:
        return sum(len(stream.sent.fingerprints) for stream in self.streams)

    def asked_since(self, moment: float, segment: str) -> Iterator[Exchange]:
        """The exchanges from this moment on whose path has the segment, such as a thread's id.

        There are none unless some answer under that segment was a plain body.
        """
        exchanges = self._by_segment.get(segment, [])
        first = bisect_left(exchanges, moment, key=_asked_at)
        return (exchanges[index] for index in range(first, len(exchanges)))

    @cached_property
    def _by_segment(self) -> dict[str, list[Exchange]]:
        answered = (exchange for exchange in self.exchanges if exchange.body)
        found: dict[str, list[Exchange]] = {
            segment: [] for exchange in answered for segment in _segments(exchange)
        }
        if not found:
            return found
        for exchange in sorted(self.exchanges, key=_asked_at):
            for segment in _segments(exchange) & found.keys():
                found[segment].append(exchange)
        return found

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

    __slots__ = ("name", "streams", "surface", "twin", "witness")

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
