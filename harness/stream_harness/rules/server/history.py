"""What a server keeps of a stream for replay, as all of its readers together show it."""

from functools import cached_property
from math import inf

from stream_harness.rules.server.alignment import Alignment
from stream_harness.rules.server.baseline import Baseline

# So many events from before a reader came show that it got a replay, and no lucky race.
_REPLAYED_EVENTS = 3
# A buffer holds a number of events and not a span of time, so its reach in seconds varies.
_WINDOW_MARGIN = 0.8


class History:
    def __init__(
        self, baseline: Baseline, alignments: list[Alignment], is_known_to_replay: bool
    ) -> None:
        self._is_known_to_replay = is_known_to_replay
        self.baseline = baseline
        self._alignments = alignments
        self._late = [alignment for alignment in alignments if alignment.joined == "after"]
        self._late_unfiltered = [alignment for alignment in self._late if not alignment.is_filtered]

    @cached_property
    def replays(self) -> bool:
        """Whether the server keeps events at all. A profile promises it; a feed must show it."""
        return (
            self.baseline.surface.shared
            or self._is_known_to_replay
            or any(map(self._got_a_replay, self._alignments))
        )

    def _got_a_replay(self, alignment: Alignment) -> bool:
        """Whether a reader got events from before it came. One alone may be the feed's state."""
        stream = alignment.stream
        if len(alignment.matched) < 2 or not stream.is_timed:
            return False
        second, _ = alignment.matched[1]
        return self.baseline.events[second].t < stream.request.t

    @cached_property
    def never_replayed(self) -> set[int]:
        """The positions that no reader got after the run, though it got what lies around them."""
        if not any(alignment.matched for alignment in self._late_unfiltered):
            return set()
        lacking: set[int] = set()
        for alignment in self._late_unfiltered:
            lacking.update(alignment.missing_within, alignment.missing_tail)
        for alignment in self._late:
            lacking.difference_update(at for at, _ in alignment.matched + alignment.renamed)
        return lacking

    @cached_property
    def oldest_kept(self) -> int:
        """The first position that a bounded buffer still holds after the run."""
        surface = self.baseline.surface
        # With no cursor, a replay that lacks its start is of no use. A snapshot hides the start.
        if surface.replays_from_start or surface.has_snapshots:
            return 0
        asked_for_all = any(
            alignment.matched and alignment.stream.upstream_cursor == surface.start_cursor
            for alignment in self._late_unfiltered
        )
        if not asked_for_all:
            return 0
        firsts = (alignment.first_matched for alignment in self._late)
        return min(first for first in firsts if first is not None)

    def evicted_for(self, alignment: Alignment) -> int:
        """How many of the first events the buffer no longer held when this reader came."""
        missing = alignment.missing
        got_later_events = bool(alignment.matched or alignment.beyond)
        anchor = alignment.resumed_after
        skips_ahead = anchor is not None and missing[:1] == [anchor + 1] and got_later_events
        if skips_ahead and not alignment.missing_within:
            if self._cursor_age(alignment) > self._window:
                return missing[-1] + 1
        return self.oldest_kept if alignment.joined == "after" else 0

    def _cursor_age(self, alignment: Alignment) -> float:
        """How many seconds old the reader's cursor was when it came back."""
        if alignment.resumed_after is None:
            return 0
        return alignment.stream.request.t - self.baseline.events[alignment.resumed_after].t

    @cached_property
    def _window(self) -> float:
        """About how far back a feed that keeps moving is known to replay, in seconds."""
        if self.baseline.surface.shared:
            return inf
        ages = map(self._cursor_age, filter(self._got_whole_replay, self._alignments))
        return _WINDOW_MARGIN * max(ages, default=0) or inf

    def _got_whole_replay(self, alignment: Alignment) -> bool:
        if alignment.joined == "unknown" or alignment.missing:
            return False
        if len(alignment.matched) < _REPLAYED_EVENTS:
            return False
        position, _ = alignment.matched[_REPLAYED_EVENTS - 1]
        return self.baseline.events[position].t < alignment.stream.request.t
