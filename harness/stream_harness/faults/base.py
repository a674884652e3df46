"""What every fault is: frozen settings, with its state on one connection kept in a Trigger."""

from enum import IntEnum, auto
from math import inf
from typing import Annotated, ClassVar, Literal

from msgspec import Meta, Struct

from stream_harness.faults.actions import Action, Answer, Fire
from stream_harness.faults.frames import Frame, Framing, Transport
from stream_harness.model.effects import Effect
from stream_harness.model.trace import FaultSpec, Request
from stream_harness.protocols.base import Surface

Count = Annotated[int, Meta(ge=1)]
Seconds = Annotated[float, Meta(ge=0, le=86_400)]
Word = Annotated[str, Meta(min_length=1)]

SSE: frozenset[Transport] = frozenset({"sse"})
WEBSOCKET: frozenset[Transport] = frozenset({"websocket"})
NDJSON: frozenset[Transport] = frozenset({"ndjson"})
HTTP_EVENTS = SSE | NDJSON
EVENTS = HTTP_EVENTS | WEBSOCKET
ANY: frozenset[Transport] = EVENTS | {"bytes"}


class Stage(IntEnum):
    """The order in which faults see a frame, whatever their order in the schedule."""

    DROP = auto()
    EDIT = auto()
    REORDER = auto()
    DUPLICATE = auto()
    REPLAY = auto()
    INSERT = auto()
    REFRAME = auto()
    STALL = auto()
    CUT = auto()
    PACE = auto()
    COALESCE = auto()


