"""Runs grown cases one at a time in a process of their own, whose CPU time is then theirs."""

import asyncio
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass

from stream_harness.engine.client.calling import Caller
from stream_harness.engine.client.cases import Case
from stream_harness.engine.client.processes import ClientProcess
from stream_harness.engine.client.runner import Runner
from stream_harness.engine.client.scheduler import SPEED
from stream_harness.engine.client.watchdog import Watchdog, has_ended
from stream_harness.engine.client.witness import Witness
from stream_harness.engine.search.dimensions import Ramp
from stream_harness.model.growth import PIECE
from stream_harness.model.jsonvalue import dump
from stream_harness.model.trace import Record, Seen
from stream_harness.model.verdict import Unsure
from stream_harness.protocols.staging import Staging
from stream_harness.rules.judge import Judgement

# The client is at work if it uses so much CPU time in so many ticks of its clock.
_TICKS_IN_A_LOOK = 6
_CPU_SECONDS_AT_WORK = 0.025
# After it has answered a ping.
_TIME_TO_FALL_ASLEEP = 0.02
# A case's deadline is in CPU time. The one on the client's clock only ends a case that trickles.
MOST_CPU_SECONDS = 60
_LONGEST_CASE_SECONDS = 600


@dataclass
class Measurement:
    """One amount, tried. A case that showed every piece as expected is not judged."""

    amount: int
    judgement: Judgement
    records: Sequence[Record]
    cpu_seconds: float | None
    # How many times over the application was shown the pieces, if it got just those, in order.
    rounds: int = 0
    all_fired: bool = True


class Prober:
    def __init__(self, runner: Runner, process: ClientProcess) -> None:
        self._runner, self._process = runner, process
        self._caller = Caller(runner.target, runner.exits)

    async def measure(
        self, ramp: Ramp, amount: int, rounds: int = 0, hurried: bool = True
    ) -> Measurement:
        """`rounds` is what a short stream gave, which the rules have passed."""
        case, target = ramp.case(amount), self._runner.target
        abilities = case.api_call.offer.abilities
        arguments = case.arguments
        if hurried and {"speed", "waits"} <= set(abilities):
            arguments = arguments | {"speed": SPEED}
        async with self._process.place() as clock, AsyncExitStack() as tidy:
            driver = clock.driver
            watchdog = Watchdog(
                target.recorder,
                clock,
                arguments,
                reports_waits="waits" in abilities,
                length=_LONGEST_CASE_SECONDS,
            )
            staging = Staging(target, None, tidy, clock)
            prepared = await case.api_call.side.prepare(case, arguments, staging)
            arguments = prepared | case.api_call.arguments | arguments
            began = driver.cpu_seconds()
            tidy.callback(asyncio.create_task(_watch_the_work(watchdog)).cancel)
            unfired = await self._caller.call(
                case, arguments, watchdog, lambda: None, target.upstream
            )
            now, records = driver.cpu_seconds(), watchdog.records
            spent = None if began is None or now is None else now - began
            measurement = Measurement(
                amount, Judgement(), records, spent, 0, _all_fired(case, unfired)
            )
            if has_ended(records):
                measurement.rounds = _rounds_shown(records, ramp.dimension.growth(amount).pieces())
                if rounds and measurement.rounds == rounds:
                    # The proxy refers to them until the next full collection of garbage.
                    records[:] = [record for record in records if _is_the_end(record)]
                    return measurement
                await Witness(case.api_call, arguments, records, watchdog.recorder).add(target)
        measurement.judgement = self._judge(watchdog)
        return measurement

    def _judge(self, watchdog: Watchdog) -> Judgement:
        judge, crash = self._runner.judge, watchdog.clock.driver.crash
        if watchdog.broken and not crash:
            return Judgement(unsure=[Unsure(f"the driver failed: {watchdog.broken}")])
        if watchdog.broken:
            watchdog.records.append(Seen(watchdog.recorder.now(), "crash", "", f"it {crash}"))
        watchdog.add_pauses()
        return judge.judge(judge.read(watchdog.records), server=False)


def _is_the_end(record: Record) -> bool:
    return type(record) is Seen and record.what == "end"


def _all_fired(case: Case, unfired: list[int]) -> bool:
    """A client that sends no cursor has none to be taken away, and gets the replay anyway."""
    return all("reconnect" in case.faults[place] for place in unfired)


def _rounds_shown(records: Sequence[Record], pieces: list[str]) -> int:
    items = [record.value for record in records if type(record) is Seen and record.what == "item"]
    shown = PIECE.findall(dump(items))
    rounds = len(shown) // len(pieces)
    return rounds if shown == pieces * rounds else 0


async def _watch_the_work(watchdog: Watchdog) -> None:
    """A client that computes has not hung. One at rest has taken in all that it will."""
    clock, driver = watchdog.clock, watchdog.clock.driver
    began = used = driver.cpu_seconds() or 0
    while used - began < MOST_CPU_SECONDS:
        used_before, records_before = used, len(watchdog.records)
        # On a busy machine, a client at work may get next to no CPU time.
        never_slept = True
        for _ in range(_TICKS_IN_A_LOOK):
            await clock.next_tick()
            await asyncio.sleep(_TIME_TO_FALL_ASLEEP)
            never_slept = never_slept and driver.wants_a_core()
        used = driver.cpu_seconds() or 0
        if never_slept or used - used_before >= _CPU_SECONDS_AT_WORK:
            watchdog.note_activity()
        elif len(watchdog.records) == records_before and watchdog.responsive.is_set():
            driver.release()
    watchdog.give_up()
