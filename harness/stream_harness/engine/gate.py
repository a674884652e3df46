"""One gate, whoever its subject is. The command line and pytest both run it from here."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Protocol

from stream_harness.engine.client.plan import ClientPlan
from stream_harness.engine.context import RunContext, StandIns, accounted_context, open_context
from stream_harness.engine.gateway.plan import GatewayPlan
from stream_harness.engine.gateway.runner import GatewayRunner
from stream_harness.engine.incidents.plan import IncidentPlan
from stream_harness.engine.scenarios import Variation, load_variations
from stream_harness.engine.search.server import server_gate
from stream_harness.engine.search.sweep import SweepPlan
from stream_harness.engine.selection import Select
from stream_harness.model.errors import UsageError
from stream_harness.model.settings import Settings
from stream_harness.results.tally import Tally


class Plan(Protocol):
    def case_names(self) -> list[str]:
        """A name may stand for several cases, whose own names go on from it after a slash."""

    def describe_runs(self, selected: Select) -> list[str]: ...

    async def run(self, selected: Select, tally: Tally) -> None: ...


def _plans(context: RunContext, variations: list[Variation]) -> list[Plan]:
    settings = context.settings
    if isinstance(context.runner, GatewayRunner):
        return [GatewayPlan(context.runner, variations)]
    incidents = IncidentPlan(context, variations)
    live = [variation for variation in variations if not variation.scenario.trace]
    if not live or (settings.traces and not (settings.scenario or settings.has_target)):
        return [incidents]
    if context.runner:
        return [SweepPlan(context) if settings.sweep else ClientPlan(context, live), incidents]
    return [server_gate(context, live), incidents]


@asynccontextmanager
async def open_plans(settings: Settings) -> AsyncIterator[list[Plan]]:
    variations = load_variations(settings.scenario)
    async with open_context(settings) as context:
        yield _plans(context, variations)


async def describe_gate(settings: Settings, selected: Select) -> list[str]:
    """What --dry-run prints: the cases, and each request that could start a run."""
    variations = load_variations(settings.scenario)
    async with open_context(settings) as context:
        plans = _plans(context, variations)
        names = [name for plan in plans for name in plan.case_names() if selected(name)]
        lines = [f"{len(names)} cases:", *(f"  {name}" for name in names)]
        requests = [request for plan in plans for request in plan.describe_runs(selected)]
        if settings.has_target and requests:
            most = min(len(requests), context.target.max_runs)
            lines.append(f"Requests that could start a run: {len(requests)}. Sent: at most {most}.")
            lines += (f"  {request}" for request in requests)
        return lines


async def run_gate(
    settings: Settings, selected: Select, tally: Tally, stand_ins: StandIns | None = None
) -> None:
    variations = load_variations(settings.scenario)
    async with accounted_context(settings, tally, stand_ins) as context:
        plans = [
            plan for plan in _plans(context, variations) if any(map(selected, plan.case_names()))
        ]
        if not plans:
            raise UsageError("no case matches; `stream-harness run --dry-run` lists them")
        for plan in plans:
            await plan.run(selected, tally)
