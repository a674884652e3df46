"""The episode of a profile that is data: one request of the user's, and readers that resume it."""

import asyncio
from collections.abc import Iterator, Sequence

import aiohttp
from msgspec.structs import replace

from stream_harness.engine.server.episodes import Episode, FeedEpisode, Stage
from stream_harness.engine.server.readers import Probe, until
from stream_harness.engine.server.watch import Schedules, Watch
from stream_harness.model.errors import TargetError
from stream_harness.model.jsonvalue import dump
from stream_harness.model.scenario import Job
from stream_harness.model.trace import Request
from stream_harness.peers.embedded.declared_routes import base_path
from stream_harness.peers.embedded.samples import samples_of
from stream_harness.protocols.base import Filter, Profile, Subscription, Surface
from stream_harness.protocols.langgraph.api import LangGraphApi
from stream_harness.protocols.langgraph.target_threads import TargetThreads
from stream_harness.protocols.yaml.surface import YamlSurface

_SETUP_PATIENCE = aiohttp.ClientTimeout(total=30)


def episodes_of(stage: Stage, profile: Profile, jobs: Sequence[Job]) -> list[Episode]:
    """On a target, only the surface that the user's own request asks for is tried."""
    surfaces = [one for one in profile.surfaces if isinstance(one, YamlSurface)]
    if not surfaces:
        return [FeedEpisode(stage, job, profile.surfaces[:1]) for job in jobs[:2]]
    if stage.target.embedded:
        input = surfaces[0].description.serve.input or None
        return [
            _episode(stage, Job(name, input, name=name), surface)
            for surface in surfaces
            for name in samples_of(surface)
        ]
    return [
        _episode(stage, job, surface)
        for job in jobs
        for surface in surfaces
        if len(surfaces) == 1 or surface.claims(surfaces[0].opening("", job.input))
    ]


def _episode(stage: Stage, job: Job, surface: YamlSurface) -> Episode:
    kind = DeclaredFeedEpisode if surface.is_feed and surface.resumable else CallEpisode
    return kind(stage, job, surface)


class _CallWatch(Watch):
    surface: YamlSurface

    async def attach(self, opening: Request | None = None) -> None:
        """The stream has no name or cursor for a second reader until its first event."""
        case = self.cases("uncut") or self.base
        witness = Probe(self.surface, Subscription(""), case, "witness", opening=opening)
        self.witness = self.audience.start(witness)
        patience = self.audience.target.settings.run_timeout
        await until(lambda: witness.events or witness.task.done(), patience)
        self._asked = witness.follower.subscription if witness.follower else witness.subscription

    def _probe(self, case: str, cursor: str | None = None, wanted: Filter | None = None) -> Probe:
        if cursor is None and not self.surface.is_named:
            cursor = next((one.cursor for one in self.witness.events if one.cursor), None)
        return Probe(self.surface, replace(self._asked, cursor=cursor, starts_run=False), case)

    def _late_readers(self, schedules: Schedules) -> Iterator[tuple[Probe, float]]:
        target = self.audience.target
        for probe, patience in super()._late_readers(schedules):
            # A server that ignores the cursor would take the same request for a new run.
            if self.surface.can_resume(probe.subscription):
                if not self.surface.repeats_request or target.take_run():
                    yield probe, patience

    async def confirm(self, slots: asyncio.Semaphore) -> None:
        if not self.surface.repeats_request:
            await super().confirm(slots)


class _Described(Episode):
    def __init__(self, stage: Stage, job: Job, surface: YamlSurface) -> None:
        super().__init__(stage, job, [surface], "" if surface.name == "stream" else surface.name)
        self.surface = surface

    async def opening(self) -> Request:
        base = ""
        if self.target.embedded:
            self.thread = await self.target.shared(TargetThreads).create()
            base = base_path(self.surface.profile, self.job.assistant, self.thread)
        await self._open_session(base)
        return self.surface.opening(base, self.job.input)

    async def _open_session(self, base: str) -> None:
        session, endpoint = self.surface.description.session, self.target.api.endpoint
        for number, call in enumerate(session.setup, 1):
            request = self.surface.call(call, base + call.path, call.body)
            try:
                async with endpoint.session.request(
                    request.method,
                    endpoint.url + request.url,
                    headers=self.target.headers | request.headers,
                    data=request.body or None,
                    allow_redirects=False,
                    timeout=_SETUP_PATIENCE,
                ) as response:
                    await response.read()
            except (aiohttp.ClientError, TimeoutError) as error:
                raise TargetError(f"set-up request {number} failed: {error!r}") from None
            if response.status >= 300:
                raise TargetError(f"set-up request {number} got HTTP {response.status}")
            if session.header in response.headers:
                self.target.headers[session.header] = response.headers[session.header]


class DeclaredFeedEpisode(_Described, FeedEpisode):
    async def source(self) -> str:
        return (await self.opening()).url


class CallEpisode(_Described):
    family = "call"
    watcher = _CallWatch

    @property
    def _is_shared(self) -> bool:
        """Whether other readers can join the run, neither disturbing it nor starting another."""
        resume = self.surface.resume
        return resume is not None and not resume.one_reader and not self.surface.repeats_request

    def aspects_of(self, surface: Surface) -> list[str]:
        aspects = ["uncut", *["resume-during-run"] * self._is_shared]
        aspects += ["resume-after-run"] * surface.resumable
        return aspects + ["bad-cursor"] * (surface.resumable and not self.surface.repeats_request)

    def _schedules(self, surface: Surface) -> Schedules:
        """A schedule's reader starts with no cursor, which only a stream with a name allows."""
        return super()._schedules(surface) if self._is_shared and self.surface.is_named else ()

    def describe(self) -> str:
        request = self.surface.opening("", self.job.input)
        text = f"{request.method} {request.url} with {request.body or dump(None)}"
        repeats = self.surface.resumable and self.surface.repeats_request
        return text + "; then the same again with each cursor, up to --max-runs" * repeats

    async def play(self, api: LangGraphApi) -> None:
        watch = self.watch(self.surface, "")
        await self.attach(watch, await self.opening())
        if self._is_shared:
            watch.begin_run("resume-during-run", self.live_schedules(watch))
        if not await until(watch.witness.task.done, self.target.settings.run_timeout):
            raise TargetError(
                "the stream did not end in time; raise --run-timeout if that is normal"
            )
        if not watch.witness.events:
            raise TargetError("the answer holds no event of this profile")
        await watch.end_run(1)
        await self.wind_up([watch])
