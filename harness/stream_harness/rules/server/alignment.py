"""Lines one connection's events up with a baseline, by identity and never by seq alone."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import MutableSequence, Sequence
from itertools import chain, takewhile
from math import inf

from msgspec import Struct, field

from stream_harness.model.jsonvalue import UNREADABLE, parse
from stream_harness.protocols.base import Event, Filter
from stream_harness.rules.exchange import Exchange, Reading
from stream_harness.rules.server.baseline import Baseline
from stream_harness.traces.filler import agree

_NEARBY = 8


class Alignment(Struct):
    """Positions are the baseline's, and indexes are the connection's."""

    stream: Exchange
    wanted: Filter
    # The last position that the cursor covers; -1 is the very start. None where it is not known.
    anchor: int | None = None
    matched: list[tuple[int, int]] = []
    altered: list[tuple[int, int]] = []
    renamed: list[tuple[int, int]] = []
    # The same content under another id. These are among the matched.
    rekeyed: list[tuple[int, int]] = []
    reordered: list[int] = []
    unasked: list[int] = []
    extra: list[int] = []
    beyond: MutableSequence[int] = field(default_factory=lambda: array("i"))
    # What is absent before the first event that came, between events, and after the last.
    missing_head: list[int] = []
    missing_within: list[int] = []
    missing_tail: list[int] = []

    @property
    def missing(self) -> list[int]:
        return self.missing_head + self.missing_within + self.missing_tail


def align(
    baseline: Baseline, stream: Exchange, wanted: Filter, start: Sequence[int], to_end: bool
) -> Alignment:
    """`start` holds the positions that have the connection's cursor; a shared id gives several."""
    reading, surface = stream.sent, baseline.surface
    result = Alignment(stream, wanted, start[0] if start else None)
    unknown, rest = _match(baseline, reading, result)
    _pair_off(baseline, reading, result, unknown)
    result.beyond.extend(rest if surface.shared else filter(reading.keys.__getitem__, rest))
    got = sorted({at for at, _ in result.matched + result.renamed + result.altered})
    size = len(baseline.fingerprints)
    first = start[-1] + 1 if start else got[0] if got else size
    stop = size if to_end or _is_past(baseline, reading, result) else got[-1] if got else 0
    absent = sorted(set(range(first, stop)).difference(got))
    absent = [
        at
        for at in absent
        if surface.matches(wanted, baseline.events[at]) and (surface.shared or baseline.keys[at])
    ]
    head, tail = (bisect_left(absent, got[0]), bisect_left(absent, got[-1])) if got else (0, 0)
    result.missing_head, result.missing_within = absent[:head], absent[head:tail]
    result.missing_tail = absent[tail:]
    if wanted != Filter():
        events = enumerate(reading.events)
        result.unasked = [index for index, event in events if not surface.matches(wanted, event)]
    return result


def _is_past(baseline: Baseline, reading: Reading, result: Alignment) -> bool:
    """A reader that has got further than the baseline was owed all of it."""
    if not result.beyond or not baseline.fingerprints:
        return False
    latest, final = reading.events[result.beyond[-1]], baseline.events[-1]
    return bool(reading.keys[result.beyond[-1]]) and (
        latest.order is None or latest.order > (final.order or 0)
    )


def _match(
    baseline: Baseline, reading: Reading, result: Alignment
) -> tuple[list[tuple[int, int]], range]:
    """Returns each index that the baseline lacks, with the position matched before it.

    Also returns the indexes of the new events that follow the baseline's end, which need no look.
    """
    unknown: list[tuple[int, int]] = []
    taken: set[int] = set()
    last = -1 if result.anchor is None else result.anchor
    size = len(baseline.fingerprints)
    news = None
    for index, print in enumerate(reading.fingerprints):
        if last == size - 1:
            news = baseline.news_start(reading, index) if news is None else news
            if index >= news:
                return unknown, range(index, len(reading.fingerprints))
        # A greeting or a ping has no id, and is one connection's own.
        if not (baseline.surface.shared or reading.keys[index]):
            continue
        if last + 1 < size and baseline.fingerprints[last + 1] == print:
            at = last + 1
        elif places := baseline.with_fingerprint(print):
            at = places[min(bisect_right(places, last), len(places) - 1)]
        elif near := _same_nearby(baseline, reading.events[index], last, bool(taken)):
            at = near[0]
            if baseline.keys[at] != reading.keys[index]:
                result.rekeyed.append((at, index))
        elif places := _same_key(baseline, reading.events[index], taken):
            at = places[0]
            if not _same_content(baseline.events[at], reading.events[index]):
                result.altered.append((at, index))
        else:
            unknown.append((index, last))
            continue
        if at < last and taken and at not in taken:
            result.reordered.append(index)
        last = max(last, at) if taken else at
        taken.add(at)
        result.matched.append((at, index))
    return unknown, range(0)


def _same_nearby(baseline: Baseline, event: Event, last: int, aligned: bool) -> list[int]:
    """Ids that are counted out as events are sent move along when one is left out."""
    if not aligned and (last < 0 or (event.order or inf) <= (baseline.events[last].order or 0)):
        return []
    ahead = range(last + 1, min(last + 1 + _NEARBY, len(baseline.fingerprints)))
    return [at for at in ahead if _same_content(baseline.events[at], event)]


def _same_key(baseline: Baseline, event: Event, taken: set[int]) -> list[int]:
    """An id that the baseline gives to several events, or that was matched already, says little."""
    places = baseline.with_key(hash(event.key or ""))
    if len(places) > 1:
        return [at for at in places if _same_content(baseline.events[at], event)]
    return [at for at in places if at not in taken]


def _same_content(one: Event, other: Event) -> bool:
    if (one.kind, one.scope) != (other.kind, other.scope):
        return False
    value = parse(one.content)
    return one.content == other.content or (
        value is not UNREADABLE and agree(value, parse(other.content))
    )


def _pair_off(
    baseline: Baseline,
    reading: Reading,
    result: Alignment,
    unknown: list[tuple[int, int]],
) -> None:
    """An unknown event in the place of an absent one of its kind is that event, renamed."""
    size, paired = len(baseline.fingerprints), set()
    taken = {at for at, _ in result.matched}
    last_match = result.matched[-1][1] if result.matched else -1
    for index, before in unknown:
        event = reading.events[index]
        placed = result.anchor is not None or bool(result.matched and index > result.matched[0][1])
        following = takewhile(lambda at: at not in taken, range(before + 1, size if placed else 0))
        numbered = baseline.with_cursor(event.cursor or "") if event.cursor != event.key else []
        for at in chain((at for at in numbered if at not in taken), following):
            known = baseline.events[at]
            alike = (known.kind, known.scope) == (event.kind, event.scope)
            # Where the id is the cursor, another id with other content is simply another event.
            if at not in paired and alike and (known.key == event.key or event.cursor != event.key):
                paired.add(at)
                (result.altered if known.key == event.key else result.renamed).append((at, index))
                break
        else:
            if index > last_match:
                result.beyond.append(index)
            elif placed:
                result.extra.append(index)
