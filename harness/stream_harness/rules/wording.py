"""How events and values are quoted in a finding."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

from stream_harness.model.jsonvalue import difference, dump
from stream_harness.model.verdict import Blame, Violation
from stream_harness.protocols.base import Event
from stream_harness.rules.exchange import Exchange
from stream_harness.rules.sameness import shared_length

_QUOTED_EVENTS = 4
# Of two texts that agree for so many characters, only about the last few of those are quoted.
_LONG_AGREEMENT = 80
_QUOTED_AGREEMENT = 30


def shorten(text: str, limit: int = 200) -> str:
    """Cuts between words: half a credential would no longer be recognised and hidden."""
    if len(text) <= limit:
        return text
    cut = max(text.rfind(mark, 0, limit) for mark in ' ",')
    return text[: cut + 1] + "…"


def quote(value: Any) -> str:
    return shorten(dump(value))


def label(event: Event) -> str:
    kind = "|".join((event.kind, *event.scope))
    parts = [kind] if event.key is None else [kind, f"id {event.key}"]
    if event.cursor and event.cursor != event.key:
        parts.append(f"seq {event.cursor}")
    return ", ".join(parts)


def describe(events: Iterable[Event]) -> list[str]:
    return [
        f"{label(event)}: {shorten(event.content[:4096].decode(errors='replace'))}"
        for event in islice(events, _QUOTED_EVENTS)
    ]


def contrast(expected: Any, seen: Any) -> dict[str, str]:
    """`expected` and `seen` for a violation, narrowed to the first place where they differ."""
    place, expected, seen = difference(expected, seen) or ("", expected, seen)
    if isinstance(expected, str) and isinstance(seen, str):
        same = shared_length(expected, seen)
        word = expected.rfind(" ", 0, same - _QUOTED_AGREEMENT)
        if same > _LONG_AGREEMENT and word > 0:
            expected, seen = "…" + expected[word:], "…" + seen[word:]
    prefix = f"{place} = " if place else ""
    return {"expected": prefix + quote(expected), "seen": prefix + quote(seen)}


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def accuse(
    stream: Exchange, rule: str, symptom: str, message: str, blame: Blame = "server", /, **more: Any
) -> Violation:
    assert stream.surface
    return Violation(
        rule=rule,
        symptom=symptom,
        message=message,
        blame=blame,
        profile=stream.surface.profile,
        surface=stream.surface.name,
        conn=stream.request.conn,
        reader=stream.reader,
        **more,
    )
