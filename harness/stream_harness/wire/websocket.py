"""WebSocket frames (RFC 6455), without extensions."""

from collections.abc import Iterator
from struct import pack

from msgspec import Struct

from stream_harness.model.errors import LimitError
from stream_harness.model.limits import MAX_EVENT_BYTES

CONTINUATION, TEXT, BINARY, CLOSE, PING = 0, 1, 2, 8, 9
NO_CODE = 1005


class FrameError(ValueError):
    """The peer broke the framing."""


class Packet(Struct, gc=False):
    """One whole message, or one control frame."""

    opcode: int
    payload: bytes

    @property
    def close_code(self) -> int:
        return int.from_bytes(self.payload[:2]) if self.payload else NO_CODE


def frame_header(opcode: int, size: int, final: bool = True) -> bytes:
    """The header of a frame from the server, which is not masked."""
    first = final << 7 | opcode
    if size < 126:
        return pack("!BB", first, size)
    if size < 1 << 16:
        return pack("!BBH", first, 126, size)
    return pack("!BBQ", first, 127, size)


def encode_frame(opcode: int, payload: bytes = b"") -> bytes:
    return frame_header(opcode, len(payload)) + payload


def encode_close(code: int) -> bytes:
    return encode_frame(CLOSE, b"" if code == NO_CODE else code.to_bytes(2))


class PacketParser:
    """One direction of a WebSocket. Payloads are not judged: text may be invalid UTF-8."""

    def __init__(self, *, from_client: bool) -> None:
        # Importing wsproto costs as much as starting the rest of the proxy.
        from wsproto.frame_protocol import FrameDecoder, ParseFailed

        self._decoder = FrameDecoder(client=not from_client)
        self._failure = ParseFailed
        self._opcode = CONTINUATION
        self._payload = bytearray()

    @property
    def inside_frame(self) -> bool:
        return self._decoder.header is not None or len(self._decoder.buffer) > 0

    def feed(self, data: bytes) -> Iterator[Packet]:
        self._decoder.receive_bytes(data)
        while True:
            try:
                frame = self._decoder.process_buffer()
            except self._failure as error:
                raise FrameError(str(error)) from None
            if frame is None:
                return
            assert isinstance(frame.payload, bytes)
            if frame.opcode >= CLOSE:
                yield Packet(frame.opcode, frame.payload)
                continue
            if (frame.opcode == CONTINUATION) == (self._opcode == CONTINUATION):
                raise FrameError("a continuation frame is missing or out of place")
            self._opcode = self._opcode or frame.opcode
            self._payload += frame.payload
            if len(self._payload) > MAX_EVENT_BYTES:
                raise LimitError(f"a message is over the limit of {MAX_EVENT_BYTES >> 20} MiB")
            if frame.frame_finished and frame.message_finished:
                packet = Packet(self._opcode, bytes(self._payload))
                self._opcode = CONTINUATION
                self._payload.clear()
                yield packet
