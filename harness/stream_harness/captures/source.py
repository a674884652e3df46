"""Opens a capture, whether it is a file, a pipe or gzipped."""

import gzip
import io
import sys
import zlib
from codecs import BOM_UTF8
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

from msgspec import Struct

from stream_harness.model.errors import InputError
from stream_harness.model.limits import MAX_DECOMPRESSED_BYTES

GZIP_MAGIC = b"\x1f\x8b"
TOO_LARGE = f"decompressed data is over the limit of {MAX_DECOMPRESSED_BYTES >> 20} MiB"
_HEAD_BYTES = 256 << 10


class CaptureFile(Struct):
    """`head` is the start of the content, without a BOM. `folder` is None for standard input."""

    name: str
    folder: Path | None
    head: bytes
    rest: IO[bytes]
    notes: list[str]

    def open(self) -> IO[bytes]:
        """All of the content. It can be read once."""
        return io.BufferedReader(_Joined(self.name, self.head, self.rest), 1 << 16)

    def read(self) -> bytearray:
        content = bytearray()
        file = self.open()
        while piece := file.read(1 << 20):
            content += piece
        return content

    def note(self, text: str) -> None:
        if (note := f"{self.name}: {text}") not in self.notes:
            self.notes.append(note)

    def error(self, cause: str, place: str = "") -> InputError:
        return InputError(self.name, cause, place)


def open_source(path: Path | str, files: ExitStack, notes: list[str]) -> CaptureFile:
    piped = str(path) == "-"
    name = "standard input" if piped else str(path)
    try:
        file: Any = sys.stdin.buffer if piped else files.enter_context(Path(path).open("rb"))  # noqa: SIM115
        head = file.read(_HEAD_BYTES)
    except OSError as error:
        raise InputError(name, error.strerror or str(error)) from None
    if head.startswith(GZIP_MAGIC):
        unzipped = gzip.GzipFile(fileobj=io.BufferedReader(_Joined(name, head, file)))
        file = io.BufferedReader(_Joined(name, b"", unzipped, MAX_DECOMPRESSED_BYTES))
        head = file.read(_HEAD_BYTES)
    folder = None if piped else Path(path).parent
    return CaptureFile(name, folder, head.removeprefix(BOM_UTF8), file, notes)


class _Joined(io.RawIOBase):
    """Bytes already read, then the rest of their file, whose failures become InputErrors."""

    def __init__(self, name: str, head: bytes, rest: Any, limit: int = sys.maxsize) -> None:
        self._name = name
        self._head = io.BytesIO(head)
        self._rest = rest
        self._limit = limit
        self._position = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            count: int = self._head.readinto(buffer) or self._rest.readinto1(buffer)
        except (OSError, EOFError, zlib.error) as error:
            cause = "the gzip file is cut short" if isinstance(error, EOFError) else str(error)
            raise InputError(self._name, cause, f"byte {self._position}") from None
        self._position += count
        if self._position > self._limit:
            raise InputError(self._name, TOO_LARGE)
        return count
