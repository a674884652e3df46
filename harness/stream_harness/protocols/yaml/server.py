"""Gates a server in a profile that is data: each run is one request of the user's."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from urllib.parse import unquote, urlsplit
from uuid import uuid4

from stream_harness.engine.server.protocol import (
    Conversation,
    RunPlan,
    ServerSupport,
    StreamAddress,
    disconnect_plans,
)
from stream_harness.model.errors import UsageError
from stream_harness.model.jsonvalue import dump
from stream_harness.model.scenario import Job
from stream_harness.protocols.base import Profile
from stream_harness.protocols.yaml.routes import base_path, yaml_surfaces
from stream_harness.protocols.yaml.samples import samples_of
from stream_harness.protocols.yaml.sessions import Sessions, in_session
from stream_harness.protocols.yaml.surface import YamlSurface
from stream_harness.protocols.yaml.templates import UNIQUE, strings_in


class RequestConversation(Conversation):
    _base = ""
    _session: dict[str, str]

    @property
    def surface(self) -> YamlSurface:
        surface = self.plan.surfaces[0]
        assert isinstance(surface, YamlSurface)
        return surface

    async def open(self) -> list[StreamAddress]:
        surface = self.surface
        if self.target.embedded:
            self._base = base_path(surface.profile, self.job.name, str(uuid4()))
        self._session = await self.target.shared(Sessions).open(surface, self._base)
        if self.plan.purpose == "feed":
            return [await self.start()]
        if self.plan.purpose == "listen" and (listen := surface.description.session.listen):
            request = surface.call(listen, self._base + listen.path, listen.body)
            return [StreamAddress(surface, request=in_session(request, self._session))]
        return []

    async def start(self) -> StreamAddress:
        request = self.surface.opening(self._base, self.job.input)
        return StreamAddress(self.surface, request=in_session(request, self._session))

    def why_no_other_run(self, source: str) -> str:
        """A server may name the stream after an id that the request gives it."""
        surface = self.surface
        if not surface.is_named or _is_unique(surface, self.job):
            return ""
        assert surface.resume
        segments = set(map(unquote, re.split(r"[/?&=#]", source)))
        fixed = set(re.split(r"[/?&=#]", surface.resume.path or ""))
        for field, value in strings_in(surface.body_for(self.job.input), "body"):
            if value in segments - fixed - {""}:
                return f"every run would share the stream that {field} names: write {UNIQUE} there"
        return ""


class YamlServer(ServerSupport):
    async def check(self, profiles: Sequence[Profile], jobs: list[Job]) -> list[Job]:
        if self.target.embedded:
            return [Job()]
        if named := next((job for job in jobs if job.assistant and not job.name), None):
            if not self.target.settings.workload:
                raise UsageError(f"{profiles[0].name} has no assistants: drop {named.assistant!r}")
        for profile in profiles:
            for job in jobs:
                self._check_request(yaml_surfaces(profile), job)
        return jobs

    def _check_request(self, surfaces: list[YamlSurface], job: Job) -> None:
        surface = surfaces[0]
        name, description = surface.profile, surface.description
        asked = description.request
        if surface.is_shipped and job.input is None:
            raise UsageError(
                f"a request in {name} may cost money, so you say what is sent: give "
                f"--input, such as '{dump(description.serve.input)}'"
            )
        path = asked.path.partition("?")[0].rstrip("/")
        if path and urlsplit(self.target.settings.first_target_url).path.rstrip("/").endswith(path):
            raise UsageError(f"{name} adds {path} by itself: leave it out of --target-url")
        if job.input is not None and (asked.method == "GET" or not isinstance(job.input, dict)):
            raise UsageError(
                "an input must be a JSON object, for a profile whose request has a body"
            )
        opening = surface.opening("", job.input)
        if not any(each.claims(opening) for each in surfaces):
            raise UsageError(f"the request does not meet `request.when` in {name}")
        if surface.resume and surface.name_asked_for(opening) and not _is_unique(surface, job):
            raise UsageError(
                f"the request names its stream, so each run needs a name of its own: "
                f"write {UNIQUE} in {surface.resume.stream}"
            )

    def plans(self, profiles: Sequence[Profile], jobs: Sequence[Job]) -> list[RunPlan]:
        watches = [plan for profile in profiles for plan in self._watches(profile, jobs)]
        firsts = {plan.surfaces[0]: plan for plan in reversed(watches)}
        further = [plan for first in reversed(firsts.values()) for plan in self._further(first)]
        return watches + further

    def _watches(self, profile: Profile, jobs: Sequence[Job]) -> Iterator[RunPlan]:
        surfaces = yaml_surfaces(profile)
        for surface in surfaces:
            if self.target.embedded:
                input = surface.description.serve.input or None
                own_jobs = [Job(input=input, name=name) for name in samples_of(surface)]
            else:
                # Only the surface that the user's own request asks for is tried.
                openings = ((job, surfaces[0].opening("", job.input)) for job in jobs)
                own_jobs = [job for job, opening in openings if surface.claims(opening)]
            is_feed = surface.is_feed and surface.resumable
            for job in own_jobs:
                yield RunPlan(
                    RequestConversation,
                    [surface],
                    "feed" if is_feed else "watch",
                    job,
                    "" if surface.name == "stream" else surface.name,
                    one_reader=bool(surface.resume and surface.resume.one_reader),
                    resumes_cost_runs=surface.resumable and surface.repeats_request and not is_feed,
                )

    def _further(self, watch: RunPlan) -> Iterator[RunPlan]:
        """The plans that are tried with one job only."""
        surface = watch.surfaces[0]
        assert isinstance(surface, YamlSurface)
        if watch.purpose == "feed":
            return
        if surface.resumable and surface.always_terminal:
            yield from disconnect_plans(watch, surface.on_disconnect)
        label = "/".join(filter(None, (watch.label, "side-by-side")))
        yield replace(watch, purpose="side-by-side", job=None, label=label)
        if surface.description.session.listen:
            yield replace(watch, purpose="listen", label="session-stream")

    def describe(self, plan: RunPlan, job: Job) -> str:
        surface = plan.surfaces[0]
        assert isinstance(surface, YamlSurface)
        request = surface.opening("", job.input)
        return f"{request.method} {request.url} with {request.body or 'no body'}"


def _is_unique(surface: YamlSurface, job: Job) -> bool:
    request = surface.description.request
    return UNIQUE in dump([request.path, request.headers, surface.body_for(job.input)])
