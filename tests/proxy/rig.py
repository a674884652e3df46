"""A scripted upstream and a raw client, on either side of a proxy."""

import asyncio
import socket
import struct
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

from stream_harness.faults.schedule import parse_fault
from stream_harness.model.trace import Data, End, Fired, Recorder
from stream_harness.proxy.server import Proxy
from stream_harness.proxy.upstream import Upstream

SSE_HEAD = (
    b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
)
LAST = b"0\r\n\r\n"
DEADLINE = 60


def event(number, name="tick", data=None):
    data = data or f'{{"n":{number},"s":"é"}}'
    return f"event: {name}\r\ndata: {data}\r\nid: {100 + number}\r\n\r\n".encode()


E1, E2, E3 = event(1), event(2), event(3)


def chunks(*pieces):
    return b"".join(b"%x\r\n%b\r\n" % (len(piece), piece) for piece in pieces)


def get(path="/feed", *headers, accept="text/event-stream", close=True):
    lines = [f"GET {path} HTTP/1.1", "Host: proxy", f"Accept: {accept}", *headers]
    return "\r\n".join([*lines, *["Connection: close"] * close, "", ""]).encode()


def post(path, body, *headers):
    head = get(path, f"Content-Length: {len(body)}", *headers)
    return b"POST" + head.removeprefix(b"GET") + body


def sized(body, *headers, status="200 OK"):
    lines = [f"HTTP/1.1 {status}", f"Content-Length: {len(body)}", *headers, "", ""]
    return "\r\n".join(lines).encode() + body


def reset(writer):
    linger = struct.pack("ii", 1, 0)
    writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
    writer.transport.abort()


async def until(condition):
    async with asyncio.timeout(DEADLINE):
        while not condition():
            await asyncio.sleep(0.002)


@dataclass
class Reply:
    head: bytes
    wire: bytes
    # How the socket ended: "fin" or "rst".
    ending: str

    @property
    def status(self):
        return int(self.head.split()[1])

    @property
    def body(self):
        """The bytes in its chunks, an unfinished one included."""
        pieces, place = [], 0
        while (end := self.wire.find(b"\r\n", place)) > 0:
            size = int(self.wire[place:end], 16)
            pieces.append(self.wire[end + 2 : end + 2 + size])
            place = end + 4 + size
        return b"".join(pieces)


async def read_reply(reader):
    data, ending = bytearray(), "fin"
    try:
        while piece := await reader.read(1 << 20):
            data += piece
    except ConnectionResetError:
        ending = "rst"
    head, _, wire = bytes(data).partition(b"\r\n\r\n")
    return Reply(head, wire, ending)


@dataclass
class Rig:
    proxy: Proxy = None
    origin: str = ""
    records: list = field(default_factory=list)
    # What the upstream got: each request's head and any body of fixed length.
    requests: list = field(default_factory=list)
    upstream_connections: int = 0
    writers: list = field(default_factory=list)

    async def connect(self, request=b"", **options):
        port = int(self.proxy.url.rpartition(":")[2])
        reader, writer = await asyncio.open_connection("127.0.0.1", port, **options)
        self.writers.append(writer)
        writer.write(request)
        return reader, writer

    async def fetch(self, request=None):
        reader, _ = await self.connect(request or get())
        return await read_reply(reader)

    def all(self, kind):
        return [record for record in self.records if isinstance(record, kind)]

    def body(self, side):
        return b"".join(data.data for data in self.all(Data) if data.side in (side, "both"))

    @property
    def ends(self):
        return [(end.by, end.how) for end in self.all(End)]

    @property
    def fired(self):
        return [(fired.conn, fired.index) for fired in self.all(Fired)]


@asynccontextmanager
async def rig(script=None, *faults, path="", ssl=None, ca_file=None, listen_ssl=None):
    """`script` is the response to every request, or a coroutine function of (reader, writer)."""
    script = SSE_HEAD + chunks(E1, E2, E3) + LAST if script is None else script
    made = Rig()
    handlers = []

    async def serve(reader, writer):
        made.upstream_connections += 1
        handlers.append(asyncio.current_task())
        try:
            with suppress(asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
                while True:
                    made.requests.append(head := await reader.readuntil(b"\r\n\r\n"))
                    if callable(script):
                        return await script(reader, writer)
                    if length := head.partition(b"Content-Length: ")[2].partition(b"\r")[0]:
                        made.requests[-1] += await reader.readexactly(int(length))
                    writer.write(script.replace(b"$ORIGIN", made.origin.encode()))
        finally:
            writer.close()

    server = await asyncio.start_server(serve, "127.0.0.1", 0, ssl=ssl)
    made.origin = f"{'https' if ssl else 'http'}://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    specs = [parse_fault(fault) for fault in faults]
    made.proxy = Proxy(Upstream(made.origin + path, ca_file), Recorder(made.records.append), specs)
    await made.proxy.start(ssl=listen_ssl)
    try:
        async with made.proxy, asyncio.timeout(DEADLINE):
            yield made
    finally:
        server.close()
        for writer in made.writers:
            writer.transport.abort()
        for handler in handlers:
            handler.cancel()
        await asyncio.gather(*handlers)
        await asyncio.sleep(0)
    ends = made.all(End)
    assert not [end for end in ends if "internal error" in end.detail]
    assert sorted(end.conn for end in ends) == sorted({record.conn for record in made.records})
