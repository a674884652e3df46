"""The JSON envelope around each event of LangGraph's event streaming."""

import msgspec
from msgspec import Raw, Struct

from stream_harness.model.jsonvalue import as_list, as_object, dump, parse_object
from stream_harness.protocols.base import Event
from stream_harness.wire.sse import Block


class _Params(Struct, gc=False):
    namespace: tuple[str, ...] | None = None
    timestamp: float | None = None
    data: Raw = Raw(b"null")


class _Envelope(Struct, gc=False):
    method: str
    params: _Params
    type: str = ""
    event_id: str | None = None
    seq: int | None = None


_decode_envelope = msgspec.json.Decoder(_Envelope).decode


def event_in(block: Block) -> Event | None:
    if (data := block.data) is None:
        return None
    try:
        envelope = _decode_envelope(data)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return _damaged_event_in(block, data)
    params, key, order = envelope.params, envelope.event_id, envelope.seq
    cursor = None if order is None else str(order)
    flaw = None
    if key is None or order is None or params.namespace is None or envelope.type != "event":
        flaw = "missing-field"
    elif block.name and block.name != envelope.method:
        flaw = "name-is-not-method"
    elif block.id and block.id != cursor and block.id != key:
        flaw = "id-is-not-seq"
    scope = params.namespace or ()
    content = bytes(params.data)
    return Event(envelope.method, data, content, key, order, cursor, scope, params.timestamp, flaw)


def _damaged_event_in(block: Block, data: bytes) -> Event | None:
    """None for the reply to a command, which has no envelope."""
    message = parse_object(data)
    if message.get("type") in ("success", "error") or block.name == "error":
        return None
    params, kind = as_object(message.get("params")), str(message.get("method", block.name))
    if "data" not in params:
        return Event(kind, data, data, flaw="unreadable")
    key, scope = message.get("event_id"), tuple(map(str, as_list(params.get("namespace"))))
    content = dump(params["data"]).encode()
    key = None if key is None else str(key)
    return Event(kind, data, content, key, scope=scope, flaw="wrong-type")


def enveloped(event: Event) -> Event:
    """Sets `data` to the envelope that carries the event's other fields."""
    params = {"namespace": event.scope, "timestamp": event.stamp, "data": Raw(event.content)}
    event.data = msgspec.json.encode(
        {
            "type": "event",
            "event_id": event.key,
            "seq": event.order,
            "method": event.kind,
            "params": params,
        }
    )
    return event
