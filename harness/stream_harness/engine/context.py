"""Starts the peers of a run, and checks them before any case."""

import shlex
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from stream_harness.engine.client.runner import Runner
from stream_harness.engine.configuration import judge_for, profiles_of
from stream_harness.engine.gateway.driver import GatewayDriver
from stream_harness.engine.gateway.runner import GatewayRunner
from stream_harness.engine.preflight import Survey, survey
from stream_harness.engine.privacy import redacted_errors
from stream_harness.engine.target import Target
from stream_harness.model.errors import UsageError, unknown
from stream_harness.model.settings import Settings
from stream_harness.peers.drivers.builtin import CLIENTS, builtin_driver
from stream_harness.peers.drivers.process import ProcessDriver
from stream_harness.peers.drivers.protocol import Driver
from stream_harness.peers.embedded.service import Service
from stream_harness.peers.reference.driver import ReferenceDriver
from stream_harness.protocols.registry import Profiles, registered_profiles
from stream_harness.results.tally import Tally
from stream_harness.rules.catalogue import RULES
from stream_harness.rules.judge import Judge, all_rules


@dataclass(frozen=True)
class StandIns:
    """Peers made in Python, in place of those that the settings name."""

    service: Service | None = None
    driver: Driver | None = None


def driver_for(settings: Settings, profiles: Profiles) -> Driver | None:
    if settings.client_cmd:
        try:
            return ProcessDriver(shlex.split(settings.client_cmd))
        except ValueError as error:
            raise UsageError(f"--client-cmd: {error}") from None
    if settings.client == "reference":
        return ReferenceDriver(profiles)
    if settings.client and settings.client not in CLIENTS:
        raise UsageError(unknown("client", settings.client, ["reference", *CLIENTS]))
    if settings.client:
        return builtin_driver(settings.client, settings.client_python, settings.client_dir)
    return None


@dataclass
class RunContext:
    """The peers of a run, started and checked."""

    settings: Settings
    judge: Judge
    target: Target
    survey: Survey
    asked_profiles: list[str]
    runner: Runner | None
    # Whether another process would get the same peers, profiles and rules from the settings.
    can_be_copied: bool

    @property
    def subject(self) -> dict[str, str]:
        if self.settings.gateway_url:
            return {"gateway": self.settings.gateway_url}
        target = self.target
        subject = {"server": "embedded" if target.embedded else target.upstream.url}
        if self.survey.version:
            subject["server_version"] = self.survey.version
        if self.runner:
            hello = self.runner.driver.hello
            subject |= {"client": hello.name, "client_version": hello.version}
        return subject


@asynccontextmanager
async def open_context(
    settings: Settings, stand_ins: StandIns | None = None
) -> AsyncIterator[RunContext]:
    stand_ins = stand_ins or StandIns()
    # All that crosses a gateway is of the profiles that were named, whatever it looks like.
    judge = judge_for(settings, exclusive=bool(settings.gateway_url))
    asked = profiles_of(settings)[1]
    driver = stand_ins.driver or driver_for(settings, judge.profiles)
    async with AsyncExitStack() as stack:
        stack.enter_context(redacted_errors(settings))
        target = await stack.enter_async_context(
            Target(settings, judge.profiles, stand_ins.service)
        )
        found = Survey([]) if settings.gateway_url else await survey(target, asked)
        runner: Runner | None = None
        if settings.gateway_url:
            gateway = await stack.enter_async_context(GatewayDriver(settings, judge.profiles))
            runner = GatewayRunner(target, gateway, judge)
        elif driver:
            await stack.enter_async_context(driver)
            runner = Runner(target, driver, judge, None if target.embedded else found.jobs[0])
        if runner:
            stack.push_async_exit(runner.exits)
        is_extended = registered_profiles() or len(all_rules()) > len(RULES)
        made_here = stand_ins.service or stand_ins.driver or is_extended
        yield RunContext(settings, judge, target, found, asked, runner, not made_here)


@asynccontextmanager
async def accounted_context(
    settings: Settings, tally: Tally, stand_ins: StandIns | None = None
) -> AsyncIterator[RunContext]:
    """A context whose subject, runs and leftovers go into the tally, however the work ends."""
    target = None
    try:
        async with open_context(settings, stand_ins) as context:
            target, tally.subject = context.target, context.subject
            yield context
            tally.doubts |= dict.fromkeys(target.fleet.crash_reports())
    finally:
        if target and not target.embedded:
            tally.counts.runs = target.runs_started
            if target.leftovers:
                leftovers = ", ".join(target.leftovers)
                tally.notes[
                    f"The gate created these on the server, and could not delete them: {leftovers}"
                ] = None
