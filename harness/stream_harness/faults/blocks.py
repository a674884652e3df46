"""Legal things between and after events, of which a sound client shows nothing."""

from typing import Annotated, Literal

from msgspec import Meta
from msgspec.structs import replace

from stream_harness.faults.base import HTTP_EVENTS, NDJSON, SSE, Fault, Stage, Trigger
from stream_harness.faults.frames import Frame, Transport
from stream_harness.faults.lines import line_end_of, of_lines
from stream_harness.wire.sse import Block

_COMMENT = b": a comment"


class BareBlock(Fault, frozen=True):
    """After an event, sends a block that has no data, and then a comment in a block of its own.

    `id` repeats the event's id, or gives one to a stream that has none. `name` is an event's name,
    which the next event must not inherit. `unknown` is a word with no colon, which is no field.
    """

    name = "bare-block"
    effects = ("legal", "reframes", "adds-non-events")
    stage = Stage.INSERT

    style: Annotated[
        Literal["retry", "id", "name", "unknown"], Meta(description="what the block holds")
    ] = "retry"

    @property
    def transports(self) -> frozenset[Transport]:
        return SSE

    def apply(self, frame: Frame, trigger: Trigger) -> list[Frame]:
        line = {
            "retry": b"retry: 3000",
            "id": b"id: " + (frame.block.id or str(frame.number)).encode(),
            "name": b"event: nothing",
            "unknown": b"nothing",
        }[self.style]
        line_end = line_end_of(frame.block)
        bare, comment = (Frame(of_lines([text, b""], line_end)) for text in (line, _COMMENT))
        trigger.mark(bare, frame.number)
        return frame.then(bare, comment)


class BlankLine(Fault, frozen=True):
    """Sends an empty line before an event. A reader of JSON Lines is allowed to refuse one."""

    name = "blank-line"
    effects = ("legal", "reframes", "adds-non-events")
    stage = Stage.INSERT

    @property
    def transports(self) -> frozenset[Transport]:
        return HTTP_EVENTS

    def apply(self, frame: Frame, trigger: Trigger) -> list[Frame]:
        blank = Frame(Block(line_end_of(frame.block)))
        trigger.mark(blank, frame.number)
        return [blank, frame]


class NoLastNewline(Fault, frozen=True):
    """Leaves out the newline after the last line of JSON Lines."""

    name = "no-last-newline"
    effects = ("legal", "reframes")
    stage = Stage.REFRAME

    event: Literal["last"] = "last"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.refuse("kind", because="only the last line can do without a newline")

    @property
    def transports(self) -> frozenset[Transport]:
        return NDJSON

    def apply(self, frame: Frame, trigger: Trigger) -> list[Frame]:
        frame.block = replace(frame.block, raw=frame.block.raw.rstrip(b"\r\n"))
        trigger.mark(frame)
        return [frame]
