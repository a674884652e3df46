"""An upstream on raw sockets: GET /<stream>/<events>/<events a write>/<seconds between writes>.

Each event is 300 bytes, and holds its stream, its number and the time when it was written.
"""

import asyncio
import sys
import time

import uvloop

_PROSE = (
    b"When the connection dropped, the client asked again from its last id, and the server sent "
    b"back just what it had missed. Nobody who was looking at the page could see that the next "
    b"part of the answer had come another way"
)
EVENT = b'id: %09d\ndata: {"stream":"%09d","at":"%020d","text":"' + _PROSE + b'"}\n\n'
EVENT = EVENT.replace(b'"}', b"." * (300 - len(EVENT % (0, 0, 0))) + b'"}')
HEAD = (
    b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n"
    b"Transfer-Encoding: chunked\r\nConnection: close\r\n\r\n"
)


async def answer(reader, writer):
    try:
        path = (await reader.readuntil(b"\r\n\r\n")).split()[1].split(b"/")
        stream, events, batch = map(int, path[1:4])
        writer.write(HEAD)
        for first in range(0, events, batch):
            if pause := float(path[4]):
                await asyncio.sleep(pause)
            now = time.monotonic_ns()
            body = b"".join([EVENT % (at, stream, now) for at in range(first, first + batch)])
            writer.write(b"%x\r\n%b\r\n" % (len(body), body))
            await writer.drain()
        writer.write(b"0\r\n\r\n")
    except (OSError, EOFError, RuntimeError):
        pass
    finally:
        writer.close()


async def serve():
    server = await asyncio.start_server(answer, "127.0.0.1", int(sys.argv[1]), backlog=4096)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(serve())
