"""Runs one case: a call of the client, through a proxy, and then a witness of the same stream."""

import asyncio
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from time import time
from typing import Any

from stream_harness.engine.client.allowance import RunAllowance
from stream_harness.engine.client.calling import Caller, TrailListener
from stream_harness.engine.client.cases import Case
from stream_harness.engine.client.client_clock import ClientClock
from stream_harness.engine.client.processes import ClientProcess, ClientProcesses
from stream_harness.engine.client.watchdog import SLOW_DEADLINE, Watchdog, has_ended
from stream_harness.engine.client.witness import Witness
from stream_harness.engine.target import Target
from stream_harness.faults.schedule import build_fault, format_fault
from stream_harness.model.errors import TargetError
from stream_harness.model.scenario import Job
from stream_harness.model.trace import FaultSpec, Record, Response, Seen
from stream_harness.model.verdict import Unsure
from stream_harness.peers.drivers.protocol import Driver
from stream_harness.protocols.staging import Staging
from stream_harness.proxy.upstream import Upstream
from stream_harness.results.trials import Trial
from stream_harness.rules.judge import Judge, Judgement
from stream_harness.wire.retry_after import retry_after

NEVER_FIRED = "never fired"
# A real server may be silent for this share of --run-timeout.
_SILENT_SHARE_OF_A_RUN = 0.1

# How long the embedded server may take to finish a stream that its client has left.
_UNCUT_SECONDS = 5


