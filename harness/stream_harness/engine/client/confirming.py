"""Has each new finding shown again, in real time, before it counts."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import NamedTuple

from stream_harness.model.trace import End, Record, Request, Seen, Waited
from stream_harness.model.verdict import Violation
from stream_harness.results.known import KnownFailure
from stream_harness.results.trials import Trial

# A case does not wait for another to confirm their finding, if it can do so this much sooner.
_SOONER_SECONDS = 2


class Claim(NamedTuple):
    """One case that shows this in real time speaks for all others that show it."""

    id: str
    level: str
    variant: str


def claim_of(violation: Violation, trial: Trial) -> Claim:
    return Claim(violation.id, violation.level or "error", trial.variant)


def claims_in(trial: Trial) -> set[Claim]:
    return {claim_of(violation, trial) for violation in trial.judgement.violations}


def time_asleep(records: Iterable[Record]) -> float:
    """For how long the client would have slept in real time."""
    return sum(record.seconds for record in records if type(record) is Waited)


def sleep_to_wait_out(records: Iterable[Record]) -> float:
    """The part of that time which a rerun cannot avoid.

    Sleeps beside an open request may be a background task's. Shortened, they bring the client's
    deadlines forward while the answer keeps to real time, and so can be the cause of an error.
    """
    asleep = 0.0
    asleep_before: dict[int, float] = {}
    for record in records:
        if type(record) is Waited:
            asleep += record.seconds
        elif type(record) is Request:
            asleep_before[record.conn] = asleep
        elif type(record) is End and record.by != "client":
            asleep_before.pop(record.conn, None)
        elif type(record) is Seen and record.what == "error":
            return min(asleep_before.values(), default=asleep)
    return asleep


class Confirmations:
    def __init__(self, known: Sequence[KnownFailure]) -> None:
        self._known = {entry.id: entry.variants for entry in known}
        self._confirmed: set[Claim] = set()
        self._refuted: set[Claim] = set()
        # How long the quickest rerun that is under way for each claim will sleep.
        self._pending: dict[Claim, float] = {}
        self._changed = asyncio.Event()

    def take_as_known(self, ids: Iterable[str]) -> None:
        self._known |= {id: [] for id in ids}

    @property
    def knows_any(self) -> bool:
        return bool(self._known)

    def is_known(self, claim: Claim) -> bool:
        variants = self._known.get(claim.id)
        return variants is not None and (not variants or claim.variant in variants)

    async def confirm(
        self, trial: Trial, claims: set[Claim], rerun: Callable[[], Awaitable[Trial]]
    ) -> Trial:
        """The trial itself if other cases confirm its claims, and else what `rerun` gives."""
        sleeps = time_asleep(trial.records)

        def is_left_to_us(claim: Claim) -> bool:
            pending = self._pending.get(claim)
            return claim in self._refuted or pending is None or pending > sleeps + _SOONER_SECONDS

        while (unconfirmed := claims - self._confirmed) and not any(
            map(is_left_to_us, unconfirmed)
        ):
            await self._changed.wait()
        if not unconfirmed:
            return trial
        self._pending |= {claim: sleeps for claim in unconfirmed if is_left_to_us(claim)}
        running = asyncio.ensure_future(rerun())
        running.add_done_callback(lambda task: self._announce())
        try:
            while not running.done():
                await self._changed.wait()
                if claims <= self._confirmed and not running.done():
                    return trial
            again = running.result()
            self._confirmed |= claims_in(again)
            self._refuted |= unconfirmed - self._confirmed
            return again
        finally:
            running.cancel()
            self._announce()

    def _announce(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()
