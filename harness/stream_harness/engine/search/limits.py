"""Finds the amounts at which a client breaks: of cuts, of unread or replayed events, of bytes."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from math import ceil

from msgspec.structs import replace

from stream_harness.engine.client.confirming import Claim
from stream_harness.engine.client.processes import ClientProcess
from stream_harness.engine.client.scheduler import RETRY_RULES, Scheduler
from stream_harness.engine.client.watchdog import has_ended, was_cut_short
from stream_harness.engine.reproduce import command_for
from stream_harness.engine.search.dimensions import MIB, Dimension, Ramp
from stream_harness.engine.search.narrowing import next_amount
from stream_harness.engine.search.probing import MOST_CPU_SECONDS, Measurement, Prober
from stream_harness.engine.search.shrinking import cause_of
from stream_harness.model.trace import Data, Message
from stream_harness.model.verdict import Harm, Held, Level, Unsure, Violation
from stream_harness.results.tally import Tally
from stream_harness.results.trials import Trial
from stream_harness.rules.client.conduct import LEFT_OPEN
from stream_harness.rules.client.waits import BLURRED
from stream_harness.rules.wording import plural

RULE = "capacity"
_PROCESSES = 6
_RAMPS_WORTH_A_PROCESS = 8
_LARGEST_TRACE_BYTES = MIB
# Four times as much takes four times as long if the work is linear, and sixteen if quadratic.
_STEP = 4
_QUADRATIC_GROWTH = 8
# Less than this harms nobody, however it grows.
_SLOW_CPU_SECONDS = 1.0
_HARMS = {
    "hang": "hangs",
    "loop": "reconnects without end",
    "crash": "crashes",
    "raised": "raises",
    "dedup": "shows events twice",
    "loss": "loses or garbles events",
}
_COSTS: dict[str, Harm] = {
    "hang": "hang",
    "loop": "hang",
    "crash": "needless error",
    "raised": "needless error",
    "dedup": "wrong content",
    "loss": "silent loss",
}


@dataclass
class _Failure:
    reading: Measurement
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
        return "loss" if has_ended(self.reading.records) else "raised"


class _Climb:
    """Tries amounts of one ramp, and compares each with the least."""

    def __init__(self, prober: Prober, ramp: Ramp, least: Measurement) -> None:
        self.prober, self.ramp, self.least = prober, ramp, least
        self.held = least.amount
        self.failure: _Failure | None = None
        self._usual = set(map(cause_of, least.judgement.violations))

    async def attempt(self, amount: int, hurried: bool = True) -> Measurement:
        reading = await self.prober.read(self.ramp, amount, self.least.rounds, hurried)
        failures = [*_of_endless_retries(reading), *_of_delivery(reading)]
        new = (found for found in failures if cause_of(found) not in self._usual)
        if violation := next(new, None):
            self.failure = _Failure(reading, violation)
        elif _is_conclusive(reading):
            self.held = max(self.held, amount)
            if self.failure and self.failure.reading.amount <= amount:
                self.failure = None
        return reading

    async def narrow(self, hints: Sequence[int]) -> None:
        """`hints` are the amounts that held and failed at the limits of other calls."""
        for amount in hints:
            if self.failure and self.held < amount < self.failure.reading.amount:
                await self.attempt(amount)
        while self.failure:
            held, failed = self.held, self.failure.reading.amount
            precision = self.ramp.dimension.precision(held)
            if failed - held <= precision:
                return
            await self.attempt(next_amount(held, failed, precision))
            if (self.held, self.failure.reading.amount) == (held, failed):
                return


class LimitSearch:
    def __init__(self, scheduler: Scheduler, tally: Tally) -> None:
        self._scheduler, self._runner, self._tally = scheduler, scheduler.runner, tally
        # The amounts that held and failed, for each limit that was found.
        self._thresholds: dict[Dimension, set[tuple[int, int]]] = defaultdict(set)
        # The calls that held, by the amount up to which they did.
        self._held: dict[tuple[str, str], list[str]] = defaultdict(list)
        self._untried: dict[str, list[str]] = defaultdict(list)

    async def run(self, ramps: Sequence[Ramp]) -> None:
        # Those that hold wait the longest, and all the more if they find a limit.
        waiting = iter(sorted(ramps, key=lambda ramp: not ramp.dimension.holds))
        async with asyncio.TaskGroup() as group:
            for _ in range(min(_PROCESSES, ceil(len(ramps) / _RAMPS_WORTH_A_PROCESS))):
                group.create_task(self._work(waiting, ClientProcess(self._runner.driver, 1)))
        for (_, amount), names in sorted(self._held.items()):
            self._tally.held.append(f"Up to {amount}: {_some_of(names)}")
        for reason, names in sorted(self._untried.items()):
            self._tally.not_covered.append(f"a limit of {_some_of(names)}: {reason}")

    async def _work(self, waiting: Iterator[Ramp], process: ClientProcess) -> None:
        prober = Prober(self._runner, process)
        try:
            for ramp in waiting:
                await self._try(prober, ramp)
        finally:
            await process.close()

    async def _try(self, prober: Prober, ramp: Ramp) -> None:
        dimension = ramp.dimension
        if not ramp.can_grow:
            self._skip(ramp, "its stream has no event that can be copied or enlarged")
            return
        least = await prober.read(ramp, dimension.least)
        if reason := _why_unfit(ramp, least):
            self._skip(ramp, reason)
            return
        climb = _Climb(prober, ramp, least)
        last = await self._climb(climb)
        if climb.failure and await self._is_confirmed(climb):
            self._report_failure(ramp, climb.held, climb.failure)
        elif climb.held > least.amount:
            amount = dimension.tell(climb.held)
            if dimension.holds and not self._runner.driver.hello.holds:
                amount = f"{climb.held:,} events, which this driver cannot leave unread"
            late = ", subscribing late" if ramp.late else ""
            self._held[dimension.name, amount + late].append(ramp.api_call.name)
            self._add(ramp, [])
        elif was_cut_short(last.records):
            self._skip(ramp, f"{dimension.tell(last.amount)} took over {MOST_CPU_SECONDS} s of CPU")
        else:
            doubt = next(iter(last.judgement.unsure), Unsure("not every fault fired"))
            self._skip(ramp, doubt.reason)

    async def _climb(self, climb: _Climb) -> Measurement:
        """Goes to the bound, or as far as a failure or quadratic time."""
        ramp = climb.ramp
        # Calls often share a limit, and a failure at the bound is costly to judge.
        known = (failed for _, failed in self._thresholds[ramp.dimension])
        for amount in sorted({amount for amount in known if amount < ramp.bound}):
            reading = await climb.attempt(amount)
            if climb.failure:
                return reading
        if not (ramp.dimension.slow_symptom and ramp.in_full):
            return await climb.attempt(ramp.bound)
        reading = await climb.attempt(ramp.bound // _STEP**2)
        for amount in (ramp.bound // _STEP, ramp.bound):
            if climb.failure or not _is_conclusive(reading):
                break
            smaller, reading = reading, await climb.attempt(amount)
            if _is_conclusive(reading) and _is_quadratic(climb.least, smaller, reading):
                self._report_quadratic(ramp, smaller, reading)
                break
        return reading

    def _report_quadratic(self, ramp: Ramp, *readings: Measurement) -> None:
        dimension = ramp.dimension
        message = f"The client's CPU time grows with the square of {dimension.measure}."
        violation = self._violation(ramp, dimension.slow_symptom, message, "warning")
        violation.expected = f"about {_STEP} times as long for {_STEP} times as much"
        violation.seen = ", ".join(
            f"{reading.cpu_seconds:.2f} s for {dimension.tell(reading.amount)}"
            for reading in readings
        )
        self._add(ramp, [violation])

    async def _is_confirmed(self, climb: _Climb) -> bool:
        """Narrows the failure down, and has it shown again. A hang must show in real time."""
        assert climb.failure
        ramp, first = climb.ramp, climb.failure
        thresholds = self._thresholds[ramp.dimension]
        await climb.narrow(sorted(chain(*thresholds)))
        found = self._violation(ramp, ramp.dimension.name, "", first.violation.level)
        claim = Claim(found.id, found.level or "error", ramp.api_call.offer.variant)
        narrowed = climb.failure
        is_known = self._scheduler.confirmations.is_known(claim)
        # Another call has shown this very limit in real time.
        is_known |= (climb.held, narrowed.reading.amount) in thresholds
        hurried = first.harm != "hang" or is_known
        if narrowed is first or not hurried:
            await climb.attempt(narrowed.reading.amount, hurried)
        if not climb.failure and narrowed is not first:
            # The threshold moves from run to run. The first amount is well past it.
            await climb.attempt(first.reading.amount, hurried)
        if climb.failure:
            thresholds.add((climb.held, climb.failure.reading.amount))
        return climb.failure is not None

    def _report_failure(self, ramp: Ramp, held: int, failure: _Failure) -> None:
        dimension, reading, shown = ramp.dimension, failure.reading, failure.violation
        message = (
            f"The client {_HARMS[failure.harm]} with {dimension.tell(reading.amount)}. "
            f"It copes with {dimension.tell(held)}."
        )
        violation = self._violation(ramp, dimension.name, message, shown.level)
        violation.seen, violation.conn = shown.seen or shown.message, shown.conn
        violation.harm = _COSTS[failure.harm]
        self._add(ramp, [violation], reading)

    def _violation(self, ramp: Ramp, symptom: str, message: str, level: Level | None) -> Violation:
        return Violation(
            rule=RULE,
            symptom=f"{symptom}@delay" if ramp.late else symptom,
            message=message,
            blame="client",
            profile=ramp.api_call.profile,
            surface=ramp.api_call.api,
            level=level,
        )

    def _add(
        self, ramp: Ramp, violations: list[Violation], reading: Measurement | None = None
    ) -> None:
        held = Held(RULE, ramp.api_call.profile)
        judgement = self._runner.judge.weigh([held, *violations])
        trial = Trial(ramp.name, judgement, variant=ramp.api_call.offer.variant)
        trial.reproduce = command_for(self._runner.target.settings, "run", "-k", ramp.name)
        if reading:
            trial.faults = ramp.dimension.faults(ramp.api_call, reading.amount)
            if _bytes_in(reading) <= _LARGEST_TRACE_BYTES:
                trial.records = reading.records
        self._tally.add(trial)

    def _skip(self, ramp: Ramp, reason: str) -> None:
        self._untried[reason].append(ramp.api_call.name)
        if ramp.name not in self._tally.cases:
            self._tally.skip(ramp.name, f"not covered: {reason}")


def _of_delivery(reading: Measurement) -> list[Violation]:
    """The findings that say that the application did not get its stream."""
    return [
        violation
        for violation in reading.judgement.violations
        if violation.blame == "client" and violation.rule not in RETRY_RULES
        if violation.level == "error" or violation.rule == "dedup"
        if not violation.symptom.startswith(("held-back", LEFT_OPEN))
    ]


def _of_endless_retries(reading: Measurement) -> list[Violation]:
    """Whatever its budget of retries, a client that gets no further has not coped."""
    return [
        replace(violation, level="error")
        for violation in reading.judgement.violations
        if violation.rule == "retry-limit" and not has_ended(reading.records)
    ]


def _is_conclusive(reading: Measurement) -> bool:
    # How long the client waits has no bearing on its limits.
    unsure = reading.judgement.unsure
    doubts = (doubt for doubt in unsure if not doubt.rule and doubt.reason != BLURRED)
    return has_ended(reading.records) and reading.all_fired and not any(doubts)


def _why_unfit(ramp: Ramp, least: Measurement) -> str:
    if _of_delivery(least):
        return f"it fails even with {ramp.dimension.tell(least.amount)}"
    return (
        ""
        if _is_conclusive(least)
        else "the embedded server cannot make such a stream for this call"
    )


def _is_quadratic(least: Measurement, smaller: Measurement, larger: Measurement) -> bool:
    if least.cpu_seconds is None or smaller.cpu_seconds is None or larger.cpu_seconds is None:
        return False
    # The least size may have paid for loading code, so it is trusted only so far.
    for_any_call = min(least.cpu_seconds, smaller.cpu_seconds / 2)
    short, long = smaller.cpu_seconds - for_any_call, larger.cpu_seconds - for_any_call
    return long >= max(_SLOW_CPU_SECONDS, short * _QUADRATIC_GROWTH)


def _bytes_in(reading: Measurement) -> int:
    pieces = (record for record in reading.records if isinstance(record, Data | Message))
    return sum(len(piece.binary or piece.text) for piece in pieces)


def _some_of(names: list[str]) -> str:
    unique = sorted(set(names))
    return unique[0] if len(unique) == 1 else plural(len(unique), "call")
