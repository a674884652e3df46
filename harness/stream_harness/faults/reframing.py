"""Legal changes to how events are written and paced. A sound client sees the same events."""

import re
from codecs import BOM_UTF8
from typing import Annotated, Literal

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from stream_harness.faults.base import (
    ANY,
    EVENTS,
    HTTP_EVENTS,
    SSE,
    Count,
    LastingFault,
    Seconds,
    Stage,
    Trigger,
)
from stream_harness.faults.frames import Frame, Transport
from stream_harness.faults.lines import field_of, line_end_of, of_lines, with_field
from stream_harness.wire.sse import Block
from stream_harness.wire.websocket import CLOSE

_OPTIONAL = re.compile(rb"^([a-z]+)(?:: ?$|(:) (?! ))")
_LINE_END = re.compile(rb"\r\n?|\n")
_CR, _LF, _CRLF = b"\r", b"\n", b"\r\n"
# For each style, the ends of an event's last two lines. Events take the pairs in turn, and so do
# the lines before those. CR then LF is left out, since that would be one line end.
_LINE_ENDS = {
    "cr": [(_CR, _CR)],
    "lf": [(_LF, _LF)],
    "crlf": [(_CRLF, _CRLF)],
    "mixed": [(_LF, _CRLF), (_CRLF, _LF)],
    "mixed-cr": [(_LF, _CR), (_CR, _CRLF), (_CRLF, _CR)],
}
# Up to a bracket or comma outside a string, after which JSON allows a newline.
_JSON_LINE = re.compile(rb'(?:"(?:[^"\\]++|\\.)*+"|[^"{\[,\n])*+[{\[,]?')
_MAX_COALESCED_BYTES = 1 << 20


class _SseReframing(LastingFault, frozen=True):
    @property
    def transports(self) -> frozenset[Transport]:
        return SSE


class LineEnds(_SseReframing, frozen=True):
    """Ends every line with CR, LF or CRLF, or with a mix of them within each event.

    `mixed` has LF and CRLF, and `mixed-cr` has all three. JSON Lines allows no bare CR.
    """

    name = "line-ends"
    effects = ("legal", "reframes")

    style: Annotated[
        Literal["cr", "lf", "crlf", "mixed", "mixed-cr"], Meta(description="the line end")
    ] = "cr"

    @property
    def transports(self) -> frozenset[Transport]:
        return SSE if self.style in ("cr", "mixed-cr") else HTTP_EVENTS

    def change(self, frame: Frame, trigger: Trigger) -> bool:
        *lines, unfinished = _LINE_END.split(frame.block.raw)
        if not lines:
            return False
        pairs = _LINE_ENDS[self.style]
        ends = [pairs[place % len(pairs)][0] for place in range(len(lines))]
        ends[-2:] = pairs[frame.number % len(pairs)][-len(lines) :]
        raw = b"".join(line + end for line, end in zip(lines, ends, strict=True))
        frame.block = replace(frame.block, raw=raw + unfinished)
        return True


class FieldOrder(_SseReframing, frozen=True):
    """Writes each event's fields in another order, after any other lines that it has."""

    name = "field-order"
    effects = ("legal", "reframes")

    order: Annotated[
        Literal[
            "event-data-id",
            "event-id-data",
            "data-event-id",
            "data-id-event",
            "id-event-data",
            "id-data-event",
        ],
        Meta(description="the order"),
    ] = "id-event-data"

    def change(self, frame: Frame, trigger: Trigger) -> bool:
        if frame.block.data is None:
            return False
        rank = {field: n for n, field in enumerate(self.order.encode().split(b"-"))}
        *lines, blank = frame.block.raw.splitlines()
        lines.sort(key=lambda line: rank.get(field_of(line), -1))
        frame.block = of_lines([*lines, blank], line_end_of(frame.block))
        return True


class Multiline(_SseReframing, frozen=True):
    """Spreads JSON data over several data lines, where that leaves its value the same."""

    name = "multiline"
    effects = ("legal", "reframes")

    def change(self, frame: Frame, trigger: Trigger) -> bool:
        data = frame.block.data or b""
        try:
            msgspec.json.decode(data, type=msgspec.Raw)
        except (ValueError, RecursionError):
            return False
        lines = [line for line in _JSON_LINE.findall(data) if line]
        if len(lines) > 1:
            frame.block = with_field(frame.block, b"data", lines)
        return len(lines) > 1


