"""Events that a reader got, but not as the baseline has them, or should not have got at all."""

from collections.abc import Iterator

from stream_harness.model.jsonvalue import value_or_text
from stream_harness.model.verdict import Violation
from stream_harness.protocols.base import Event
from stream_harness.rules.server.alignment import Alignment
from stream_harness.rules.server.baseline import Baseline
from stream_harness.rules.wording import contrast, describe, label


def check_changes(baseline: Baseline, alignment: Alignment, any_loss: bool) -> Iterator[Violation]:
    """If any reader lost an event, an id or a number that has moved is only a consequence."""
    stream, got = alignment.stream, alignment.stream.sent.events
    # A capture that lost characters cannot show that the server changed any.
    if alignment.altered and "text" not in stream.missing:
        position, index = alignment.altered[0]
        yield _content_changed(alignment, baseline.events[position], got[index])
    with_other_id = alignment.renamed if any_loss else alignment.renamed + alignment.rekeyed
    if with_other_id:
        position, index = with_other_id[0]
        yield _id_changed(alignment, baseline.events[position], got[index])
    if stream.sent.falls:
        # The rule `seq-order` tells of numbers that go back.
        return
    if alignment.reordered:
        index = alignment.reordered[0]
        message = "Two readers got the same events in different orders."
        events = describe(got[max(0, index - 1) : index + 1])
        yield alignment.accuse("replay-stable", "reordered", message, events=events)
    elif not any_loss and (shifted := shifted_event(baseline, alignment)):
        message = "The same event has different numbers on two connections, so resumes go wrong."
        expected, seen = map(label, shifted)
        yield alignment.accuse("replay-stable", "renumbered", message, expected=expected, seen=seen)


def shifted_event(baseline: Baseline, alignment: Alignment) -> tuple[Event, Event] | None:
    """One event as the baseline has it and as the reader got it, if its cursor differs."""
    if not alignment.matched:
        return None
    # A shift lasts, so the last event shows it.
    position, index = alignment.matched[-1]
    known, got = baseline.events[position], alignment.stream.sent.events[index]
    return None if known.cursor == got.cursor else (known, got)


def _content_changed(alignment: Alignment, known: Event, got: Event) -> Violation:
    return alignment.accuse(
        "replay-stable",
        f"content-changed:{known.kind}",
        f"A `{known.kind}` event came again with its id but with other content.",
        events=describe([known, got]),
        **contrast(value_or_text(known.content), value_or_text(got.content)),
    )


def _id_changed(alignment: Alignment, known: Event, got: Event) -> Violation:
    return alignment.accuse(
        "replay-stable",
        f"id-changed:{known.kind}",
        f"A replay put another `{known.kind}` event in the place of the original.",
        expected=label(known),
        seen=label(got),
        events=describe([known, got]),
    )


def check_surplus(alignment: Alignment) -> Iterator[Violation]:
    got = alignment.stream.sent.events
    if alignment.unasked:
        message = "A filtered stream holds an event that its filter does not match."
        events = describe(got[index] for index in alignment.unasked)
        yield alignment.accuse("filter", "event-unasked", message, events=events)
    if alignment.extra:
        message = "A reader got an extra event, which another reader of the same stream never got."
        events = describe(got[index] for index in alignment.extra)
        symptom = f"extra-event:{got[alignment.extra[0]].kind}"
        yield alignment.accuse("replay-stable", symptom, message, events=events)
