"""What a protocol supplies so that a server that speaks it can be gated."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from stream_harness.engine.target import Target
from stream_harness.model.scenario import Job
from stream_harness.model.trace import FaultSpec, Request, RunOutcome
from stream_harness.peers.json_api import JsonApi
from stream_harness.protocols.base import Event, Profile, Surface

# What is done with a run. `engine/server/scripts.py` has the steps of each.
Purpose = Literal[
    "watch", "feed", "listen", "wait", "cancel", "resume-at-once", "resume-after-end", "stop",
    "side-by-side", "deploy", "deploy-feed",
]  # fmt: skip


@dataclass(frozen=True)
class StreamAddress:
    """A stream is joined by its `source`, or else opened by a `request`."""

    surface: Surface
    source: str = ""
    request: Request | None = None


@dataclass(frozen=True)
class RunEnd:
    """What the server itself says of a run that is over."""

    outcome: RunOutcome
    # Whether the conversation can take a new input.
    can_go_on: bool = False


class Conversation(ABC):
    """One job on a target: a thread and its runs, a single request, or a feed.

    Calls made through `api` are recorded in the trace.
    """

    # Whether `finish` can ask the server. Otherwise only a run's stream says that it is over.
    has_status = False
    # Set by `finish` while the run waits for its turn on the server.
    is_queued = False

    def __init__(self, target: Target, api: JsonApi, plan: "RunPlan", job: Job) -> None:
        self.target, self.api, self.plan, self.job = target, api, plan, job

    async def open(self) -> list[StreamAddress]:
        """Prepares the conversation, and returns the streams that exist before any run."""
        return []

    @abstractmethod
    async def start(self) -> StreamAddress | None:
        """Returns the request that starts a run, or starts one that has no stream of its own."""

    async def answer(self, seen: Sequence[Event]) -> StreamAddress | None:
        """Like `start`, with the job's answer to the run that paused after these events."""
        raise NotImplementedError

    async def finish(self) -> RunEnd | None:
        """Asks once whether the latest run is over. Needed with `has_status`."""
        raise NotImplementedError

    async def read_state(self, end: RunEnd) -> RunEnd:
        """Called once the streams have told of the end, to put the stored state in the trace."""
        return end

    def cancel(self, source: str) -> StreamAddress:
        """The call that cancels a run and waits for it. Needed for the purpose `cancel`."""
        raise NotImplementedError

    def why_no_other_run(self, source: str) -> str:
        """Why another run of this job would not get a stream of its own, if it would not."""
        return ""


@dataclass(frozen=True, eq=False)
class RunPlan:
    """One conversation that a gate would like to have.

    With no `job`, the gate takes the one whose first run proved longest.
    """

    conversation: Callable[[Target, JsonApi, "RunPlan", Job], Conversation]
    surfaces: Sequence[Surface]
    purpose: Purpose
    job: Job | None = None
    # Sets this plan's cases apart from the job's others in the same profile.
    label: str = ""
    # Whether runs can pause for an answer, and be followed by a second run.
    has_turns: bool = False
    # The traits of a first run that earn it a second one when runs are scarce.
    worth_a_second_run: frozenset[str] = frozenset()
    # Whether a second reader would disturb the first.
    one_reader: bool = False
    # Whether the server could take a resume for a new run, so that each counts as one.
    resumes_cost_runs: bool = False
    # What is done to the server during the run, for the purpose `deploy`.
    faults: Sequence[FaultSpec] = ()

    @property
    def is_feed(self) -> bool:
        return self.purpose in ("feed", "deploy-feed")

    @property
    def is_watched(self) -> bool:
        """Whether it only reads its streams, as a golden trace does, and disturbs nothing."""
        return self.purpose in ("watch", "feed")

    @property
    def can_be_joined(self) -> bool:
        """Whether other readers may follow a run while it streams."""
        return self.surfaces[0].resumable and not (self.one_reader or self.resumes_cost_runs)


def disconnect_plans(like: RunPlan, on_disconnect: str) -> Iterator[RunPlan]:
    """The plans that cut the request that starts a run, in the same kind of conversation."""
    purposes: list[Purpose] = ["stop"]
    if on_disconnect == "continue":
        purposes = ["resume-at-once"]
        if like.surfaces[0].resumes_after_end:
            purposes.append("resume-after-end")
    for purpose in purposes:
        yield replace(like, purpose=purpose, job=None, label="disconnect")


class ServerSupport(ABC):
    """A protocol's half of the server gate. One serves all the profiles that name its class."""

    # The default of --max-runs on a target that is not on loopback.
    remote_runs = 1

    def __init__(self, target: Target) -> None:
        self.target = target

    async def detect(self) -> list[str]:
        """The profiles that the target speaks, as far as that shows with no run."""
        return []

    async def check(self, profiles: Sequence[Profile], jobs: list[Job]) -> list[Job]:
        """The jobs to run, given the user's. Raises an error for what cannot work."""
        return jobs

    async def version(self) -> str:
        return ""

    @abstractmethod
    def plans(self, profiles: Sequence[Profile], jobs: Sequence[Job]) -> list[RunPlan]:
        """The conversations of a whole gate, the most important first."""

    def plans_to_record(self, profiles: Sequence[Profile], job: Job) -> list[RunPlan]:
        """The conversations whose streams make the job's golden trace."""
        return self.plans(profiles, [job])[:1]

    def describe(self, plan: RunPlan, job: Job) -> str:
        """The request that starts a run, for --dry-run."""
        return job.name

    def traits(self, surface: Surface, events: Sequence[Event]) -> set[str]:
        """What a run's stream exercised, for `gaps` and for the choice of further runs."""
        return set()

    def gaps(self, traits: set[str]) -> list[str]:
        """What is not covered, since no run exercised it."""
        return []