class Runner:
    """With a real target, `job` is what runs there. `exits` is closed before the driver is."""

    def __init__(
        self, target: Target, driver: Driver, judge: Judge, job: Job | None = None
    ) -> None:
        self.target, self.driver, self.judge, self.job = target, driver, judge, job
        self.exits = AsyncExitStack()
        self.processes = ClientProcesses(driver, self.exits)
        self._caller = Caller(target, self.exits)

    def needs_a_run(self, case: Case) -> bool:
        return case.api_call.side.needs_a_run(case)

    async def run(
        self,
        case: Case,
        on_responsive: Callable[[], None] = lambda: None,
        process: ClientProcess | None = None,
        **more: Any,
    ) -> Trial:
        """A case whose process crashes runs again among fewer others, and at last alone."""
        arguments = case.arguments | more
        remarks: list[str] = []
        processes = [process or self.processes.main, *self.processes.after_a_crash]
        for process in processes:
            async with process.place() as clock:
                watchdog = self._watchdog(case, arguments, clock, self._longest_silence(case))
                trial = await self._run_once(case, arguments, watchdog, on_responsive)
            if trial:
                trial.judgement.remarks += remarks
                return trial
            if process is processes[-1]:
                break
            crashed = f"The client's process {clock.driver.crash}"
            if self.needs_a_run(case) and not self.target.take_run():
                doubt = Unsure(f"{crashed}, and --max-runs is spent.", fatal=True)
                return self._trial(case, Judgement(unsure=[doubt]), watchdog.records)
            remarks = [f"{crashed}. Its cases were run again."]
        return self._crashed(case, watchdog)

    async def _run_once(
        self,
        case: Case,
        arguments: dict[str, Any],
        watchdog: Watchdog,
        on_responsive: Callable[[], None],
    ) -> Trial | None:
        """None if the client's process crashed meanwhile."""
        allowance = RunAllowance(case, self.target, watchdog.records)
        listener = self._listener(watchdog, arguments.get("trace", False))
        upstream, trial = self.target.upstream, None
        try:
            async with AsyncExitStack() as tidy:
                staging = Staging(self.target, self.job, tidy, watchdog.clock)
                prepared = await case.api_call.side.prepare(case, arguments, staging)
                arguments = prepared | case.api_call.arguments | arguments
                unfired = await self._caller.call(
                    case, arguments, watchdog, on_responsive, upstream, allowance, listener
                )
                if has_ended(watchdog.records):
                    witness = Witness(case.api_call, arguments, watchdog.records, watchdog.recorder)
                    await witness.add(self.target)
                elif self.target.embedded and not watchdog.broken:
                    trial = self._judged(case, watchdog, unfired, server=bool(self.job))
                    await self._add_uncut_stream(case, arguments, watchdog, trial)
        except TargetError as error:
            watchdog.add_pauses()
            return self._trial(case, Judgement(unsure=[Unsure(str(error))]), watchdog.records)
        if watchdog.broken and watchdog.clock.driver.crash:
            return None
        trial = trial or self._judged(case, watchdog, unfired, server=bool(self.job))
        trial.case, trial.trail = case, listener.trail if listener else None
        if allowance.was_exceeded:
            # The client met our refusal, and so not the faults that the case is about.
            trial.judgement.unsure = [Unsure("the client's retry was over --max-runs")]
            trial.group, trial.unfired = "", False
        return trial

    async def _add_uncut_stream(
        self, case: Case, arguments: dict[str, Any], watchdog: Watchdog, trial: Trial
    ) -> None:
        """No rule needs it of a call that raised or hung, but the script of its finding does."""
        witness = Witness(case.api_call, arguments, watchdog.records, watchdog.recorder)
        has_script = witness.answered and case.api_call.surface.transport != "websocket"
        if has_script and trial.judgement.violations:
            with suppress(TimeoutError):
                await asyncio.wait_for(witness.add(self.target), _UNCUT_SECONDS)
            trial.records = watchdog.records

    async def play(
        self, case: Case, arguments: dict[str, Any], url: str, silence: float, seconds: float
    ) -> Trial:
        """Calls the client on a recording at `url`, which lasts and falls silent for so long."""
        async with self.processes.main.place() as clock:
            watchdog = self._watchdog(case, arguments, clock, silence, seconds)
            await self._caller.call(case, arguments, watchdog, lambda: None, Upstream(url))
        return self._judged(case, watchdog, [], server=False)

    def _listener(self, watchdog: Watchdog, is_asked: bool) -> TrailListener | None:
        """A real server's runs are too few to repeat, so its cases are traced at once."""
        is_traced = self.driver.hello.traces and (is_asked or self.job is not None)
        return TrailListener(watchdog) if is_traced else None

    def _longest_silence(self, case: Case) -> float:
        asked = sum(fault.get("seconds") or _asked_wait(fault) for fault in case.faults)
        of_target = self.target.settings.run_timeout * _SILENT_SHARE_OF_A_RUN if self.job else 0
        return float(asked + of_target + (case.arguments.get("pace") or 0))

    def _watchdog(
        self,
        case: Case,
        arguments: dict[str, Any],
        clock: ClientClock,
        silence: float,
        length: float = 0,
    ) -> Watchdog:
        return Watchdog(
            self.target.recorder,
            clock,
            arguments,
            reports_waits="waits" in case.api_call.offer.abilities,
            slow=case.slow,
            grace=silence,
            length=length,
        )

    def _crashed(self, case: Case, watchdog: Watchdog) -> Trial:
        """A process that dies before the server has answered it is the driver's doing."""
        driver, records = watchdog.clock.driver, watchdog.records
        assert driver.failure
        if not any(type(record) is Response for record in records):
            raise driver.failure
        last_words = str(driver.failure).splitlines()[2:][-1:]
        seen = ":".join([f"it {driver.crash}", *last_words])
        records.append(Seen(watchdog.recorder.now(), "crash", "", seen))
        return self._trial(case, self.judge.judge(self.judge.read(records), server=False), records)

    def _judged(self, case: Case, watchdog: Watchdog, unfired: list[int], server: bool) -> Trial:
        driver = watchdog.clock.driver
        if driver.failure and (watchdog.broken or not driver.crash):
            raise driver.failure
        if watchdog.broken:
            doubt = Unsure(f"the driver failed: {watchdog.broken}", fatal=True)
            return self._trial(case, Judgement(unsure=[doubt]), watchdog.records)
        watchdog.add_pauses()
        judgement = self.judge.judge(self.judge.read(watchdog.records), server=server)
        # A client that sends no cursor has none to be taken away, and gets the replay anyway.
        missed = [case.faults[at] for at in unfired]
        missed = [fault for fault in missed if "takes-cursor" not in build_fault(fault).effects]
        if missed and not judgement.errors:
            judgement.unsure.append(Unsure(f"{format_fault(missed[0])} {NEVER_FIRED}"))
        return self._trial(case, judgement, watchdog.records, unfired)

    def _trial(
        self,
        case: Case,
        judgement: Judgement,
        records: list[Record],
        unfired: list[int] | None = None,
    ) -> Trial:
        faults = [fault for at, fault in enumerate(case.faults) if at not in (unfired or ())]
        return Trial(
            case.name,
            judgement,
            records,
            faults,
            case.api_call.offer.variant,
            group=case.group,
            size=case.size,
            unfired=bool(unfired and judgement.unsure),
        )


def _asked_wait(fault: FaultSpec) -> float:
    """A client that is told to stay away for longer than a case can last is not waited for."""
    asked = retry_after({"retry-after": str(fault.get("retry_after"))}, time())
    return min(asked or 0, SLOW_DEADLINE)
