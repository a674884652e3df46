"""The units of a response that faults work on, and how they become actions."""

from collections import deque
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from stream_harness.faults.actions import Action, Fire, Send, Wait
from stream_harness.wire.chunks import encode_chunk, encode_chunks
from stream_harness.wire.sse import Block
from stream_harness.wire.websocket import CLOSE, CONTINUATION, Packet, frame_header

# "bytes" is any body that has no events.
Transport = Literal["sse", "ndjson", "websocket", "bytes"]
Framing = Literal["chunks", "frames", "none"]
_THROTTLED_WRITES_A_SECOND = 20
# The order of breaks at one offset.
_DEPTH = {"before": 0, "header": 1, "payload": 2}


class Break(Struct, frozen=True):
    """Actions to take after `offset` bytes of a frame.

    `where` is in terms of the HTTP chunk or WebSocket frame that holds the next byte: `before` it,
    inside its `header`, or inside its `payload`.
    """

    offset: int
    where: Literal["before", "header", "payload"]
    actions: tuple[Action, ...]


class Frame(Struct):
    """An SSE block, a WebSocket message or a piece of a plain body. Faults change it in place."""

    block: Block
    # The WebSocket opcode. Without one, a frame with no bytes sends nothing.
    opcode: int = 0
    # Its place among the upstream's events, from 1. It is 0 for a copy, and for what is no event.
    number: int = 0
    kind: str | None = None
    terminal: bool = False
    # Whether the next frame was put there by a fault on this one.
    followed: bool = False
    fired: tuple[Fire, ...] = ()
    breaks: tuple[Break, ...] = ()
    fragment: int = 0
    delay: float = 0
    rate: int = 0

    @property
    def dropped(self) -> bool:
        return self.number > 0 and not (self.block.raw or self.opcode)

    def copy(self) -> "Frame":
        return Frame(self.block, self.opcode, kind=self.kind)

    def then(self, *extras: "Frame") -> list["Frame"]:
        """This frame with `extras` behind it. A cut at its end comes after them."""
        frames = [self, *extras]
        frames[-1].followed = self.followed
        for frame in frames[:-1]:
            frame.followed = True
        return frames


def encode(frames: list[Frame], framing: Framing) -> Iterator[Action]:
    """Lazy, because a large event in one-byte fragments is a great many actions."""
    for frame in frames:
        yield from frame.fired
        if frame.delay:
            yield Wait(frame.delay, since_arrival=True)
        raw = frame.block.raw
        if framing != "chunks" or frame.breaks or frame.rate:
            yield from _encode_pieces(frame, framing)
        elif size := frame.fragment:
            for start in range(0, len(raw), size):
                piece = raw[start : start + size]
                yield Send(encode_chunk(piece), piece, alone=True)
        elif raw:
            yield Send(encode_chunk(raw), raw)


def send_whole(raws: list[bytes], framing: Framing) -> Send:
    """Blocks of an HTTP body, each in a chunk of its own if it has chunks."""
    body = b"".join(raws)
    return Send(encode_chunks(raws) if framing == "chunks" else body, body)


def _encode_pieces(frame: Frame, framing: Framing) -> Iterator[Action]:
    size = len(frame.block.raw)
    breaks = deque(sorted(frame.breaks, key=lambda each: (each.offset, _DEPTH[each.where])))
    start = 0
    more = bool(size or frame.opcode)
    while more:
        while breaks and breaks[0].offset == start and breaks[0].where == "before":
            yield from breaks.popleft().actions
        edges = [each.offset for each in breaks if each.where != "payload" and each.offset > start]
        end = min(size, start + (frame.fragment or size), *edges)
        piece = _Piece(frame, framing, start, end)
        while breaks and breaks[0].offset < end:
            stop = breaks.popleft()
            fires = [action for action in stop.actions if isinstance(action, Fire)]
            yield from fires
            yield from piece.send(1 if stop.where == "header" else piece.position(stop.offset))
            yield from (action for action in stop.actions if not isinstance(action, Fire))
        yield from piece.send(len(piece.wire))
        start, more = end, end < size
    for stop in breaks:
        yield from stop.actions


class _Piece:
    """One HTTP chunk or WebSocket frame, holding a frame's bytes from `start` to `end`."""

    def __init__(self, frame: Frame, framing: Framing, start: int, end: int) -> None:
        raw = frame.block.raw
        head = tail = b""
        self._packet = None
        if framing == "chunks":
            head, tail = b"%x\r\n" % (end - start), b"\r\n"
        elif framing == "frames":
            final = end == len(raw)
            head = frame_header(CONTINUATION if start else frame.opcode, end - start, final)
            if final and frame.opcode < CLOSE:
                self._packet = Packet(frame.opcode, raw)
        self.wire = head + raw[start:end] + tail
        self._frame = frame
        self._start = start
        self._body_from = len(head)
        self._body_to = 0 if framing == "frames" else len(self.wire) - len(tail)
        self._sent = 0

    def position(self, offset: int) -> int:
        return self._body_from + offset - self._start

    def send(self, until: int) -> Iterator[Action]:
        rate = self._frame.rate
        step = max(1, rate // _THROTTLED_WRITES_A_SECOND) if rate else len(self.wire)
        while self._sent < until:
            low, high = self._sent, min(until, self._sent + step)
            self._sent = high
            partial = high < len(self.wire)
            body = self.wire[max(low, self._body_from) : min(high, self._body_to)]
            if rate:
                yield Wait((high - low) / rate)
            packet = None if partial else self._packet
            yield Send(self.wire[low:high], body, packet, self._frame.fragment > 0, partial)
