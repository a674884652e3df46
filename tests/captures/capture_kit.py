"""A scripted raw-socket server, and a summary of what a capture was read as."""

import socket
import struct
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from socketserver import StreamRequestHandler, ThreadingTCPServer
from threading import Thread

from stream_harness.captures.read import read_incident
from stream_harness.model.trace import Data, End, Header, Message, Missing, Request, Response

STREAM_HEAD = (
    b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
)
LAST_CHUNK = b"0\r\n\r\n"
RESET, HOLD = "reset", "hold"


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


@contextmanager
def serving(scripts):
    """`scripts` maps a path to the bytes to write, in turn. RESET or HOLD may come last."""

    class Handler(StreamRequestHandler):
        timeout = 20

        def handle(self):
            path = self.rfile.readline().split()[1].decode()
            length = 0
            while line := self.rfile.readline().strip().lower():
                if line.startswith(b"content-length:"):
                    length = int(line.partition(b":")[2])
            self.rfile.read(length)
            for step in scripts[path]:
                if step == RESET:
                    linger = struct.pack("ii", 1, 0)
                    self.request.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
                    self.request.close()
                elif step == HOLD:
                    with suppress(OSError):
                        self.rfile.read()
                else:
                    self.wfile.write(step)
                    time.sleep(0.02)

    with ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


@dataclass
class Summary:
    records: list

    def of(self, kind):
        return [record for record in self.records if isinstance(record, kind)]

    request = property(lambda self: self.records[0])
    response = property(lambda self: self.of(Response)[0])
    body = property(lambda self: b"".join(record.data for record in self.of(Data)))
    messages = property(lambda self: [(m.side, m.text or m.binary) for m in self.of(Message)])
    missing = property(lambda self: {record.what for record in self.of(Missing)})
    ending = property(lambda self: (self.records[-1].by, self.records[-1].how))


def summarise(records):
    """Also checks what every reader promises."""
    header, *rest = records
    assert isinstance(header, Header)
    times = [record.t for record in rest if hasattr(record, "t")]
    assert times == sorted(times)
    exchanges = {}
    for record in rest:
        exchanges.setdefault(record.conn, Summary([])).records.append(record)
    for exchange in exchanges.values():
        assert exchange.of(Request) == exchange.records[:1]
        assert exchange.of(End) == exchange.records[-1:]
        assert all(missing.cause and missing.advice for missing in exchange.of(Missing))
    return list(exchanges.values())


def read(*paths):
    return summarise(read_incident(paths).records)
