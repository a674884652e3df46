"""One request and what came back."""

from array import array
from collections.abc import Mapping
from operator import sub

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
from stream_harness.protocols.base import Subscription
from stream_harness.protocols.registry import Profiles
from stream_harness.rules.paged import Pager
from stream_harness.rules.reading import NO_ITEMS, Reading, appended
from stream_harness.wire.formats import SSE_FORMAT, EventFormat, format_of
from stream_harness.wire.sse import Block

_NOTHING_MISSING: Mapping[str, Missing] = {}


class Exchange:
    """With a `surface`, it is a stream."""

    __slots__ = (
        "_identified", "_oversized", "_profiles", "_subscription", "arrivals", "body", "commands",
        "delivered", "end", "fired", "is_timed", "missing", "request", "response", "sent",
        "settled", "shortest_timeout", "surface",
    )  # fmt: skip

    def __init__(self, request: Request, profiles: Profiles, pager: Pager) -> None:
        self.request = request
        self.response: Response | None = None
        self.end: End | None = None
        self.fired: list[Fired] = NO_ITEMS
        self.missing = _NOTHING_MISSING
        self.commands: list[str] = NO_ITEMS
        # Kept only where it is not parsed into events.
        self.body: bytes | bytearray = b""
        self.arrivals = array("d")
        self.sent = self.delivered = Reading(pager)
        self.surface = profiles.surface_for(request)
        self.settled = False
        # Whether its times are those at which things happened. Some captures have none.
        self.is_timed = True
        # Its client sits out any silence that is shorter. Of an unknown client, that is none.
        self.shortest_timeout = 0.0
        self._profiles = profiles
        self._subscription: Subscription | None = None
        self._identified = False
        self._oversized = False

    @property
    def reader(self) -> str:
        return self.request.reader

    @property
    def status(self) -> int:
        """0 if no response came, or its status was not captured."""
        return self.response.status if self.response else 0

    @property
    def format(self) -> EventFormat:
        return self.sent.format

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
            self.sent.format = self.delivered.format = self.surface.format

    def note_fault(self, fired: Fired) -> None:
        self.fired = appended(self.fired, fired)

    def note_missing(self, missing: Missing) -> None:
        self.missing = {**self.missing, missing.what: missing}

    def receive(self, records: list[Data] | list[Message]) -> None:
        """Takes records of one kind and one side."""
        side = records[0].side
        if side == "client":
            for record in records:
                self.commands = appended(self.commands, record.text)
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
        elif self.surface and (end.how == "eof" or end.is_unknown):
            for reading in (self.sent, self.delivered):
                if last := reading.finish():
                    if not self._identified:
                        self._identify(last)
                    reading.add(last, [end.t], self.surface)
        # A copy has no spare room.
        self.arrivals = self.arrivals[:]
        self.sent.close()
        if self.delivered is not self.sent:
            self.delivered.close()
