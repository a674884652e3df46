"""Makes one call of the client, through a proxy of its own."""

import asyncio
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from socket import SO_REUSEADDR, SOL_SOCKET, socket
from typing import Any
from urllib.parse import urlsplit

from stream_harness.engine.client.allowance import RunAllowance
from stream_harness.engine.client.cases import Case
from stream_harness.engine.client.watchdog import Watchdog, timed_out
from stream_harness.engine.target import Target
from stream_harness.model.trace import Call
from stream_harness.model.trail import Trail
from stream_harness.proxy.listening import roomy_loopback
from stream_harness.proxy.server import Proxy
from stream_harness.proxy.upstream import Upstream

# The arguments that say how we prepare a case, which the driver is not told.
_OURS = ("pace", "join", "after", "path", "headers", "trace", "most_requests", "time_to_hang_up")
_TIME_TO_SAY_WHERE = 1.0


class TrailListener:
    """Takes the trail out of a traced case's reports, and passes the rest on to its watchdog."""

    def __init__(self, watchdog: Watchdog) -> None:
        self.trail: Trail | None = None
        self._watchdog = watchdog

    def report(self, what: str, view: str, value: Any) -> None:
        if what == "where":
            self.trail = value
        else:
            self._watchdog.report(what, view, value)

    async def ask(self) -> None:
        """For a call that has not ended, and so has not reported its trail."""
        clock = self._watchdog.clock
        clock.driver.ask_where(self.report)
        deadline = clock.now + _TIME_TO_SAY_WHERE
        while self.trail is None and clock.now < deadline and not clock.driver.failure:
            await clock.next_tick()


class Caller:
    def __init__(self, target: Target, exits: AsyncExitStack) -> None:
        self._target, self._exits = target, exits

    async def call(
        self,
        case: Case,
        arguments: dict[str, Any],
        watchdog: Watchdog,
        on_responsive: Callable[[], None],
        upstream: Upstream,
        allowance: RunAllowance | None = None,
        listener: TrailListener | None = None,
    ) -> list[int]:
        """Returns the places in the schedule of the faults that never fired."""
        driver, offer, profile = watchdog.clock.driver, case.api_call.offer, case.api_call.profile
        told = {k: v for k, v in arguments.items() if k not in _OURS and v is not None}
        client = f"{driver.hello.name} {driver.hello.version}"
        recorder = watchdog.recorder
        recorder.add(Call(client, offer.call, profile, offer.variant, list(offer.abilities), told))
        proxy = Proxy(
            upstream,
            recorder,
            case.aimed_faults,
            profiles=self._target.profiles,
            extra_faults=allowance.faults_for if allowance else None,
        )
        await proxy.start(roomy_loopback())
        start = told | {"call": offer.call, "variant": offer.variant, "profile": profile}
        start["url"] = proxy.url + arguments.get("path", "")
        start["headers"] = self._target.headers | arguments.get("headers", {})
        report = watchdog.report
        if listener:
            start["trace"], report = True, listener.report
        cancel = driver.start(start, report)
        signal = asyncio.create_task(watchdog.responsive.wait())
        signal.add_done_callback(lambda task: on_responsive())
        try:
            await watchdog.wait()
            if listener and timed_out(watchdog.records):
                await listener.ask()
            has_hung_up = await watchdog.wait_for_hanging_up()
        finally:
            cancel()
            signal.cancel()
            await proxy.close()
        if timed_out(watchdog.records) or not has_hung_up:
            self._hold_port(proxy)
        return proxy.unfired

    def _hold_port(self, proxy: Proxy) -> None:
        """A client that we gave up on may still be knocking, so no other case gets its port."""
        holder = self._exits.enter_context(socket())
        holder.setsockopt(SOL_SOCKET, SO_REUSEADDR, 1)
        address = urlsplit(proxy.url)
        with suppress(OSError):
            holder.bind((address.hostname, address.port))
