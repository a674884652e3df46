"""The chunked transfer coding, read by hand: llhttp refuses spaces that RFC 9112 allows in it."""

import re
from enum import Enum, auto
from itertools import repeat

MAX_LINE_BYTES = 256 << 10
LAST_CHUNK = b"0\r\n\r\n"

_HEXADECIMAL = 16
_SIZE_LINE = re.compile(rb"([0-9a-fA-F]++)[ \t]*+(?:;[^\n]*+|\r?)").fullmatch
# What nearly every server writes between two chunks.
_PLAIN_EDGE = re.compile(rb"\r\n([1-9a-fA-F][0-9a-fA-F]{0,7}+)\r\n").split


def encode_chunk(data: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(data), data)


class _Line(Enum):
    SIZE = auto()
    AFTER_DATA = auto()
    TRAILER = auto()


class ChunkReader:
    """One chunked body. Extensions and trailers are dropped, as a proxy may do."""

    def __init__(self) -> None:
        # What came after the body, once that is complete.
        self.surplus: bytes | None = None
        self.error = ""
        self._owed = 0
        self._next_line = _Line.SIZE
        self._partial_line = b""

    def feed(self, data: bytes) -> bytes:
        """The body's bytes in `data`, up to any error."""
        if self._next_line is _Line.SIZE and not self._partial_line:
            # A live stream brings one whole chunk in each read.
            size, _, rest = data.partition(b"\r\n")
            if size == b"%x" % (len(rest) - 2) and size != b"0" and rest.endswith(b"\r\n"):
                return rest[:-2]
        data, self._partial_line = self._partial_line + data, b""
        pieces: list[bytes] = []
        position, tried_bulk = 0, False
        while position < len(data) and self.surplus is None and not self.error:
            if self._owed:
                pieces.append(piece := data[position : position + self._owed])
                position += len(piece)
                self._owed -= len(piece)
            elif self._next_line is _Line.AFTER_DATA and not tried_bulk:
                tried_bulk = True
                position += _take_plain_chunks(data[position:], pieces)
            else:
                position = self._take_line(data, position)
        return b"".join(pieces)

    def _take_line(self, data: bytes, start: int) -> int:
        """Returns the position after the line."""
        end = data.find(b"\n", start)
        if end < 0:
            self._partial_line = data[start:]
            if len(self._partial_line) > MAX_LINE_BYTES:
                self.error = f"a chunk's line is over the limit of {MAX_LINE_BYTES >> 10} KiB"
            return len(data)
        line = data[start:end]
        is_blank = line in (b"\r", b"")
        if self._next_line is _Line.SIZE:
            self._take_size(line)
        elif self._next_line is _Line.AFTER_DATA:
            self._next_line = _Line.SIZE
            if not is_blank:
                self.error = "a chunk is longer than its size says"
        elif is_blank:
            self.surplus = data[end + 1 :]
        return end + 1

    def _take_size(self, line: bytes) -> None:
        if found := _SIZE_LINE(line):
            self._owed = int(found[1], _HEXADECIMAL)
            self._next_line = _Line.AFTER_DATA if self._owed else _Line.TRAILER
        else:
            self.error = "a chunk's size is not a number"


def _take_plain_chunks(data: bytes, pieces: list[bytes]) -> int:
    """Takes a run of chunks at once, which is far quicker than a loop. Returns how many bytes.

    `data` starts just after a chunk's content. Content can look like an edge, so the split counts
    only if each piece has the size that was declared. The last chunk is left: it may be unfinished.
    """
    before, *parts = _PLAIN_EDGE(data)
    sizes, contents = parts[:-2:2], parts[1:-2:2]
    if before or not sizes:
        return 0
    if list(map(len, contents)) != list(map(int, sizes, repeat(_HEXADECIMAL))):
        return 0
    pieces += contents
    return len(data) - len(b"\r\n%b\r\n" % parts[-2]) - len(parts[-1])