class Fault(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The keys that aim any fault. Most faults need only `name`, a docstring and `apply`."""

    name: ClassVar[str]
    # What it does to a stream. The rules go by this, and never by the name.
    effects: ClassVar[tuple[Effect, ...]] = ()
    stage: ClassVar[Stage] = Stage.EDIT
    # Whether `byte` may name a place inside the event that is aimed at.
    aims_inside: ClassVar[bool] = False

    request: Annotated[Word | None, Meta(description='a glob on "METHOD /path"')] = None
    subscription: Annotated[
        Word | None, Meta(description="a surface's name or a channel; a leading ! negates")
    ] = None
    connection: Annotated[
        Count | Annotated[str, Meta(pattern=r"^[1-9][0-9]{0,8}\+\Z")] | None,
        Meta(description="N, or N+ for N and later, among the matching stream requests"),
    ] = None
    reconnect: Annotated[
        bool, Meta(description="only on requests made after a cut or a stall has fired")
    ] = False
    event: Annotated[
        Count | Literal["last"] | None,
        Meta(description="N, counting the upstream's events on the connection from 1, or last"),
    ] = None
    kind: Annotated[Word | None, Meta(description="count only events of this kind")] = None
    byte: Annotated[
        Annotated[int, Meta(ge=0)] | None,
        Meta(description="an offset in the event if one is aimed at, else in the body"),
    ] = None
    times: Annotated[
        Count | Literal["forever"] | None,
        Meta(description="on how many connections it fires: N, or forever"),
    ] = None
    every: Annotated[bool, Meta(description="hit each event, not just one")] = False

    def __post_init__(self) -> None:
        if self.every and (self.event is not None or self.byte is not None):
            raise ValueError("'every' cannot go with 'event' or 'byte'")
        if self.byte is not None and self.aims_at_event and not self.aims_inside:
            raise ValueError("this fault takes whole events: give 'byte' or an event, not both")
        if self.phase != "body":
            self.refuse("event", "kind", "byte", "every", because="it acts before the body")

    def refuse(self, *keys: str, because: str) -> None:
        for key in keys:
            if (value := getattr(self, key)) is not None and value is not False:
                raise ValueError(f"{key!r} does not apply: {because}")

    @property
    def phase(self) -> Literal["request", "head", "body"]:
        return "body"

    @property
    def transports(self) -> frozenset[Transport]:
        return EVENTS

    @property
    def does_nothing(self) -> bool:
        """A scenario that varies its fault uses such a one for the stream as it is."""
        return False

    @property
    def aims_at_event(self) -> bool:
        return self.event is not None or self.kind is not None

    @property
    def aims_at_body_byte(self) -> bool:
        return self.byte is not None and not self.aims_at_event

    @property
    def default_times(self) -> float:
        return 1

    @property
    def span(self) -> float:
        """How many events it hits on one connection."""
        return inf if self.every else 1

    @property
    def watches_every_frame(self) -> bool:
        """Whether `on_frame` needs the frames before the aimed event, or after its last hit."""
        return type(self).on_frame is not Fault.on_frame

    @property
    def idle_seconds(self) -> float | None:
        """How long the upstream must be silent for `on_idle` to be called."""
        return None

    @property
    def stall_seconds(self) -> float | None:
        """If it stalls, and not for ever: for how long."""
        return None

    def answer(self) -> Answer | None:
        """In the request phase: a response to give without asking the upstream."""
        return None

    def rewrite(self, request: Request, surface: Surface) -> Request:
        """In the request phase: what to ask the upstream."""
        return request

    def before_head(self, trigger: "Trigger") -> tuple[Action, ...]:
        """In the head phase: what to do once the upstream's head has come."""
        return ()

    def on_start(self, trigger: "Trigger") -> list[Frame]:
        return []

    def on_frame(self, frame: Frame, trigger: "Trigger") -> list[Frame]:
        if trigger.is_due(frame) and not frame.dropped:
            return self.apply(frame, trigger)
        return [frame]

    def apply(self, frame: Frame, trigger: "Trigger") -> list[Frame]:
        """What to send for the aimed event. Unless it calls `trigger.mark`, it gets the next."""
        return [frame]

    def on_idle(self, trigger: "Trigger") -> list[Frame]:
        return []

    def on_finish(self, trigger: "Trigger") -> list[Frame]:
        return []


class LastingFault(Fault, frozen=True):
    """Changes the whole connection, or all from the aimed event on. By default, every one."""

    stage = Stage.REFRAME

    @property
    def default_times(self) -> float:
        return inf

    def on_frame(self, frame: Frame, trigger: "Trigger") -> list[Frame]:
        if trigger.has_begun(frame) and self.change(frame, trigger) and not trigger.hits:
            trigger.mark(frame)
        return [frame]

    def change(self, frame: Frame, trigger: "Trigger") -> bool:
        """Changes the frame, and says whether the fault applied to it."""
        raise NotImplementedError


class Armed:
    """A fault's state in one proxy."""

    def __init__(self, index: int, spec: FaultSpec, fault: Fault) -> None:
        self.index = index
        self.spec = spec
        self.fault = fault
        self.times_left = inf if fault.times == "forever" else fault.times or fault.default_times
        self.connections = 0
        self.fired = False
        self.cleared = False
        # The upstream's ids, by the ids that the client was given in their place.
        self.aliases: dict[str, str] = {}


class Trigger:
    """A fault's state on one connection."""

    surface: Surface | None = None
    transport: Transport = "bytes"
    framing: Framing = "none"

    def __init__(self, armed: Armed, request: Request | None = None) -> None:
        self.armed = armed
        self.request = request
        self.fault = armed.fault
        # The number of the aimed event, once the upstream has sent it.
        self.target = 0
        self.hits = 0
        # For the fault's own use.
        self.held: list[Frame] = []
        self.count = 0
        self._reached = self.fault.event is None and not self.fault.aims_at_body_byte
        self._confirmed = False

    @property
    def available(self) -> bool:
        return not self.armed.cleared and (self.hits > 0 or self.armed.times_left > 0)

    def is_due(self, frame: Frame) -> bool:
        """Whether this is the aimed event, or a later one while the fault has yet to fire."""
        if not self._reached:
            if frame.number != self.target or not frame.number:
                return False
            self._reached = True
        fault = self.fault
        if not frame.number or self.hits >= fault.span:
            return False
        return fault.kind in (None, frame.kind) and self.available

    def skippable(self, counted: int | None) -> float:
        """How many more events it need not see. `counted` have passed, while it seeks its own."""
        fault = self.fault
        if self.held or fault.watches_every_frame:
            return 0
        if counted is None:
            return inf if self.hits >= fault.span else 0
        return fault.event - counted - 1 if type(fault.event) is int and not fault.kind else 0

    def has_begun(self, frame: Frame) -> bool:
        """Whether a fault that lasts applies to this frame."""
        if self.hits or not (self.fault.aims_at_event or self.fault.aims_at_body_byte):
            return self.available
        return self.is_due(frame)

    def fire(self, detail: str = "") -> Fire:
        """Takes one of the fault's `times`, so that no other connection can."""
        if not self.hits:
            self.armed.times_left -= 1
        self.hits += 1
        armed, fault = self.armed, self.fault
        return Fire(
            armed.index, armed.spec, detail, fault.effects, fault.stall_seconds, self._confirm
        )

    def mark(self, frame: Frame, event: int = 0) -> None:
        """Fires just before the frame's bytes."""
        number = event or frame.number
        frame.fired += (self.fire(f"event {number}" if number else ""),)

    def release(self) -> None:
        """Gives back a firing that never reached the wire."""
        if self.hits and not self._confirmed:
            self.armed.times_left += 1
            self.hits = 0

    def _confirm(self) -> None:
        self._confirmed = self.armed.fired = True
