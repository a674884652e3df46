"""Faults in an event's id and retry fields, and heartbeats."""

from math import inf
from typing import Annotated, Literal

from msgspec import Meta

from stream_harness.faults.actions import Send
from stream_harness.faults.base import SSE, WEBSOCKET, Count, Fault, Stage, Trigger
from stream_harness.faults.frames import Break, Frame, Transport
from stream_harness.faults.lines import line_end_of, middle, of_lines, with_field
from stream_harness.wire.sse import Block
from stream_harness.wire.websocket import PING, encode_frame

_MAX_ALIASES = 10_000
_ODD_IDS = {
    "spaces": "an odd  id {}",
    "unicode": "идентификатор…{}",
    "long": "x" * 2000 + "{}",
    "nul": "{}\0",
    "colon": ":a:b: {}",
}
_COMMENT = b": heartbeat"


class _SseFault(Fault, frozen=True):
    @property
    def transports(self) -> frozenset[Transport]:
        return SSE


class EmptyId(_SseFault, frozen=True):
    """Gives an event an empty id, which clears a client's last event id."""

    name = "empty-id"
    effects = ("legal", "reframes", "changes-ids")

    alone: Annotated[bool, Meta(description="in a block of its own, after the event")] = False

    def apply(self, frame: Frame, trigger: Trigger) -> list[Frame]:
        if self.alone:
            block = Frame(of_lines([b"id:", b""], line_end_of(frame.block)))
            trigger.mark(block, frame.number)
            return frame.then(block)
        frame.block = with_field(frame.block, b"id", [b""])
        trigger.mark(frame)
        return [frame]


class MissingId(_SseFault, frozen=True):
    """Takes the id out of events, so that they inherit the one before."""

    name = "missing-id"
    effects = ("legal", "reframes", "changes-ids")

    count: Annotated[Count, Meta(description="how many events")] = 1

    @property
    def span(self) -> float:
        return inf if self.every else self.count

    def apply(self, frame: Frame, trigger: Trigger) -> list[Frame]:
        if frame.block.id is not None:
            frame.block = with_field(frame.block, b"id", [])
            trigger.mark(frame)
        return [frame]


class OddId(_SseFault, frozen=True):
    """Gives an event an awkward id.

    When a client sends that id back as Last-Event-ID, the upstream gets the id it had given.
    """

    name = "odd-id"
    effects = ("legal", "reframes", "changes-ids", "replaces-ids")

    id: Annotated[
        Annotated[str, Meta(pattern=r"^[^\r\n\ud800-\udfff]+\Z")] | None,
        Meta(description="the id itself, on one line"),
    ] = None
    style: Annotated[
        Literal["spaces", "unicode", "long", "nul", "colon"] | None,
        Meta(description="an id of this sort, made from the real one; spaces by default"),
    ] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.id is not None:
            self.refuse("style", because="'id' is given")

    def apply(self, frame: Frame, trigger: Trigger) -> list[Frame]:
        real = frame.block.id
        odd = self.id or _ODD_IDS[self.style or "spaces"].format(real or frame.number)
        if real:
            aliases = trigger.armed.aliases
            aliases[odd.strip()] = real
            if len(aliases) > _MAX_ALIASES:
                del aliases[next(iter(aliases))]
        frame.block = with_field(frame.block, b"id", [odd.encode()])
        trigger.mark(frame)
        return [frame]


class ExtraId(_SseFault, frozen=True):
    """Adds a second `id` line to an event. It does not count, so the event keeps its own id."""

    name = "extra-id"
    effects = ("legal", "reframes", "changes-ids")

    style: Annotated[
        Literal["overridden", "nul"],
        Meta(description="a line before the real one, or one after it that holds a NUL"),
    ] = "overridden"

    def apply(self, frame: Frame, trigger: Trigger) -> list[Frame]:
        if frame.block.id is not None:
            real = frame.block.id.encode()
            ids = [real, b"ignored\0"] if self.style == "nul" else [b"overridden", real]
            frame.block = with_field(frame.block, b"id", ids)
            trigger.mark(frame)
        return [frame]


class Retry(_SseFault, frozen=True):
    """Starts an event with a `retry:` line, which sets a client's delay before it reconnects."""

    name = "retry"
    effects = ("legal", "reframes", "sets-retry")

    ms: Annotated[int, Meta(ge=0, le=1 << 62, description="the delay in milliseconds")] = 50

    def apply(self, frame: Frame, trigger: Trigger) -> list[Frame]:
        lines = with_field(frame.block, b"retry", []).raw.splitlines()
        frame.block = of_lines([b"retry: %d" % self.ms, *lines], line_end_of(frame.block))
        trigger.mark(frame)
        return [frame]


class Heartbeat(Fault, frozen=True):
    """Sends a comment, or on a WebSocket a ping: by an event, inside it, or when idle."""

    name = "heartbeat"
    effects = ("legal", "reframes", "adds-non-events")
    stage = Stage.INSERT

    at: Annotated[
        Literal["start", "end", "inside"], Meta(description="before, after or inside the event")
    ] = "start"
    idle: Annotated[
        Annotated[float, Meta(ge=0.001, le=86_400)] | None,
        Meta(description="send one whenever the stream is idle for this many seconds"),
    ] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.idle is not None:
            self.refuse("event", "kind", "byte", "every", because="'idle' says when")

    @property
    def transports(self) -> frozenset[Transport]:
        return SSE | WEBSOCKET

    @property
    def idle_seconds(self) -> float | None:
        return self.idle

    def on_idle(self, trigger: Trigger) -> list[Frame]:
        return [self._beat(b"\n", 0, trigger)] if trigger.available else []

    def apply(self, frame: Frame, trigger: Trigger) -> list[Frame]:
        if self.idle is not None:
            return [frame]
        raw, line_end = frame.block.raw, line_end_of(frame.block)
        if self.at != "inside":
            beat = self._beat(line_end, frame.number, trigger)
            return [beat, frame] if self.at == "start" else frame.then(beat)
        if trigger.transport == "sse":
            first, *rest = raw.splitlines()
            frame.block = of_lines([first, _COMMENT, *rest], line_end)
            trigger.mark(frame)
        elif middle(raw) < len(raw):
            actions = (trigger.fire(f"event {frame.number}"), Send(encode_frame(PING)))
            frame.breaks += (Break(middle(raw), "before", actions),)
        return [frame]

    def _beat(self, line_end: bytes, event: int, trigger: Trigger) -> Frame:
        if trigger.transport == "sse":
            beat = Frame(of_lines([_COMMENT, b""], line_end))
        else:
            beat = Frame(Block(b""), PING)
        trigger.mark(beat, event)
        return beat
