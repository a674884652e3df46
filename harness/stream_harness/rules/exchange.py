"""One request, what came back, and the events that were in it."""

from array import array
from bisect import bisect_left
from copy import copy, deepcopy
from itertools import accumulate
from operator import sub
from typing import Any, TypeVar

from msgspec.structs import replace

from stream_harness.model.effects import Effect
from stream_harness.model.errors import LimitError
from stream_harness.model.limits import MAX_EVENT_BYTES
from stream_harness.model.trace import (
    Data,
    End,
    Fired,
    Message,
    Missing,
    Request,
    Response,
)
from stream_harness.protocols.base import Event, Subscription, Surface
from stream_harness.protocols.registry import Profiles
from stream_harness.rules.paged import PagedEvents, Pager
from stream_harness.wire.formats import SSE_FORMAT, EventFormat, EventParser, format_of
from stream_harness.wire.sse import Block

_Item = TypeVar("_Item")

# A trace may hold 100,000 connections, most of whose containers stay empty. So they share
# these, which are never changed.
_NO_ITEMS: list[Any] = []
_NO_ENTRIES: dict[str, Any] = {}
_NO_HASHES = array("q")


def _with(items: list[_Item], item: _Item) -> list[_Item]:
    """Appends the item, and gives the list to keep."""
    items = items or []
    items.append(item)
    return items


class Reading:
    """The events of one connection, as the server sent them or as the client got them."""

    __slots__ = (
        "_parser", "bare", "bare_retries", "events", "exchange", "falls", "fingerprints", "flawed",
        "keys", "last_order", "refusals", "retry", "unused_ids",
    )  # fmt: skip

    def __init__(self, exchange: "Exchange", pager: Pager) -> None:
        self.exchange = exchange
        self._parser: EventParser | None = None
        self.events = PagedEvents(pager)
        # Hashes of each event's identity and content, and of its key alone (0 for none).
        self.fingerprints = array("q")
        self.keys = array("q")
        # The indexes where the ordering key fails to rise, and of events with a flawed envelope.
        self.falls: list[int] = _NO_ITEMS
        self.flawed: dict[str, int] = _NO_ENTRIES
        self.last_order: int | None = None
        # Complete blocks that are no event but set a name or an id, after so many events.
        self.bare: list[tuple[int, Block]] = _NO_ITEMS
        # How many blocks set nothing but `retry`.
        self.bare_retries = 0
        self.refusals: list[str] = _NO_ITEMS
        # The last `retry:`, in milliseconds.
        self.retry: int | None = None
        # Hashes of the SSE ids, where the profile has no use for them and so gives no keys.
        self.unused_ids = _NO_HASHES

    @property
    def parser(self) -> EventParser:
        return self._parser or self.exchange.format.parser()

    def fork(self) -> "Reading":
        other = copy(self)
        other._parser, other.events = deepcopy(self._parser), self.events.copy()
        for name in ("fingerprints", "keys", "unused_ids", "falls", "flawed", "bare", "refusals"):
            setattr(other, name, copy(getattr(self, name)))
        return other

    def parse(self, chunks: list[bytes], times: list[float]) -> tuple[list[Block], list[float]]:
        """The blocks that the chunks complete, and the time of the chunk that completes each."""
        data = b"".join(chunks)
        self._parser = self.parser
        try:
            blocks = self._parser.feed(data)
        except LimitError:
            self._parser = None
            raise
        if len(chunks) == 1 or not blocks:
            return blocks, times[:1] * len(blocks)
        raws = [block.raw for block in blocks]
        if raws == chunks:
            return blocks, times
        start = len(data) - len(self.parser.pending) - sum(map(len, raws))
        edges, ends = list(accumulate(map(len, chunks))), accumulate(map(len, raws))
        # A block is complete at the CR of its last CRLF.
        places = (start + end - raw.endswith(b"\r\n") for raw, end in zip(raws, ends, strict=True))
        return blocks, [times[bisect_left(edges, place)] for place in places]

    def add(self, blocks: list[Block], times: list[float], surface: Surface) -> None:
        decode, last_order, fresh = surface.decode, self.last_order, []
        index, keeps_ids = len(self.fingerprints), not surface.resumable
        if keeps_ids:
            self.unused_ids = self.unused_ids or array("q")
        for block, t in zip(blocks, times, strict=True):
            if block.retry is not None:
                self.retry = block.retry
            event = decode(block)
            if event is None:
                if refusal := surface.refusal(block):
                    self.refusals = _with(self.refusals, refusal)
                elif block.name or block.id is not None:
                    self.bare = _with(self.bare, (index, block))
                elif block.retry is not None:
                    self.bare_retries += 1
                continue
            event.t = t
            if event.flaw:
                self._note_flaw(event.flaw, index)
            if block.has_stray_cr:
                self._note_flaw("stray-cr", index)
            if keeps_ids:
                self.unused_ids.append(hash(block.id or ""))
            if (order := event.order) is not None:
                if last_order is not None and order <= last_order:
                    self.falls = _with(self.falls, index)
                last_order = order
            fresh.append(event)
            index += 1
        self.last_order = last_order
        self.extend(fresh)

    def _note_flaw(self, flaw: str, index: int) -> None:
        if flaw not in self.flawed:
            self.flawed = self.flawed | {flaw: index}

    def close(self) -> None:
        """Lets go of what only an open connection needs."""
        self.events.seal()
        if self._parser and not self._parser.pending:
            self._parser = None

    def extend(self, fresh: list[Event]) -> None:
        self.fingerprints.fromlist([hash((e.key, e.kind, e.scope, e.content)) for e in fresh])
        self.keys.fromlist([hash(e.key or "") for e in fresh])
        self.events.extend(fresh)


