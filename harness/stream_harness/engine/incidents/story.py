"""Tells an incident in a few lines: its connections, cuts, cursors and waits."""

from collections.abc import Iterator
from itertools import groupby, islice

from stream_harness.protocols.base import CLOSING_EVENTS
from stream_harness.rules.evidence import Evidence, Source
from stream_harness.rules.exchange import Exchange
from stream_harness.rules.hashes import NOTHING
from stream_harness.rules.wording import plural, shorten

_SOURCES = 6
_CONNECTIONS = 12
_REMEMBERED_EVENTS = 100_000
_HOW = {"fin": "FIN", "rst": "RST"}


def tell(evidence: Evidence) -> list[str]:
    lines = [line for source in evidence.sources[:_SOURCES] for line in _source(evidence, source)]
    if len(evidence.sources) > _SOURCES:
        lines.append(f"and {plural(len(evidence.sources) - _SOURCES, 'more stream')}, all judged")
    if unrelated := len(evidence.exchanges) - len(evidence.streams):
        lines.append(f"Ignored: {plural(unrelated, 'request')} with no stream")
    return lines


def _source(evidence: Evidence, source: Source) -> Iterator[str]:
    surface, streams = source.surface, source.streams
    name = shorten(source.name.partition("#")[0], 120)
    yield (
        f"{surface.profile} {surface.name} {name}".rstrip()
        + f", {plural(len(streams), 'connection')}"
    )
    seen: dict[object, set[int]] = {}
    latest: dict[object, Exchange] = {}
    for number, stream in enumerate(streams[:_CONNECTIONS], 1):
        reader = stream.reader, stream.subscription.filter
        known = seen.setdefault(reader, set())
        parts = [*_asked(evidence, stream, latest.get(reader)), *_got(stream)]
        if known and (again := _count_repeats(stream, known)):
            parts.append(f"{again} of them again")
        yield f"  {number}. {', '.join(parts)}; {_ended(stream)}"
        last = stream.delivered.events[-CLOSING_EVENTS:]
        if failure := next(filter(surface.is_failure, last), None):
            yield f"     the run failed: {shorten(failure.data.decode(errors='replace'), 200)}"
        yield from (f"     {line}" for line in islice(_without_ids(stream), 3))
        if len(streams) > 1:
            known.update(stream.delivered.fingerprints[-_REMEMBERED_EVENTS:])
        latest[reader] = stream
    if len(streams) > _CONNECTIONS:
        yield f"  and {len(streams) - _CONNECTIONS} more"


def _count_repeats(stream: Exchange, known: set[int]) -> int:
    """An event with no id may equal an earlier one and still be new."""
    events = zip(stream.delivered.fingerprints, stream.delivered.keys, strict=True)
    return sum(key != NOTHING and fingerprint in known for fingerprint, key in events)


def _asked(evidence: Evidence, stream: Exchange, before: Exchange | None) -> Iterator[str]:
    asked = stream.subscription
    timed = evidence.header.timed and "timing" not in stream.missing
    if timed and before and before.end and before.end.t <= stream.request.t:
        yield f"after {stream.request.t - before.end.t:.2f} s"
    if asked.filter.channels:
        yield "for " + "+".join(asked.filter.channels)
    if not stream.knows_request:
        yield "request not captured"
    elif asked.starts_run:
        yield "starts the run"
    elif asked.cursor is not None:
        yield f"from cursor {shorten(asked.cursor, 60)}"
    elif before:
        yield "with no cursor"


def _got(stream: Exchange) -> Iterator[str]:
    events = stream.delivered.events
    if "body" in stream.missing:
        yield "body not captured"
    elif stream.response and not stream.accepted:
        yield f"HTTP {stream.response.status}"
    elif events and events[0].cursor and events[-1].cursor:
        first, last = (shorten(event.cursor or "", 40) for event in (events[0], events[-1]))
        yield f"{plural(len(events), 'event')} ({first} to {last})"
    else:
        yield plural(len(events), "event")
    yield from (f"refused: {reason}" for reason in stream.delivered.refusals[-1:])


def _ended(stream: Exchange) -> str:
    end = stream.end
    inside = " inside an event" if stream.delivered.stops_mid_event else ""
    if end is None or end.how == "open":
        return f"the capture stops{inside}"
    by = "" if end.by == "unknown" else f" by the {end.by}"
    if end.how in _HOW:
        return f"closed{by}{inside}" if end.by == "client" else f"cut ({_HOW[end.how]}){by}{inside}"
    if end.how == "close":
        return f"closed{by} with code {end.code}"
    return f"failed: {end.detail}" if end.how == "error" else f"ended{by}{inside}"


def _without_ids(stream: Exchange) -> Iterator[str]:
    keys = stream.delivered.keys
    if not stream.surface or stream.surface.cursor_kind != "id" or NOTHING not in keys:
        return
    events, last = stream.delivered.events, 0
    for keyed, group in groupby(keys, bool):
        first = last + 1
        last += sum(1 for _ in group)
        if keyed:
            continue
        # What may be a greeting or a ping has no key, even if it has an id.
        while first <= last and events[first - 1].cursor:
            first += 1
        if first <= last:
            which = f"event {first} has" if first == last else f"events {first} to {last} have"
            yield f"{which} no id, so a cut there cannot be resumed exactly"
