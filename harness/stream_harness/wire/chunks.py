"""The chunked transfer coding, with the spaces that RFC 9112 allows in it and llhttp refuses."""

import re
from enum import Enum, auto

from httptools import HttpParserError, HttpResponseParser

MAX_LINE_BYTES = 256 << 10
LAST_CHUNK = b"0\r\n\r\n"

_HEXADECIMAL = 16
_SIZE_LINE = re.compile(rb"([0-9a-fA-F]++)[ \t]*+(?:;[^\n]*+|\r?)").fullmatch
# What nearly every server writes between two chunks.
_PLAIN_EDGE = re.compile(rb"\r\n[0-9a-fA-F]++\r\n").match
_LINES_SEARCHED = 32
_HEAD = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"


def encode_chunk(data: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(data), data)


def encode_chunks(pieces: list[bytes]) -> bytes:
    return b"".join([b"%x\r\n%b\r\n" % (len(piece), piece) for piece in pieces])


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
        self._between_chunks = True

    def feed(self, data: bytes) -> bytes:
        """The body's bytes in `data`, up to any error."""
        # A live stream brings one whole chunk in each read.
        if self._between_chunks:
            start = data.find(b"\n") + 1
            size = len(data) - start - len(b"\r\n")
            if size > 0 and data[:start] == b"%x\r\n" % size and data[-2:] == b"\r\n":
                return data[start:-2]
        data, self._partial_line = self._partial_line + data, b""
        pieces: list[bytes] = []
        position, tried_bulk = 0, False
        while position < len(data) and self.surplus is None and not self.error:
            if self._owed:
                pieces.append(piece := data[position : position + self._owed])
                position += len(piece)
                self._owed -= len(piece)
            elif self._next_line is _Line.SIZE and not tried_bulk:
                tried_bulk = True
                position = _take_run(data, position, pieces)
            else:
                position = self._take_line(data, position)
        self._between_chunks = self._next_line is _Line.SIZE and not self._partial_line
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


class _Run:
    """What llhttp makes of a run of chunks."""

    def __init__(self) -> None:
        self.pieces: list[bytes] = []
        self.on_body = self.pieces.append
        self.endings = 0

    def on_message_complete(self) -> None:
        self.endings += 1


def _take_run(data: bytes, start: int, pieces: list[bytes]) -> int:
    """Has llhttp read the whole chunks from `start`, ten times as fast as our loop would.

    Returns the position after them. Content can look like the edge of a chunk, so the run counts
    only if a last chunk that is put behind it makes exactly one body.
    """
    end = _last_edge(data, start)
    if end == start:
        return start
    run = _Run()
    parser = HttpResponseParser(run)
    try:
        for part in (_HEAD, memoryview(data)[start:end], LAST_CHUNK):
            parser.feed_data(part)
    except HttpParserError:
        return start
    if run.endings != 1:
        return start
    pieces += run.pieces
    return end


def _last_edge(data: bytes, start: int) -> int:
    """Where the last chunk seems to begin, or else `start`."""
    end = len(data)
    for _ in range(_LINES_SEARCHED):
        end = data.rfind(b"\r", start, end)
        if end < 0:
            break
        if _PLAIN_EDGE(data, end):
            return end + len(b"\r\n")
    return start
