"""Reads an incident as a scenario: the stream that it carried, and the faults that it met."""

from collections.abc import Iterator
from math import ceil

from stream_harness.model.jsonvalue import UNREADABLE, parse
from stream_harness.model.scenario import StreamEvent
from stream_harness.model.trace import FaultSpec
from stream_harness.protocols.base import Event
from stream_harness.protocols.replays import Replay
from stream_harness.rules.client.chains import Chain, ending
from stream_harness.rules.exchange import Exchange
from stream_harness.wire.retry_after import retry_after

_MOST_FAULTS = 40


def faults_in(chain: Chain) -> list[FaultSpec]:
    """Our own traces name their faults. From any other, they are read off the bytes."""
    named = {fired.index: fired.fault for stream in chain.streams for fired in stream.fired}
    if named:
        return [
            {k: v for k, v in named[index].items() if k != "subscription"}
            for index in sorted(named)
        ]
    found = [
        fault | ({"connection": number} if number > 1 else {})
        for number, stream in enumerate(chain.streams, 1)
        for fault in (*_oddities(stream), *_ending(stream, stream is chain.streams[-1]))
    ]
    return found[:_MOST_FAULTS]


def _oddities(stream: Exchange) -> Iterator[FaultSpec]:
    reading, seen = stream.delivered, set()
    by_id = bool(stream.surface and stream.surface.cursor_kind == "id" and any(reading.keys))
    for number, event in enumerate(reading.events, 1):
        if by_id and not event.cursor:
            yield {"fault": "missing-id" if event.cursor is None else "empty-id", "event": number}
        elif event.key and reading.fingerprints[number - 1] in seen:
            yield {"fault": "duplicate", "event": number - 1}
        seen.add(reading.fingerprints[number - 1])
    for before, block in reading.bare:
        if block.id == "" and before:
            yield {"fault": "empty-id", "event": before, "alone": True}


def _ending(stream: Exchange, is_last: bool) -> Iterator[FaultSpec]:
    response, reading, how = stream.response, stream.delivered, ending(stream)
    if response and response.status >= 400:
        wait = retry_after(response.headers)
        yield {"fault": "status", "code": response.status} | (
            {} if wait is None else {"retry_after": ceil(wait)}
        )
        return
    if is_last and how not in ("drop", "clean-end-mid-event"):
        return
    reset = stream.end is not None and stream.end.how == "rst"
    cut: FaultSpec = {
        "fault": "cut",
        "how": "eof" if how.startswith("clean") else "rst" if reset else "fin",
    }
    pending, count = reading.pending.lstrip(b"\r\n"), len(reading.fingerprints)
    field = pending.splitlines()[-1].partition(b":")[0] if pending else b""
    if response is None:
        yield cut | {"at": "headers"}
    elif field in (b"event", b"data", b"id"):
        line_is_whole = pending.endswith((b"\r", b"\n"))
        place = f"after-{field.decode()}" if line_is_whole else field.decode()
        yield cut | {"event": count + 1, "at": place}
    else:
        yield cut | ({"event": count} if count else {"at": "body"})


def stream_in(chain: Chain, replay: Replay) -> list[StreamEvent]:
    """Without the events that open and close a run, which the embedded server adds itself."""
    delivered = (event for stream in chain.streams for event in stream.delivered.events)
    distinct = {event.key or place: event for place, event in enumerate(delivered)}
    return [_written_out(event) for event in distinct.values() if replay.is_content(event)]


def _written_out(event: Event) -> StreamEvent:
    data = parse(event.content)
    if data is UNREADABLE:
        data = event.content.decode(errors="replace")
    return StreamEvent(event.kind, data, event.scope)
