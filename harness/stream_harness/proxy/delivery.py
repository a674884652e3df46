"""Delivers the head of the upstream's response, and chooses the relay that its body needs."""

from stream_harness.faults.aiming import RequestFaults
from stream_harness.faults.base import Trigger
from stream_harness.faults.frames import Transport
from stream_harness.faults.pipeline import Pipeline
from stream_harness.protocols.base import Surface
from stream_harness.proxy.faulted_relays import FaultedRelay, SocketRelay
from stream_harness.proxy.relays import EncodedRelay, PlainRelay, is_readable
from stream_harness.proxy.sender import Relay, ResponseSender
from stream_harness.wire.formats import SSE_FORMAT, format_of
from stream_harness.wire.http import Headers, ResponseHead, content_codings, transfer_codings


def deliver(
    sender: ResponseSender,
    head: ResponseHead,
    headers: Headers,
    faults: RequestFaults | None,
    *,
    has_body: bool,
) -> Relay:
    """`headers` are those of `head` that are passed on."""
    surface = faults.surface if faults else None
    if head.status == 101:
        sender.respond(head, headers, sized=True)
        return SocketRelay(sender, Pipeline(surface, "websocket", "frames"), faults)
    if not has_body:
        sender.respond(head, headers, sized=True)
        return PlainRelay(sender)

    of_transfer = transfer_codings(head.fields)
    codings = content_codings(head.fields) + of_transfer
    triggers: list[Trigger] = []
    if faults and 200 <= head.status < 300:
        triggers = faults.body_triggers(_transport_of(head, surface))
    # A client of HTTP/1.0 knows no transfer codings.
    needs_decoding = triggers or (of_transfer and not sender.head.reads_chunks)
    if not (needs_decoding and is_readable(codings)):
        sender.respond(head, headers, sized="content-length" in head.fields, codings=of_transfer)
        return EncodedRelay(sender, codings) if codings else PlainRelay(sender)

    stale = (b"content-length", b"content-encoding") if codings else (b"content-length",)
    headers = [(name, value) for name, value in headers if name.lower() not in stale]
    sender.respond(head, headers, sized=False)
    pipeline = Pipeline(
        surface, _transport_of(head, surface), "chunks" if sender.chunked else "none"
    )
    relay = FaultedRelay(sender, pipeline, codings)
    relay.attach(triggers)
    return relay


def _transport_of(head: ResponseHead, surface: Surface | None) -> Transport:
    if format_of(head.fields.get("content-type", "")) is SSE_FORMAT:
        return "sse"
    return "ndjson" if surface and surface.transport == "ndjson" else "bytes"
