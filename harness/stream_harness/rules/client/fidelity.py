"""Whether the application got what was delivered: nothing made up, changed, lost or doubled.

Items and events are counted rather than paired, so events that look alike cannot mislead.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from typing import Any

from stream_harness.model.verdict import Held, Observation, Unsure, Violation
from stream_harness.protocols.base import Event
from stream_harness.rules.client.application import ViewStory
from stream_harness.rules.client.labels import check_labels
from stream_harness.rules.client.naming import with_conditions
from stream_harness.rules.client.strays import accuse_of_stray, stray_items, unfinished_events
from stream_harness.rules.client.waits import BLURRED
from stream_harness.rules.sameness import meaning
from stream_harness.rules.wording import contrast, describe, quote

# An event is held back if it waits this long, while the one before it was shown promptly.
_HELD_SECONDS = 1.5
_PROMPT_SECONDS = 0.5


def check_items(story: ViewStory, finished: bool) -> Iterator[Observation]:
    """For a view that passes events on as they are."""
    profile = story.surface.profile
    if story.deliveries:
        yield Held("delivery", profile)
    if unfinished_events(story) or "adds-non-events" in story.effects:
        yield Held("phantom-event", profile)
    if story.replies:
        message = "The reply to a command reached the application as if it were an event."
        seen = quote(story.replies[0])
        yield story.accuse("phantom-event", "reply-as-event", message, level="warning", seen=seen)
    missing = _missing(story, finished)
    if strays := stray_items(story):
        yield accuse_of_stray(story, strays[0], missing)
    elif missing:
        message = "An event was delivered whole, but never reached the application."
        symptom = with_conditions(story, "misread")
        yield story.accuse("delivery", symptom, message, events=describe(missing))
    elif _is_out_of_order(story):
        message = "The application got events out of order."
        yield story.accuse("delivery", "out-of-order", message)
    else:
        yield from _check_held_back(story)
        yield from check_labels(story)
        yield from _check_renumbered(story, finished)
    yield from _check_dedup(story)


def _deliveries_spanned(story: ViewStory) -> int | None:
    """How many deliveries it takes to hold the delivered items in the order shown, if any do."""
    delivered = story.delivered_signatures
    known, position = set(delivered), 0
    for signature in story.shown:
        if signature in known:
            try:
                position = delivered.index(signature, position) + 1
            except ValueError:
                return None
    return position


def _is_out_of_order(story: ViewStory) -> bool:
    # A client may put right the order that a fault changed.
    if story.shows_each_delivery or story.effects & {"reorders", "renumbers"}:
        return False
    has_extra = bool(Counter(story.shown) - Counter(story.delivered_signatures))
    return not has_extra and _deliveries_spanned(story) is None


def _missing(story: ViewStory, finished: bool) -> list[Event]:
    """The events that the client must have read, and did not pass on."""
    if story.shows_each_delivery:
        return []
    due, excused = set(_due(story, finished)), _spare_copies(story) | _under_a_used_id(story)
    identities = {id(delivery.event): delivery.identity for delivery in story.deliveries}
    left, highest, missing = Counter(story.shown), 0, []
    for event in story.owed:
        # A client may take an event that a fault has put out of order for a repeat.
        looks_old = story.lossy and event.order is not None and 0 < event.order <= highest
        highest = max(highest, event.order or 0)
        is_unreadable = story.is_unparsable(event) or _is_garbled(story, event)
        # What becomes of a failure is judged with the call's outcome.
        is_failure = "fails-run" in story.effects and story.surface.is_failure(event)
        may_skip = looks_old or is_unreadable or is_failure or id(event) in excused
        signature = story.sign(event)
        if identities[id(event)] in due and not may_skip:
            left[signature] -= 1
            if left[signature] < 0:
                missing.append(event)
    return missing


def _due(story: ViewStory, finished: bool) -> Iterator[Hashable]:
    """The identities of the events that the client must have read."""
    spanned = _deliveries_spanned(story) or 0
    # A client that went on to another connection was done with what the earlier ones brought.
    moved_on = story.streams[-1].request.t if story.timed_out else -1
    shown_later = _followed_by_a_shown_event(story)
    for index, (event, surely_read, identity) in enumerate(story.deliveries):
        # A client that raises may drop what it had not yet passed on.
        had_time = finished or index < spanned or event.t < moved_on
        if (surely_read and had_time) or (event.t, story.sign(event)) in shown_later:
            yield identity


def _followed_by_a_shown_event(story: ViewStory) -> set[tuple[float, bytes]]:
    """By time and signature. To show an event, a client reads all before it on its connection."""
    times_delivered, shown = Counter(story.delivered_signatures), set(story.shown)
    followed: set[tuple[float, bytes]] = set()
    for stream in story.streams:
        waiting: list[tuple[float, bytes]] = []
        for event in stream.delivered.events:
            signature = story.sign(event)
            # One that came twice may have been shown from another connection.
            if signature in shown and times_delivered[signature] == 1:
                followed.update(waiting)
                waiting = []
            waiting.append((event.t, signature))
    return followed


def _spare_copies(story: ViewStory) -> set[int]:
    """By `id`, the owed events whose id a fault changed, and that came again under their own."""
    if "changes-ids" not in story.effects or len(story.streams) < 2:
        return set()
    own_keys: dict[bytes, set[str | None]] = defaultdict(set)
    for stream in story.streams:
        for sent in stream.sent.events:
            own_keys[meaning(sent)].add(sent.key)
    owed_keys = {event.key for event in story.owed}
    return {
        id(event)
        for event in story.owed
        if event.key not in (keys := own_keys[meaning(event)]) and not keys.isdisjoint(owed_keys)
    }


def _under_a_used_id(story: ViewStory) -> set[int]:
    """By `id`, the events that look like repeats, since a fault gave their id to other content."""
    if not story.effects & {"renumbers", "garbles"}:
        return set()
    first_with = {event.key: event for event in reversed(story.owed)}
    return {id(event) for event in story.owed if event.key and event is not first_with[event.key]}


def _is_garbled(story: ViewStory, event: Event) -> bool:
    if "garbles" not in story.effects:
        return False
    sent = (original for stream in story.streams for original in stream.sent.events)
    return all(original.data != event.data for original in sent)


def _check_dedup(story: ViewStory) -> Iterator[Observation]:
    if len(story.once_each) == len(story.delivered):
        return
    times_delivered = Counter(story.delivered_signatures)
    times_due = Counter(map(story.sign, story.once_each))
    yield Held("dedup", story.surface.profile)
    doubled = (Counter(story.shown) & times_delivered) - times_due
    if twice := [event for event in story.delivered if story.sign(event) in doubled]:
        message = "An event that was delivered twice reached the application twice."
        yield story.accuse("dedup", "shown-twice", message, events=describe(twice[:1]))


def check_restart(story: ViewStory) -> Iterator[Observation]:
    """Where nothing resumes, a client may ask again, but not append one answer to another."""
    answers = [s for s in story.streams if s.subscription.starts_run and s.delivered.fingerprints]
    if story.surface.resumable or len(answers) < 2:
        return
    yield Held("dedup", story.surface.profile)
    last = [event for event in answers[-1].delivered.events if not story.view.hides(event)]
    if story.view.project:
        right, shown = story.projection(last)
        has_both = len(str(shown)) > len(str(right))
    else:
        # A client that was still on the first answer when it gave up has shown only one.
        earlier = {story.sign(event) for s in answers[:-1] for event in s.delivered.events}
        begins_again = bool(last) and story.sign(last[0]) in story.shown[1:]
        has_both = begins_again and story.shown[0] in earlier
    if has_both:
        message = (
            "The stream broke, and the client sent its request again. The application got the "
            "start of the first answer, followed by the second."
        )
        seen = f"{len(answers)} answers in one"
        yield story.accuse("dedup", "answer-restarted", message, level="error", seen=seen)


def _check_renumbered(story: ViewStory, finished: bool) -> Iterator[Violation]:
    """Where identity is not the number, a server that counts anew still sends new events."""
    faults = [fired for stream in story.streams for fired in stream.fired]
    only_renumbered = faults and all("renumbers" in fired.effects for fired in faults)
    if not (finished and only_renumbered and story.surface.promises_dedup):
        return
    shown = set(story.shown)
    if lost := [event for event in story.owed if story.sign(event) not in shown]:
        message = "New events were dropped because their numbers had been seen before."
        events = describe(lost)
        yield story.accuse("delivery", "dedup-by-number", message, level="warning", events=events)


def _check_held_back(story: ViewStory) -> Iterator[Observation]:
    """Finds an event that the client showed only when the next one arrived."""
    shown_at, events = [report.t for report in story.reports], story.owed
    if len(shown_at) != len(events) or "pause" in story.call.arguments:
        return
    running_time = story.evidence.running_time
    for index in range(1, len(events) - 1):
        arrived, next_arrived = events[index].t, events[index + 1].t
        if shown_at[index] < next_arrived or next_arrived - arrived <= _HELD_SECONDS:
            continue
        # The event before it was shown at once, so the client was neither busy nor slow.
        was_prompt = running_time(arrived, shown_at[index - 1]) < _PROMPT_SECONDS
        # Or that one was held through the whole silence too.
        held_both = shown_at[index - 1] >= next_arrived
        if (was_prompt or held_both) and running_time(arrived, next_arrived) > _HELD_SECONDS:
            message = "A complete event reached the application only when more bytes followed it."
            symptom, held = with_conditions(story, "held-back"), describe([events[index]])
            yield story.accuse("delivery", symptom, message, level="warning", events=held)
        elif story.evidence.paused_between(arrived, next_arrived):
            yield Unsure(BLURRED)
        else:
            yield Unsure("the client was too slow to tell whether it holds events back")
        return


def check_damaged_projection(story: ViewStory) -> Iterator[Observation]:
    """After a fault that no client could notice, clients differ on what the events add up to."""
    for events in (story.truth or [], story.owed, story.delivered):
        right, shown = story.projection(events)
        if right == shown:
            return
    yield Unsure("a fault changed the events, so what they add up to is not known", "delivery")


def check_projection(story: ViewStory) -> Iterator[Observation]:
    """For an application that finished, on a wire that delivered all that the view needs."""
    right, shown = story.true_projection if story.truth else story.projection(story.owed)
    rule = "final-state" if story.view.final else "delivery"
    had_repeats = not story.view.final and len(story.deliveries) > len(story.once_each)
    if right:
        yield Held("dedup" if had_repeats else rule, story.surface.profile)
    if right == shown:
        return
    # An event that a fault left with no id comes again after a resume, and cannot be recognised.
    if "changes-ids" in story.effects and story.projection(story.owed)[0] == shown:
        return
    change: dict[str, Any] = contrast(right, shown)
    if story.view.final:
        message = "The application's final state differs from the run's."
        yield story.accuse(rule, "stale-result", message, **change)
    elif had_repeats and len(str(shown)) > len(str(right)):
        message = "Duplicate events were counted twice in what the client returned."
        yield story.accuse("dedup", "counted-twice", message, **change)
    else:
        message = "What the client built from the events, such as a message, does not match them."
        yield story.accuse(rule, with_conditions(story, "view-differs"), message, **change)
