"""An sse-starlette application: `/finite/HABIT` and `/endless/HABIT`, on the port given."""

import asyncio
import sys
from itertools import count
from time import monotonic

import uvicorn
from sse_starlette import EventSourceResponse
from starlette.applications import Starlette
from starlette.routing import Route

BEGAN, TICK, LENGTH = monotonic(), 0.05, 20


def first_number(request, fresh):
    cursor, habit = request.headers.get("last-event-id", ""), request.path_params["habit"]
    if not cursor.isdecimal() or habit == "forgetful":
        return fresh
    return int(cursor) + (2 if habit == "late" else 1)


def event(number):
    return {"id": str(number), "data": f"item {number}"}


async def finite(request):
    async def events():
        for number in range(first_number(request, 1), LENGTH + 1):
            yield event(number)
            await asyncio.sleep(0.01)

    return EventSourceResponse(events())


async def endless(request):
    """One feed for all readers. With no cursor, a reader gets what is yet to come."""

    async def events():
        for number in count(first_number(request, int((monotonic() - BEGAN) / TICK) + 1)):
            await asyncio.sleep(BEGAN + number * TICK - monotonic())
            yield event(number)

    return EventSourceResponse(events())


routes = [Route("/finite/{habit}", finite), Route("/endless/{habit}", endless)]
uvicorn.run(Starlette(routes=routes), host="127.0.0.1", port=int(sys.argv[1]), log_level="error")
