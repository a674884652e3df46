"""Faults that stop a response at an exact place."""

import re
from math import inf
from typing import Annotated, Literal

from msgspec import Meta

from stream_harness.faults.actions import CLOSE_PAUSE, Action, Close, Send, Wait
from stream_harness.faults.base import (
    ANY,
    EVENTS,
    HTTP_EVENTS,
    SSE,
    WEBSOCKET,
    Fault,
    Seconds,
    Stage,
    Trigger,
)
from stream_harness.faults.frames import Break, Frame, Transport
from stream_harness.faults.lines import end_of_field, line_end_of, middle, value_span
from stream_harness.wire.formats import JSON_LINES, SSE_FORMAT
from stream_harness.wire.sse import Block
from stream_harness.wire.websocket import encode_close

Place = Literal[
    "headers",
    "body",
    "start",
    "end",
    "event",
    "data",
    "id",
    "after-event",
    "after-data",
    "after-id",
    "field-name",
    "colon",
    "blank",
    "utf8",
    "crlf",
    "chunk-header",
    "frame-header",
    "frame",
]
_IN_HEADER = ("chunk-header", "frame-header")
_DATA_FIELD = re.compile(rb"(?<![^\r\n])data:")
_UTF8_LEAD = re.compile(rb"[\xc2-\xf4][\x80-\xbf]")


def offset_of(place: Place, raw: bytes, transport: Transport) -> int | None:
    """How many of an event's bytes come before the place; None if it has no such place."""
    if place == "start":
        return 0
    if place == "end":
        return len(raw)
    if place in _IN_HEADER:
        return 0 if raw else None
    if place == "utf8":
        return found.start() + 1 if (found := _UTF8_LEAD.search(raw)) else None
    if transport == "websocket":
        return min(middle(raw), len(raw) - 1) if len(raw) > 1 else None
    if place == "crlf":
        return len(raw) - 1 if raw.endswith(b"\r\n") else None
    if transport == "ndjson":
        line = raw.rstrip(b"\r\n")
        return len(line) if place == "blank" else min(middle(line), len(line) - 1)
    if place == "blank":
        return len(raw) - len(raw.splitlines(keepends=True)[-1])
    if place in ("field-name", "colon"):
        field = _DATA_FIELD.search(raw)
        return field and (field.end() if place == "colon" else field.start() + len(b"da"))
    if place.startswith("after-"):
        return end_of_field(raw, place.removeprefix("after-").encode())
    span = value_span(raw, place.encode())
    return span[0] + middle(raw[span[0] : span[1]]) if span else None


class _Stop(Fault, frozen=True):
    aims_inside = True

    at: Annotated[Place, Meta(description="where, in the response or in the aimed event")] = "end"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.at == "body":
            self.refuse("event", "kind", "byte", "every", because="at=body is before any event")
        if self.at != "end":
            self.refuse("byte", because="'at' already says where")

    @property
    def phase(self) -> Literal["head", "body"]:
        return "head" if self.at == "headers" else "body"

    @property
    def transports(self) -> frozenset[Transport]:
        if self.at in ("headers", "body") or self.aims_at_body_byte:
            return ANY
        if self.at in ("start", "end", "data", "utf8"):
            return EVENTS
        if self.at in ("blank", "crlf", "chunk-header"):
            return HTTP_EVENTS
        return WEBSOCKET if self.at.startswith("frame") else SSE

    @property
    def watches_every_frame(self) -> bool:
        return self.aims_at_body_byte

    @property
    def tears_framing(self) -> bool:
        """Whether, inside an event, it leaves the chunk or frame unfinished."""
        return True

    def actions(self, trigger: Trigger) -> tuple[Action, ...]:
        raise NotImplementedError

    def before_head(self, trigger: Trigger) -> tuple[Action, ...]:
        return (trigger.fire("before the headers"), *self.actions(trigger))

    def on_start(self, trigger: Trigger) -> list[Frame]:
        if self.at != "body" and not (self.aims_at_body_byte and self.byte == 0):
            return []
        frame = Frame(Block(b""))
        self._stop(frame, 0, trigger, "before the body")
        return [frame]

    def on_frame(self, frame: Frame, trigger: Trigger) -> list[Frame]:
        size = len(frame.block.raw)
        if self.byte is not None and not self.aims_at_event:
            offset = self.byte - trigger.count
            trigger.count += size
            if 0 < offset <= size:
                self._stop(frame, offset, trigger, f"after byte {self.byte}")
        elif trigger.held:
            if not frame.followed:
                self._stop(frame, size, trigger, f"after event {trigger.held.pop().number}")
        elif trigger.is_due(frame) and self.at != "body":
            self._stop_at_event(frame, trigger)
        return [frame]

    def _stop_at_event(self, frame: Frame, trigger: Trigger) -> None:
        raw = frame.block.raw
        offset = self.byte
        if frame.dropped:
            offset = 0
        elif self.at == "chunk-header" and trigger.framing != "chunks":
            return
        elif offset is None:
            offset = offset_of(self.at, raw, trigger.transport)
        if offset is None or offset > len(raw):
            return
        if offset == len(raw) and frame.followed:
            trigger.held.append(frame)
        else:
            self._stop(frame, offset, trigger, f"event {frame.number}, byte {offset} of {len(raw)}")

    def _stop(self, frame: Frame, offset: int, trigger: Trigger, detail: str) -> None:
        if not trigger.available:
            return
        size = len(frame.block.raw)
        where: Literal["before", "header", "payload"] = "before"
        if self.at in _IN_HEADER and size:
            where = "header"
        elif 0 < offset < size and self.tears_framing:
            where = "payload"
        frame.breaks += (Break(offset, where, (trigger.fire(detail), *self.actions(trigger))),)


