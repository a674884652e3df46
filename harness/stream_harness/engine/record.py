"""Records golden traces: each stream of a job, read once and uncut."""

import asyncio
from collections.abc import AsyncIterator

from msgspec.structs import replace

from stream_harness.engine.context import RunContext
from stream_harness.engine.preflight import LANGGRAPH
from stream_harness.engine.server.calls import episodes_of
from stream_harness.engine.server.episodes import (
    Episode,
    EventsEpisode,
    RunsEpisode,
    Stage,
)
from stream_harness.model.errors import UsageError
from stream_harness.model.scenario import Job
from stream_harness.model.trace import FORMAT, Header, Reader, Record, Request, Response, Settled

# What a trace needs of the headers. The rest describe the machine that recorded it.
_KEPT_HEADERS = (
    "accept",
    "content-type",
    "location",
    "content-location",
    "upgrade",
    "last-event-id",
)


def _episodes(context: RunContext, stage: Stage, job: Job) -> list[Episode]:
    spoken, profiles = context.survey.profiles, context.judge.profiles
    episodes: list[Episode] = []
    if events := [profiles[name].surfaces[0] for name in LANGGRAPH[:2] if name in spoken]:
        episodes.append(EventsEpisode(stage, job, events[:1]))
    if LANGGRAPH[2] in spoken:
        stream = profiles[LANGGRAPH[2]].surfaces[:1]
        episodes += [RunsEpisode(stage, job, stream, label) for label in ("", "subgraphs")]
    return episodes or episodes_of(stage, profiles[spoken[0]], [job])[:1]


async def record_jobs(context: RunContext) -> AsyncIterator[tuple[Job, list[Record]]]:
    # A golden trace is about content, so its run streams are recorded without ids.
    stage = Stage(context.target, lambda name: False, asyncio.Semaphore(), resumable=False)
    planned = {job.name: _episodes(context, stage, job) for job in context.survey.jobs}
    needed = sum(
        1 + (e.job.respond is not None)
        for some in planned.values()
        for e in some
        if e.family != "feed"
    )
    if needed > context.target.runs_left:
        raise UsageError(f"this takes up to {needed} runs; allow them with --max-runs {needed}")
    for job in context.survey.jobs:
        about = {"assistant": job.assistant, "server_version": context.survey.version}
        records: list[Record] = [Header(FORMAT, "record", about=about)]
        for number, episode in enumerate(planned[job.name]):
            context.target.take_run()
            await episode.perform()
            records += _essentials(episode.audience.records, number, records)
        yield job, records


def _essentials(recorded: list[Record], number: int, earlier: list[Record]) -> list[Record]:
    """The witnesses, the commands and the states, moved to follow the `earlier` records."""
    began = max((getattr(record, "t", 0) for record in earlier), default=0)
    roles = {one.name: one.role for one in recorded if isinstance(one, Reader)}
    requests = [one for one in recorded if isinstance(one, Request)]
    wanted = [
        r.conn
        for r in requests
        if roles[r.reader] in ("witness", "observer") and not r.url.endswith("/runs")
    ]
    first = sum(isinstance(record, Request) for record in earlier) + 1
    conns = {conn: first + at for at, conn in enumerate(wanted)}
    kept: list[Record] = []
    for record in recorded:
        changes: dict[str, object] = {}
        if isinstance(record, Reader):
            if record.role in ("witness", "observer"):
                kept.append(Reader(f"{record.name}.{number}", record.role))
            continue
        if isinstance(record, Settled):
            if roles[record.reader] != "witness":
                continue
        elif (conn := conns.get(getattr(record, "conn", 0))) is None:
            continue
        else:
            changes["conn"] = conn
        if isinstance(record, Request | Settled):
            changes["reader"] = f"{record.reader}.{number}"
        if isinstance(record, Request | Response):
            changes["headers"] = {k: v for k, v in record.headers.items() if k in _KEPT_HEADERS}
        kept.append(replace(record, t=round(began + getattr(record, "t", 0), 4), **changes))
    return kept
