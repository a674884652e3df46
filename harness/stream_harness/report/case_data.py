"""The cases and their events, as data that the page's script shows on demand."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from markupsafe import Markup

from stream_harness.model.jsonvalue import dump
from stream_harness.model.verdict import Result
from stream_harness.report.escaping import visible
from stream_harness.report.lanes import STATES, Lane
from stream_harness.report.scene import Scene
from stream_harness.report.timeline import Timeline
from stream_harness.rules.wording import label, plural, shorten

_MOST_ROWS = 60
_ROWS_BEFORE_FOCUS = 20
_LONGEST_DATA = 300

# An event's number, its time, its state, its name and its data.
Row = Sequence[str]


class CaseData:
    def __init__(self, result: Result) -> None:
        self._result = result
        self._events: dict[str, Any] = {}
        # Most cases play the same events, so each text is stored once and named by its number.
        self._texts: dict[str, int] = {}

    def _numbered(self, *texts: str) -> list[int]:
        return [self._texts.setdefault(text, len(self._texts)) for text in texts]

    def has_events(self, finding_id: str) -> bool:
        return finding_id in self._events

    def add_events(self, finding_id: str, scene: Scene, timeline: Timeline) -> None:
        lanes = [lane for lane in timeline.rows if isinstance(lane, Lane) and lane.stream]
        tables = [
            (" · ".join(filter(None, (lane.name, lane.start, lane.end))), _rows_of(lane, timeline))
            for lane in lanes
        ]
        if scene.evidence.call:
            tables.append(("Application", _window(list(_seen_in(scene)), 0)))
        self._events[finding_id] = [
            [*self._numbered(title), [self._numbered(*row) for row in rows]]
            for title, rows in tables
        ]

    def as_json(self) -> Markup:
        findings = self._result.findings
        places = {finding.id: place for place, finding in enumerate(findings)}
        data = {
            "findings": [
                [visible(finding.id), visible(finding.minimal.case), self._events.get(finding.id)]
                for finding in findings
            ],
            "cases": [
                [
                    visible(case.name),
                    *self._numbered(case.outcome, case.reason),
                    [places[id] for id in case.findings if id in places],
                ]
                for case in self._result.cases
            ],
            "texts": [visible(text) for text in self._texts],
        }
        # With no "<" in it, nothing in it can end its element.
        return Markup(json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"))


def _rows_of(lane: Lane, timeline: Timeline) -> list[Row]:
    assert lane.stream
    timed = lane.stream.is_timed and lane.name != "Witness"
    rows = [
        (column, f"{event.t - timeline.began:.3f} s" if timed else "", event)
        for event, column in zip(lane.stream.delivered.events, lane.arrivals, strict=True)
    ]
    for column in sorted(lane.cells.keys() - set(lane.arrivals), key=lambda column: column.rank):
        if lane.cells[column] in ("lost", "partial"):
            later = (at for at, row in enumerate(rows) if row[0].rank > column.rank)
            rows.insert(next(later, len(rows)), (column, "", column.event))
            if len(rows) > len(lane.arrivals) + _MOST_ROWS:
                break
    focus = next((at for at, row in enumerate(rows) if row[0] in timeline.focus), 0)
    return _window(
        [
            (
                timeline.number_of(column),
                time,
                STATES[lane.cells[column]],
                shorten(label(event)),
                shorten(event.data[: 2 * _LONGEST_DATA].decode(errors="replace"), _LONGEST_DATA),
            )
            for column, time, event in rows
        ],
        focus,
    )


def _seen_in(scene: Scene) -> Iterator[Row]:
    for number, seen in enumerate(scene.evidence.seen, 1):
        value = "" if seen.value is None else shorten(dump(seen.value), _LONGEST_DATA)
        yield str(number), "", "", f"{seen.what} {seen.view}".strip(), value


def _window(rows: list[Row], focus: int) -> list[Row]:
    """The rows around the one that matters, and the last."""
    if len(rows) <= _MOST_ROWS:
        return rows
    start = min(max(0, focus - _ROWS_BEFORE_FOCUS), len(rows) - _MOST_ROWS)
    end = start + _MOST_ROWS - 1
    return [*_left_out(start), *rows[start:end], *_left_out(len(rows) - end - 1), rows[-1]]


def _left_out(count: int) -> list[Row]:
    return [("", "", "", "…", f"{plural(count, 'more event')}, in the trace")] if count else []