class Cut(_Stop, frozen=True):
    """Ends the response early.

    `fin` and `rst` drop the socket, and inside an event they break the HTTP chunk or the WebSocket
    frame. `eof` ends the body cleanly, which on a WebSocket is close code 1000. `close` sends a
    WebSocket close frame. If the aimed event has no such place, the cut waits for one that has.
    """

    name = "cut"
    effects = ("breaking", "cuts")
    stage = Stage.CUT

    how: Annotated[Literal["fin", "rst", "eof", "close"], Meta(description="the ending")] = "fin"
    code: Annotated[int, Meta(ge=1000, le=4999, description="the code for how=close")] = 1011
    pause: Annotated[Seconds, Meta(description="seconds to wait before a FIN or RST")] = CLOSE_PAUSE

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.at in _IN_HEADER and not self.tears_framing:
            raise ValueError(f"at={self.at} cannot end cleanly: 'how' must be fin or rst")
        if self.code in (1004, 1006, 1015):
            raise ValueError(f"'code' {self.code} cannot be sent in a close frame")
        if self.how != "close" and self.code != 1011:
            raise ValueError("'code' needs how=close")

    @property
    def transports(self) -> frozenset[Transport]:
        return super().transports & WEBSOCKET if self.how == "close" else super().transports

    @property
    def tears_framing(self) -> bool:
        return self.how in ("fin", "rst")

    def actions(self, trigger: Trigger) -> tuple[Action, ...]:
        if self.tears_framing:
            return (Close(self.how, pause=self.pause),)
        if self.at == "headers":
            return (Close("fin", pause=self.pause),)
        if trigger.transport != "websocket":
            return (Close("eof"),)
        code = self.code if self.how == "close" else 1000
        return (Send(encode_close(code)), Close("close", code=code))


class ErrorEvent(Fault, frozen=True):
    """Sends the protocol's own error event in place of an event, and then ends the body cleanly.

    It fires only where the profile says what a failure looks like.
    """

    name = "error-event"
    effects = ("breaking", "fails-run")
    stage = Stage.CUT

    @property
    def transports(self) -> frozenset[Transport]:
        return HTTP_EVENTS

    def apply(self, frame: Frame, trigger: Trigger) -> list[Frame]:
        surface = trigger.surface
        if surface is None or (failure := surface.failure(trigger.request)) is None:
            return [frame]
        # It takes the event's place, so it has the event's id and number.
        replaced = surface.decode(frame.block)
        if replaced and replaced.order is not None:
            failure = surface.renumber(failure, replaced.order)
        format = JSON_LINES if trigger.transport == "ndjson" else SSE_FORMAT
        raw = format.encode(failure.data, failure.name, frame.block.id, line_end_of(frame.block))
        frame.block = format.parse(raw)
        trigger.mark(frame)
        frame.breaks += (Break(len(raw), "before", (Close("eof"),)),)
        return [frame]


class Stall(_Stop, frozen=True):
    """Goes silent with the socket open, for a time or for ever."""

    name = "stall"
    effects = ("breaking", "stalls")
    stage = Stage.STALL

    seconds: Annotated[Seconds | None, Meta(description="how long; for ever if left out")] = None

    @property
    def stall_seconds(self) -> float | None:
        return self.seconds

    def actions(self, trigger: Trigger) -> tuple[Action, ...]:
        return (Wait(inf if self.seconds is None else self.seconds),)
