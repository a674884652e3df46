"""Reads the streams of `scripts/origin.py`, and checks every byte of them."""

import asyncio
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from httptools import HttpResponseParser

from benchmarks.measure import SCRIPTS, free_ports, listening
from benchmarks.scripts.origin import EVENT

_SIZE = len(EVENT % (0, 0, 0))
_STAMP_AT = (EVENT % (0, 0, 0)).index(b'"at":"') + 6


@dataclass(frozen=True)
class Load:
    """`at_once` readers, started over `ramp` seconds, share `streams` streams."""

    streams: int
    events: int
    batch: int = 1
    pause: float = 0
    at_once: int = 1
    ramp: float = 0


class Reader(asyncio.Protocol):
    def __init__(self) -> None:
        self.pieces: list[bytes] = []
        self.arrivals: list[int] = []
        self.done = asyncio.Event()
        self.on_message_complete = self.done.set
        self.data_received = HttpResponseParser(self).feed_data

    def on_body(self, piece: bytes) -> None:
        self.pieces.append(piece)
        self.arrivals.append(time.monotonic_ns())

    def connection_lost(self, error: Exception | None) -> None:
        self.done.set()

    def delays(self, stream: int, events: int) -> list[float]:
        """Each event's microseconds on the way. Raises unless all came, in order and unaltered."""
        delays, rest = [], b""
        for piece, arrival in zip(self.pieces, self.arrivals, strict=True):
            rest += piece
            whole = len(rest) // _SIZE * _SIZE
            for at in range(0, whole, _SIZE):
                stamp = int(rest[at + _STAMP_AT : at + _STAMP_AT + 20])
                if rest[at : at + _SIZE] != EVENT % (len(delays), stream, stamp):
                    raise RuntimeError(f"event {len(delays)} of stream {stream} was altered")
                delays.append((arrival - stamp) / 1000)
            rest = rest[whole:]
        if rest or len(delays) != events:
            raise RuntimeError(f"stream {stream} gave {len(delays)} events of {events}")
        return delays


async def read(port: int, stream: int, load: Load, patience: float = 180) -> Reader:
    transport, reader = await asyncio.get_running_loop().create_connection(
        Reader, "127.0.0.1", port
    )
    path = f"/{stream}/{load.events}/{load.batch}/{load.pause}"
    head = f"GET {path} HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\nAccept: text/event-stream\r\n\r\n"
    try:
        transport.write(head.encode())
        async with asyncio.timeout(patience):
            await reader.done.wait()
    finally:
        transport.close()
    return reader


async def apply(port: int, load: Load) -> list[float]:
    """The delays of all the load's events."""
    readers: dict[int, Reader] = {}

    async def work(first: int) -> None:
        await asyncio.sleep(load.ramp * first / load.at_once)
        for stream in range(first, load.streams, load.at_once):
            readers[stream] = await read(port, stream, load)

    await asyncio.gather(*map(work, range(load.at_once)))
    return [one for stream, got in readers.items() for one in got.delays(stream, load.events)]


@contextmanager
def origin(folder: Path) -> Iterator[str]:
    [port] = free_ports(1)
    with listening([sys.executable, SCRIPTS / "origin.py", port], port, folder):
        yield f"http://127.0.0.1:{port}"
