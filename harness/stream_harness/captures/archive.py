"""A zipped capture: a HAR with the bodies saved beside it, or any one file."""

import io
import zipfile
import zlib
from pathlib import PurePosixPath
from typing import IO

from stream_harness.model.errors import InputError
from stream_harness.model.limits import MAX_DECOMPRESSED_BYTES

# RuntimeError is what a password or an unknown method of compression raises.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError)
_LISTED = 5


class Archive:
    """Nothing in it is ever written to disk."""

    def __init__(self, name: str, file: IO[bytes]) -> None:
        self._name = name
        self._allowance = MAX_DECOMPRESSED_BYTES
        try:
            self._zip = zipfile.ZipFile(file)
        except _DAMAGE:
            raise InputError(name, "the zip archive is cut short or damaged") from None
        # macOS adds hidden files of its own.
        files = [
            member.filename
            for member in self._zip.infolist()
            if not member.is_dir() and not PurePosixPath(member.filename).name.startswith(".")
        ]
        captures = [file for file in files if file.lower().endswith(".har")] or files
        if len(captures) != 1:
            held = ", ".join(captures[:_LISTED]) + (", ..." if len(captures) > _LISTED else "")
            cause = f"a zip archive must hold one capture, and this holds {held or 'none'}"
            raise InputError(name, f"{cause}; unpack it, and give the files of the incident")
        self._capture = captures[0]

    def capture(self) -> IO[bytes]:
        return io.BytesIO(self._read(self._capture))

    def side_file(self, name: str) -> bytes | None:
        try:
            return self._read(str(PurePosixPath(self._capture).parent / name))
        except KeyError:
            return None

    def _read(self, member: str) -> bytes:
        size = self._zip.getinfo(member).file_size
        self._allowance -= size
        if self._allowance < 0:
            limit = f"{MAX_DECOMPRESSED_BYTES >> 20} MiB"
            raise InputError(self._name, f"decompressed data is over the limit of {limit}")
        try:
            with self._zip.open(member) as file:
                return file.read(size)
        except _DAMAGE as error:
            raise InputError(self._name, f"it cannot be unpacked: {error}", member) from None
