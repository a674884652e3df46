"""Finds the amounts at which a client breaks: of cuts, of unread or replayed events, of bytes."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from math import ceil

from stream_harness.engine.client.confirming import Claim, time_asleep
from stream_harness.engine.client.processes import ClientProcess
from stream_harness.engine.client.scheduler import Scheduler
from stream_harness.engine.client.watchdog import DEADLINE, was_cut_short
from stream_harness.engine.reproduce import command_for
from stream_harness.engine.search.climbing import Climb, Failure, delivery_failures, is_conclusive
from stream_harness.engine.search.dimensions import MIB, Dimension, Ramp
from stream_harness.engine.search.probing import MOST_CPU_SECONDS, Measurement, Prober
from stream_harness.model.trace import Data, Message
from stream_harness.model.verdict import Harm, Held, Level, Unsure, Violation
from stream_harness.results.tally import Tally
from stream_harness.results.trials import Trial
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
        least = await prober.measure(ramp, dimension.least)
        if reason := _why_unfit(ramp, least):
            self._skip(ramp, reason)
            return
        climb = Climb(prober, ramp, least)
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

    async def _climb(self, climb: Climb) -> Measurement:
        """Goes to the bound, or as far as a failure or quadratic time."""
        ramp = climb.ramp
        # Calls often share a limit, and a failure at the bound is costly to judge.
        known = (failed for _, failed in self._thresholds[ramp.dimension])
        for amount in sorted({amount for amount in known if amount < ramp.bound}):
            measurement = await climb.attempt(amount)
            if climb.failure:
                return measurement
        if not (ramp.dimension.slow_symptom and ramp.in_full):
            return await climb.attempt(ramp.bound)
        measurement = await climb.attempt(ramp.bound // _STEP**2)
        for amount in (ramp.bound // _STEP, ramp.bound):
            if climb.failure or not is_conclusive(measurement):
                break
            smaller, measurement = measurement, await climb.attempt(amount)
            if is_conclusive(measurement) and _is_quadratic(climb.least, smaller, measurement):
                self._report_quadratic(ramp, smaller, measurement)
                break
        return measurement

    def _report_quadratic(self, ramp: Ramp, *measurements: Measurement) -> None:
        dimension = ramp.dimension
        message = f"The client's CPU time grows with the square of {dimension.measure}."
        violation = self._violation(ramp, dimension.slow_symptom, message, "warning")
        violation.expected = f"about {_STEP} times as long for {_STEP} times as much"
        violation.seen = ", ".join(
            f"{measurement.cpu_seconds:.2f} s for {dimension.tell(measurement.amount)}"
            for measurement in measurements
        )
        self._add(ramp, [violation])

    async def _is_confirmed(self, climb: Climb) -> bool:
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
        is_known |= (climb.held, narrowed.measurement.amount) in thresholds
        # As in any other case, minutes of backoff are not waited out.
        sleeps_too_long = time_asleep(narrowed.measurement.records) > DEADLINE
        hurried = first.harm != "hang" or is_known or sleeps_too_long
        if narrowed is first or not hurried:
            await climb.attempt(narrowed.measurement.amount, hurried)
        if not climb.failure and narrowed is not first:
            # The threshold moves from run to run. The first amount is well past it.
            await climb.attempt(first.measurement.amount, hurried)
        if climb.failure:
            thresholds.add((climb.held, climb.failure.measurement.amount))
        return climb.failure is not None

    def _report_failure(self, ramp: Ramp, held: int, failure: Failure) -> None:
        dimension, measurement, shown = ramp.dimension, failure.measurement, failure.violation
        message = (
            f"The client {_HARMS[failure.harm]} with {dimension.tell(measurement.amount)}. "
            f"It copes with {dimension.tell(held)}."
        )
        violation = self._violation(ramp, dimension.name, message, shown.level)
        violation.seen, violation.conn = shown.seen or shown.message, shown.conn
        violation.harm, violation.remedy = _COSTS[failure.harm], shown.remedy
        self._add(ramp, [violation], measurement)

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
        self, ramp: Ramp, violations: list[Violation], measurement: Measurement | None = None
    ) -> None:
        held = Held(RULE, ramp.api_call.profile)
        judgement = self._runner.judge.weigh([held, *violations])
        trial = Trial(ramp.name, judgement, variant=ramp.api_call.offer.variant)
        trial.reproduce = command_for(self._runner.target.settings, "run", "-k", ramp.name)
        if measurement:
            trial.faults = ramp.dimension.faults(ramp.api_call, measurement.amount)
            if _bytes_in(measurement) <= _LARGEST_TRACE_BYTES:
                trial.records = measurement.records
        self._tally.add(trial)

    def _skip(self, ramp: Ramp, reason: str) -> None:
        self._untried[reason].append(ramp.api_call.name)
        if ramp.name not in self._tally.cases:
            self._tally.skip(ramp.name, f"not covered: {reason}")


def _why_unfit(ramp: Ramp, least: Measurement) -> str:
    if delivery_failures(least):
        return f"it fails even with {ramp.dimension.tell(least.amount)}"
    if not is_conclusive(least):
        return "the embedded server cannot make such a stream for this call"
    return ""


def _is_quadratic(least: Measurement, smaller: Measurement, larger: Measurement) -> bool:
    if least.cpu_seconds is None or smaller.cpu_seconds is None or larger.cpu_seconds is None:
        return False
    # The least size may have paid for loading code, so it is trusted only so far.
    for_any_call = min(least.cpu_seconds, smaller.cpu_seconds / 2)
    short, long = smaller.cpu_seconds - for_any_call, larger.cpu_seconds - for_any_call
    return long >= max(_SLOW_CPU_SECONDS, short * _QUADRATIC_GROWTH)


def _bytes_in(measurement: Measurement) -> int:
    pieces = (record for record in measurement.records if isinstance(record, Data | Message))
    return sum(len(piece.binary or piece.text) for piece in pieces)


def _some_of(names: list[str]) -> str:
    unique = sorted(set(names))
    return unique[0] if len(unique) == 1 else plural(len(unique), "call")
