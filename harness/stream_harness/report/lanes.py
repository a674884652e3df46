"""What became of each event: at the witness, on each connection, and in the application."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from stream_harness.model.jsonvalue import as_object, dump
from stream_harness.protocols.base import Event
from stream_harness.report.columns import START, Column, Columns, Rank
from stream_harness.report.scene import Scene
from stream_harness.rules.client.application import ViewStory, views_of
from stream_harness.rules.client.chains import chains_in, ending
from stream_harness.rules.exchange import Exchange
from stream_harness.rules.server.replay import asked_filter
from stream_harness.rules.wording import plural, shorten

State = Literal["lost", "phantom", "changed", "moved", "repeated", "partial", "withheld", "got"]
# The gravest first.
STATES: dict[State, str] = {
    "lost": "lost",
    "phantom": "phantom",
    "changed": "changed",
    "moved": "out of order",
    "repeated": "repeated",
    "partial": "unfinished",
    "withheld": "undelivered",
    "got": "received",
}
_ENDINGS = {
    "eof": "clean end",
    "fin": "cut (FIN)",
    "rst": "cut (reset)",
    "close": "closed",
    "error": "failed",
    "open": "still open",
}
_OUTCOMES = {"end": "ended normally", "error": "raised", "timeout": "neither ended nor raised"}


@dataclass(eq=False)
class Lane:
    name: str
    start: str
    end: str
    stream: Exchange | None = None
    cells: dict[Column, State] = field(default_factory=dict)
    # The column of each event that the connection delivered, in order.
    arrivals: list[Column] = field(default_factory=list)
    opened: str = ""
    cursor: Column | None = None
    cut: Column | None = None
    # The latest event that the witness had when this connection opened, if the run was going on.
    joined: Column | None = None
    faults: list[str] = field(default_factory=list)
    # Stands in for the cells, where there are none.
    remark: str = ""

    @property
    def summary(self) -> str:
        counts = Counter(self.cells.values())
        return ", ".join(
            f"{counts[state]:,} {word}" for state, word in STATES.items() if counts[state]
        )


def is_cut(stream: Exchange) -> bool:
    end = stream.end
    early = bool(end and end.by == "proxy" and end.how != "open")
    return stream.accepted and (early or ending(stream) in ("drop", "clean-end-mid-event"))


def ending_of(stream: Exchange) -> str:
    response, end = stream.response, stream.end
    if response and not stream.accepted:
        delay = response.headers.get("retry-after")
        return f"HTTP {response.status}" + (f", Retry-After {shorten(delay, 40)}" if delay else "")
    if end is None or end.how == "open":
        return _ENDINGS["open"]
    if end.by == "client":
        return "closed by the client"
    return "early clean end" if end.how == "eof" and is_cut(stream) else _ENDINGS[end.how]


def lanes_of(scene: Scene) -> tuple[list[Column], list[Lane]]:
    witness = scene.witness
    columns = Columns(witness.delivered.events if witness else ())
    lanes = []
    if witness:
        cells: dict[Column, State] = dict.fromkeys(columns.all, "got")
        lanes.append(Lane("Witness", "the same run, never cut", "", witness, cells, list(cells)))
    had: dict[object, set[Column]] = defaultdict(set)
    for number, stream in enumerate(scene.streams, 1):
        lane = _connection(f"Connection {number}", stream, scene, columns)
        earlier = had[stream.subscription.filter]
        for column in earlier.intersection(lane.arrivals):
            lane.cells[column] = "repeated" if lane.cells[column] == "got" else lane.cells[column]
        earlier.update(lane.arrivals)
        if witness and not scene.evidence.call and stream.is_timed:
            lane.joined = _latest_at(stream.request.t, lanes[0])
        lanes.append(lane)
    # Only now is every column there, including those that a later connection brought.
    for lane in lanes:
        if lane.stream and lane.stream is not witness:
            lane.cells |= dict.fromkeys(_lost(lane, lane.stream, scene, columns), "lost")
    return columns.all, [*lanes, *_applications(scene, columns, lanes)]


def _latest_at(moment: float, witness: Lane) -> Column | None:
    assert witness.stream
    had = bisect_right(witness.stream.delivered.events, moment, key=lambda event: event.t)
    return witness.arrivals[had - 1] if 0 < had < len(witness.arrivals) else None


def _connection(name: str, stream: Exchange, scene: Scene, columns: Columns) -> Lane:
    asked = stream.subscription
    start = [f"cursor {shorten(asked.cursor, 60)}" if asked.cursor else "no cursor"]
    start = start if stream.knows_request else ["request not captured"]
    if 0 < len(asked.filter.channels) <= 3:
        start.append(shorten(", ".join(asked.filter.channels), 60))
    lane = Lane(name, " · ".join(start), ending_of(stream), stream)
    if scene.evidence.header.timed and stream is not scene.streams[0]:
        lane.opened = f"+{stream.request.t - scene.streams[0].request.t:.2f} s"
    # The ending already tells of a cut or a refusal.
    untold = [fired for fired in stream.fired if not {"cuts", "refuses"} & set(fired.effects)]
    lane.faults = sorted({fired.fault["fault"] for fired in untold})
    lane.cursor = next(iter(columns.with_cursor(asked.cursor)), None)
    anchor = next(iter(columns.with_cursor(stream.upstream_cursor)), None)
    after = anchor.rank if anchor else None

    if stream.sent is not stream.delivered:
        sent = _placed(stream.sent.events, after, columns, tampered=False)
        lane.cells = {column: "withheld" for column, _ in sent}
    highest, arrived = START, set()
    for column, changed in _placed(stream.delivered.events, after, columns, bool(stream.fired)):
        state: State = "changed" if changed else "got"
        if column in arrived or (lane.cursor and column.rank <= lane.cursor.rank):
            state = "repeated"
        elif column.rank < highest and column.witnessed:
            state = "moved"
        highest = max(highest, column.rank)
        lane.cells[column] = state
        lane.arrivals.append(column)
        arrived.add(column)
    last = lane.arrivals[-1] if lane.arrivals else None
    if stream.delivered.stops_mid_event:
        unsent = (column for column in lane.cells if column.rank > highest)
        last = next(unsent, None) or columns.add(
            Event("unfinished", b"", b""), last.rank if last else after
        )
        lane.cells[last] = "partial"
    lane.cut = last if is_cut(stream) else None
    lane.remark = "" if lane.cells else "no event"
    return lane


def _placed(
    events: Sequence[Event], after: Rank | None, columns: Columns, tampered: bool
) -> Iterator[tuple[Column, bool]]:
    for event in events:
        column, changed = columns.place(event, after, tampered)
        after = column.rank
        yield column, changed


def _lost(lane: Lane, stream: Exchange, scene: Scene, columns: Columns) -> list[Column]:
    """What the connection skipped, between where it asked to begin and where it stopped."""
    surface, cursor = stream.surface, stream.upstream_cursor
    if not (surface and stream.accepted and columns.all):
        return []
    ranks = [column.rank for column in lane.cells]
    if anchors := columns.with_cursor(cursor):
        first = anchors[-1].rank
    elif _asks_for_all(stream, scene):
        first = START
    elif ranks:
        first = min(ranks)
    else:
        return []
    to_end = stream.settled and not stream.sent.refusals
    last = columns.all[-1].rank if to_end else max(ranks, default=START)
    wanted = asked_filter(stream)
    return [
        column
        for column in columns.between(first, last)
        if column not in lane.cells
        and (column.witnessed or (scene.witness is None and column.event.key))
        and (surface.shared or column.event.key)
        and surface.matches(wanted, column.event)
    ]


def _asks_for_all(stream: Exchange, scene: Scene) -> bool:
    assert stream.surface
    if (cursor := stream.upstream_cursor) is not None:
        everything = "0" if stream.surface.cursor_kind == "order" else stream.surface.start_cursor
        return cursor == everything
    # A client's witness comes after the run, so its times say nothing of when that began.
    live = scene.witness.delivered.events[:1] if scene.witness and not scene.evidence.call else []
    return bool(live and stream.response and stream.response.t < live[0].t)


def _applications(scene: Scene, columns: Columns, lanes: list[Lane]) -> Iterator[Lane]:
    evidence = scene.evidence
    call, chains = evidence.call, chains_in(evidence)
    if not (call and chains):
        return
    last = next((seen for seen in evidence.seen if seen.what in _OUTCOMES), None)
    end = _OUTCOMES[last.what] if last else ""
    if last and last.what == "error":
        end += " " + shorten(str(last.value).partition(":")[0], 60)
    if warnings := sum(seen.what == "warning" for seen in evidence.seen):
        end += f", after {plural(warnings, 'warning')}"
    for name in views_of(call):
        story = ViewStory(evidence, call, name, chains[0].surface, chains)
        lane = Lane("Application", " · ".join(filter(None, (call.call, call.variant))), end)
        if story.view.project:
            lane.remark = f"{name}: {plural(len(story.items), 'item')}, built from these events"
        else:
            lane.cells = _shown(story, columns, lanes)
            lane.remark = "" if lane.cells else "no item"
        yield lane


def _shown(story: ViewStory, columns: Columns, lanes: list[Lane]) -> dict[Column, State]:
    signed: dict[bytes, dict[Column, None]] = defaultdict(dict)
    delivered: set[Column] = set()
    for lane in lanes:
        if lane.stream and lane.stream in story.streams:
            delivered.update(lane.arrivals)
            for event, column in zip(lane.stream.delivered.events, lane.arrivals, strict=True):
                signed[story.sign(event)][column] = None
    for column in columns.all:
        signed[story.sign(column.event)][column] = None
    unused = {sign: iter(these) for sign, these in signed.items()}
    cells: dict[Column, State] = {}
    after = START
    for item, sign in zip(story.items, story.shown, strict=True):
        if sign not in signed:
            kind = as_object(item).get("event") or as_object(item).get("method") or "item"
            data = dump(item).encode()
            column = columns.add(Event(str(kind), data, data), after)
        else:
            column = next(unused[sign], None) or next(reversed(signed[sign]))
        state: State = "repeated" if column in cells else "got"
        cells[column] = state if column in delivered else "phantom"
        after = column.rank
    # A call that raised or hung has not passed the rest of the run off as read.
    has_ended = any(seen.what == "end" for seen in story.evidence.seen)
    owed = Counter(map(story.sign, story.truth if story.truth and has_ended else story.owed))
    for sign, times in owed.items():
        for column in list(signed.get(sign, ()))[:times]:
            cells.setdefault(column, "lost")
    return cells
