"""Runs one case: a call of the client, through a proxy, and then a witness of the same stream."""

import asyncio
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from socket import SO_REUSEADDR, SOL_SOCKET, socket
from typing import Any
from urllib.parse import urlsplit

from stream_harness.engine.client.allowance import RunAllowance
from stream_harness.engine.client.cases import Case
from stream_harness.engine.client.watchdog import Watchdog, timed_out
from stream_harness.engine.client.witness import Witness
from stream_harness.engine.server.readers import until
from stream_harness.engine.target import Target
from stream_harness.faults.schedule import build_fault, format_fault
from stream_harness.model.errors import TargetError
from stream_harness.model.scenario import Job
from stream_harness.model.trace import (
    Call,
    End,
    Record,
    Request,
    Seen,
)
from stream_harness.model.verdict import Unsure
from stream_harness.peers.drivers.protocol import Driver
from stream_harness.protocols.clients import Staging
from stream_harness.proxy.listening import roomy_loopback
from stream_harness.proxy.server import Proxy
from stream_harness.proxy.upstream import Upstream
from stream_harness.results.tally import Trial
from stream_harness.rules.judge import Judge, Judgement

# The arguments that say how we prepare a case, which the driver is not told.
_OURS = ("pace", "join", "after", "path", "headers")


class Runner:
    """With a real target, `job` is what runs there."""

    def __init__(
        self, target: Target, driver: Driver, judge: Judge, job: Job | None = None
    ) -> None:
        self.target, self.driver, self.judge, self.job = target, driver, judge, job
        # A client that we gave up on may still be knocking, so its port is not handed out again.
        self.abandoned = AsyncExitStack()

    def needs_a_run(self, case: Case) -> bool:
        return case.api_call.side.needs_a_run(case)

    async def run(
        self, case: Case, on_responsive: Callable[[], None] = lambda: None, **more: Any
    ) -> Trial:
        arguments = case.arguments | more
        waits = sum(f.get("seconds") or f.get("retry_after") or 0 for f in case.faults) + (
            arguments.get("pace") or 0
        )
        grace = waits + (self.target.settings.run_timeout / 10 if self.job else 0)
        watchdog = Watchdog(self.target.recorder, arguments, case.slow, grace)
        allowance = RunAllowance(case, self.target, watchdog.records)
        try:
            async with AsyncExitStack() as tidy:
                staging = Staging(self.target, self.job, tidy)
                prepared = await case.api_call.side.prepare(case, arguments, staging)
                arguments = prepared | case.api_call.arguments | arguments
                unfired = await self._call(
                    case, arguments, watchdog, on_responsive, self.target.upstream, allowance
                )
                ended = any(type(one) is Seen and one.what == "end" for one in watchdog.records)
                if ended:
                    witness = Witness(case.api_call, arguments, watchdog.records, watchdog.recorder)
                    await witness.add(self.target)
        except TargetError as error:
            return self._trial(case, Judgement(unsure=[Unsure(str(error))]), watchdog.records)
        finally:
            on_responsive()
        trial = self._judged(case, watchdog, unfired, server=bool(self.job))
        if allowance.was_exceeded:
            # The client met our refusal, and so not the faults that the case is about.
            trial.judgement.unsure = [Unsure("the client's retry was over --max-runs")]
            trial.group, trial.unfired = "", False
        return trial

    async def play(
        self, case: Case, arguments: dict[str, Any], url: str, silence: float, seconds: float
    ) -> Trial:
        """Calls the client on a recording at `url`, which lasts and falls silent for so long."""
        watchdog = Watchdog(self.target.recorder, arguments, grace=silence, length=seconds)
        await self._call(case, arguments, watchdog, lambda: None, Upstream(url))
        return self._judged(case, watchdog, [], server=False)

    def _judged(self, case: Case, watchdog: Watchdog, unfired: list[int], server: bool) -> Trial:
        if self.driver.failure:
            raise self.driver.failure
        if watchdog.broken:
            doubt = Unsure(f"the driver failed: {watchdog.broken}", fatal=True)
            return self._trial(case, Judgement(unsure=[doubt]), watchdog.records)
        judgement = self.judge.judge(self.judge.read(watchdog.records), server=server)
        # A client that sends no cursor has none to be taken away, and gets the replay anyway.
        missed = [case.faults[at] for at in unfired]
        missed = [fault for fault in missed if "takes-cursor" not in build_fault(fault).effects]
        if missed and not judgement.errors:
            judgement.unsure.append(Unsure(f"{format_fault(missed[0])} never fired"))
        return self._trial(case, judgement, watchdog.records, unfired)

    def _trial(
        self,
        case: Case,
        judgement: Judgement,
        records: list[Record],
        unfired: list[int] | None = None,
    ) -> Trial:
        faults = [fault for at, fault in enumerate(case.faults) if at not in (unfired or ())]
        size = len(case.arguments) * 1000 + (
            len(case.stream)
            if isinstance(case.stream, list)
            else 100 * (case.stream != case.api_call.default_stream)
        )
        return Trial(
            case.name,
            judgement,
            records,
            faults,
            case.api_call.offer.variant,
            group=case.group,
            size=size,
            unfired=bool(unfired and judgement.unsure),
        )

    async def _call(
        self,
        case: Case,
        arguments: dict[str, Any],
        watchdog: Watchdog,
        on_responsive: Callable[[], None],
        upstream: Upstream,
        allowance: RunAllowance | None = None,
    ) -> list[int]:
        api_call, hello = case.api_call, self.driver.hello
        told = {k: v for k, v in arguments.items() if k not in _OURS and v is not None}
        watchdog.recorder.add(
            Call(
                f"{hello.name} {hello.version}",
                api_call.offer.call,
                api_call.profile,
                api_call.offer.variant,
                list(api_call.offer.abilities),
                told,
            )
        )
        proxy = Proxy(
            upstream,
            watchdog.recorder,
            case.aimed_faults,
            profiles=self.target.profiles,
            extra_faults=allowance.faults_for if allowance else None,
        )
        await proxy.start(roomy_loopback())
        start = told | {
            "call": api_call.offer.call,
            "variant": api_call.offer.variant,
            "profile": api_call.profile,
        }
        start["url"] = proxy.url + arguments.get("path", "")
        start["headers"] = self.target.headers | arguments.get("headers", {})
        cancel = self.driver.start(start, watchdog.report)
        signal = asyncio.create_task(watchdog.responsive.wait())
        signal.add_done_callback(lambda task: on_responsive())
        try:
            await watchdog.wait()
            if "timeout" in arguments:
                # A client may report its time-out before its hanging up has reached the proxy.
                await until(lambda: _all_ended(watchdog.records), 0.5)
        finally:
            cancel()
            signal.cancel()
            await proxy.close()
        if timed_out(watchdog.records):
            await self._hold_port(proxy)
        return proxy.unfired

    async def _hold_port(self, proxy: Proxy) -> None:
        holder = self.abandoned.enter_context(socket())
        holder.setsockopt(SOL_SOCKET, SO_REUSEADDR, 1)
        address = urlsplit(proxy.url)
        with suppress(OSError):
            holder.bind((address.hostname, address.port))


def _all_ended(records: list[Record]) -> bool:
    return sum((type(one) is Request) - (type(one) is End) for one in records) <= 0
