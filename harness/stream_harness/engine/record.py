"""Records golden traces: each stream of a job, read once and uncut."""

from collections.abc import AsyncIterator
from dataclasses import dataclass

from msgspec.structs import replace

from stream_harness.engine.context import RunContext
from stream_harness.engine.server.protocol import RunPlan, ServerSupport
from stream_harness.engine.server.run import ServerRun, Shared
from stream_harness.engine.server.scripts import SCRIPTS
from stream_harness.model.errors import UsageError
from stream_harness.model.scenario import Job
from stream_harness.model.trace import FORMAT, Header, Reader, Record, Request, Response, Settled
from stream_harness.model.verdict import Violation

_KEPT_ROLES = ("witness", "observer")
# What a trace needs of the headers. The rest describe the machine that recorded it.
_KEPT_HEADERS = (
    "accept",
    "content-type",
    "location",
    "content-location",
    "upgrade",
    "last-event-id",
)


@dataclass
class RecordedJob:
    job: Job
    records: list[Record]
    # Whether the budget had room to run the job again, and how that run differed if it did.
    was_repeated: bool = False
    difference: Violation | None = None


async def record_jobs(context: RunContext) -> AsyncIterator[RecordedJob]:
    [speaker] = context.survey.speakers
    shared = Shared(context.target, context.judge)
    plans = [speaker.support.plans_to_record(speaker.profiles, job) for job in speaker.jobs]
    needed = sum(
        _runs_for(plan, job)
        for job, its_plans in zip(speaker.jobs, plans, strict=True)
        for plan in its_plans
    )
    spare = context.target.runs_left - needed
    if spare < 0:
        raise UsageError(f"this takes up to {needed} runs; allow them with --max-runs {needed}")
    for job, its_plans in zip(speaker.jobs, plans, strict=True):
        about = {"assistant": job.assistant, "server_version": context.survey.version}
        records: list[Record] = [Header(FORMAT, "record", about=about)]
        for number, plan in enumerate(its_plans):
            recorded = await _run(shared, speaker.support, plan, job)
            records += _essentials(recorded, number, records)
        recording = RecordedJob(job, records)
        if (cost := _runs_for(its_plans[0], job)) <= spare:
            spare -= cost
            again = await _run(shared, speaker.support, its_plans[0], job)
            recording.was_repeated = True
            recording.difference = _difference(context, records, again)
        yield recording


def _runs_for(plan: RunPlan, job: Job) -> int:
    return SCRIPTS[plan.purpose].runs * (1 if job.respond is None else 2)


async def _run(shared: Shared, support: ServerSupport, plan: RunPlan, job: Job) -> list[Record]:
    run = ServerRun(shared, support, plan, lambda surface: (), [job])
    await SCRIPTS[plan.purpose].steps(run)
    return run.pool.records


def _difference(context: RunContext, golden: list[Record], again: list[Record]) -> Violation | None:
    """The error that a gate would find at once, if it were given this golden trace."""
    judge = context.judge
    judgement = judge.judge(judge.read(again, judge.read(golden)), client=False)
    return next((error for error in judgement.errors if error.rule == "golden"), None)


def _essentials(recorded: list[Record], number: int, earlier: list[Record]) -> list[Record]:
    """The witnesses, the commands and the states, moved to follow the `earlier` records."""
    began = max((getattr(record, "t", 0) for record in earlier), default=0)
    first_conn = sum(isinstance(record, Request) for record in earlier) + 1
    roles = {record.name: record.role for record in recorded if isinstance(record, Reader)}
    conns: dict[int, int] = {}
    kept: list[Record] = []
    for record in recorded:
        if isinstance(record, Reader):
            if record.role in _KEPT_ROLES:
                kept.append(Reader(f"{record.name}.{number}", record.role))
            continue
        if isinstance(record, Request) and _is_essential(record, roles[record.reader]):
            conns[record.conn] = first_conn + len(conns)
        changes: dict[str, object] = {"t": round(began + getattr(record, "t", 0), 4)}
        if conn := conns.get(getattr(record, "conn", 0)):
            changes["conn"] = conn
        elif not (isinstance(record, Settled) and roles[record.reader] == "witness"):
            continue
        if isinstance(record, Request | Settled):
            changes["reader"] = f"{record.reader}.{number}"
        if isinstance(record, Request | Response):
            headers = record.headers.items()
            changes["headers"] = {name: text for name, text in headers if name in _KEPT_HEADERS}
        kept.append(replace(record, **changes))
    return kept


def _is_essential(request: Request, role: str) -> bool:
    asks_for_status = request.url.endswith("/runs")
    return role in _KEPT_ROLES and not asks_for_status
