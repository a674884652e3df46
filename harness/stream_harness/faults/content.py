"""Faults that lose, repeat, move or alter whole events."""

from typing import Annotated

from msgspec import Meta

from stream_harness.faults.base import ANY, EVENTS, Fault, LastingFault, Stage, Trigger
from stream_harness.faults.frames import Frame, Transport
from stream_harness.faults.lines import value_span, with_data, with_field
from stream_harness.model.limits import MAX_EVENT_BYTES
from stream_harness.wire.sse import Block, parse_block


class Drop(Fault, frozen=True):
    """Leaves out an event."""

    name = "drop"
    effects = ("lossy",)
    stage = Stage.DROP

    def apply(self, frame: Frame, trigger: Trigger) -> list[Frame]:
        trigger.mark(frame)
        # The empty frame keeps the event's place, for a cut that is aimed at it.
        frame.block, frame.opcode = Block(b""), 0
        return [frame]


class Duplicate(Fault, frozen=True):
    """Sends an event twice. A copy that is still owed when the stream ends is sent then."""

    name = "duplicate"
    effects = ("repeating",)
    stage = Stage.DUPLICATE

    after: Annotated[int, Meta(ge=0, le=10_000, description="events before the copy")] = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.after:
            self.refuse("every", because="'after' delays one copy")

    @property
    def watches_every_frame(self) -> bool:
        return False

    def on_frame(self, frame: Frame, trigger: Trigger) -> list[Frame]:
        if trigger.is_due(frame) and not frame.dropped:
            trigger.held.append(copy := frame.copy())
            trigger.mark(copy, frame.number)
        if not (trigger.held and frame.number):
            return [frame]
        trigger.count += 1
        if frame.terminal:
            return frame.then(*self.on_finish(trigger))
        return frame.then(trigger.held.pop(0)) if trigger.count > self.after else [frame]

    def on_finish(self, trigger: Trigger) -> list[Frame]:
        copies, trigger.held, trigger.count = trigger.held, [], 0
        return copies


class ReplayAll(Fault, frozen=True):
    """After the aimed event, sends again every event that the connection has delivered."""

    name = "replay"
    effects = ("repeating",)
    stage = Stage.REPLAY

    def on_frame(self, frame: Frame, trigger: Trigger) -> list[Frame]:
        if trigger.hits >= self.span or trigger.count > MAX_EVENT_BYTES:
            trigger.held.clear()
            return [frame]
        if frame.kind is not None and not frame.dropped:
            trigger.held.append(frame.copy())
            trigger.count += len(frame.block.raw)
        if not (trigger.is_due(frame) and trigger.held):
            return [frame]
        copies = [each.copy() for each in trigger.held]
        trigger.mark(copies[0], frame.number)
        return frame.then(*copies)


class Reorder(Fault, frozen=True):
    """Swaps an event with the next. If none comes in two seconds, it tries the next pair."""

    name = "reorder"
    effects = ("lossy", "reorders")
    stage = Stage.REORDER

    @property
    def idle_seconds(self) -> float:
        return 2

    def on_frame(self, frame: Frame, trigger: Trigger) -> list[Frame]:
        if trigger.held:
            if frame.number and not frame.dropped:
                if not trigger.available:
                    return [*self.on_finish(trigger), frame]
                trigger.mark(frame, trigger.held[0].number)
                return [frame, *self.on_finish(trigger)]
            if trigger.held[-1].followed:
                trigger.held.append(frame)
                return []
        elif trigger.is_due(frame) and not (frame.dropped or frame.terminal):
            trigger.held.append(frame)
            return []
        return [frame]

    def on_idle(self, trigger: Trigger) -> list[Frame]:
        return self.on_finish(trigger)

    def on_finish(self, trigger: Trigger) -> list[Frame]:
        held, trigger.held = trigger.held, []
        return held


class Renumber(LastingFault, frozen=True):
    """Numbers the events afresh from the aimed one on, as a restarted server would."""

    name = "renumber"
    effects = ("lossy", "renumbers")
    stage = Stage.EDIT

    start: Annotated[int, Meta(ge=0, le=1 << 62, description="the first new number")] = 1

    @property
    def default_times(self) -> float:
        return 1

    def change(self, frame: Frame, trigger: Trigger) -> bool:
        if not frame.number or frame.dropped or trigger.surface is None:
            return False
        old = frame.block
        new = trigger.surface.renumber(old, self.start + trigger.count)
        trigger.count += 1
        if new.data != old.data:
            frame.block = with_data(old, new.data or b"", trigger.transport)
        if new.id != old.id and trigger.transport == "sse":
            frame.block = with_field(frame.block, b"id", [(new.id or "").encode()])
        return True


class Corrupt(Fault, frozen=True):
    """Overwrites one byte with `#`: the aimed one, or else the first of the event's data."""

    name = "corrupt"
    effects = ("lossy", "garbles")
    aims_inside = True

    @property
    def transports(self) -> frozenset[Transport]:
        return ANY if self.aims_at_body_byte else EVENTS

    def on_frame(self, frame: Frame, trigger: Trigger) -> list[Frame]:
        if self.byte is None or self.aims_at_event:
            return super().on_frame(frame, trigger)
        offset = self.byte - trigger.count
        trigger.count += len(frame.block.raw)
        return self._overwrite(frame, offset, trigger)

    def apply(self, frame: Frame, trigger: Trigger) -> list[Frame]:
        if self.byte is not None or trigger.transport != "sse":
            return self._overwrite(frame, self.byte or 0, trigger)
        span = value_span(frame.block.raw, b"data")
        return self._overwrite(frame, span[0], trigger) if span else [frame]

    def _overwrite(self, frame: Frame, offset: int, trigger: Trigger) -> list[Frame]:
        raw = frame.block.raw
        if 0 <= offset < len(raw) and trigger.available:
            raw = (
                raw[:offset] + (b"%" if raw.startswith(b"#", offset) else b"#") + raw[offset + 1 :]
            )
            frame.block = parse_block(raw) if trigger.transport == "sse" else Block(raw, raw)
            trigger.mark(frame)
        return [frame]
