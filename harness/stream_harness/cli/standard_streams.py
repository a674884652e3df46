"""Standard output and error that cannot fail, so that the exit status stays the verdict."""

import errno
import io
import select
import sys
from contextlib import suppress
from typing import Any

from stream_harness.model.errors import InputError

_STANDARD_OUTPUT = 1
# `| head` has read enough, or the terminal was closed.
_READER_LEFT = (errno.EPIPE, errno.EIO)


class _Descriptor(io.FileIO):
    """What standard output has no room for goes to standard error."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        try:
            # Another program may have left a shared pipe non-blocking.
            while (count := super().write(data)) is None:
                select.select([], [self], [])
            return count
        except OSError as error:
            if self.fileno() == _STANDARD_OUTPUT and error.errno not in _READER_LEFT:
                self.failure = error
                with suppress(AttributeError):
                    sys.stderr.buffer.write(data)
                    sys.stderr.flush()
            return len(data)


def protect_standard_streams() -> None:
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream and stream is getattr(sys, f"__{name}__") and sys.platform != "win32":
            buffer = io.BufferedWriter(_Descriptor(stream.fileno(), "w", closefd=False))
            text = io.TextIOWrapper(
                buffer, stream.encoding, "backslashreplace", line_buffering=True
            )
            setattr(sys, name, text)


def check_standard_output() -> None:
    """For a report that was asked for there: its loss is an error, as a file's would be."""
    descriptor = getattr(getattr(sys.stdout, "buffer", None), "raw", None)
    if isinstance(descriptor, _Descriptor) and descriptor.failure:
        raise InputError("standard output", f"cannot write it: {descriptor.failure.strerror}")