class Exchange:
    """One request and what came back. With a `surface`, it is a stream."""

    __slots__ = (
        "_identified", "_oversized", "_profiles", "_subscription", "arrivals", "body", "commands",
        "delivered", "end", "fired", "format", "is_timed", "missing", "request", "response", "sent",
        "settled", "surface",
    )  # fmt: skip

    def __init__(self, request: Request, profiles: Profiles, pager: Pager) -> None:
        self.request = request
        self.response: Response | None = None
        self.end: End | None = None
        self.fired: list[Fired] = _NO_ITEMS
        self.missing: dict[str, Missing] = _NO_ENTRIES
        self.commands: list[str] = _NO_ITEMS
        # Kept only where it is not parsed into events.
        self.body: bytes | bytearray = b""
        self.arrivals = array("d")
        self.sent = self.delivered = Reading(self, pager)
        self.surface = profiles.surface_for(request)
        self.format: EventFormat = SSE_FORMAT
        self.settled = False
        # Whether its times are those at which things happened. Some captures have none.
        self.is_timed = True
        self._profiles = profiles
        self._subscription: Subscription | None = None
        self._identified = False
        self._oversized = False

    @property
    def reader(self) -> str:
        return self.request.reader

    @property
    def effects(self) -> set[Effect]:
        """What our faults did to it."""
        return {effect for fired in self.fired for effect in fired.effects}

    @property
    def accepted(self) -> bool:
        """Whether the server itself agreed to stream. A bare body has no status to deny it."""
        response = self.response
        return response is not None and response.status in (0, 101, 200) and not response.injected

    @property
    def ended_cleanly(self) -> bool:
        """Whether the server completed its response."""
        return self.end is not None and (self.end.by, self.end.how) == ("server", "eof")

    @property
    def knows_request(self) -> bool:
        """Whether the trace shows the cursor and the filter that the client asked for."""
        carried_in_body = bool(self.surface and self.surface.cursor_kind == "order")
        return bool(self.request.method) and not (carried_in_body and self.request.body is None)

    @property
    def longest_silence(self) -> float:
        times = array("d", [self.response.t if self.response else self.request.t]) + self.arrivals
        times.append(self.end.t if self.end else times[-1])
        return max(map(sub, times[1:], times), default=0.0)

    @property
    def subscription(self) -> Subscription:
        if self._subscription is None:
            assert self.surface
            asked = self.surface.subscription(self.request, self.response, self.commands)
            for event in self.sent.events[:1]:
                asked = self.surface.named(asked, event)
            self._subscription = replace(asked, count=max(1, asked.count - len(self.sent.refusals)))
        return self._subscription

    @subscription.setter
    def subscription(self, asked: Subscription) -> None:
        self._subscription = asked

    @property
    def is_resume(self) -> bool:
        assert self.surface
        return self.subscription.cursor not in (None, self.surface.start_cursor)

    @property
    def upstream_cursor(self) -> str | None:
        """The cursor that the server was given, which a fault can take away."""
        assert self.surface
        if "takes-cursor" in self.effects:
            return self.surface.start_cursor
        return self.subscription.cursor

    def respond(self, response: Response) -> None:
        self.response = response
        # A route can put a stream's headers on its answer to a preflight too.
        probe = self.request.method in ("HEAD", "OPTIONS")
        self.surface = None if probe else self._profiles.surface_for(self.request, response)
        if self.surface and format_of(response.headers.get("content-type", "")) is not SSE_FORMAT:
            self.format = self.surface.format

    def note_fault(self, fired: Fired) -> None:
        self.fired = _with(self.fired, fired)

    def note_missing(self, missing: Missing) -> None:
        self.missing = self.missing | {missing.what: missing}

    def receive(self, records: list[Data] | list[Message]) -> None:
        """Takes records of one kind and one side."""
        side = records[0].side
        if side == "client":
            for record in records:
                self.commands = _with(self.commands, record.text)
            return
        chunks = [record.binary or record.text.encode() for record in records]
        times = [record.t for record in records]
        if side != "sent":
            self.arrivals.fromlist(times)
        if side != "both" and self.sent is self.delivered:
            self.delivered = self.sent.fork()
        if not self.surface or not self.accepted or self.surface.transport == "json":
            if side != "sent" and len(self.body) < MAX_EVENT_BYTES:
                self.body = self.body or bytearray()
                self.body += b"".join(chunks)
            return
        readings = [self.sent] if side != "delivered" else []
        if side != "sent" and self.delivered not in readings:
            readings.append(self.delivered)
        for reading in readings:
            if isinstance(records[0], Message):
                blocks, when = [Block(data, data) for data in chunks], times
            else:
                blocks, when = self._parse(reading, chunks, times)
            if not self._identified:
                self._identify(blocks)
            reading.add(blocks, when, self.surface)

    def _parse(
        self, reading: Reading, chunks: list[bytes], times: list[float]
    ) -> tuple[list[Block], list[float]]:
        """An event that is too large spoils the rest of its own connection, and no other."""
        if not self._oversized:
            try:
                return reading.parse(chunks, times)
            except LimitError as error:
                self._oversized = True
                self.note_missing(Missing(self.request.conn, "tail", str(error)))
        return [], []

    def _identify(self, blocks: list[Block]) -> None:
        if first := next((block for block in blocks if block.data), None):
            self._identified = True
            # What is no stream of any kind, such as a sign-in page, stays with its request's.
            found = self._profiles.surface_for(self.request, self.response, first)
            self.surface = found or self.surface

    def finish(self, end: End) -> None:
        self.end = end
        if self.surface and self.surface.transport == "json" and self.accepted:
            body = bytes(self.body)
            self.delivered.add([Block(body, body)], [end.t], self.surface)
        # A saved body does not say how it ended.
        elif self.surface and (end.how == "eof" or (end.by, end.how) == ("unknown", "open")):
            for reading in (self.sent, self.delivered):
                if last := reading.parser.finish():
                    if not self._identified:
                        self._identify(last)
                    reading.add(last, [end.t], self.surface)
        self.sent.close()
        self.delivered.close()
