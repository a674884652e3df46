"""Gives each event of a stream one column, whichever connection it came on."""

from bisect import bisect_right, insort
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from operator import attrgetter

from stream_harness.protocols.base import Event
from stream_harness.rules.sameness import meaning

Rank = tuple[int, int]
START: Rank = (-1, 0)
_rank = attrgetter("rank")


@dataclass(eq=False)
class Column:
    """One that is put between two others shares the first number of its `rank`."""

    event: Event
    rank: Rank
    witnessed: bool = False


class Columns:
    def __init__(self, witnessed: Iterable[Event]) -> None:
        self.all: list[Column] = []
        self._named: dict[object, list[Column]] = defaultdict(list)
        for event in witnessed:
            self.add(event, None).witnessed = True

    def add(self, event: Event, after: Rank | None) -> Column:
        if after is None or not self.all or after == self.all[-1].rank:
            rank = len(self.all), 0
        else:
            rank = after[0], len(self.all)
        column = Column(event, rank)
        insort(self.all, column, key=_rank)
        for name in (*_names(event), ("cursor", event.cursor)):
            insort(self._named[name], column, key=_rank)
        return column

    def between(self, after: Rank, last: Rank) -> list[Column]:
        start, end = (bisect_right(self.all, rank, key=_rank) for rank in (after, last))
        return self.all[start:end]

    def with_cursor(self, cursor: str | None) -> list[Column]:
        return self._named.get(("cursor", cursor), []) if cursor else []

    def place(self, event: Event, after: Rank | None, tampered: bool) -> tuple[Column, bool]:
        """The event's column, and whether it differs from the event that the column was made for.

        `tampered` says that a fault may have changed the event's id.
        """
        exact, by_key, by_content = (self._named.get(name, []) for name in _names(event))
        if column := _first_after(exact, after):
            return column, False
        if exact and (event.key or exact[-1].witnessed):
            return exact[-1], False
        if event.key and (column := _first_after(by_key, after)):
            return column, True
        if tampered and (column := _first_after(by_content, after)):
            return column, False
        return self.add(event, after), False


def _first_after(columns: list[Column], after: Rank | None) -> Column | None:
    at = bisect_right(columns, after or START, key=_rank)
    return columns[at] if at < len(columns) else None


def _names(event: Event) -> tuple[object, object, object]:
    kind, content = (event.kind, event.scope), meaning(event)
    return (event.key, kind, content), ("key", event.key, kind), (kind, content)
