"""Fits the lanes of a finding on a page: the events that matter are shown, and the rest folded."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, groupby

from stream_harness.model.verdict import Finding
from stream_harness.report.columns import Column
from stream_harness.report.lanes import STATES, Lane, State, lanes_of
from stream_harness.report.scene import Scene
from stream_harness.rules.wording import describe, label, plural, shorten

_COLUMNS = 22
_FIRST_LANES = 4
_HARMLESS = ("got", "withheld", "partial")


@dataclass
class TimelineSlot:
    """One event, or several that are folded."""

    columns: list[Column]
    name: str
    label: str
    in_focus: bool
    number: str = "…"

    def state_in(self, lane: Lane) -> str:
        states = {lane.cells.get(column) for column in self.columns}
        return next((state for state in STATES if state in states), "")


@dataclass
class Timeline:
    """A number among the `rows` stands for so many connections that are left out."""

    slots: list[TimelineSlot]
    rows: list[Lane | int]
    lanes: list[Lane]
    focus: list[Column]
    # The place of each of the stream's events, from 1.
    numbers: dict[Column, int]
    # When the reader's first connection opened.
    began: float
    notes: list[str] = field(default_factory=list)

    def number_of(self, column: Column) -> str:
        return str(self.numbers.get(column, ""))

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
    accused = next(lane for lane in lanes if lane.stream is scene.accused)
    before = lanes[: lanes.index(accused)][-1:]
    # What a finding turns on comes first, so that it is never folded away.
    marks = [accused.cursor, accused.joined, *(lane.cut for lane in (*before, accused))]
    marks += [*faults, *_lost_in(accused)[-1:]]
    marks += [mark for lane in drawn for mark in (lane.cut, lane.cursor)]
    ends = columns[:1] + columns[-1:]
    shown = _nearest(columns, focus[:2], filter(None, [*marks, *focus, *ends]))
    of_stream = (column for column in columns if column.witnessed or scene.witness is None)
    numbers = {column: number for number, column in enumerate(of_stream, 1)}
    timeline = Timeline(
        [], rows, lanes, focus, numbers, (scene.streams or [scene.accused])[0].request.t
    )
    for is_shown, run in groupby(columns, shown.__contains__):
        these = list(run)
        if is_shown or len(these) == 1:
            for column in these:
                name, title = column.event.kind[:12], label(column.event)[:120]
                slot = TimelineSlot(
                    [column], name, title, column in focus, timeline.number_of(column)
                )
                timeline.slots.append(slot)
        else:
            name, title = f"{len(these):,} more", plural(len(these), "event")
            timeline.slots.append(TimelineSlot(these, name, title, False))
    timeline.notes = list(_notes(timeline, drawn, accused))
    return timeline


def _lost_in(lane: Lane) -> list[Column]:
    lost = (column for column, state in lane.cells.items() if state == "lost")
    return sorted(lost, key=lambda column: column.rank)


def _notes(timeline: Timeline, drawn: list[Lane], accused: Lane) -> Iterator[str]:
    """Says in words when the accused connection opened, and what each party lost."""
    assert accused.stream
    facts = []
    earlier = timeline.lanes[: timeline.lanes.index(accused)]
    last = next((lane for lane in reversed(earlier) if lane.name != "Witness"), None)
    if last and last.stream and last.stream.end and accused.stream.is_timed:
        if (wait := accused.stream.request.t - last.stream.end.t) >= 0:
            facts.append(f"{wait:.3f} s after {last.name.lower()} ended")
    if accused.joined:
        facts.append(f"while the run was at event {timeline.number_of(accused.joined)}")
    if accused.cursor in timeline.numbers:
        facts.append(f"asking for what follows event {timeline.numbers[accused.cursor]}")
    if facts:
        yield f"{accused.name} opened {', '.join(facts)}."
    for lane in drawn:
        if (lost := _lost_in(lane)) and (lane is accused or lane.stream is None):
            numbers = _ranges([timeline.numbers.get(column, 0) for column in lost])
            first = shorten(describe([lost[0].event])[0], 160)
            which = f"event {numbers}:" if len(lost) == 1 else f"events {numbers}. The first is"
            yield f"{lane.name} lost {which} {first}"


def _ranges(numbers: list[int]) -> str:
    """Such as "3, 7 to 9"."""
    runs = groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])
    stretches = [[number for _, number in run] for _, run in runs]
    texts = [f"{run[0]} to {run[-1]}" if run[1:] else str(run[0]) for run in stretches]
    return shorten(", ".join(texts), 80)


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
    marked = list(dict.fromkeys([*focus, *marks]))[: _COLUMNS * 2 // 5]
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
