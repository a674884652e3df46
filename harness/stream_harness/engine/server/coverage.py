"""Says which of a server's promises held, and what would try those that were not tried."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from stream_harness.engine.deploy.fleet import Fleet
from stream_harness.engine.preflight import Survey
from stream_harness.engine.server import cases
from stream_harness.engine.server.run import ServerRun, Shared
from stream_harness.engine.server.watching import OVER_BUDGET
from stream_harness.faults import deploys
from stream_harness.model.verdict import CaseResult
from stream_harness.results.tally import Tally

# Servers commonly keep this many events of a run.
_USUAL_BUFFER = 10_000


@dataclass(frozen=True)
class Promise:
    """Held if a case of these aspects passed, and no finding is under these rules."""

    subject: str
    held: str
    aspects: tuple[str, ...]
    rules: tuple[str, ...]
    # What would try it, where no case says why it was left out.
    advice: str
    # A feed is nobody's run, so nothing is promised of it but its events.
    needs_runs: bool = True
    # Without --deploy, one line stands for all of these.
    needs_deploy: bool = False


_PROMISES = (
    Promise(
        "streams that stop early",
        "Every stream ran to its end, or said that its run failed.",
        (cases.UNCUT,),
        ("stream-ends",),
        "name the last event in a profile, as `events.terminal`",
        needs_runs=False,
    ),
    Promise(
        "resuming",
        "A reader that resumes gets the rest of the stream, once and in order.",
        (cases.DURING_RUN, cases.AFTER_RUN, cases.SECOND_RUN),
        (
            "resume-complete",
            "resume-exclusive",
            "no-repeat",
            "replay-stable",
            "disconnect",
            "stream-ends",
        ),
        "it needs events with ids, and `resume` in a YAML profile",
        needs_runs=False,
    ),
    Promise(
        "a cut of the request that starts a run",
        "A run goes on or stops, as it should, when the request that started it is cut.",
        (cases.AT_ONCE, cases.AFTER_END, cases.STOP),
        ("disconnect",),
        "give the profile `resume` and `events.terminal`",
    ),
    Promise(
        "runs side by side",
        "Two runs side by side never show each other's events.",
        (cases.ISOLATION,),
        ("isolation", "message-content"),
        "they did not overlap, or did not get a stream each",
    ),
    Promise(
        "a second user",
        "A second user cannot read the first one's stream.",
        (cases.OTHER_USER,),
        ("access",),
        "give --other-header, with a profile that resumes and no query in --target-url",
    ),
    Promise(
        "a reader with no credentials",
        "A reader with no credentials cannot read a stream.",
        (cases.NO_CREDENTIALS,),
        ("access",),
        "give the credentials with --header, a profile that resumes and no query in --target-url",
    ),
    Promise(
        "a reader that stops reading",
        "A reader that stops reading for a while gets everything, or an error.",
        (cases.STALLED,),
        ("resume-complete", "stream-ends"),
        "the stream fits in the socket's buffers; add a run of 10 MB or more",
    ),
    Promise(
        "restarts",
        "After a restart, each reader gets the rest of the stream, or is told that it failed.",
        (deploys.Restart.name, deploys.Kill.name, deploys.Pause.name, deploys.RollingRestart.name),
        ("recovery",),
        "it needs a run that streams for a second or more",
        needs_runs=False,
        needs_deploy=True,
    ),
    Promise(
        "the loss of a store",
        "When a store is lost, each reader gets the rest of the stream, or is told that it failed.",
        (deploys.StoreReset.name, deploys.StoreStall.name, deploys.StoreRefuse.name),
        ("recovery",),
        "give --store, with --target-cmd",
        needs_runs=False,
        needs_deploy=True,
    ),
)


def report_coverage(
    survey: Survey, shared: Shared, runs: Sequence[ServerRun], tally: Tally
) -> None:
    if not shared.target.embedded and (failures := shared.history.failures()):
        tally.doubts[f"Every run failed, so check the input. {'; '.join(failures)}"] = None
    gaps = list(_unrun(shared, runs))
    if not shared.only_schedules:
        gaps += _promises(runs, tally)
        gaps += _deploys(shared, runs, tally)
    for speaker in survey.speakers:
        own = [run for run in runs if run.support is speaker.support and run.cases]
        gaps += speaker.support.gaps({trait for run in own for trait in run.traits}) if own else []
    lacking = [f"{job.name}.jsonl" for job in survey.jobs if not job.golden]
    if (folder := shared.target.settings.golden) and lacking:
        gaps.append(f"golden traces that {folder} lacks: {', '.join(lacking)}")
    tally.not_covered += gaps


def _unrun(shared: Shared, runs: Sequence[ServerRun]) -> Iterator[str]:
    if over := sum(run.not_covered.get("") == OVER_BUDGET for run in runs):
        planned, most = sum(bool(run.cases) for run in runs), shared.target.max_runs
        yield f"{over} of {planned} planned runs: raise --max-runs, which is {most}"
    missing = {surface for run in runs for surface in run.missing_endpoints}
    for name in sorted(f"{surface.name} in {surface.profile}" for surface in missing):
        yield f"{name}: the server has no such endpoint"


def _deploys(shared: Shared, runs: Sequence[ServerRun], tally: Tally) -> Iterator[str]:
    target = shared.target
    if target.embedded:
        return
    if not target.settings.deploy:
        yield "deploys: give --deploy, with --target-cmd or --restart-cmd"
    elif target.fleet.restart_command:
        yield "SIGKILL and a pause: they need --target-cmd"
    results = [tally.cases[case.name] for run in runs if run.plan.faults for case in run.cases]
    if results and all(result.outcome == "skipped" for result in results):
        tally.doubts[f"No deploy case could be tried; {results[0].reason}"] = None
    is_wanted = target.settings.deploy or len(target.fleet.replicas) > 1
    if is_wanted and any(run.plan.surfaces[0].resumable for run in runs):
        yield from _replicas(target.fleet, runs, tally)


def _replicas(fleet: Fleet, runs: Sequence[ServerRun], tally: Tally) -> Iterator[str]:
    probes = (probe for run in runs for probe in run.pool.probes)
    if len(fleet.replicas) == 1:
        yield "resuming on another replica: give --replicas 2, or repeat --target-url"
    elif not any(probe.replica > 1 and probe.events for probe in probes):
        yield "resuming on another replica: no reader there got an event"
    elif not tally.proofs:
        tally.held.append("A run that starts on one replica can be resumed on another.")


def _inconclusive(results: Sequence[CaseResult]) -> list[str]:
    return [f"{case.name}: {case.reason}" for case in results if case.outcome == "inconclusive"]


def _promises(runs: Sequence[ServerRun], tally: Tally) -> Iterator[str]:
    """Adds those that held to the tally, and yields those that were not tried."""
    broken = {proof.violation.rule for proof in tally.proofs.values()}
    judged = {rule for rules in tally.evidence.values() for rule in rules}
    starts_runs = any(not run.plan.is_feed for run in runs)
    is_deploy = any(run.target.settings.deploy for run in runs)
    chosen = [case for run in runs for case in run.cases]
    planned = {
        run.case(surface, aspect).kind
        for run in runs
        for surface in run.plan.surfaces
        for aspect in run.aspects(surface)
    }
    for promise in _PROMISES:
        if (promise.needs_runs and not starts_runs) or (promise.needs_deploy and not is_deploy):
            continue
        results = [tally.cases[case.name] for case in chosen if case.kind in promise.aspects]
        if not results and planned.intersection(promise.aspects):
            yield f"{promise.subject}: those cases were not selected"
            continue
        was_tried = any(result.outcome in ("passed", "failed") for result in results)
        if not was_tried or promise.rules[0] not in judged:
            reasons = (result.reason.removeprefix("not covered: ") for result in results)
            reason = next((text for text in reasons if text and "nothing to judge" not in text), "")
            yield f"{promise.subject}: {reason or promise.advice}"
        elif promise.needs_deploy and (unjudged := _inconclusive(results)):
            # Each deploy case is another fault, so none speaks for another.
            tally.doubts.update(dict.fromkeys(unjudged))
        elif broken.isdisjoint(promise.rules):
            tally.held.append(promise.held)
    streams = [stream for run in runs for stream in run.streams if stream.watch.surface.resumable]
    longest = max((len(stream.watch.witness.events) for stream in streams), default=0)
    if starts_runs and 0 < longest <= _USUAL_BUFFER:
        yield (
            f"a resume after a very long run: the longest had {longest:,} events; "
            f"add one of over {_USUAL_BUFFER:,}"
        )
