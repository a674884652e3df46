"""Events that a reader was owed and did not get, told apart by their cause."""

from collections.abc import Iterator

from msgspec.structs import replace

from stream_harness.model.verdict import Violation
from stream_harness.rules.greetings import replaces_history
from stream_harness.rules.server.alignment import START, Alignment, Joined
from stream_harness.rules.server.baseline import Baseline
from stream_harness.rules.server.changes import shifted_event
from stream_harness.rules.server.history import History
from stream_harness.rules.server.witness import is_selective
from stream_harness.rules.wording import describe, label, plural

_SYMPTOM_AND_READER: dict[Joined, tuple[str, str]] = {
    "before": ("lost-uncut", "A reader that was never cut"),
    "during": ("lost-during-run", "A reader that rejoined a live run"),
    "after": ("lost-after-run", "A reader that came back after the run"),
    "unknown": ("lost", "A reader"),
}


def check_losses(alignment: Alignment, history: History) -> Iterator[Violation]:
    """A missing event had left the buffer, or is never replayed, or else was lost."""
    if not (missing := alignment.missing):
        return
    baseline, oldest_kept = history.baseline, history.evicted_for(alignment)
    evicted = [position for position in missing if position < oldest_kept]
    # To ask for everything is to ask for what is kept.
    if evicted and alignment.anchor != START:
        message = (
            "A resume from a cursor older than the server's buffer skipped events, with no error."
        )
        events = describe(baseline.events[position] for position in evicted)
        # A feed may keep only its latest events, but a run's stream is owed whole.
        level = "error" if baseline.surface.shared else None
        yield alignment.accuse("bad-cursor", "stale-gap", message, level=level, events=events)
    not_replayed, lost = _by_cause(missing[len(evicted) :], alignment, history)
    yield from _not_replayed(baseline, alignment, not_replayed)
    if lost:
        yield _lost(history, alignment, lost)


def _by_cause(
    missing: list[int], alignment: Alignment, history: History
) -> tuple[list[int], list[int]]:
    """The positions to report as never replayed, and those to report as lost."""
    never = history.never_replayed if history.replays else set()
    not_replayed = [position for position in missing if position in never]
    lost = [position for position in missing if position not in never]
    if history.baseline.surface.cursor_kind != "order" or alignment.anchor is None:
        return not_replayed, lost
    # Events that are never replayed shift the numbers, so a resume skips as many others.
    first_got = alignment.first_matched
    if first_got is None:
        first_got = len(history.baseline)
    shifting = sorted(position for position in never if position < first_got)
    skipped = min(len(shifting), sum(position < first_got for position in lost))
    return not_replayed or shifting[:skipped], lost[skipped:]


def _not_replayed(
    baseline: Baseline, alignment: Alignment, positions: list[int]
) -> Iterator[Violation]:
    by_kind: dict[str, list[int]] = {}
    for position in positions:
        by_kind.setdefault(baseline.events[position].kind, []).append(position)
    for kind, of_kind in by_kind.items():
        message = f"Some `{kind}` events reach a live reader but are left out of every replay."
        if shifted_event(baseline, alignment):
            message += " The events after them are renumbered, so a resume skips others too."
        events = describe(baseline.events[position] for position in of_kind)
        yield alignment.accuse("resume-complete", f"not-replayed:{kind}", message, events=events)


def _lost(history: History, alignment: Alignment, lost: list[int]) -> Violation:
    baseline, rule = history.baseline, "resume-complete"
    symptom, reader = _SYMPTOM_AND_READER[alignment.joined]
    race = _is_race(baseline, alignment, lost)
    if race:
        symptom = "lost-during-run"
    elif alignment.is_filtered and alignment.joined != "unknown":
        rule, symptom, reader = "filter", "event-withheld", "A filtered reader"
    message = f"{reader} never got {plural(len(lost), 'event')} that another reader got."
    if shifted_event(baseline, alignment):
        message += " The sequence numbers have no gap, so no client can notice."
    following = next((index for at, index in alignment.matched if at > lost[0]), None)
    got = alignment.stream.sent.events
    violation = alignment.accuse(
        rule,
        symptom,
        message,
        expected=label(baseline.events[lost[0]]),
        seen="nothing more" if following is None else label(got[following]),
        events=describe(baseline.events[position] for position in lost),
        race=race,
    )
    if baseline.surface.shared or not _fell_while_away(alignment, lost):
        return violation
    if replaces_history(alignment.stream.sent, alignment.stream.upstream_cursor):
        excuse = "snapshot-instead", "Its first event may be a snapshot that stands for them."
    elif not history.replays:
        excuse = "live-only", "No reader got a replay, so the feed may be meant to be read live."
    else:
        return violation
    symptom, reason = excuse
    message = f"{message} {reason}"
    return replace(violation, symptom=symptom, message=message, level="warning", race=False)


def _is_race(baseline: Baseline, alignment: Alignment, lost: list[int]) -> bool:
    if alignment.joined == "before":
        # A reader that was there first is handed to the run as it starts, like one that joins it.
        lost_events = (baseline.events[position] for position in lost)
        return not is_selective(lost_events, alignment.stream.sent.events)
    return alignment.joined == "during"


def _fell_while_away(alignment: Alignment, lost: list[int]) -> bool:
    """Whether the reader lacks only events from before the first that it got."""
    first_got = alignment.first_matched
    return alignment.joined != "before" and (first_got is None or lost[-1] < first_got)