class Terse(_SseReframing, frozen=True):
    """Leaves out what is optional: the space after a colon, and the colon before no value."""

    name = "terse"
    effects = ("legal", "reframes")

    def change(self, frame: Frame, trigger: Trigger) -> bool:
        if frame.block.data is None:
            return False
        lines = [_OPTIONAL.sub(rb"\1\2", line) for line in frame.block.raw.splitlines()]
        frame.block = of_lines(lines, line_end_of(frame.block))
        return True


class UnknownField(_SseReframing, frozen=True):
    """Begins each event with a field that the standard does not have, and says to ignore."""

    name = "unknown-field"
    effects = ("legal", "reframes")

    def change(self, frame: Frame, trigger: Trigger) -> bool:
        if frame.block.data is None:
            return False
        lines = [b"datum: ignore me", *frame.block.raw.splitlines()]
        frame.block = of_lines(lines, line_end_of(frame.block))
        return True


class Bom(_SseReframing, frozen=True):
    """Starts the body with a byte order mark."""

    name = "bom"
    effects = ("legal", "reframes")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.refuse("event", "kind", "byte", "every", because="a BOM is legal only at the start")

    def on_frame(self, frame: Frame, trigger: Trigger) -> list[Frame]:
        if trigger.hits or trigger.count or not frame.block.raw:
            return [frame]
        trigger.count = 1
        if not trigger.available:
            return [frame]
        mark = frame if frame.block.raw == BOM_UTF8 else Frame(Block(BOM_UTF8))
        trigger.mark(mark)
        return [frame] if mark is frame else [mark, frame]


class _Pacing(LastingFault, frozen=True):
    stage = Stage.PACE

    @property
    def transports(self) -> frozenset[Transport]:
        return EVENTS if self.aims_at_event or self.aims_at_body_byte else ANY


class Fragment(_Pacing, frozen=True):
    """Sends small pieces: each its own write, and its own HTTP chunk or WebSocket frame."""

    name = "fragment"
    effects = ("legal", "splits")

    size: Annotated[Count, Meta(description="the bytes in a piece")] = 1

    def change(self, frame: Frame, trigger: Trigger) -> bool:
        if frame.opcode >= CLOSE or not frame.block.raw:
            return False
        frame.fragment = self.size
        return True


class Latency(_Pacing, frozen=True):
    """Delivers each part of the body a fixed time after the upstream sent it."""

    name = "latency"
    effects = ("legal",)

    seconds: Annotated[Seconds, Meta(description="the delay")] = 0.1

    @property
    def does_nothing(self) -> bool:
        return not self.seconds

    def change(self, frame: Frame, trigger: Trigger) -> bool:
        frame.delay += self.seconds
        return True


class Throttle(_Pacing, frozen=True):
    """Limits the rate at which the body is delivered."""

    name = "throttle"
    effects = ("legal", "splits")

    rate: Annotated[Count, Meta(description="bytes a second, framing included")] = 10_000

    def change(self, frame: Frame, trigger: Trigger) -> bool:
        frame.rate = min(self.rate, frame.rate or self.rate)
        return True


class Coalesce(LastingFault, frozen=True):
    """Holds events back and sends them in one write and one HTTP chunk.

    What is held goes out when the upstream has been idle for 50 ms.
    """

    name = "coalesce"
    effects = ("legal", "reframes")
    stage = Stage.COALESCE

    count: Annotated[int, Meta(ge=2, le=10_000, description="how many to join")] = 10

    @property
    def idle_seconds(self) -> float:
        return 0.05

    def on_frame(self, frame: Frame, trigger: Trigger) -> list[Frame]:
        if not trigger.has_begun(frame):
            return [*self.on_finish(trigger), frame]
        if not trigger.hits:
            trigger.mark(frame)
        trigger.held.append(frame)
        trigger.count += len(frame.block.raw)
        full = len(trigger.held) >= self.count or trigger.count > _MAX_COALESCED_BYTES
        return self.on_finish(trigger) if full or frame.breaks else []

    def on_idle(self, trigger: Trigger) -> list[Frame]:
        return self.on_finish(trigger)

    def on_finish(self, trigger: Trigger) -> list[Frame]:
        frames, size = trigger.held, trigger.count
        trigger.held, trigger.count = [], 0
        if not frames or trigger.transport == "websocket":
            return frames
        last = frames[-1]
        before = size - len(last.block.raw)
        last.fired = tuple(fire for frame in frames for fire in frame.fired)
        last.breaks = tuple(replace(each, offset=before + each.offset) for each in last.breaks)
        last.block = Block(b"".join(frame.block.raw for frame in frames))
        return [last]
