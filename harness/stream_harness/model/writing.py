"""Writes a file whole or not at all."""

import errno
import os
import shutil
from contextlib import suppress
from pathlib import Path

from stream_harness.model.errors import InputError

# The file may be written, but not replaced: its folder is read-only, or it is a mount point.
_NOT_REPLACEABLE = (errno.EACCES, errno.EPERM, errno.EROFS, errno.EBUSY)


def is_device(path: Path) -> bool:
    """Whether it is a pipe, a terminal or an open descriptor, which can only be written to."""
    names_descriptor = os.path.abspath(path).startswith(("/dev/std", "/dev/fd/", "/proc/self/fd/"))
    return names_descriptor or (os.path.exists(path) and not os.path.isfile(path))


def draft_beside(path: Path) -> Path:
    return path.with_name(f".{path.name[:40]}.{os.urandom(4).hex()}")


def write_whole(path: Path, text: str) -> None:
    """Follows a link, and keeps the permissions of the file that it replaces."""
    content = text.encode(errors="backslashreplace")
    try:
        if is_device(path):
            with path.open("ab") as device:
                device.write(content)
        else:
            _replace(Path(os.path.realpath(path)), content)
    except OSError as error:
        raise InputError(path, f"cannot write it: {error.strerror}") from None


def _replace(path: Path, content: bytes) -> None:
    exists = path.exists()
    if exists and not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = draft_beside(path)
    try:
        draft.write_bytes(content)
        if exists:
            shutil.copymode(path, draft)
        draft.replace(path)
    except OSError as error:
        if not exists or error.errno not in _NOT_REPLACEABLE:
            raise
        _overwrite(path, content)
    finally:
        with suppress(OSError):
            draft.unlink()


def _overwrite(path: Path, content: bytes) -> None:
    before = path.read_bytes()
    try:
        path.write_bytes(content)
    except BaseException:
        path.write_bytes(before)
        raise
