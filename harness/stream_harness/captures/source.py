"""Opens a capture, whether it is a file, a pipe, gzipped or zipped."""

import gzip
import io
import sys
import zlib
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any

from msgspec import Struct

from stream_harness.model.errors import InputError
from stream_harness.model.limits import MAX_DECOMPRESSED_BYTES

GZIP_MAGIC = b"\x1f\x8b"
TOO_LARGE = f"decompressed data is over the limit of {MAX_DECOMPRESSED_BYTES >> 20} MiB"
_ZIP_MAGIC = b"PK\x03\x04"
_HEAD_BYTES = 256 << 10


class CaptureFile(Struct):
    """`head` is the start of the content, without a BOM. `side_file` reads a file beside it."""

    name: str
    side_file: Callable[[str], bytes | None]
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

    def rewrite(self, change: Callable[[bytearray], bytes | bytearray]) -> None:
        self.rest = io.BytesIO(change(self.read()))
        self.head = self.rest.read(_HEAD_BYTES)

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
    side_file: Callable[[str], bytes | None]
    side_file = (lambda name: None) if piped else partial(_file_in, Path(path).parent)
    if head.startswith(_ZIP_MAGIC):
        from stream_harness.captures.archive import Archive

        archive = Archive(name, file if file.seekable() else io.BytesIO(head + file.read()))
        file, side_file = archive.capture(), archive.side_file
        head = file.read(_HEAD_BYTES)
    if head.startswith(GZIP_MAGIC):
        unzipped = gzip.GzipFile(fileobj=io.BufferedReader(_Joined(name, head, file)))
        file = io.BufferedReader(_Joined(name, b"", unzipped, MAX_DECOMPRESSED_BYTES))
        head = file.read(_HEAD_BYTES)
    source = CaptureFile(name, side_file, head.removeprefix(BOM_UTF8), file, notes)
    # As PowerShell's `>` writes it.
    if head.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        source.rewrite(lambda content: content.decode("utf-16", "replace").encode())
    return source


def _file_in(folder: Path, name: str) -> bytes | None:
    """Playwright can save bodies beside the HAR. Nothing outside its folder is ever read."""
    with suppress(OSError, ValueError, RuntimeError):
        path = (folder / name).resolve()
        inside = path.is_relative_to(folder.resolve()) and path.is_file()
        if inside and path.stat().st_size <= MAX_DECOMPRESSED_BYTES:
            return path.read_bytes()
    return None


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
