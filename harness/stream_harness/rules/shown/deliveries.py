"""Sorts the events that reached an application into new ones and repeats."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, Literal

from msgspec import Struct

from stream_harness.model.jsonvalue import as_object, dump, value_or_text
from stream_harness.protocols.base import Event
from stream_harness.rules.exchange import Exchange

# "either" is an event that a right application may show or leave out.
Standing = Literal["new", "repeat", "either"]

_ENDING = re.compile(r"(?:.*[._-])?(?:done|end|eof|completed?|finish(?:ed)?|stop|closed?)", re.I)
_MARKER = re.compile(r"[\[<_]+(?i:done|end|eof)[\]>_]+|DONE|END|EOF")


class Arrival(Struct, frozen=True):
    event: Event
    stream: Exchange
    value: Any
    standing: Standing

    @property
    def group(self) -> tuple[str, ...]:
        """What an application is likely to tell events apart by."""
        return self.event.kind, str(as_object(self.value).get("type", "")), *self.event.scope

    @property
    def ends_stream(self) -> bool:
        """By the profile, or else by the names that end markers commonly have."""
        assert self.stream.surface
        if self.stream.surface.always_terminal:
            return self.stream.surface.is_terminal(self.event)
        named = any(_ENDING.fullmatch(name[-40:]) for name in self.group[:2])
        return named or (isinstance(self.value, str) and bool(_MARKER.fullmatch(self.value)))


def _meaning(event: Event) -> object:
    """The same whichever way a fault has spread the event over lines."""
    return event.kind, event.scope, dump(value_or_text(event.content))


def arrivals(streams: Sequence[Exchange]) -> Iterator[Arrival]:
    keys: dict[object, set[str | None]] = {}
    first_on: dict[object, Exchange] = {}
    opening: list[object] = []
    for stream in streams:
        events = list(stream.delivered.events)
        meanings = [_meaning(event) for event in events]
        again = 0
        if not stream.is_resume or "takes-cursor" in stream.effects:
            # A stream that starts over can be known by its content, with ids or without.
            shared = min(len(opening), len(meanings))
            again = shared if opening[:shared] == meanings[:shared] else 0
            opening = opening + meanings[again:] if again else meanings or opening
        copied = "repeating" in stream.effects
        for at, (event, meaning) in enumerate(zip(events, meanings, strict=True)):
            known = keys.setdefault(meaning, set())
            may_recur = first_on.setdefault(meaning, stream) is not stream or copied
            standing: Standing = "new"
            if at < again or (may_recur and event.key and event.key in known):
                standing = "repeat"
            elif known and (event.key in known or None in known or not event.key):
                standing = "either" if may_recur or event.key else "new"
            known.add(event.key)
            yield Arrival(event, stream, value_or_text(event.data), standing)
