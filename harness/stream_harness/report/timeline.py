"""Fits the lanes of a finding on a page: the events that matter are shown, and the rest folded."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain, groupby

from stream_harness.model.verdict import Finding
from stream_harness.report.columns import Column
from stream_harness.report.lanes import STATES, Lane, State, lanes_of
from stream_harness.report.scene import Scene
from stream_harness.rules.wording import describe, label, plural

_COLUMNS = 22
_FIRST_LANES = 4
_HARMLESS = ("got", "withheld", "partial")


@dataclass
class Slot:
    """One event, or several that are folded."""

    columns: list[Column]
    name: str
    label: str
    in_focus: bool

    def state_in(self, lane: Lane) -> str:
        states = {lane.cells.get(column) for column in self.columns}
        return next((state for state in STATES if state in states), "")


@dataclass
class Timeline:
    """A number among the `rows` stands for so many connections that are left out."""

    slots: list[Slot]
    rows: list[Lane | int]
    lanes: list[Lane]
    focus: list[Column]

    @property
    def legend(self) -> dict[State, str]:
        used = {state for lane in self.lanes for state in lane.cells.values()}
        return {state: word for state, word in reversed(STATES.items()) if state in used}


def timeline_of(scene: Scene, finding: Finding) -> Timeline:
    columns, lanes = lanes_of(scene)
    rows = _rows(lanes, scene)
    drawn = [row for row in rows if isinstance(row, Lane)]
    concerned = [lane for lane in reversed(lanes) if lane.stream in (None, scene.accused)]
    faults = [column for lane in concerned for column in _first_faults(lane)]
    focus = _quoted(finding, concerned + lanes[:1]) or faults[:1]
    marks = [mark for lane in drawn for mark in (lane.cut, lane.cursor)]
    ends = columns[:1] + columns[-1:]
    shown = _nearest(columns, focus[:2], filter(None, [*marks, *faults, *focus, *ends]))
    slots = []
    for is_shown, run in groupby(columns, shown.__contains__):
        these = list(run)
        if is_shown or len(these) == 1:
            slots += [
                Slot([one], one.event.kind[:12], label(one.event)[:120], one in focus)
                for one in these
            ]
        else:
            slots.append(Slot(these, f"{len(these):,} more", plural(len(these), "event"), False))
    return Timeline(slots, rows, lanes, focus)


def _first_faults(lane: Lane) -> list[Column]:
    """Where each kind of thing first went wrong in the lane, the earliest first."""
    first: dict[State, Column] = {}
    for column in sorted(lane.cells, key=lambda column: column.rank):
        first.setdefault(lane.cells[column], column)
    return [column for state, column in first.items() if state not in _HARMLESS]


def _quoted(finding: Finding, lanes: list[Lane]) -> list[Column]:
    """The columns of the events that the finding quotes."""
    labels = tuple(text.partition(": ")[0] for text in finding.events)
    found = {
        column
        for lane in lanes
        if lane.stream
        for event, column in zip(lane.stream.delivered.events, lane.arrivals, strict=True)
        if label(event).startswith(labels) and describe([event])[0] in finding.events
    }
    return sorted(found, key=lambda column: column.rank)


def _nearest(columns: list[Column], focus: list[Column], marks: Iterable[Column]) -> set[Column]:
    if len(columns) <= _COLUMNS:
        return set(columns)
    marked = list(dict.fromkeys([*focus, *marks]))[: _COLUMNS // 3]
    places = [columns.index(column) for column in marked]
    near = [at + step for step in (1, -1, 2, -2) for at in places[: max(1, len(focus))]]
    further = (at + sign * step for step in range(_COLUMNS) for at in places for sign in (1, -1))
    wanted = dict.fromkeys(at for at in chain(places, near, further) if 0 <= at < len(columns))
    return {columns[at] for at in list(wanted)[: _COLUMNS - len(places)]}


def _rows(lanes: list[Lane], scene: Scene) -> list[Lane | int]:
    streams = scene.streams
    at = streams.index(scene.accused) if scene.accused in streams else 0
    kept = [None, scene.witness, *streams[:_FIRST_LANES], *streams[at - 1 : at + 1], *streams[-1:]]
    rows: list[Lane | int] = []
    for is_kept, run in groupby(lanes, lambda lane: lane.stream in kept):
        these = list(run)
        rows += these if is_kept or len(these) == 1 else [len(these)]
    return rows
