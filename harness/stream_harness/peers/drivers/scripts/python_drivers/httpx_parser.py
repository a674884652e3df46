"""The driver for httpx-sse."""

from importlib import import_module

from . import parsers
from .runtime import Case, Output, each, serve

httpx_sse = import_module("httpx_sse")


async def application(case: Case) -> None:
    connect = httpx_sse.connect_sse if case.threaded else httpx_sse.aconnect_sse
    client = await parsers.http_client(case)
    source = await case.enter(connect(client, "GET", case.arguments["url"]))
    source.response.raise_for_status()
    events = each(source.iter_sse() if case.threaded else source.aiter_sse())
    await parsers.report_events(
        case, ({"event": sse.event, "data": sse.data, "id": sse.id} async for sse in events)
    )


def main(output: Output) -> None:
    # Loads the certificates once, before hundreds of threads race to.
    parsers.httpx.Client().close()
    calls = [parsers.offer("async"), parsers.offer("sync")]
    serve(output, "httpx-sse", {"name": "httpx-sse", "calls": calls}, application)
