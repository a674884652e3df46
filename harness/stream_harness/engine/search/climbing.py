"""Tries amounts of one ramp, and keeps the largest that held and the smallest that failed."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from stream_harness.engine.client.scheduler import RETRY_RULES
from stream_harness.engine.client.watchdog import has_ended
from stream_harness.engine.search.dimensions import Ramp
from stream_harness.engine.search.narrowing import next_amount
from stream_harness.engine.search.probing import Measurement, Prober
from stream_harness.engine.search.shrinking import cause_of
from stream_harness.model.verdict import Violation
from stream_harness.rules.client.conduct import LEFT_OPEN
from stream_harness.rules.client.waits import BLURRED


@dataclass
class Failure:
    measurement: Measurement
    violation: Violation

    @property
    def harm(self) -> str:
        symptom = self.violation.symptom
        if self.violation.rule == "retry-limit":
            return "loop"
        if self.violation.rule == "dedup" or symptom == "cursor-behind":
            return "dedup"
        if symptom.startswith(("hang", "crash")):
            return "crash" if symptom == "crash" else "hang"
        return "loss" if has_ended(self.measurement.records) else "raised"


class Climb:
    """What the client does wrong even with the `least` amount is no limit."""

    def __init__(self, prober: Prober, ramp: Ramp, least: Measurement) -> None:
        self.prober, self.ramp, self.least = prober, ramp, least
        self.held = least.amount
        self.failure: Failure | None = None
        self._usual = set(map(cause_of, least.judgement.violations))

    async def attempt(self, amount: int, hurried: bool = True) -> Measurement:
        measurement = await self.prober.measure(self.ramp, amount, self.least.rounds, hurried)
        failures = [*_endless_retries(measurement), *delivery_failures(measurement)]
        new = (found for found in failures if cause_of(found) not in self._usual)
        if violation := next(new, None):
            self.failure = Failure(measurement, violation)
        elif is_conclusive(measurement):
            self.held = max(self.held, amount)
            if self.failure and self.failure.measurement.amount <= amount:
                self.failure = None
        return measurement

    async def narrow(self, hints: Sequence[int]) -> None:
        """`hints` are the amounts that held and failed at the limits of other calls."""
        for amount in hints:
            if self.failure and self.held < amount < self.failure.measurement.amount:
                await self.attempt(amount)
        while self.failure:
            held, failed = self.held, self.failure.measurement.amount
            precision = self.ramp.dimension.precision(held)
            if failed - held <= precision:
                return
            await self.attempt(next_amount(held, failed, precision))
            if (self.held, self.failure.measurement.amount) == (held, failed):
                return


def delivery_failures(measurement: Measurement) -> list[Violation]:
    """The findings that say that the application did not get its stream."""
    return [
        violation
        for violation in measurement.judgement.violations
        if violation.blame == "client" and violation.rule not in RETRY_RULES
        if violation.level == "error" or violation.rule == "dedup"
        if not violation.symptom.startswith(("held-back", LEFT_OPEN))
    ]


def _endless_retries(measurement: Measurement) -> list[Violation]:
    """Whatever its budget of retries, a client that gets no further has not coped."""
    return [
        replace(violation, level="error")
        for violation in measurement.judgement.violations
        if violation.rule == "retry-limit" and not has_ended(measurement.records)
    ]


def is_conclusive(measurement: Measurement) -> bool:
    # How long the client waits has no bearing on its limits.
    unsure = measurement.judgement.unsure
    doubts = (doubt for doubt in unsure if not doubt.rule and doubt.reason != BLURRED)
    return has_ended(measurement.records) and measurement.all_fired and not any(doubts)
