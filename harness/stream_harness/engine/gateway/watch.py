"""Watches both sides of one request as they go, and decides when to leave or to stop waiting."""

import asyncio
from collections.abc import Callable
from math import inf
from time import monotonic, time

from stream_harness.engine.client.client_clock import ClientClock
from stream_harness.model.trace import Data, End, Fired, Record, Request, Response
from stream_harness.rules.client.retries import FLOOD_ATTEMPTS
from stream_harness.rules.gateway.conduct import TIME_TO_RELEASE
from stream_harness.rules.gateway.honesty import TIME_TO_RETRY, TIME_TO_TELL
from stream_harness.wire.retry_after import retry_after

# How long a provider stays silent before the gateway's timeout is taken to be longer.
_STALL, _SLOW_STALL = 8.0, 390.0
# A gateway may queue a request before it asks the provider.
_TIME_TO_ASK = 20.0
_TIME_FOR_RETRIES = 20.0
# No stream that we play lasts so long, besides the waits that its case asks for.
_DEADLINE = 120.0
_MOST_BYTES = 64 << 20
_POLL = 0.25


class GatewayWatch:
    """All its times are on the gateway's clock, which stops while it or we are not running."""

    def __init__(self, clock: ClientClock, reader: str, slow: bool) -> None:
        self._clock, self._reader = clock, reader
        self._stall = _SLOW_STALL if slow else _STALL
        self._began = self._provider_acted = clock.now
        self._first_failure = inf
        self._public: int | None = None
        self._attempts: set[int] = set()
        self._open: set[int] = set()
        # How long the provider's present silence, or the wait that it asked for, is meant to last.
        self._excused = 0.0
        self._bytes_out = 0
        self._has_events = self._was_answered = self._is_stalled_at_first = False

    def note(self, record: Record) -> None:
        """Takes the records of this request's connections, on either side."""
        if isinstance(record, Request) and record.reader == self._reader:
            self._public = record.conn
        elif getattr(record, "conn", None) == self._public:
            if isinstance(record, Data):
                self._bytes_out += len(record.text or record.binary)
                # A comment only keeps the connection alive.
                self._has_events |= record.data.lstrip()[:1] not in (b"", b":")
        else:
            self._note_provider(record)

    def _note_provider(self, record: Record) -> None:
        if isinstance(record, Request):
            self._attempts.add(record.conn)
            self._open.add(record.conn)
            self._excused = 0
        elif isinstance(record, End):
            self._open.discard(record.conn)
            self._first_failure = min(self._first_failure, self._clock.now)
        elif isinstance(record, Fired):
            self._excused = max(self._excused, record.seconds or 0)
            self._is_stalled_at_first |= "stalls" in record.effects and not self._was_answered
        elif isinstance(record, Response):
            self._was_answered = True
            self._excused = max(self._excused, retry_after(record.headers, time()) or 0)
        elif isinstance(record, Data) and record.side == "sent":
            return
        self._provider_acted = self._clock.now

    @property
    def was_asked(self) -> bool:
        return bool(self._attempts)

    def _is_overdue(self) -> bool:
        now = self._clock.now
        if len(self._attempts) > FLOOD_ATTEMPTS or self._bytes_out > _MOST_BYTES:
            return True
        is_retrying = len(self._attempts) > 1
        if not self._attempts:
            patience = _TIME_TO_ASK
        elif self._open:
            patience = self._stall
        elif is_retrying and now - self._first_failure > _TIME_FOR_RETRIES + self._excused:
            return True
        else:
            patience = TIME_TO_TELL if self._has_events else TIME_TO_RETRY
        longest = _DEADLINE + self._stall + self._excused
        return now - self._provider_acted > patience + self._excused or now - self._began > longest

    async def until_over(self, reading: asyncio.Task[None]) -> None:
        while not reading.done() and not self._is_overdue():
            await asyncio.wait([reading], timeout=_POLL)

    async def leave(self, reading: asyncio.Task[None], after: float) -> None:
        """Leaves so long after the provider was asked, and waits for the gateway to let go."""
        await self._until(lambda: self.was_asked or reading.done(), _TIME_TO_ASK)
        soonest = monotonic() + after

        def has_begun() -> bool:
            # The provider's pace and the gateway's own timeouts keep to wall time.
            return monotonic() >= soonest and (self._has_events or self._is_stalled_at_first)

        await self._until(lambda: reading.done() or has_begun(), after)
        if reading.cancel() and self.was_asked:
            await self._until(lambda: not self._open, TIME_TO_RELEASE)

    async def _until(self, condition: Callable[[], bool], seconds: float) -> None:
        deadline = self._clock.now + seconds
        while not condition() and self._clock.now < deadline:
            await self._clock.next_tick()
