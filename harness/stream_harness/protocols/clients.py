"""What a protocol supplies so that its clients can be tested."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal
from uuid import uuid4

from stream_harness.model.growth import Growth
from stream_harness.model.scenario import Job, Scenario, StreamEvent
from stream_harness.model.trace import FaultSpec, Request
from stream_harness.peers.embedded.styles import CRLF, Style
from stream_harness.protocols.base import Event, Profile, Subscription, Surface, load_part
from stream_harness.protocols.replays import Replay

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

    from stream_harness.engine.client.cases import Case
    from stream_harness.engine.target import Target
    from stream_harness.peers.embedded.service import Service
    from stream_harness.peers.reference.follower import Endpoint

DEFAULT_SAMPLE = "answer"
# The case from which a sweep learns the bytes that it then cuts at.
_UNCUT_SWEEP = "sweep"

# What a driver is told about a case. docs/drivers.md lists the usual keys.
Arguments = dict[str, Any]


@dataclass(frozen=True)
class ClientCall:
    """One call that a client of the protocol may offer."""

    name: str
    surface: Surface = field(compare=False)
    # What the call shows its application.
    view: str = "events"
    # Where the caller chooses among views, those that it reads.
    views: tuple[str, ...] = ()
    # Scenarios choose calls by group. A projection is computed from events, and a result is JSON.
    group: Literal["streams", "projections", "results"] = "streams"
    # The sample that the embedded server plays, unless a scenario names another.
    default_stream: str = DEFAULT_SAMPLE
    # Where a client holds a connection for each channel, the one that faults are aimed at.
    channel: str | None = None
    # Whether it can be judged on whatever a real server happens to send.
    suits_any_job: bool = True
    # Whether the search may play it generated streams in place of its sample.
    takes_generated_streams: bool = False

    @property
    def api(self) -> str:
        """How scenarios and case names spell it."""
        return f"{self.name}.{'+'.join(self.views)}" if self.views else self.name


@dataclass(frozen=True)
class Staging:
    """Where one case is set up. With a real target, `job` is what runs there."""

    target: Target
    job: Job | None
    # Closed when the case is over.
    tidy: AsyncExitStack

    def new_playback(self) -> str:
        """An id that keeps this case's stream on the embedded server apart from all others."""
        playback = str(uuid4())
        if self.target.embedded:
            self.tidy.callback(self.target.embedded.forget, playback)
        return playback

    def write(self, playback: str, stream: Sequence[StreamEvent]) -> None:
        """Hands the embedded server a stream that is written out, to play under this id."""
        assert self.target.embedded
        self.target.embedded.written[playback] = stream
        self.tidy.callback(self.target.embedded.written.pop, playback)

    def keep_plain(self, playback: str, case: Case, own_line_end: bytes) -> Arguments:
        """Has the stream played with its sample's own line ends, and in ASCII.

        So a client that cannot read CRLF, or other characters, fails only the cases about those.
        The result says which of the two this case has, for its findings to be named by.
        """
        service = self.target.embedded
        if service is None or case.api_call.surface.transport not in ("sse", "ndjson"):
            return {}
        line_end = CRLF if _needs_crlf(case) else own_line_end
        conditions = ["line-ends-crlf"] if line_end != own_line_end else []
        # A stream that a scenario writes out is played as written.
        is_ascii = isinstance(case.stream, str)
        if is_ascii and (text := _awkward_text(case)):
            conditions.append(text)
            is_ascii = False
        service.styles[playback] = Style(line_end, is_ascii)
        self.tidy.callback(service.styles.pop, playback)
        return {"conditions": conditions} if conditions else {}


def _needs_crlf(case: Case) -> bool:
    """A fault's `byte` counts CRLF as two, on every profile that sends events as SSE."""
    is_sse = case.api_call.surface.transport == "sse"
    counts_bytes = case.title == _UNCUT_SWEEP or any("byte" in f for f in case.faults)
    return bool(is_sse and counts_bytes) or any(f.get("at") == "crlf" for f in case.faults)


def _awkward_text(case: Case) -> str:
    if case.stream == "line-separators":
        return "line-separator"
    asked = case.arguments.get("non_ascii") or case.title == _UNCUT_SWEEP
    for fault in case.faults:
        is_offset_in_body = "byte" in fault and not fault.keys() & {"event", "kind"}
        asked = asked or is_offset_in_body or fault.get("at") == "utf8"
    return "non-ascii" if asked or case.stream == "multibyte" else ""


@dataclass(frozen=True)
class Opening:
    """How the reference client begins to read. With no `request`, it asks for the subscription."""

    subscription: Subscription = field(default_factory=lambda: Subscription(""))
    request: Request | None = None


