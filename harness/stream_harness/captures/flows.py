"""mitmproxy's flow files, read by mitmproxy."""

from collections.abc import Iterator
from typing import Any

from stream_harness.captures.addon_notes import USE_ADDON, take_notes
from stream_harness.captures.exchange import (
    COMPLETE,
    CapturedEnd,
    CapturedExchange,
    decompressed,
    failure,
    header_map,
    pieces,
)
from stream_harness.captures.source import CaptureFile


def read_flows(source: CaptureFile) -> Iterator[CapturedExchange]:
    try:
        from mitmproxy import exceptions, io  # type: ignore[import-not-found, unused-ignore]
    except ImportError:
        raise source.error(
            "a mitmproxy flow file needs the extra stream-harness[mitm], on Python 3.12 or "
            "later; or export it with `mitmdump -nr FILE --set hardump=incident.har`"
        ) from None
    exchanges, count = [], 0
    damage = exceptions.FlowReadException, KeyError, AttributeError, RecursionError, MemoryError
    try:
        for flow in io.FlowReader(source.open()).stream():
            count += 1
            if flow.type == "http":
                exchanges.append(_exchange(flow))
    except damage as error:
        cause = f"the file is cut short or damaged, or from a newer mitmproxy: {error}"
        raise source.error(cause, f"flow {count + 1}") from None
    # Flows are saved as they end.
    yield from sorted(exchanges, key=lambda exchange: exchange.started)


def _exchange(flow: Any) -> CapturedExchange:
    request, response = flow.request, flow.response
    exchange = CapturedExchange(
        started=request.timestamp_start,
        method=request.method,
        url=request.pretty_url.encode(errors="replace").decode(),
        request_headers=header_map(request.headers.items(multi=True)),
        request_body=request.raw_content or b"",
    )
    if request.raw_content is None and exchange.announces_request_body:
        exchange.lose_request_body("mitmproxy does not keep a streamed request body", USE_ADDON)
    if flow.error:
        exchange.ended, exchange.outcome = flow.error.timestamp, failure(flow.error.msg)
    if response is None:
        return exchange
    exchange.answered, exchange.status = response.timestamp_start, response.status_code
    exchange.headers = header_map(response.headers.items(multi=True))
    if flow.websocket:
        _add_messages(exchange, flow.websocket)
    elif response.timestamp_end and not flow.error:
        exchange.ended, exchange.outcome = response.timestamp_end, COMPLETE
    notes = take_notes(exchange)
    if not exchange.wants_body:
        return exchange
    body = response.raw_content
    if exchange.headers.get("content-encoding") in ("br", "zstd"):
        body = response.get_content(strict=False)
    if body is None or not (body or notes or exchange.outcome == COMPLETE):
        exchange.lose("body", "mitmproxy does not keep a streamed or cut body", USE_ADDON)
        return exchange
    if not notes:
        exchange.lose_timing()
    chunks = decompressed(exchange, pieces(exchange.ended, body))
    exchange.chunks = notes.rechunk(exchange.started, chunks) if notes else chunks
    return exchange


def _add_messages(exchange: CapturedExchange, socket: Any) -> None:
    exchange.messages = [
        (
            message.timestamp,
            message.content.decode(errors="replace") if message.is_text else message.content,
            "client" if message.from_client else "both",
        )
        for message in socket.messages
        if not message.dropped
    ]
    if socket.timestamp_end:
        closed = CapturedEnd("client" if socket.closed_by_client else "server", "fin")
        if socket.close_code != 1006:
            closed = closed._replace(how="close", code=socket.close_code)
        exchange.ended, exchange.outcome = socket.timestamp_end, closed
