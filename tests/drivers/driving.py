"""Runs cases on a driver and serves them."""

import asyncio
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.test_utils import RawTestServer

DEADLINE = 20


class Case:
    def __init__(self, driver, **arguments):
        self.reports = []
        self._changed = asyncio.Event()
        self.cancel = driver.start(arguments, self._report)

    def _report(self, *report):
        self.reports.append(report)
        self._changed.set()

    async def until(self, *kinds):
        async with asyncio.timeout(DEADLINE):
            while not any(what in kinds for what, _, _ in self.reports):
                self._changed.clear()
                await self._changed.wait()
        return self

    async def finished(self):
        return await self.until("end", "error", "broken")

    def items(self, view):
        return [value for what, name, value in self.reports if (what, name) == ("item", view)]

    @property
    def warnings(self):
        return [message for what, _, message in self.reports if what == "warning"]

    @property
    def waits(self):
        return [value[0] for what, _, value in self.reports if what == "wait"]

    @property
    def outcome(self):
        what, _, message = self.reports[-1]
        return f"{what}: {message}" if message else what


async def run_case(driver, **arguments):
    return await Case(driver, **arguments).finished()


@asynccontextmanager
async def serving(handler):
    async with RawTestServer(handler, host="127.0.0.1") as server:
        yield str(server.make_url("")).rstrip("/")


async def stream(request, body, **headers):
    """Sends `body` as the start of an event stream, and leaves the stream open."""
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream", **headers})
    await response.prepare(request)
    await response.write(body.encode())
    return response


async def forever():
    """In a handler, lasts until the client hangs up."""
    await asyncio.Event().wait()
