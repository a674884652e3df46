"""Lines one connection's events up with a baseline, by identity and never by seq alone.

A *position* is an event's place in the baseline, and an *index* is its place in the connection.
"""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, MutableSequence, Sequence
from typing import Any, Literal

from msgspec import Struct, field

from stream_harness.model.jsonvalue import UNREADABLE, parse
from stream_harness.model.trace import FaultSpec
from stream_harness.model.verdict import Blame, Violation
from stream_harness.protocols.base import Event, Filter
from stream_harness.rules.exchange import Exchange
from stream_harness.rules.reading import Reading
from stream_harness.rules.server.baseline import Baseline
from stream_harness.rules.wording import accuse
from stream_harness.traces.filler import agree

# The anchor of a reader that asked for everything: the position before the first event.
START = -1
# How far ahead an event is looked for by its content alone.
_NEARBY = 8

# When a connection opened, with respect to the run. Only a witness shows that.
Joined = Literal["before", "during", "after", "unknown"]
# A position, and the index of the same event.
Pair = tuple[int, int]


class Alignment(Struct):
    """How one connection's events relate to the baseline's."""

    stream: Exchange
    wanted: Filter
    # The last position that the connection's cursor covers. None where that is not known.
    anchor: int | None = None
    joined: Joined = "unknown"
    # Whether it opens with a snapshot of its profile, which stands for all up to the anchor.
    from_snapshot: bool = False
    # The events that both hold, in the connection's order.
    matched: list[Pair] = []
    # The same id with other content.
    altered: list[Pair] = []
    # Another id and other content, in the place of an absent event of the same kind.
    renamed: list[Pair] = []
    # The same content under another id. These are among the matched.
    rekeyed: list[Pair] = []
    # Indexes of events that came out of order, or that the filter does not match.
    reordered: list[int] = []
    unasked: list[int] = []
    # Indexes of events that the baseline lacks: between events that it has, and after those.
    extra: list[int] = []
    beyond: MutableSequence[int] = field(default_factory=lambda: array("i"))
    # Positions that are absent before the first event that came, between events, and after them.
    missing_head: list[int] = []
    missing_within: list[int] = []
    missing_tail: list[int] = []

    @property
    def missing(self) -> list[int]:
        return self.missing_head + self.missing_within + self.missing_tail

    @property
    def paired(self) -> list[Pair]:
        """The events that the connection got in any form, changed or not."""
        return self.matched + self.renamed + self.altered

    @property
    def is_filtered(self) -> bool:
        return self.wanted != Filter()

    @property
    def resumed_after(self) -> int | None:
        """The position of the cursor's event. None for a reader that did not resume at one."""
        return None if self.anchor == START or self.from_snapshot else self.anchor

    @property
    def first_matched(self) -> int | None:
        """The earliest position that the connection got."""
        return min(self.matched)[0] if self.matched else None

    def accuse(
        self, rule: str, symptom: str, message: str, blame: Blame = "server", /, **more: Any
    ) -> Violation:
        """A violation, with the one cut that makes a reader resume as this one did."""
        faults: list[FaultSpec] = []
        if self.resumed_after is not None:
            faults.append({"fault": "cut", "event": self.resumed_after + 1})
        return accuse(self.stream, rule, symptom, message, blame, faults=faults, **more)


def align(
    baseline: Baseline, stream: Exchange, wanted: Filter, start: Sequence[int], to_end: bool
) -> Alignment:
    """`start` holds the positions that have the connection's cursor; a shared id gives several.

    With `to_end`, the connection was owed the baseline's last events too.
    """
    alignment = Alignment(stream, wanted, start[0] if start else None)
    aligner = _Aligner(baseline, alignment)
    aligner.match_events()
    aligner.note_missing(start[-1] + 1 if start else None, to_end)
    if alignment.is_filtered:
        alignment.unasked = [
            index
            for index, event in enumerate(stream.sent.events)
            if not baseline.surface.matches(wanted, event)
        ]
    return alignment


