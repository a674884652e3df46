"""Our reader in front of a gateway. A proxy of its own records how each byte and the end came."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import aiohttp

from stream_harness.model.trace import Request
from stream_harness.proxy.listening import roomy_loopback
from stream_harness.proxy.server import Proxy


@asynccontextmanager
async def reading(
    session: aiohttp.ClientSession, proxy: Proxy, request: Request
) -> AsyncIterator[asyncio.Task[None]]:
    """Yields the task that reads. To cancel it is to leave, as a user who closes the page does."""
    await proxy.start(roomy_loopback())
    task = asyncio.create_task(_drain(session, proxy.url, request))
    try:
        yield task
    finally:
        await proxy.close()
        task.cancel()


async def _drain(session: aiohttp.ClientSession, base: str, request: Request) -> None:
    with suppress(aiohttp.ClientError):
        async with session.request(
            request.method,
            base + request.url,
            data=request.body or None,
            headers=request.headers,
            allow_redirects=False,
            auto_decompress=False,
        ) as response:
            async for _ in response.content.iter_any():
                pass
