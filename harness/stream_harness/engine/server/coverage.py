"""Says which of a server's promises held, and what would try those that were not tried."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from stream_harness.engine.preflight import Survey
from stream_harness.engine.server import cases
from stream_harness.engine.server.run import ServerRun, Shared
from stream_harness.engine.server.watching import OVER_BUDGET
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
        ("resume-complete", "resume-exclusive", "no-repeat", "replay-stable"),
        "it takes events with ids, and `resume` in a YAML profile",
        needs_runs=False,
    ),
    Promise(
        "a cut of the request that starts a run",
        "A run does what `on_disconnect` says when the request that started it is cut.",
        (cases.AT_ONCE, cases.AFTER_END, cases.STOP),
        ("disconnect",),
        "give the profile `resume` and `events.terminal`",
    ),
    Promise(
        "runs side by side",
        "Two runs side by side never show each other's events.",
        (cases.ISOLATION,),
        ("isolation",),
        "it takes a job that succeeds, and a stream for each run",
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
        "give the server's credentials with --header",
    ),
    Promise(
        "a reader that stalls",
        "A reader that stalls gets everything, or an error.",
        (cases.STALLED,),
        ("resume-complete", "stream-ends"),
        "socket buffers hid it; add a run that streams 10 MB or more",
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
    for speaker in survey.speakers:
        own = [run for run in runs if run.support is speaker.support and run.cases]
        gaps += speaker.support.gaps({trait for run in own for trait in run.traits}) if own else []
    lacking = [f"{job.name}.jsonl" for job in survey.jobs if not job.golden]
    if (folder := shared.target.settings.golden) and lacking:
        gaps.append(f"golden traces that {folder} lacks: {', '.join(lacking)}")
    tally.not_covered = gaps


def _unrun(shared: Shared, runs: Sequence[ServerRun]) -> Iterator[str]:
    if over := sum(run.not_covered.get("") == OVER_BUDGET for run in runs):
        planned, most = sum(bool(run.cases) for run in runs), shared.target.max_runs
        yield f"{over} of {planned} planned conversations: raise --max-runs, which is {most}"
    missing = {surface for run in runs for surface in run.missing_endpoints}
    for name in sorted(f"{surface.name} in {surface.profile}" for surface in missing):
        yield f"{name}: the server has no such endpoint"


def _promises(runs: Sequence[ServerRun], tally: Tally) -> Iterator[str]:
    """Adds those that held to the tally, and yields those that were not tried."""
    broken = {cause.violation.rule for cause in tally.causes.values()}
    judged = {rule for rules in tally.evidence.values() for rule in rules}
    starts_runs = any(run.plan.purpose != "feed" for run in runs)
    chosen = [case for run in runs for case in run.cases]
    planned = {
        each for run in runs for surface in run.plan.surfaces for each in run.aspects(surface)
    }
    for promise in _PROMISES:
        if promise.needs_runs and not starts_runs:
            continue
        results = [tally.cases[case.name] for case in chosen if case.aspect in promise.aspects]
        if not results and planned.intersection(promise.aspects):
            yield f"{promise.subject}: left out by -k"
            continue
        was_tried = any(result.outcome in ("passed", "failed") for result in results)
        if not was_tried or promise.rules[0] not in judged:
            reasons = (result.reason.removeprefix("not covered: ") for result in results)
            reason = next((text for text in reasons if text and "nothing to judge" not in text), "")
            yield f"{promise.subject}: {reason or promise.advice}"
        elif broken.isdisjoint(promise.rules):
            tally.held.append(promise.held)
    streams = [stream for run in runs for stream in run.streams if stream.watch.surface.resumable]
    longest = max((len(stream.watch.witness.events) for stream in streams), default=0)
    if starts_runs and 0 < longest <= _USUAL_BUFFER:
        yield (
            f"a resume after a very long run: the longest had {longest:,} events; "
            f"add one of over {_USUAL_BUFFER:,}"
        )