class _Aligner:
    """Fills in one alignment."""

    def __init__(self, baseline: Baseline, alignment: Alignment) -> None:
        self.baseline = baseline
        self.alignment = alignment
        self.reading = alignment.stream.sent
        self.taken: set[int] = set()
        # The furthest position that the connection has reached.
        self.reached = START if alignment.anchor is None else alignment.anchor

    def match_events(self) -> None:
        baseline, reading = self.baseline, self.reading
        # Each index that the baseline lacks, with the position that was reached before it.
        unknown: list[tuple[int, int]] = []
        count, final = len(reading.fingerprints), len(baseline) - 1
        first_new: int | None = None
        new_indexes = range(0)
        for index in range(count):
            # Most of a resume lies past the baseline's end, and needs no look-up.
            if self.reached == final:
                if first_new is None:
                    first_new = baseline.first_of_the_new(reading, index)
                if index >= first_new:
                    new_indexes = range(index, count)
                    break
            if self._is_comparable(reading, index):
                if (position := self._find(index)) is None:
                    unknown.append((index, self.reached))
                else:
                    self._take(position, index)
        self._place_unknown(unknown)
        if baseline.surface.shared:
            self.alignment.beyond.extend(new_indexes)
        else:
            self.alignment.beyond.extend(index for index in new_indexes if reading.keys[index])

    def _is_comparable(self, holder: Baseline | Reading, place: int) -> bool:
        """A snapshot is one connection's own. On a feed, so may be any event with no id."""
        surface = self.baseline.surface
        if surface.has_snapshots and surface.is_snapshot(holder.events[place]):
            return False
        return surface.shared or bool(holder.keys[place])

    def _find(self, index: int) -> int | None:
        """An event's position: by its id and content, else by its content, else by its id."""
        baseline, fingerprint = self.baseline, self.reading.fingerprints[index]
        following = self.reached + 1
        if following < len(baseline) and baseline.fingerprints[following] == fingerprint:
            return following
        if equals := baseline.with_fingerprint(fingerprint):
            # The first that is still ahead, or else the last.
            position = equals[min(bisect_right(equals, self.reached), len(equals) - 1)]
            # No id marks this one as a repeat, so it is one event more than the baseline has.
            return None if position in self.taken and not self.reading.keys[index] else position
        event = self.reading.events[index]
        if (found := self._by_content(event)) is not None:
            if baseline.keys[found] != self.reading.keys[index]:
                self.alignment.rekeyed.append((found, index))
        elif (found := self._by_key(event)) is not None:
            if not _same_content(baseline.events[found], event):
                self.alignment.altered.append((found, index))
        return found

    def _by_content(self, event: Event) -> int | None:
        """Ids that are counted out as events are sent move along when one is left out."""
        events = self.baseline.events
        if not self.taken:
            if self.reached == START:
                return None
            if event.order and event.order <= (events[self.reached].order or 0):
                return None
        ahead = range(self.reached + 1, min(self.reached + 1 + _NEARBY, len(events)))
        return next((at for at in ahead if _same_content(events[at], event)), None)

    def _by_key(self, event: Event) -> int | None:
        """An id that several events have, or that was matched already, says little."""
        positions = self.baseline.with_key(hash(event.key or ""))
        if len(positions) > 1:
            fitting = (at for at in positions if _same_content(self.baseline.events[at], event))
        else:
            fitting = (at for at in positions if at not in self.taken)
        return next(fitting, None)

    def _take(self, position: int, index: int) -> None:
        # The first event sets the place, since a resume may begin before its cursor.
        if position > self.reached or not self.taken:
            self.reached = position
        elif position < self.reached and position not in self.taken:
            self.alignment.reordered.append(index)
        self.taken.add(position)
        self.alignment.matched.append((position, index))

    def _place_unknown(self, unknown: list[tuple[int, int]]) -> None:
        """An unknown event in the place of an absent one of its kind is that event, changed."""
        alignment, matched = self.alignment, self.alignment.matched
        paired: set[int] = set()
        for index, reached in unknown:
            event = self.reading.events[index]
            is_placed = alignment.anchor is not None or bool(matched and index > matched[0][1])
            for position in self._open_positions(event, reached if is_placed else None):
                known = self.baseline.events[position]
                if position not in paired and _may_stand_for(event, known):
                    paired.add(position)
                    changes = alignment.altered if known.key == event.key else alignment.renamed
                    changes.append((position, index))
                    break
            else:
                if not matched or index > matched[-1][1]:
                    alignment.beyond.append(index)
                elif is_placed:
                    alignment.extra.append(index)

    def _open_positions(self, event: Event, reached: int | None) -> Iterator[int]:
        """Unmatched positions: those with the event's number, then the gap after `reached`."""
        if event.cursor != event.key:
            numbered = self.baseline.with_cursor(event.cursor or "")
            yield from (position for position in numbered if position not in self.taken)
        if reached is not None:
            for position in range(reached + 1, len(self.baseline)):
                if position in self.taken:
                    return
                yield position

    def note_missing(self, first_owed: int | None, to_end: bool) -> None:
        baseline, alignment = self.baseline, self.alignment
        got = {at for at, _ in alignment.paired}
        first_got, last_got = min(got, default=len(baseline)), max(got, default=0)
        start = first_got if first_owed is None else first_owed
        stop = max(baseline.owed, last_got) if to_end or self._went_further() else last_got
        absent = [
            position
            for position in range(start, stop)
            if position not in got
            and self._is_comparable(baseline, position)
            and baseline.surface.matches(alignment.wanted, baseline.events[position])
        ]
        if not got:
            alignment.missing_tail = absent
            return
        head, tail = bisect_left(absent, first_got), bisect_left(absent, last_got)
        alignment.missing_head = absent[:head]
        alignment.missing_within = absent[head:tail]
        alignment.missing_tail = absent[tail:]

    def _went_further(self) -> bool:
        """A reader that has got further than the baseline was owed all of it."""
        if not self.alignment.beyond or not self.baseline.events:
            return False
        latest = self.alignment.beyond[-1]
        if not self.reading.keys[latest]:
            return False
        order = self.reading.events[latest].order
        return order is None or order > (self.baseline.events[-1].order or 0)


def _may_stand_for(event: Event, known: Event) -> bool:
    if (known.kind, known.scope) != (event.kind, event.scope):
        return False
    # Where the id is the cursor, another id with other content is simply another event.
    return known.key == event.key or event.cursor != event.key


def _same_content(known: Event, event: Event) -> bool:
    if (known.kind, known.scope) != (event.kind, event.scope):
        return False
    if known.content == event.content:
        return True
    value = parse(known.content)
    return value is not UNREADABLE and agree(value, parse(event.content))
