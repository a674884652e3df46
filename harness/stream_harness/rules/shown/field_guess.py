"""Works out which part of which events an application shows.

Text and lists are both brought to strings: text loses its white space, and each distinct item of
a list becomes one character. One way of fitting then serves both.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from heapq import nlargest
from itertools import pairwise
from typing import Any

from msgspec import Struct

from stream_harness.model.errors import LimitError
from stream_harness.model.jsonvalue import value_or_text
from stream_harness.rules.sameness import canonical
from stream_harness.rules.shown.deliveries import Arrival

Path = tuple[str | int, ...]

_ABSENT = object()
_DEPTH = 12
_PATHS = 200
# How many ways of having fitted the pieces so far are kept, which keeps fitting linear.
_BEAM = 32
_SAMPLES = 4
_DISTINCT_ITEMS = 1_000_000


class Piece(Struct, frozen=True):
    arrival: Arrival
    value: Any
    code: str


class FieldGuess(Struct, frozen=True):
    """One guess at what the application shows. `shown` is coded as the pieces are."""

    path: Path
    pieces: list[Piece]
    shown: str

    @property
    def name(self) -> str:
        kinds = ", ".join(
            list(dict.fromkeys(piece.arrival.event.kind for piece in self.pieces))[:8]
        )
        return f"`{'.'.join(map(str, ('data', *self.path)))}` of the {kinds} events"


def fit(shown: str, steps: Iterable[tuple[str, bool]]) -> tuple[bool, bool]:
    """Whether the codes spell `shown`, less only optional ones; and whether the first few do."""
    places, begun = {0}, not shown
    for code, optional in steps:
        ahead = {at + len(code) for at in places if shown.startswith(code, at)}
        places = places | ahead if optional else ahead
        if not places:
            break
        if len(places) > _BEAM:
            places = set(nlargest(_BEAM, places))
        begun |= len(shown) in places
    return len(shown) in places, begun


def squeezed(text: str) -> str:
    return "".join(text.split())


def text_guesses(arrivals: Sequence[Arrival], text: str) -> Iterator[FieldGuess]:
    shown = squeezed(text)

    def code(value: Any) -> str:
        return squeezed(value) if isinstance(value, str) else ""

    def is_shown(value: Any) -> bool:
        return bool(part := code(value)) and part in shown

    for path in dict.fromkeys([*_paths(arrivals, is_shown), ()]):
        values = (
            (arrival, _at(arrival.value, path) if path else _whole_text(arrival))
            for arrival in arrivals
        )
        pieces = [
            Piece(arrival, value, code(value))
            for arrival, value in values
            if isinstance(value, str)
        ]
        for chosen in _selections(pieces, lambda piece: is_shown(piece.value)):
            yield FieldGuess(path, chosen, shown)
            fresh = [piece for piece in chosen if piece.arrival.standing == "new" and piece.code]
            # Some streams send the whole text so far, each time.
            if len(fresh) > 1 and all(b.code.startswith(a.code) for a, b in pairwise(fresh)):
                latest = next((piece for piece in fresh if piece.code == shown), fresh[-1])
                rest = Piece(fresh[-1].arrival, "", fresh[-1].code[len(latest.code) :])
                yield FieldGuess(path, [latest, rest], shown)


def _whole_text(arrival: Arrival) -> str:
    return arrival.event.data.decode(errors="replace")


def item_guesses(arrivals: Sequence[Arrival], items: list[Any]) -> Iterator[FieldGuess]:
    forms = [items]
    if all(isinstance(item, dict) and "data" in item for item in items):
        forms.append([item["data"] for item in items])
    elif all(isinstance(item, list) and len(item) == 2 for item in items):
        forms.append([item[1] for item in items])
    for form in forms:
        yield from _item_guesses(arrivals, [_parsed(item) for item in form])


def _item_guesses(arrivals: Sequence[Arrival], items: list[Any]) -> Iterator[FieldGuess]:
    codes: dict[bytes, str] = {}

    def code(value: Any) -> str:
        if len(codes) > _DISTINCT_ITEMS:
            raise LimitError(f"over {_DISTINCT_ITEMS:,} distinct events cannot be compared")
        return codes.setdefault(canonical([_parsed(value)]), chr(len(codes)))

    shown = "".join(map(code, items))
    present, samples = set(shown), items[:_SAMPLES] + items[-_SAMPLES:]
    for path in dict.fromkeys([(), *_paths(arrivals, lambda value: _parsed(value) in samples)]):
        values = ((arrival, _at(arrival.value, path)) for arrival in arrivals)
        pieces = [
            Piece(arrival, value, code(value)) for arrival, value in values if value is not _ABSENT
        ]
        for chosen in _selections(pieces, lambda piece: piece.code in present):
            yield FieldGuess(path, chosen, shown)


def _parsed(value: Any) -> Any:
    return value_or_text(value.encode()) if isinstance(value, str) else value


def _selections(pieces: list[Piece], is_shown: Callable[[Piece], bool]) -> Iterator[list[Piece]]:
    """All the pieces, those of the kinds that show at all, and those of each such kind."""
    groups = list(dict.fromkeys(piece.arrival.group for piece in pieces if is_shown(piece)))
    choices = [
        {piece.arrival.group for piece in pieces},
        set(groups),
        *({group} for group in groups[:20]),
    ]
    for chosen in dict.fromkeys(map(frozenset, choices)):
        if chosen:
            yield [piece for piece in pieces if piece.arrival.group in chosen]


def _paths(arrivals: Sequence[Arrival], wanted: Callable[[Any], bool]) -> list[Path]:
    found: dict[Path, None] = {}

    def visit(value: Any, path: Path) -> None:
        if path not in found and len(found) < _PATHS and wanted(value):
            found[path] = None
        if isinstance(value, dict | list) and len(path) < _DEPTH:
            for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
                visit(inner, (*path, key))

    for arrival in arrivals:
        visit(arrival.value, ())
    return list(found)


def _at(value: Any, path: Path) -> Any:
    for key in path:
        if isinstance(value, str):
            return _ABSENT
        try:
            value = value[key]
        except (LookupError, TypeError):
            return _ABSENT
    return value
