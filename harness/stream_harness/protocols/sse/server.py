"""Gates a URL that is one event stream."""

from collections.abc import Sequence
from uuid import uuid4

from stream_harness.engine.server.protocol import (
    Conversation,
    RunPlan,
    ServerSupport,
    StreamAddress,
)
from stream_harness.model.errors import UsageError
from stream_harness.model.scenario import Job
from stream_harness.model.trace import Request
from stream_harness.protocols.base import Profile
from stream_harness.protocols.langgraph.embedded.scripts import golden_names
from stream_harness.protocols.sse.routes import feed_path
from stream_harness.protocols.sse.surface import EVENT_STREAM

_EMBEDDED_FEEDS = 2


class Feed(Conversation):
    async def open(self) -> list[StreamAddress]:
        source = feed_path(self.job.assistant, str(uuid4())) if self.target.embedded else "/"
        return [StreamAddress(self.plan.surfaces[0], source)]

    async def start(self) -> None:
        """A feed is there before anyone asks for it."""


class SseServer(ServerSupport):
    async def detect(self) -> list[str]:
        request = Request(0, 0, "GET", "/", {"accept": EVENT_STREAM})
        answer = await self.target.api.send(request, reads_body=False)
        is_stream = answer.headers.get("content-type", "").lower().startswith(EVENT_STREAM)
        return ["sse"] if answer.status == 200 and is_stream else []

    async def check(self, profiles: Sequence[Profile], jobs: list[Job]) -> list[Job]:
        if self.target.embedded:
            named = [job for job in jobs if job.assistant]
            return (named or [Job(name) for name in golden_names()])[:_EMBEDDED_FEEDS]
        if self.target.settings.workload or jobs[0].input is not None:
            raise UsageError(
                "a plain stream is only read, so it takes no --input or --workload; "
                "for one that a request starts, draft a profile with `stream-harness init`"
            )
        return [Job()]

    def plans(self, profiles: Sequence[Profile], jobs: Sequence[Job]) -> list[RunPlan]:
        return [
            RunPlan(Feed, profile.surfaces, "feed", job) for profile in profiles for job in jobs
        ]
