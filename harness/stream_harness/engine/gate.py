"""One gate, whoever its subject is. The command line and pytest both run it from here."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Protocol

from stream_harness.engine.bench import Bench, StandIns, accounted_bench, open_bench
from stream_harness.engine.client.plan import ClientPlan, SweepPlan
from stream_harness.engine.incidents.plan import IncidentPlan
from stream_harness.engine.scenarios import Variation, load_variations
from stream_harness.engine.search.server import server_gate
from stream_harness.engine.selection import Select
from stream_harness.engine.tally import Tally
from stream_harness.model.errors import UsageError
from stream_harness.model.settings import Settings


class Plan(Protocol):
    def case_names(self) -> list[str]:
        """A name may stand for several cases, whose own names go on from it after a slash."""

    def describe_runs(self, selected: Select) -> list[str]: ...

    async def run(self, selected: Select, tally: Tally) -> None: ...


def _plans(bench: Bench, variations: list[Variation]) -> list[Plan]:
    settings = bench.settings
    incidents = IncidentPlan(bench, variations)
    live = [one for one in variations if not one.scenario.trace]
    if not live or (settings.traces and not (settings.scenario or settings.target_url)):
        return [incidents]
    if bench.runner:
        return [SweepPlan(bench) if settings.sweep else ClientPlan(bench, live), incidents]
    return [server_gate(bench, live), incidents]


@asynccontextmanager
async def open_plans(settings: Settings) -> AsyncIterator[list[Plan]]:
    variations = load_variations(settings.scenario)
    async with open_bench(settings) as bench:
        yield _plans(bench, variations)


async def run_gate(
    settings: Settings, selected: Select, tally: Tally, stand_ins: StandIns | None = None
) -> None:
    variations = load_variations(settings.scenario)
    async with accounted_bench(settings, tally, stand_ins) as bench:
        plans = [one for one in _plans(bench, variations) if any(map(selected, one.case_names()))]
        if not plans:
            raise UsageError("no case matches; `stream-harness run --dry-run` lists them")
        for plan in plans:
            await plan.run(selected, tally)
