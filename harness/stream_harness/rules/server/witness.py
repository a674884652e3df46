"""A witness can lose events too. Correct replays must not be judged against what it lacks."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from stream_harness.protocols.base import Event, Filter
from stream_harness.rules.exchange import Reading
from stream_harness.rules.server.alignment import Alignment
from stream_harness.rules.server.baseline import Baseline


def is_selective(lost: Iterable[Event], got: Iterable[Event]) -> bool:
    """A race takes whatever passes, but a reader that lacks whole kinds was never sent them."""
    return {(one.kind, one.scope) for one in lost}.isdisjoint((e.kind, e.scope) for e in got)


def mended(baseline: Baseline, alignments: list[Alignment]) -> Baseline | None:
    """The witness's events with those that it lost, if the fullest reader shows that it did."""
    whole = (one for one in alignments if one.wanted == Filter() and one.anchor in (None, -1))
    fullest = max(whole, key=lambda one: len(one.extra), default=None)
    if fullest is None or not fullest.extra or fullest.reordered:
        return None
    reading = fullest.stream.sent
    if is_selective(map(reading.events.__getitem__, fullest.extra), baseline.events):
        return None
    gaps = _gaps(fullest)
    # A reader is handed from history to live events once a run. More gaps are no race.
    if len(gaps) > max(1, sum(map(baseline.surface.is_terminal, baseline.events))):
        return None
    whole_stream = Reading(reading.exchange, reading.events.pager)
    for event in _renumbered(_filled(baseline, gaps), baseline.surface.cursor_kind == "order"):
        whole_stream.extend([event])
    return Baseline(baseline.surface, whole_stream)


def _gaps(fullest: Alignment) -> dict[int, list[Event]]:
    """What the witness lacks, by the position of the event that follows."""
    positions = {index: at for at, index in fullest.matched + fullest.renamed + fullest.altered}
    gaps: dict[int, list[Event]] = {}
    extra, waiting = set(fullest.extra), []
    for index, event in enumerate(fullest.stream.sent.events):
        if index in extra:
            waiting.append(event)
        elif waiting and index in positions:
            gaps[positions[index]], waiting = waiting, []
    return gaps


def _filled(baseline: Baseline, gaps: dict[int, list[Event]]) -> Iterator[Event]:
    for at, event in enumerate(baseline.events):
        yield from (replace(lost, t=event.t) for lost in gaps.get(at, ()))
        yield event


def _renumbered(events: Iterable[Event], order_is_cursor: bool) -> Iterator[Event]:
    """A server that numbers events as it sends them gave the witness lower numbers after a gap."""
    last = None
    for event in events:
        if order_is_cursor and event.order is not None:
            if last is not None and event.order <= last:
                event = replace(event, order=last + 1, cursor=str(last + 1))
            last = event.order
        yield event
