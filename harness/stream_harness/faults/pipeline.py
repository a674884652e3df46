"""One response's way through its faults: bytes or messages in, actions out."""

from collections import deque
from collections.abc import Callable, Iterator

from stream_harness.faults.actions import Action
from stream_harness.faults.base import Trigger
from stream_harness.faults.frames import Frame, Framing, Transport, encode, send_whole
from stream_harness.model.limits import MAX_EVENT_BYTES
from stream_harness.protocols.base import Surface
from stream_harness.wire.formats import JSON_LINES, SSE_FORMAT
from stream_harness.wire.sse import Block
from stream_harness.wire.websocket import Packet

# The frames that a fault adds of its own accord.
_ExtraFrames = Callable[[Trigger], list[Frame]]


def _keep_lines_apart(frames: list[Frame]) -> None:
    """A last line that had no newline needs one once a fault has put more behind it."""
    for frame in frames[:-1]:
        if frame.block.data is not None and not frame.block.raw.endswith(b"\n"):
            frame.block = Block(frame.block.raw + b"\n", frame.block.data)


class Pipeline:
    def __init__(self, surface: Surface | None, transport: Transport, framing: Framing) -> None:
        self.triggers: list[Trigger] = []
        self._surface = surface
        self._transport = transport
        self._framing = framing
        self._parser = (JSON_LINES if transport == "ndjson" else SSE_FORMAT).parser()
        self._awaiting_lf: Block | None = None
        self._events = 0
        self._offset = 0
        # For each trigger that has yet to find its event: how many it has counted.
        self._seeking: dict[Trigger, int] = {}
        # For each trigger aimed at the last event: the latest that could be it.
        self._candidates: dict[Trigger, int] = {}
        self._held: deque[Frame] = deque()
        self._held_bytes = 0

    def attach(self, triggers: list[Trigger]) -> Iterator[Action]:
        """Takes the connection's triggers in stage order, and starts those that are new."""
        new = [trigger for trigger in triggers if trigger not in self.triggers]
        self.triggers = sorted(self.triggers + new, key=lambda trigger: trigger.fault.stage)
        for trigger in new:
            trigger.surface = self._surface
            trigger.transport, trigger.framing = self._transport, self._framing
            if trigger.fault.event is not None or trigger.fault.aims_at_body_byte:
                self._seeking[trigger] = 0
        return self._run([], lambda each: each.fault.on_start(each) if each in new else [])

    def feed(self, data: bytes) -> Iterator[Action]:
        if self._transport == "bytes":
            return self._run([Frame(Block(data))])
        blocks = self._parser.feed(data)
        if self._awaiting_lf and data:
            if data.startswith(b"\n"):
                self._awaiting_lf.raw += blocks.pop(0).raw
            blocks.insert(0, self._awaiting_lf)
            self._awaiting_lf = None
        # Where a read happened to end must not decide what a fault sees of an event.
        if blocks and data.endswith(b"\r") and blocks[-1].raw.endswith(b"\r\n\r"):
            self._awaiting_lf = None if self._parser.pending else blocks.pop()
        if self._pass_by(blocks):
            send = send_whole([block.raw for block in blocks], self._framing)
            self._offset += len(send.body)
            return iter([send])
        return self._run(self._admit([Frame(block) for block in blocks]))

    def _pass_by(self, blocks: list[Block]) -> bool:
        """Only counts the blocks, if no fault can act on them. On a long stream, few can."""
        surface, seeking = self._surface, self._seeking
        if not (surface and blocks) or self._held:
            return False
        for trigger in self.triggers:
            if trigger.skippable(seeking.get(trigger)) < len(blocks):
                return False
        events = surface.count(blocks)
        self._events += events
        for trigger in seeking:
            seeking[trigger] += events
        return True

    def feed_packet(self, packet: Packet) -> Iterator[Action]:
        return self._run(self._admit([Frame(Block(packet.payload, packet.payload), packet.opcode)]))

    def insert(self, frames: list[Frame], trigger: Trigger) -> Iterator[Action]:
        """Sends a fault's own frames through the stages after it."""
        return self._run([], lambda each: frames if each is trigger else [])

    def finish(self, *, complete: bool) -> Iterator[Action]:
        """All that is still held. Only a `complete` response has a last event."""
        frames = self._admit([Frame(self._awaiting_lf)] if self._awaiting_lf else [])
        if complete:
            frames += self._admit([Frame(block) for block in self._parser.finish()])
            self._settle_last()
        frames += self._held
        if unfinished := self._parser.pending:
            frames.append(Frame(Block(unfinished)))
        frames = self._apply(frames, lambda each: each.fault.on_finish(each))
        if self._transport == "ndjson":
            _keep_lines_apart(frames)
        return encode(frames, self._framing)

    def _run(self, frames: list[Frame], extra: _ExtraFrames | None = None) -> Iterator[Action]:
        return encode(self._apply(frames, extra), self._framing)

    def _apply(self, frames: list[Frame], extra: _ExtraFrames | None) -> list[Frame]:
        for trigger in self.triggers:
            on_frame = trigger.fault.on_frame
            passed: list[Frame] = []
            for frame in frames:
                passed += on_frame(frame, trigger)
            frames = passed + extra(trigger) if extra else passed
        return frames

    def _admit(self, frames: list[Frame]) -> list[Frame]:
        """Numbers the upstream's events, and holds back any that may turn out to be the last."""
        surface = self._surface
        ready: list[Frame] = []
        for frame in frames:
            block = frame.block
            self._offset += len(block.raw)
            if surface and block.data is not None and (event := surface.decode(block)):
                self._events += 1
                frame.number, frame.kind = self._events, event.kind
                frame.terminal = surface.stays_open and surface.is_terminal(event)
                if self._seeking:
                    self._seek(frame, surface.stays_open)
            if self._candidates or self._held:
                ready += self._hold(frame)
            else:
                ready.append(frame)
        return ready

    def _seek(self, frame: Frame, stays_open: bool) -> None:
        for trigger, counted in list(self._seeking.items()):
            fault = trigger.fault
            if fault.kind is not None and fault.kind != frame.kind:
                continue
            if fault.event == "last":
                if frame.terminal or fault.kind is not None or not stays_open:
                    self._candidates[trigger] = frame.number
            elif fault.event == counted + 1 or (
                fault.event is None and self._offset > (fault.byte or 0)
            ):
                trigger.target = frame.number
                del self._seeking[trigger]
            else:
                self._seeking[trigger] = counted + 1
        if frame.terminal:
            self._settle_last()

    def _settle_last(self) -> None:
        for trigger, number in self._candidates.items():
            trigger.target = number
            del self._seeking[trigger]
        self._candidates.clear()

    def _hold(self, frame: Frame) -> Iterator[Frame]:
        self._held.append(frame)
        self._held_bytes += len(frame.block.raw)
        if self._held_bytes > MAX_EVENT_BYTES:
            self._candidates.clear()
        while self._held and self._held[0].number not in self._candidates.values():
            self._held_bytes -= len(self._held[0].block.raw)
            yield self._held.popleft()
