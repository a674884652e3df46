"""Plans the runs of the deploy cases, and takes them through their outages one after another."""

import asyncio
from collections.abc import Callable, Coroutine, Iterator, Sequence
from dataclasses import replace
from time import monotonic
from typing import Any

from stream_harness.engine.deploy.outage import Outage, acts_of
from stream_harness.engine.deploy.steps import CONTROLS, MISSED, controls_of
from stream_harness.engine.server.cases import DEPLOY, Deploy
from stream_harness.engine.server.protocol import Purpose, RunPlan
from stream_harness.engine.server.run import ServerRun
from stream_harness.engine.server.scripts import SCRIPTS, Steps
from stream_harness.engine.server.watching import run_undisturbed
from stream_harness.faults.deploys import StoreFault
from stream_harness.faults.schedule import build_fault
from stream_harness.protocols.base import Surface

# Follows the steps, and notes on the run how that went.
Perform = Callable[[ServerRun, Steps], Coroutine[Any, Any, None]]


def deploy_plans(
    plans: Sequence[RunPlan], schedules: Sequence[Deploy]
) -> Iterator[tuple[RunPlan, str]]:
    """Each schedule on each kind of stream that a run has, with the aspect of its case."""
    first_watches: dict[Surface, RunPlan] = {}
    for plan in plans:
        if plan.is_watched:
            first_watches.setdefault(plan.surfaces[0], plan)
    for surface, watch in first_watches.items():
        label = "/".join(filter(None, (watch.label, DEPLOY)))
        purpose: Purpose = "deploy-feed" if watch.is_feed else "deploy"
        like = replace(watch, surfaces=[surface], purpose=purpose, job=None, label=label)
        for schedule in schedules:
            if not schedule.profiles or surface.profile in schedule.profiles:
                yield replace(like, faults=schedule.faults, has_turns=False), schedule.aspect


def runs_needed(runs: Sequence[ServerRun]) -> int:
    """Each may miss its fault and be tried again, and each kind of stream has its controls."""
    runs = [run for run in runs if not run.plan.is_feed]
    return 2 * len(runs) + CONTROLS * len({run.plan.surfaces[0] for run in runs})


async def _run_controls(run: ServerRun) -> None:
    for _ in range(CONTROLS - len(controls_of(run))):
        await run_undisturbed(run)
    run.start_over()


async def perform_in_rounds(
    runs: Sequence[ServerRun], perform: Perform, advance: Callable[[int], None]
) -> None:
    rounds: dict[tuple[str, ...], list[ServerRun]] = {}
    for run in runs:
        rounds.setdefault(acts_of(run.plan.faults), []).append(run)
    firsts = {run.plan.surfaces[0]: run for run in reversed(runs) if not run.plan.is_feed}
    if runs and monotonic() < runs[0].shared.deadline:
        await asyncio.gather(*(perform(run, _run_controls) for run in firsts.values()))
    for sharing in rounds.values():
        await _perform_together(sharing, perform)
        for run in sharing:
            if run.not_covered.get("") == MISSED:
                # It may have been early or late for the others, or the machine was busy.
                await _perform_together([run], perform)
        advance(len(sharing))


async def _perform_together(runs: Sequence[ServerRun], perform: Perform) -> None:
    shared = runs[0].shared
    obstacle = _obstacle(runs[0])
    for run in runs:
        run.not_covered = {"": obstacle} if obstacle else {}
    if not obstacle:
        shared.outage = Outage(shared.target.fleet, runs[0].plan.faults, len(runs))
        async with asyncio.TaskGroup() as group:
            group.create_task(shared.outage.play())
            for run in runs:
                group.create_task(perform(run, SCRIPTS[run.plan.purpose].steps))


def _obstacle(run: ServerRun) -> str:
    fleet = run.target.fleet
    if monotonic() > run.shared.deadline:
        return "the search was over"
    if not all(replica.is_up for replica in fleet.replicas):
        return "the server did not come back from an earlier fault"
    for fault in map(build_fault, run.plan.faults):
        for name, relay in fleet.relays.items():
            if isinstance(fault, StoreFault) and fault.store in (name, None) and not relay.was_used:
                return (
                    f"the server never used the relay to {name}: write {{{name}}} in "
                    f"--target-cmd, or have it read {name.upper()}_ADDRESS"
                )
    return ""
