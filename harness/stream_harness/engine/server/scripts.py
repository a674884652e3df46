"""For each purpose of a run: its cases, its steps, and how many runs those start."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from stream_harness.engine.deploy.feed import follow_feed_through_faults
from stream_harness.engine.deploy.steps import follow_through_faults
from stream_harness.engine.server import cases
from stream_harness.engine.server.cases import NotCovered
from stream_harness.engine.server.disconnect import MOST_RUNS, leave_and_return
from stream_harness.engine.server.history import FirstRun
from stream_harness.engine.server.protocol import Purpose, RunPlan
from stream_harness.engine.server.run import ServerRun
from stream_harness.engine.server.side_by_side import run_side_by_side
from stream_harness.engine.server.watching import (
    cancel_run,
    listen_beside_run,
    rejoin_wait,
    run_undisturbed,
    watch_feed,
    watch_runs,
)
from stream_harness.engine.target import Target
from stream_harness.protocols.base import Surface

Steps = Callable[[ServerRun], Awaitable[None]]


@dataclass(frozen=True)
class RunScript:
    steps: Steps
    # Empty where the aspects depend on the stream.
    aspects: Sequence[str] = ()
    runs: int = 1
    # How many runs it starts at most, with those that confirm a finding.
    most_runs: int = 1


def _with_control(steps: Callable[[ServerRun, FirstRun], Awaitable[None]]) -> Steps:
    """These steps are judged beside a run of the same job that nothing disturbed."""

    async def controlled(run: ServerRun) -> None:
        history, surface = run.shared.history, run.plan.surfaces[0]
        if not history.was_tried(run.job):
            if (await run_undisturbed(run)).outcome != "succeeded":
                return
            run.start_over()
        if not (control := history.success_of(run.job, surface)):
            raise NotCovered("no run succeeded undisturbed")
        if control.why_no_other_run:
            raise NotCovered(control.why_no_other_run)
        await steps(run, control)

    return controlled


def _leaving(aspect: str) -> RunScript:
    return RunScript(_with_control(leave_and_return), [aspect], most_runs=MOST_RUNS)


SCRIPTS: dict[Purpose, RunScript] = {
    "watch": RunScript(watch_runs),
    "feed": RunScript(watch_feed, runs=0, most_runs=0),
    "listen": RunScript(listen_beside_run, [cases.AFTER_RUN]),
    "wait": RunScript(rejoin_wait, [cases.WAIT]),
    "cancel": RunScript(cancel_run, [cases.UNCUT, cases.AFTER_RUN]),
    "resume-at-once": _leaving(cases.AT_ONCE),
    "resume-after-end": _leaving(cases.AFTER_END),
    "stop": _leaving(cases.STOP),
    "side-by-side": RunScript(_with_control(run_side_by_side), [cases.ISOLATION], 2, 2),
    "deploy": RunScript(follow_through_faults, most_runs=2),
    "deploy-feed": RunScript(follow_feed_through_faults, runs=0, most_runs=0),
}


def aspects_of(target: Target, plan: RunPlan, idles: bool, surface: Surface) -> Sequence[str]:
    """`idles` says whether this plan is the one that waits for a heartbeat."""
    if fixed := SCRIPTS[plan.purpose].aspects:
        return fixed
    is_main_run = plan.purpose == "watch" and not plan.label
    # Credentials in the target's URL would go with every reader.
    tries_outsiders = is_main_run and surface.resumable and not target.has_query
    applies = {
        cases.UNCUT: True,
        cases.DURING_RUN: plan.can_be_joined,
        cases.AFTER_RUN: surface.resumable and surface.resumes_after_end,
        cases.BAD_CURSOR: surface.cursor_kind is not None and not plan.resumes_cost_runs,
        cases.FILTER: surface.has_channels,
        cases.SECOND_RUN: plan.has_turns,
        cases.IDLE: idles and surface.stays_open and surface.transport == "sse",
        cases.STALLED: is_main_run and plan.can_be_joined,
        cases.OTHER_USER: tries_outsiders and bool(target.other_headers),
        cases.NO_CREDENTIALS: tries_outsiders and bool(target.headers),
    }
    return [aspect for aspect, does_apply in applies.items() if does_apply]
