"""Pipes to a child process. uvloop's own pipe transports close a descriptor twice."""

import asyncio
import fcntl
import os
import sys
import termios
from contextlib import suppress


class Inlet:
    """A child's stdin. We keep its end open too, to see how much it has read."""

    def __init__(self) -> None:
        self.child_end, our_end = os.pipe()
        os.set_blocking(our_end, False)
        self._file = os.fdopen(our_end, "wb", buffering=0)
        self._loop = asyncio.get_running_loop()
        self._waiting = bytearray()
        self.sent = 0

    def write(self, data: bytes) -> None:
        if not self._waiting:
            self._loop.add_writer(self._file.fileno(), self._flush)
        self._waiting += data
        self.sent += len(data)

    def _flush(self) -> None:
        del self._waiting[: self._file.write(self._waiting) or 0]
        if not self._waiting:
            self._loop.remove_writer(self._file.fileno())

    def consumed(self) -> int:
        count = fcntl.ioctl(self.child_end, termios.FIONREAD, bytes(4))
        return self.sent - len(self._waiting) - int.from_bytes(count, sys.byteorder)

    def close(self) -> None:
        if not self._file.closed:
            self._loop.remove_writer(self._file.fileno())
            self._file.close()
            os.close(self.child_end)


class Outlet(asyncio.StreamReader):
    """Reads a child's stdout or stderr. Whoever opened the descriptor closes it, after `stop`."""

    def __init__(self, descriptor: int, limit: int) -> None:
        super().__init__(limit)
        self._descriptor = descriptor
        os.set_blocking(descriptor, False)
        asyncio.get_running_loop().add_reader(descriptor, self._fill)

    def _fill(self) -> None:
        with suppress(BlockingIOError):
            if chunk := os.read(self._descriptor, 1 << 18):
                self.feed_data(chunk)
            else:
                self.stop()
                self.feed_eof()

    def stop(self) -> None:
        asyncio.get_running_loop().remove_reader(self._descriptor)
