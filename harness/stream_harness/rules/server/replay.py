"""Compares every reader of a stream with a baseline, which is its witness if it has one."""

from collections.abc import Iterator

from msgspec.structs import replace

from stream_harness.model.verdict import Held, Observation, Remark, Unsure, Violation
from stream_harness.protocols.base import Filter
from stream_harness.rules.exchange import Exchange
from stream_harness.rules.server.alignment import START, Alignment, Joined, align
from stream_harness.rules.server.baseline import Baseline
from stream_harness.rules.server.changes import check_changes, check_surplus
from stream_harness.rules.server.history import History
from stream_harness.rules.server.losses import check_losses
from stream_harness.rules.server.snapshots import (
    check_summed_up,
    last_summed_up,
    opens_with_snapshot,
)
from stream_harness.rules.server.stalls import check_early_end, check_stall
from stream_harness.rules.wording import describe, label, plural

# Events that a server had ready arrive closer together than this.
_SAME_WRITE_SECONDS = 0.005


def asked_filter(stream: Exchange) -> Filter:
    """With no request to go by, a dense seq shows that nothing was filtered out."""
    if stream.knows_request:
        return stream.subscription.filter
    events = stream.sent.events
    first, last = (events[0].order, events[-1].order) if events else (None, None)
    if first is not None and last is not None and last - first == len(events) - 1:
        return Filter()
    return Filter(tuple(sorted({event.kind.partition(".")[0] for event in events})))


