"""The records of a trace.

`conn` numbers one request with its response, or one WebSocket. `t` is seconds since the trace
began. Header names are lower case.
"""

from collections.abc import Callable
from itertools import count
from time import monotonic
from typing import Any, Literal, Self

from msgspec import Struct
from msgspec.structs import force_setattr

from stream_harness.model.arguments import check_arguments
from stream_harness.model.effects import UNRECORDED_EFFECTS, Effect

FORMAT = 1

# "sent" is what the server wrote and "delivered" what the client got; they differ under faults.
Side = Literal["both", "sent", "delivered"]
Ending = Literal["eof", "fin", "rst", "close", "error", "open"]
FaultSpec = dict[str, Any]
Role = Literal[
    "witness", "twin", "reader", "observer", "starter", "control", "other-user", "anonymous",
    "resumer", "replay", "newcomer",
]  # fmt: skip
RunOutcome = Literal["running", "succeeded", "failed", "paused", "cancelled", "unknown"]


class _Record(Struct, tag_field="type", omit_defaults=True, frozen=True):
    pass


class Header(_Record, tag="trace", frozen=True):
    """The first record of a file."""

    format: int
    source: str = ""
    timed: bool = True
    synthetic: bool = False
    about: dict[str, Any] = {}


class Request(_Record, tag="request", frozen=True, gc=False):
    """`url` is the path and query. An empty `method` or a None `body` was not captured."""

    conn: int
    t: float
    method: str
    url: str
    headers: dict[str, str] = {}
    body: str | None = ""
    reader: str = ""


class Response(_Record, tag="response", frozen=True, gc=False):
    """`injected` marks a response that the proxy made up."""

    conn: int
    t: float
    status: int
    headers: dict[str, str] = {}
    injected: bool = False


class Data(_Record, tag="data", frozen=True, gc=False):
    """Response body bytes, without HTTP chunking or compression. Readable where they are UTF-8."""

    conn: int
    t: float
    text: str = ""
    binary: bytes = b""
    side: Side = "both"

    @classmethod
    def of(cls, conn: int, t: float, data: bytes, side: Side = "both") -> Self:
        try:
            return cls(conn, t, data.decode(), b"", side)
        except UnicodeDecodeError:
            return cls(conn, t, "", data, side)

    @property
    def data(self) -> bytes:
        return self.binary or self.text.encode()


class Message(_Record, tag="message", frozen=True, gc=False):
    """One whole WebSocket message. The side "client" is what the client sent."""

    conn: int
    t: float
    text: str = ""
    binary: bytes = b""
    side: Literal["both", "sent", "delivered", "client"] = "both"


class Fired(_Record, tag="fault", frozen=True):
    """A fault reached the wire. `index` is its place in the schedule, from 0."""

    conn: int
    t: float
    index: int
    fault: FaultSpec
    detail: str = ""
    effects: tuple[Effect, ...] = ()
    # How long a stall lasts, unless that is for ever, or how long a replica or a store was away.
    seconds: float | None = None

    def __post_init__(self) -> None:
        named = isinstance(self.fault.get("fault"), str)
        if not named or not isinstance(self.fault.get("seconds") or 0, int | float):
            raise ValueError("a fault needs its name in `fault`, and a number in any `seconds`")
        if not self.effects:
            force_setattr(self, "effects", UNRECORDED_EFFECTS.get(self.fault["fault"], ()))
            force_setattr(self, "seconds", self.fault.get("seconds"))


class End(_Record, tag="end", frozen=True, gc=False):
    """How a response ended.

    `eof`: the body was complete. `fin`, `rst`: the socket closed before that. `close`: a
    WebSocket close frame with `code`. `error`: no usable response, for the reason in `detail`.
    `open`: the recording stopped first.
    """

    conn: int
    t: float
    by: Literal["server", "client", "proxy", "unknown"]
    how: Ending
    code: int | None = None
    detail: str = ""

    @property
    def is_unknown(self) -> bool:
        """Whether the capture does not say how it ended, as a saved body does not."""
        return (self.by, self.how) == ("unknown", "open")

    @property
    def is_our_failure(self) -> bool:
        return (self.by, self.how) == ("proxy", "error")


class Missing(_Record, tag="missing", frozen=True):
    """Evidence that the recording tool lost.

    `body`: all of it. `tail`: all after what is here. `data`: each event's data, but not its name
    or id. `text`: characters outside ASCII. `framing`: comments, empty ids, unfinished events and
    chunk edges. `request`: the request's body, or all of it. `timing`: when its bytes
    arrived, or how long after the connection before it it began.
    """

    conn: int
    what: Literal["body", "tail", "data", "text", "framing", "request", "timing"]
    cause: str
    advice: str = ""


class Reader(_Record, tag="reader", frozen=True):
    """Introduces a client whose requests carry this `name`.

    A witness is attached before the run and never cut; its twin is a second one. An observer is
    the harness itself, starting runs and asking for their state. A starter starts a run and leaves
    it, and a control is the witness of an earlier run of the same job. The other user and the
    anonymous reader lack the credentials of the run's owner. A resumer is one connection of a
    reader under deploy faults, and the replay reads that run from its start once it is over. A
    feed has a newcomer in place of the replay.
    """

    name: str
    role: Role
    case: str = ""
    faults: list[FaultSpec] = []
    replica: int = 1
    # The resumer whose cursor this one goes on from.
    follows: str = ""


class Settled(_Record, tag="settled", frozen=True):
    """The reader waited on its last connection until nothing more could be expected."""

    reader: str
    t: float


class RunStatus(_Record, tag="run-status", frozen=True):
    """How the run that this reader follows stood, apart from what its stream says."""

    reader: str
    t: float
    status: RunOutcome


class Call(_Record, tag="call", frozen=True):
    """What the client under test was asked to do: the driver protocol's `start` message."""

    client: str
    call: str
    profile: str
    variant: str = ""
    abilities: list[str] = []
    arguments: dict[str, Any] = {}

    def __post_init__(self) -> None:
        check_arguments(self.arguments)


class Seen(_Record, tag="seen", frozen=True):
    """What the client's application saw.

    `timeout` is ours: it neither ended nor raised. So is `crash`: its process ended or froze.
    """

    t: float
    what: Literal["item", "warning", "error", "end", "timeout", "crash"]
    view: str = ""
    value: Any = None


class Paused(_Record, tag="paused", frozen=True):
    """From `t`, the harness or the client's process was stopped, short of CPU or busy."""

    t: float
    seconds: float
    who: Literal["harness", "client"] = "harness"


class Waited(_Record, tag="waited", frozen=True):
    """The client asked to sleep so long before its next attempt, whatever the sleep then took."""

    t: float
    seconds: float


Record = (
    Header
    | Request
    | Response
    | Data
    | Message
    | Fired
    | End
    | Missing
    | Reader
    | Settled
    | RunStatus
    | Call
    | Seen
    | Paused
    | Waited
)


class Recorder:
    """One trace's clock, connection numbers and sink. Several proxies can share it."""

    def __init__(self, add: Callable[[Record], object]) -> None:
        self.add = add
        self.next_conn = count(1).__next__
        self.began = monotonic()

    def now(self) -> float:
        return (monotonic() - self.began) * 1e6 // 1 / 1e6
