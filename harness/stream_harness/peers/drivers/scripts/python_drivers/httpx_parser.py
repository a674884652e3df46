"""The driver for httpx-sse."""

from importlib import import_module

from stream_harness_driver import Case, each, load, serve

from . import parsers

httpx_sse = load("httpx_sse", "httpx-sse")


async def application(case: Case) -> None:
    connect = httpx_sse.connect_sse if case.threaded else httpx_sse.aconnect_sse
    client = await parsers.http_client(case)
    source = await case.enter(connect(client, "GET", case.arguments["url"]))
    source.response.raise_for_status()
    events = each(source.iter_sse() if case.threaded else source.aiter_sse())
    await parsers.report_events(
        case, ({"event": sse.event, "data": sse.data, "id": sse.id} async for sse in events)
    )


def main() -> None:
    # Loads the certificates once, before hundreds of threads race to.
    import_module("httpx").Client().close()
    calls = [parsers.offer("async"), parsers.offer("sync")]
    serve(application, calls)
