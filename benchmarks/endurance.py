"""Ten thousand streams at once, and peers that never stop, through one recording proxy."""

import gzip
import resource
import socket
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import repeat
from pathlib import Path
from threading import Thread

import uvloop

from benchmarks.load import Load, apply, origin
from benchmarks.measure import Row, megabytes
from benchmarks.proxy import relay

_STREAMS = 10_000
_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n%b\r\n"
_MEGABYTES = 500


def _many_streams(folder: Path) -> Row:
    """All are open at once: the last starts after 5 s, and the first ends after 10 s."""
    count = min(_STREAMS, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2 - 16)
    with origin(folder) as upstream, relay("ours", upstream, folder) as (port, pid):
        uvloop.run(apply(port, Load(count, 10, pause=1, at_once=count, ramp=5)))
        work = f"{count:,} open streams, every byte checked"
        return Row(work, "MB", megabytes(pid), "limit", 300, 1)


def _flood(listener: socket.socket, headers: bytes, pieces: Iterable[bytes]) -> None:
    with suppress(OSError), listener.accept()[0] as peer:
        peer.recv(65536)
        peer.sendall(_HEAD % headers)
        for piece in pieces:
            peer.sendall(piece)


def _peak(name: str, folder: Path, headers: bytes, pieces: Iterable[bytes], reads: bool) -> float:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        Thread(target=_flood, args=(listener, headers, pieces), daemon=True).start()
        upstream = f"http://127.0.0.1:{listener.getsockname()[1]}"
        with (
            relay(name, upstream, folder) as (port, pid),
            socket.create_connection(("127.0.0.1", port), 60) as client,
        ):
            client.sendall(b"GET / HTTP/1.0\r\nAccept: text/event-stream\r\n\r\n")
            if not client.recv(1024).startswith(b"HTTP/1.1 200"):
                raise RuntimeError("the stream never began")
            with suppress(ConnectionError):
                while reads and client.recv(1 << 20):
                    pass
            time.sleep(2)
            return megabytes(pid)


def enduring(folder: Path, rounds: int) -> Iterator[Row]:
    yield _many_streams(folder)
    line, events = b"x" * 1_000_000, b"data: %b\n\n" % (b"x" * 992) * 1000
    bomb = gzip.compress(line * _MEGABYTES, 6)
    for name, wording in (("ours", ""), ("armed", ", with a fault armed")):
        for work, headers, pieces, reads in (
            ("A reader that stops reading", b"", repeat(events, _MEGABYTES), False),
            ("A stream of 500 MB", b"", repeat(events, _MEGABYTES), True),
            ("A line of 500 MB", b"", repeat(line, _MEGABYTES), True),
            ("A gzip bomb of 500 MB", b"Content-Encoding: gzip\r\n", [bomb], True),
        ):
            peak = _peak(name, folder, headers, pieces, reads)
            yield Row(work + wording, "MB", peak, "limit", 300, 1)
