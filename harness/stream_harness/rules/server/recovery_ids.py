"""Finds the ids that meant one event before a deploy fault, and another after it."""

from collections import defaultdict
from collections.abc import Sequence

from stream_harness.protocols.base import Event
from stream_harness.rules.server.journeys import Journey

# Some servers rebuild an event or two of any replay, which is another rule's matter.
_FEWEST_REUSED_IDS = 2

# The events that each id stood for, by their identity.
_Meanings = dict[str, dict[object, Event]]


def reused_ids(journeys: Sequence[Journey], text_kind: str) -> dict[Journey, tuple[Event, Event]]:
    """For each reader that met one: the old event and the new."""
    meanings: _Meanings = defaultdict(dict)
    for journey in journeys:
        for stream in journey.connections:
            for event in stream.sent.events:
                if event.t <= journey.fault_time and _id_of(event):
                    meanings[_id_of(event)][_identity(event)] = event
    found = {}
    for journey in journeys:
        changed = _changed(journey, meanings)
        of_text = [(old, new) for old, new in changed if text_kind in (old.kind, new.kind)]
        if len(of_text) >= _FEWEST_REUSED_IDS or any(old.kind != new.kind for old, new in of_text):
            found[journey] = of_text[0]
    return found


def _id_of(event: Event) -> str:
    """What a client resumes by, or else what it drops repeats by."""
    return event.cursor or event.key or ""


def _identity(event: Event) -> object:
    return event.key, event.content


def _changed(journey: Journey, meanings: _Meanings) -> list[tuple[Event, Event]]:
    changed = {}
    sent_before = {identity for by_identity in meanings.values() for identity in by_identity}
    for stream in journey.connections:
        events = list(stream.sent.events)
        # Events that share an id on one connection are no doing of the fault.
        held = set(map(_identity, events))
        if stream.request.t <= journey.fault_time:
            # These were on their way. Another reader may have them under other ids, if the server
            # numbers each connection's events and that one lost some as it joined.
            events = [event for event in events if _identity(event) not in sent_before]
        for event in events:
            if (old := meanings.get(_id_of(event))) and held.isdisjoint(old):
                changed[_id_of(event)] = (next(iter(old.values())), event)
    return list(changed.values())
