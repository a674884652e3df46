"""What a protocol supplies so that its clients can be tested."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from stream_harness.model.growth import Growth
from stream_harness.model.scenario import Job, Scenario, StreamEvent
from stream_harness.model.trace import FaultSpec, Request
from stream_harness.protocols.base import Event, Profile, Subscription, load_part
from stream_harness.protocols.calls import DEFAULT_SAMPLE, Arguments, ClientCall, ClientCase
from stream_harness.protocols.replays import Replay
from stream_harness.protocols.staging import Staging

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

    from stream_harness.peers.embedded.service import Service
    from stream_harness.peers.reference.follower import Endpoint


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
    async def prepare(self, case: ClientCase, arguments: Arguments, staging: Staging) -> Arguments:
        """Sets the server up, and returns what the driver needs in order to make the call.

        `path` is added to the URL that the driver is given, and `headers` to its headers.
        """

    def gateway_request(self, input: Any) -> Request | None:
        """The one request that asks a gateway for a whole stream, with `input` laid over its body.

        `prepare` must then put the argument `tag` in the stream's text, unless there is a `writer`.
        """
        return None

    def needs_a_run(self, case: ClientCase) -> bool:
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
