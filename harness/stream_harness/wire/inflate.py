"""A gzip body, decompressed a piece at a time."""

import zlib

from stream_harness.model.errors import LimitError
from stream_harness.model.limits import MAX_EVENT_BYTES

PIECE_BYTES = 64 << 10
MAX_RATIO = 200
_GZIP = 16 + zlib.MAX_WBITS


class Inflater:
    def __init__(self) -> None:
        self._member = zlib.decompressobj(_GZIP)
        self._input = b""
        # A stream may be endless, so the limit is on its ratio and not on its size.
        self._allowance = MAX_EVENT_BYTES

    def feed(self, data: bytes) -> None:
        self._input += data
        self._allowance += MAX_RATIO * len(data)

    def read(self) -> bytes:
        """The next piece, empty when more input is needed. Raises zlib.error and LimitError."""
        while True:
            if self._member.eof:
                self._member = zlib.decompressobj(_GZIP)
            member = self._member
            piece = member.decompress(self._input, PIECE_BYTES)
            self._input = member.unused_data if member.eof else member.unconsumed_tail
            self._allowance -= len(piece)
            if self._allowance < 0:
                raise LimitError(f"a gzip body expands more than {MAX_RATIO} times")
            if piece or not self._input:
                return piece