class StreamWriter(ABC):
    """Makes up streams that are valid in the protocol, for the search and the sweep."""

    @abstractmethod
    def generated(self) -> SearchStrategy[list[StreamEvent]]: ...

    @abstractmethod
    def event(self, data: dict[str, Any]) -> StreamEvent:
        """An event that carries `data`, and is valid anywhere in a stream."""

    def is_valid(self, stream: Sequence[StreamEvent]) -> bool:
        return True


class ClientSide(ABC):
    """The calls of a protocol's clients: how a case is prepared, and what a right client does."""

    writer: StreamWriter | None = None
    replay: Replay = Replay()
    # The call that `--sweep` takes, where it is not the client's first.
    swept_call = ""

    def __init__(self, profile: Profile) -> None:
        self.profile = profile

    @abstractmethod
    def calls(self) -> list[ClientCall]: ...

    def call_named(self, api: str) -> ClientCall | None:
        """It may also make up a call that `calls` does not list, such as a mix of views."""
        return next((call for call in self.calls() if call.api == api), None)

    def samples(self) -> list[str]:
        """The names of the streams that the embedded server can play."""
        return [DEFAULT_SAMPLE]

    def can_aim(self, call: ClientCall, faults: Sequence[FaultSpec]) -> bool:
        """Whether the faults make sense in this protocol, whatever the stream."""
        return True

    def can_stage(
        self,
        call: ClientCall,
        scenario: Scenario,
        stream: str | list[StreamEvent],
        faults: Sequence[FaultSpec],
    ) -> bool:
        """Whether the embedded server has the stream, and the parts that the faults aim at."""
        return stream in self.samples() if isinstance(stream, str) else self.writer is not None

    def grown(self, call: ClientCall, growth: Growth) -> str | list[StreamEvent] | None:
        """A stream that shows the call each of the growth's pieces, to find the client's limits."""
        writer = self.writer
        return [writer.event({"text": piece}) for piece in growth.pieces()] if writer else None

    @abstractmethod
    async def prepare(self, case: Case, arguments: Arguments, staging: Staging) -> Arguments:
        """Sets the server up, and returns what the driver needs in order to make the call.

        `path` is added to the URL that the driver is given, and `headers` to its headers.
        """

    def gateway_request(self, input: Any) -> Request | None:
        """The one request that asks a gateway for a whole stream, with `input` laid over its body.

        `prepare` must then put the argument `tag` in the stream's text, unless there is a `writer`.
        """
        return None

    def needs_a_run(self, case: Case) -> bool:
        """Whether the case starts a run of its own, which counts against `--max-runs`."""
        return True

    def could_start_run(self, request: Request) -> bool:
        """Whether a real server might start a run on this request from a client."""
        return any(surface.starts_run(request) for surface in self.profile.surfaces)

    def describe_run(self, call: ClientCall, job: Job) -> str:
        """What `--dry-run` says of a run that this call starts or joins."""
        return job.name or job.assistant

    def shared_run(self, call: ClientCall) -> str:
        """What the one run is for that the cases with none of their own join, if there is one."""
        return ""

    def reference_abilities(self, call: ClientCall) -> tuple[str, ...]:
        return ("reconnect", "timeout", "speed") if call.surface.resumable else ("timeout", "speed")

    @abstractmethod
    async def open(self, call: ClientCall, arguments: Arguments, endpoint: Endpoint) -> Opening:
        """What the reference client does before it reads."""

    async def respond(self, events: list[Event], arguments: Arguments, endpoint: Endpoint) -> None:
        """What the reference client does with `respond`, once the run has paused for an answer."""
        raise NotImplementedError(f"{self.profile.name} has no interrupts to answer")

    def witness_source(self, call: ClientCall, arguments: Mapping[str, Any]) -> str:
        """Where the whole stream is, if none of the client's own requests got through."""
        return str(arguments.get("path", ""))

    def witness_opening(self, call: ClientCall, requests: Sequence[Request]) -> Request | None:
        """Which of the client's requests stands for the whole stream, if no resume can."""
        return None

    async def played(
        self, call: ClientCall, arguments: Mapping[str, Any], service: Service
    ) -> list[bytes] | None:
        """What the embedded server gives an uncut reader: a body, or a socket's messages.

        With None, a witness reads the stream again over a socket, which is slower.
        """
        return None


def client_side(profile: Profile) -> ClientSide | None:
    side: ClientSide | None = load_part(profile.client)(profile) if profile.client else None
    return side
