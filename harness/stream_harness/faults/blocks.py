"""Legal things between and after events, of which a sound client shows nothing."""

from typing import Literal

from msgspec.structs import replace

from stream_harness.faults.base import HTTP_EVENTS, NDJSON, Fault, Stage, Trigger
from stream_harness.faults.frames import Frame, Transport
from stream_harness.faults.lines import line_end_of
from stream_harness.wire.sse import Block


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
