"""A compressed body, decompressed a piece at a time so that no input can fill the memory."""

import sys
import zlib
from functools import cache
from typing import Any, Protocol

from stream_harness.model.errors import LimitError
from stream_harness.model.limits import MAX_EVENT_BYTES

ENCODINGS = frozenset({"gzip", "x-gzip", "deflate", "br", "zstd"})
PIECE_BYTES = 64 << 10
MAX_RATIO = 200
# Takes a gzip header or a zlib one.
_ANY_HEADER = 32 + zlib.MAX_WBITS


class InflateError(Exception):
    """The compressed body is damaged."""


class _Decoder(Protocol):
    error: type[Exception]

    def step(self, data: bytes) -> tuple[bytes, bytes]:
        """About one piece of output, and the input that is left."""


class _Zlib:
    error: type[Exception] = zlib.error

    def __init__(self) -> None:
        self._member = zlib.decompressobj(_ANY_HEADER)

    def step(self, data: bytes) -> tuple[bytes, bytes]:
        if self._member.eof:
            self._member = zlib.decompressobj(_ANY_HEADER)
        member = self._member
        piece = member.decompress(data, PIECE_BYTES)
        return piece, member.unused_data if member.eof else member.unconsumed_tail


class _Brotli:
    def __init__(self) -> None:
        import brotli  # type: ignore[import-untyped, import-not-found, unused-ignore]

        self.error: type[Exception] = brotli.error
        self._stream = brotli.Decompressor()

    def step(self, data: bytes) -> tuple[bytes, bytes]:
        if self._stream.can_accept_more_data():
            return self._stream.process(data, output_buffer_limit=PIECE_BYTES), b""
        return self._stream.process(b"", output_buffer_limit=PIECE_BYTES), data


@cache
def load_zstd() -> Any:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd  # type: ignore[import-not-found, unused-ignore]
    return zstd


class _Zstd:
    def __init__(self) -> None:
        zstd = load_zstd()
        self.error: type[Exception] = zstd.ZstdError
        self._new_frame = zstd.ZstdDecompressor
        self._frame: Any = self._new_frame()

    def step(self, data: bytes) -> tuple[bytes, bytes]:
        if self._frame.eof:
            self._frame = self._new_frame()
        piece = self._frame.decompress(data, PIECE_BYTES)
        return piece, self._frame.unused_data if self._frame.eof else b""


_DECODERS: dict[str, type[_Decoder]] = {"br": _Brotli, "zstd": _Zstd}


class Inflater:
    """Undoes one of `ENCODINGS`."""

    def __init__(self, encoding: str = "gzip") -> None:
        self._encoding = encoding
        self._decoder = _DECODERS.get(encoding, _Zlib)()
        self._input = b""
        # A stream may be endless, so the limit is on its ratio and not on its size.
        self._allowance = MAX_EVENT_BYTES

    def feed(self, data: bytes) -> None:
        self._input += data
        self._allowance += MAX_RATIO * len(data)

    def read(self) -> bytes:
        """The next piece, empty when more input is needed. Raises InflateError and LimitError."""
        while True:
            try:
                piece, self._input = self._decoder.step(self._input)
            except self._decoder.error as error:
                raise InflateError(str(error)) from None
            self._allowance -= len(piece)
            if self._allowance < 0:
                raise LimitError(f"a {self._encoding} body expands more than {MAX_RATIO} times")
            if piece or not self._input:
                return piece
