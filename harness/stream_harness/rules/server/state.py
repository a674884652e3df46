"""Holds the end of a stream to the state that the server stored."""

from collections.abc import Iterator, Sequence
from typing import Any

from stream_harness.model.jsonvalue import UNREADABLE, parse
from stream_harness.model.verdict import Held, Observation
from stream_harness.protocols.base import Event
from stream_harness.rules.evidence import Evidence, Source
from stream_harness.rules.exchange import Exchange
from stream_harness.rules.wording import accuse, contrast
from stream_harness.traces.filler import agree


def stored_state(evidence: Evidence, stream: Exchange, after: float) -> Any:
    """The first state fetched after `after`, unless something else had changed it by then."""
    assert stream.surface
    url = stream.surface.state_url(stream.subscription.source)
    if not url:
        return UNREADABLE
    folder = url.rpartition("/")[0]
    for other in evidence.asked_since(after, folder.rpartition("/")[2]):
        request, path = other.request, other.request.url.partition("?")[0]
        if other is stream or folder not in path:
            continue
        if request.method != "GET" and (not other.surface or other.subscription.starts_run):
            break
        if path.endswith(url) and other.accepted and not other.fired:
            return parse(bytes(other.body))
    return UNREADABLE


def check_final_state(
    evidence: Evidence, source: Source, events: Sequence[Event], stream: Exchange
) -> Iterator[Observation]:
    if not events or not evidence.header.timed:
        return
    if not (source.surface.always_terminal or stream.settled or stream.ended_cleanly):
        return
    stored = stored_state(evidence, stream, events[-1].t)
    pair = None if stored is UNREADABLE else source.surface.final_state(events, stored)
    if pair is None or "text" in stream.missing:
        return
    yield Held("final-state", source.surface.profile, stream.reader)
    if not agree(*pair):
        message = "The stream's final state differs from the one that the server stored."
        yield accuse(stream, "final-state", "differs", message, **contrast(*pair))
