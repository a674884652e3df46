"""A server of one short SSE stream, which answers every resume with its headers and silence."""

import asyncio
import sys
from contextlib import suppress

from aiohttp import web

_EVENTS = 20
_PAUSE = 0.05


async def stream(request):
    response = web.StreamResponse(headers={"content-type": "text/event-stream"})
    with suppress(ConnectionError):
        await response.prepare(request)
        if "last-event-id" in request.headers:
            await asyncio.Event().wait()
        for number in range(1, _EVENTS + 1):
            await response.write(b'id: %d\ndata: {"number":%d}\n\n' % (number, number))
            await asyncio.sleep(_PAUSE)
    return response


app = web.Application()
app.add_routes([web.get("/stream", stream)])
web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), handler_cancellation=True, print=None)
