"""Compares every reader of a stream with its witness, and names the first divergence."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from math import inf
from typing import Any

from stream_harness.model.jsonvalue import UNREADABLE, parse
from stream_harness.model.trace import FaultSpec
from stream_harness.model.verdict import Held, Observation, Unsure, Violation
from stream_harness.protocols.base import Event, Filter
from stream_harness.rules.exchange import Exchange
from stream_harness.rules.greetings import replaces_history
from stream_harness.rules.server.alignment import Alignment, align
from stream_harness.rules.server.baseline import Baseline
from stream_harness.rules.server.witness import is_selective
from stream_harness.rules.wording import accuse, contrast, describe, label, plural


def content_of(event: Event) -> Any:
    value = parse(event.content)
    return event.content.decode(errors="replace") if value is UNREADABLE else value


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
        self.strangers: list[Alignment] = []
        self._next_order = -1

    def add(self, stream: Exchange) -> Alignment:
        cursor, events = stream.upstream_cursor, stream.sent.events
        # With no request to show it, numbers that go straight on show where it resumed.
        if not stream.knows_request and events and events[0].order == self._next_order:
            cursor = str(self._next_order - 1)
        self._next_order = (stream.sent.last_order or -2) + 1
        start = [] if cursor is None else self.baseline.with_cursor(cursor)
        means_all = "0" if self.surface.cursor_kind == "order" else self.surface.start_cursor
        if (
            self._opened(stream) == "before"
            if cursor is None
            else cursor == means_all and not start
        ):
            start = [-1]
        elif cursor is self.surface.start_cursor is None and not stream.sent.fingerprints:
            # A late join may begin wherever the buffer does, but not with nothing at all.
            start = [-1] * self.surface.shared
        to_end = stream.settled and (bool(stream.sent.fingerprints) or not stream.sent.refusals)
        alignment = align(self.baseline, stream, asked_filter(stream), start, to_end)
        is_stranger = cursor is not None and not start
        (self.strangers if is_stranger else self.alignments).append(alignment)
        return alignment

    def _opened(self, stream: Exchange) -> str:
        """Whether the connection opened before the run, during it, or after it."""
        if self.began is None or not self.baseline.fingerprints:
            return ""
        if stream.response and stream.response.t < self.began:
            return "before"
        return "after" if stream.request.t > self.baseline.events[-1].t else "during"

    def judge(self) -> Iterator[Observation]:
        late = [one for one in self.alignments if self._opened(one.stream) == "after"]
        never = self._never_replayed(late)
        evicted = self._evicted(late)
        losses = [self._losses(one, never, evicted) for one in self.alignments]
        any_loss = any(losses) or any(one.extra for one in self.alignments)
        for alignment, lost in zip(self.alignments, losses, strict=True):
            yield from lost
            yield from self._evidence(alignment)
            yield from self._changes(alignment, any_loss)
            yield from self._surplus(alignment)
        # A reader can get further than the witness did, and be given real cursors there.
        further = (one for one in self.alignments + self.strangers if self.strangers)
        given = {one.stream.sent.events[index].cursor for one in further for index in one.beyond}
        for alignment in self.strangers:
            if alignment.stream.upstream_cursor not in given:
                yield from self._bad_cursor(alignment, evicted)

    def _never_replayed(self, late: list[Alignment]) -> set[int]:
        """What every reader that came after the run lacks, though it got what lies around it."""
        whole = [one for one in late if one.wanted == Filter()]
        if not any(one.matched for one in whole):
            return set()
        lacking = {at for one in whole for at in one.missing_within + one.missing_tail}
        return lacking - {at for one in late for at, _ in one.matched + one.renamed}

    def _evicted(self, late: list[Alignment]) -> int:
        """How many of the first events a bounded buffer no longer holds."""
        firsts = [min(one.matched)[0] for one in late if one.matched]
        full = [one for one in late if one.matched and one.wanted == Filter()]
        replayed = any(one.stream.upstream_cursor == self.surface.start_cursor for one in full)
        return min(firsts) if replayed else 0

    def _age(self, one: Alignment) -> float:
        """How old the reader's cursor was when it came back."""
        resumed = one.anchor is not None and one.anchor >= 0
        return one.stream.request.t - self.baseline.events[one.anchor or 0].t if resumed else 0

    @cached_property
    def _window(self) -> float:
        """About how far back a feed that keeps moving is known to replay, if it does at all."""
        events = self.baseline.events
        ages = [
            self._age(one)
            for one in (() if self.surface.shared or self.began is None else self.alignments)
            if len(one.matched) > 2
            and not one.missing
            and events[one.matched[2][0]].t < one.stream.request.t
        ]
        return 0.8 * max(ages, default=0) or inf

    def _faults(self, alignment: Alignment) -> list[FaultSpec]:
        anchor = alignment.anchor
        return [] if anchor is None or anchor < 0 else [{"fault": "cut", "event": anchor + 1}]

    def _accuse(self, one: Alignment, rule: str, symptom: str, text: str, **more: Any) -> Violation:
        return accuse(one.stream, rule, symptom, text, faults=self._faults(one), **more)

    def _evidence(self, one: Alignment) -> Iterator[Observation]:
        stream, profile = one.stream, self.surface.profile
        resumed = one.anchor is not None and one.anchor >= 0
        if one.matched:
            rules = ["replay-stable", "resume-complete"]
            rules += ["resume-exclusive"] * resumed + ["filter"] * (one.wanted != Filter())
            yield from (Held(rule, profile, stream.reader) for rule in rules)
        elif stream.sent.refusals and resumed:
            reason = f"the server answered a resume with {stream.sent.refusals[-1]}"
            yield Unsure(reason, "resume-complete", stream.reader)

    def _losses(self, one: Alignment, never: set[int], evicted: int) -> list[Violation]:
        events, opened = self.baseline.events, self._opened(one.stream)
        missing, found = one.missing, []
        skips_ahead = missing[:1] == [(one.anchor or 0) + 1] and (one.matched or one.beyond)
        if skips_ahead and not one.missing_within and self._age(one) > self._window:
            evicted = missing[-1] + 1
        elif opened != "after":
            evicted = 0
        if missing and missing[0] < evicted:
            text = "A cursor older than the server's buffer got neither a replay nor a signal."
            gap = describe(events[at] for at in missing if at < evicted)
            # To ask for everything is to ask for what is kept.
            if one.anchor != -1:
                found.append(self._accuse(one, "bad-cursor", "stale-gap", text, events=gap))
            missing = [at for at in missing if at >= evicted]
        omitted = [at for at in missing if at in never]
        lost = [at for at in missing if at not in never]
        # Events that are never replayed shift the numbers, so a resume skips as many others.
        first_got = min(one.matched)[0] if one.matched else len(events)
        shifting = sorted(at for at in never if at < first_got)
        if shifting and self.surface.cursor_kind == "order" and one.anchor is not None:
            skipped = [at for at in lost if at < first_got][: len(shifting)]
            lost, omitted = lost[len(skipped) :], omitted or shifting[: len(skipped)]
        for kind in Counter(events[at].kind for at in omitted):
            text = f"Some `{kind}` events reach a live reader but are left out of every replay."
            if self._shifted(one):
                text += " The events after them are renumbered, so a resume skips others too."
            these = describe(events[at] for at in omitted if events[at].kind == kind)
            symptom = f"not-replayed:{kind}"
            found.append(self._accuse(one, "resume-complete", symptom, text, events=these))
        if lost:
            found.append(self._loss(one, lost, opened))
        return found

    def _loss(self, one: Alignment, lost: list[int], opened: str) -> Violation:
        events = self.baseline.events
        rule, symptom, reader = {
            "before": ("resume-complete", "lost-uncut", "A reader that was never cut"),
            "during": ("resume-complete", "lost-during-run", "A reader that rejoined a live run"),
            "after": ("resume-complete", "lost-after-run", "A reader that came back after the run"),
            "": ("resume-complete", "lost", "A reader"),
        }[opened]
        # A reader that was there first is handed to the run as it starts, like one that joins it.
        race = opened == "during" or (
            opened == "before"
            and not is_selective((events[at] for at in lost), one.stream.sent.events)
        )
        if race:
            symptom = "lost-during-run"
        elif one.wanted != Filter() and opened in ("before", "after"):
            rule, symptom, reader = "filter", "event-withheld", "A filtered reader"
        text = f"{reader} never got {plural(len(lost), 'event')} that another reader got."
        if self._shifted(one):
            text += " Its seq has no gap, so no client can notice."
        got = one.stream.sent
        at_start = opened != "before" and (not one.matched or lost[-1] < min(one.matched)[0])
        replaced = at_start and not self.surface.shared and replaces_history(got)
        if replaced:
            symptom, race = "snapshot-instead", False
            text += " Its first event may be a snapshot that stands for them."
        following = next((index for at, index in one.matched if at > lost[0]), None)
        return self._accuse(
            one,
            rule,
            symptom,
            text,
            expected=label(events[lost[0]]),
            seen="nothing more" if following is None else label(got.events[following]),
            events=describe(events[at] for at in lost),
            race=race,
            level="warning" if replaced else None,
        )

    def _shifted(self, one: Alignment) -> tuple[Event, Event] | None:
        """An event whose cursor is not the baseline's. A shift lasts, so the last one shows it."""
        if not one.matched:
            return None
        at, index = one.matched[-1]
        known, got = self.baseline.events[at], one.stream.sent.events[index]
        return (known, got) if known.cursor != got.cursor else None

    def _changes(self, one: Alignment, any_loss: bool) -> Iterator[Violation]:
        events, got = self.baseline.events, one.stream.sent.events
        dotted = "text" in one.stream.missing
        for at, index in [] if dotted else one.altered[:1]:
            text = f"A `{events[at].kind}` event came again with its id but with other content."
            change = contrast(content_of(events[at]), content_of(got[index]))
            pair = describe([events[at], got[index]])
            symptom = f"content-changed:{events[at].kind}"
            yield self._accuse(one, "replay-stable", symptom, text, events=pair, **change)
        # After a loss, an id that has moved is a consequence.
        for at, index in (one.renamed + one.rekeyed * (not any_loss))[:1]:
            text = f"A replay put another `{events[at].kind}` event in the place of the original."
            yield self._accuse(
                one,
                "replay-stable",
                f"id-changed:{events[at].kind}",
                text,
                expected=label(events[at]),
                seen=label(got[index]),
                events=describe([events[at], got[index]]),
            )
        if one.reordered and not one.stream.sent.falls:
            text = "Two readers got the same events in different orders."
            these = describe(got[max(0, one.reordered[0] - 1) : one.reordered[0] + 1])
            yield self._accuse(one, "replay-stable", "reordered", text, events=these)
        elif not any_loss and not one.stream.sent.falls and (shifted := self._shifted(one)):
            text = "An event has another number on another connection, so a cursor means nothing."
            known, seen = map(label, shifted)
            yield self._accuse(one, "replay-stable", "renumbered", text, expected=known, seen=seen)

    def _surplus(self, one: Alignment) -> Iterator[Violation]:
        got = one.stream.sent.events
        if one.unasked:
            text = "A filtered stream holds an event that its filter does not match."
            these = describe(got[index] for index in one.unasked)
            yield self._accuse(one, "filter", "event-unasked", text, events=these)
        if one.extra:
            text = "A reader got an event that a reader of the same stretch never got."
            these = describe(got[index] for index in one.extra)
            symptom = f"extra-event:{got[one.extra[0]].kind}"
            yield self._accuse(one, "replay-stable", symptom, text, events=these)
        anchor = -1 if one.anchor is None else one.anchor
        if covered := sorted(index for at, index in one.matched + one.renamed if at <= anchor):
            yield self._accuse(
                one,
                "resume-exclusive",
                "covered-resent",
                f"A resume sent {plural(len(covered), 'event')} that its cursor already covers.",
                expected=f"only events after {one.stream.upstream_cursor}",
                seen=label(got[covered[0]]),
                events=describe(got[index] for index in covered),
                race=self.began is not None and not self._always_resends(),
            )

    def _always_resends(self) -> bool:
        resumes = (one for one in self.alignments if one.matched and (one.anchor or 0) > 0)
        return all(one.matched[0][0] <= (one.anchor or 0) for one in resumes)

    def _bad_cursor(self, one: Alignment, evicted: int) -> Iterator[Observation]:
        stream = one.stream
        if self._opened(stream) != "after" or not (stream.settled or stream.sent.fingerprints):
            return
        yield Held("bad-cursor", self.surface.profile, stream.reader)
        first = stream.sent.events[0] if stream.sent.fingerprints else None
        replayed = bool(one.matched) and one.matched[0][0] <= evicted
        if not (replayed or stream.sent.refusals or (first and not one.matched)):
            yield self._accuse(
                one,
                "bad-cursor",
                "silent",
                "A cursor that the server never gave out got neither a replay nor an error.",
                expected=f"a replay or an error for cursor {stream.upstream_cursor!r}",
                seen=f"a stream from {label(first)}" if first else "success, and no event",
                race=first is not None,
            )
