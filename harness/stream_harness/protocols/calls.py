"""The calls that a protocol's clients offer, and what the protocol is told of a case on one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from stream_harness.model.scenario import StreamEvent
from stream_harness.model.trace import FaultSpec
from stream_harness.protocols.base import Surface

DEFAULT_SAMPLE = "answer"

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


class ClientCase(Protocol):
    """One scenario on one call."""

    @property
    def name(self) -> str: ...

    @property
    def title(self) -> str:
        """The scenario's name, with its variation."""

    @property
    def call(self) -> ClientCall: ...

    @property
    def abilities(self) -> Sequence[str]:
        """Those that the client's driver claims for the call."""

    @property
    def faults(self) -> Sequence[FaultSpec]: ...

    @property
    def stream(self) -> str | list[StreamEvent]:
        """The name of a sample, or the events themselves."""

    @property
    def arguments(self) -> Mapping[str, Any]: ...