class ReaderComparison:
    """`began` is when the run was asked for, if the baseline is a witness that saw it live."""

    def __init__(self, baseline: Baseline, began: float | None) -> None:
        self.baseline = baseline
        self.surface = baseline.surface
        self.began = began
        self.alignments: list[Alignment] = []
        # The readers whose cursor is no event's in the baseline.
        self.unknown_cursors: list[Alignment] = []
        # Whether readers that are not compared here have shown that the server replays.
        self.is_known_to_replay = False
        self._last_order: int | None = None

    def add(self, stream: Exchange) -> Alignment:
        cursor, joined = self._cursor_of(stream), self._joined(stream)
        self._last_order = stream.sent.last_order
        from_snapshot = opens_with_snapshot(self.surface, stream)
        if from_snapshot:
            start = [last_summed_up(self.baseline, stream)]
        else:
            start = self._start_of(stream, cursor, joined)
        to_end = self._was_owed_the_end(stream, joined)
        alignment = align(self.baseline, stream, asked_filter(stream), start, to_end)
        alignment.joined, alignment.from_snapshot = joined, from_snapshot
        if cursor is not None and not start:
            self.unknown_cursors.append(alignment)
        else:
            self.alignments.append(alignment)
        return alignment

    def _was_owed_the_end(self, stream: Exchange, joined: Joined) -> bool:
        """Whether nothing more was coming, so that what the reader lacks at the end is lost."""
        surface, got = self.surface, stream.sent
        if not got.events and (got.refusals or not surface.resumes_after_end):
            return False
        if stream.settled:
            return True
        if not stream.ended_cleanly or stream.fired or not stream.knows_request:
            return False
        if not got.events:
            # A server may close early and let its client resume, but not with nothing to show.
            return joined == "after"
        # The terminal event, or with none in the protocol the response's end, says "that is all".
        if surface.always_terminal:
            return not surface.stays_open and surface.is_terminal(got.events[-1])
        return self.baseline.is_of_a_run

    def _cursor_of(self, stream: Exchange) -> str | None:
        """With no request to show it, numbers that go straight on show where it resumed."""
        events, last = stream.sent.events, self._last_order
        if not stream.knows_request and events and last and events[0].order == last + 1:
            return str(last)
        return stream.upstream_cursor

    def _joined(self, stream: Exchange) -> Joined:
        if self.began is None or not self.baseline.events:
            return "unknown"
        if stream.response and stream.response.t < self.began:
            return "before"
        return "after" if stream.request.t > self.baseline.events[-1].t else "during"

    def _start_of(self, stream: Exchange, cursor: str | None, joined: Joined) -> list[int]:
        """The positions after which the reader is owed events. Empty if it may begin anywhere."""
        surface = self.surface
        if cursor is not None:
            positions = self.baseline.with_cursor(cursor)
            start_cursor = "0" if surface.cursor_kind == "order" else surface.start_cursor
            return [START] if cursor == start_cursor and not positions else positions
        began_the_run = joined == "during" and stream.subscription.starts_run
        if joined == "before" or began_the_run or surface.replays_from_start:
            return [START]
        # A late join may begin wherever the server's buffer does, but not with nothing at all.
        is_late_join = surface.shared and surface.start_cursor is None
        return [START] if is_late_join and not stream.sent.events else []

    def judge(self) -> Iterator[Observation]:
        self._hold_late_joins_to_the_start()
        history = History(self.baseline, self.alignments, self.is_known_to_replay)
        losses = [list(check_losses(alignment, history)) for alignment in self.alignments]
        any_loss = any(losses) or any(alignment.extra for alignment in self.alignments)
        for alignment, lost in zip(self.alignments, losses, strict=True):
            yield from lost
            stall = list(check_stall(alignment, history))
            yield from stall or self._evidence(alignment)
            yield from check_changes(self.baseline, alignment, any_loss)
            yield from check_surplus(alignment)
            yield from self._resent(alignment, history)
            if alignment.from_snapshot:
                yield from check_summed_up(self.baseline, alignment)
        last_of_reader = {alignment.stream.reader: alignment for alignment in self.alignments}
        for alignment in last_of_reader.values():
            yield from check_early_end(alignment, history)
        if self.surface.shared and history.oldest_kept:
            yield Remark(
                "A replay from the start lacks the stream's first events. The server's buffer may "
                "be bounded, so only what it still held was compared."
            )
        for alignment in self.unknown_cursors:
            # Wherever such a reader began, it was owed what lies between the events that it got.
            yield from check_losses(replace(alignment, missing_tail=[]), history)
        for alignment in self._with_cursors_never_given():
            yield from self._bad_cursor(alignment, history)

    def _hold_late_joins_to_the_start(self) -> None:
        """If a join with no cursor got all of a run after its end, an earlier one was owed all."""
        if not self.baseline.is_of_a_run:
            return
        joins = [alignment for alignment in self.alignments if alignment.anchor is None]
        if any(join.joined == "after" and join.first_matched == 0 for join in joins):
            for join in joins:
                if join.joined == "during" and not join.is_filtered:
                    got = (at for at, _ in join.paired)
                    join.missing_head = list(range(min(got, default=0)))

    def _evidence(self, alignment: Alignment) -> Iterator[Observation]:
        stream, resumed = alignment.stream, alignment.resumed_after is not None
        if alignment.matched:
            rules = ["replay-stable", "resume-complete"]
            if resumed:
                rules.append("resume-exclusive")
            if alignment.is_filtered:
                rules.append("filter")
            yield from (Held(rule, self.surface.profile, stream.reader) for rule in rules)
        elif stream.sent.refusals and resumed:
            reason = f"the server answered a resume with {stream.sent.refusals[-1]}"
            yield Unsure(reason, "resume-complete", stream.reader)

    def _resent(self, alignment: Alignment, history: History) -> Iterator[Violation]:
        stream, anchor = alignment.stream, alignment.resumed_after
        if anchor is None:
            return
        pairs = alignment.matched + alignment.renamed
        covered = sorted(index for position, index in pairs if position <= anchor)
        if len(covered) == 1 and self._may_be_its_state(alignment, history):
            yield alignment.accuse(
                "resume-exclusive",
                "cursor-resent",
                "A resume began with its cursor's own event again. That is a repeat, unless the "
                "feed opens each connection with its current state.",
                level="warning",
                events=describe([stream.sent.events[covered[0]]]),
            )
        elif covered:
            yield alignment.accuse(
                "resume-exclusive",
                "covered-resent",
                f"A resume repeated {plural(len(covered), 'event')} that the reader already had.",
                expected=f"only events after {stream.upstream_cursor}",
                seen=label(stream.sent.events[covered[0]]),
                events=describe(stream.sent.events[index] for index in covered),
                race=self.began is not None and self._some_resume_was_exact(),
            )

    def _may_be_its_state(self, alignment: Alignment, history: History) -> bool:
        """A feed that keeps only its latest state has no later events to replay with it."""
        stream = alignment.stream
        if self.surface.shared or history.replays or not alignment.matched:
            return False
        position, index = alignment.matched[0]
        if position != alignment.anchor:
            return False
        if self.began is not None:
            # A witness shows which events were live, and one can follow the state at once.
            return True
        times = [event.t for event in stream.sent.events[index : index + 2]]
        came_together = len(times) > 1 and times[1] - times[0] < _SAME_WRITE_SECONDS
        return not (came_together and stream.is_timed)

    def _some_resume_was_exact(self) -> bool:
        """A resume at the very first event shows little, so it does not count."""
        return any(
            alignment.matched[0][0] > alignment.resumed_after
            for alignment in self.alignments
            if alignment.matched and alignment.resumed_after
        )

    def _with_cursors_never_given(self) -> list[Alignment]:
        """A reader can get further than the witness did, and be given real cursors there."""
        if not self.unknown_cursors:
            return []
        given = {
            alignment.stream.sent.events[index].cursor
            for alignment in self.alignments + self.unknown_cursors
            for index in alignment.beyond
        }
        return [
            alignment
            for alignment in self.unknown_cursors
            if alignment.stream.upstream_cursor not in given
        ]

    def _bad_cursor(self, alignment: Alignment, history: History) -> Iterator[Observation]:
        stream, events = alignment.stream, alignment.stream.sent.events
        if alignment.joined != "after" or not (stream.settled or events):
            return
        yield Held("bad-cursor", self.surface.profile, stream.reader)
        if alignment.matched:
            was_answered = alignment.matched[0][0] <= history.oldest_kept
        else:
            # An event that is not of the stream's content may be the signal.
            was_answered = bool(events)
        # A socket may refuse a command as too early, and take the same one a moment later.
        was_refused = len(stream.sent.refusals) >= max(1, len(stream.commands))
        if not (was_answered or was_refused):
            yield alignment.accuse(
                "bad-cursor",
                "silent",
                "A cursor that the server never gave out got neither a replay nor an error.",
                expected=f"a replay or an error for cursor {stream.upstream_cursor!r}",
                seen=f"a stream from {label(events[0])}" if events else "success, and no event",
                race=bool(events),
            )
