"""Whether the application got what was delivered: nothing made up, changed, lost or doubled."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from stream_harness.model.jsonvalue import as_object
from stream_harness.model.trace import Fired
from stream_harness.model.verdict import Held, Observation, Violation
from stream_harness.protocols.base import Event
from stream_harness.rules.client.application import ViewStory
from stream_harness.rules.client.chains import stall_seconds
from stream_harness.rules.wording import accuse, contrast, describe, quote

_HELD_SECONDS = 1.5
# A stall that is shorter than this only parts two reads.
_SPLIT_SECONDS = 1
_MISREADINGS = ("made-up", "raised")


def _condition(fired: Fired) -> str | None:
    """What to call a fault that left the stream legal, where a client trips on it."""
    effects = fired.effects
    if "splits" in effects or ("stalls" in effects and stall_seconds(fired) < _SPLIT_SECONDS):
        return "split"
    if "reframes" not in effects:
        return None
    name, style = str(fired.fault["fault"]), fired.fault.get("style")
    return f"{name}-{style}" if style else name


def under_framing(story: ViewStory, symptom: str) -> str:
    """Where the chunks happen to fall decides how a misreading shows, so all have one name."""
    faults = (fired for stream in story.streams for fired in stream.fired)
    applied = set(filter(None, map(_condition, faults)))
    symptom = "misread" if applied and symptom in _MISREADINGS else symptom
    arguments = story.call.arguments
    applied |= {name for name in ("delay", "pause", "respond") if name in arguments}
    if "views" in arguments and "input" not in arguments:
        applied.add("join")
    return f"{symptom}@{'+'.join(sorted(applied))}" if applied else symptom


def _accuse(story: ViewStory, rule: str, symptom: str, message: str, **more: Any) -> Violation:
    return accuse(story.streams[-1], rule, symptom, message, "client", **more)


def check_items(story: ViewStory, finished: bool) -> Iterator[Observation]:
    """Counting, unlike pairing, cannot be misled by events that look alike."""
    profile = story.surface.profile
    shown = story.shown
    delivered = [story.sign(event) for event, _ in story.deliveries]
    if delivered:
        yield Held("delivery", profile)
    if story.replies:
        message = "The reply to a command reached the application as if it were an event."
        seen = quote(story.replies[0])
        yield _accuse(story, "phantom-event", "reply-as-event", message, level="warning", seen=seen)
    ghosts = _unfinished(story)
    if ghosts or any("adds-non-events" in stream.effects for stream in story.streams):
        yield Held("phantom-event", profile)
    times_shown, times_delivered = Counter(shown), Counter(delivered)
    distinct = Counter(story.sign(event) for event in _once_each(story))
    missing = _missing(story, shown, times_shown, finished)
    surplus = times_shown - times_delivered
    odd = [item for item, sign in zip(story.items, shown, strict=True) if sign in surplus]
    elsewhere = _on_other_subscriptions(story) if odd else set()
    odd = [one for one in odd if not _excused(story, one) and story.signature(one) not in elsewhere]
    if odd:
        yield _odd_item(story, odd[0], ghosts, missing, times_delivered)
    elif missing:
        message = "An event was delivered whole, but never reached the application."
        symptom = under_framing(story, "misread")
        yield _accuse(story, "delivery", symptom, message, events=describe(missing))
    elif not story.lossy and not surplus and _matched_until(shown, delivered) is None:
        message = "The application got events in another order than they were delivered."
        yield _accuse(story, "delivery", "out-of-order", message)
    elif not surplus:
        yield from _held_back(story)
        yield from _wrong_ids(story)
        yield from _taken_for_repeats(story, times_shown, finished)
    if times_delivered != distinct:
        yield Held("dedup", profile)
        doubled = (times_shown & times_delivered) - distinct
        if twice := [event for event, _ in story.deliveries if story.sign(event) in doubled]:
            message = "An event that was delivered twice reached the application twice."
            yield _accuse(story, "dedup", "shown-twice", message, events=describe(twice[:1]))


def _wrong_ids(story: ViewStory) -> Iterator[Violation]:
    if (
        len(story.items) == len(story.owed)
        and not story.lossy
        and story.surface.cursor_kind == "id"
    ):
        for item, event in zip(story.items, story.owed, strict=True):
            told, own = as_object(item).get("id"), (event.cursor or "").strip()
            same = story.signature(item) == story.sign(event) and len(story.streams) == 1
            if same and told and own and own.isascii() and str(told).strip() != own:
                message = "An event reached the application under another id than it had."
                symptom = under_framing(story, "id-altered")
                yield _accuse(
                    story, "delivery", symptom, message, level="warning", **contrast(own, told)
                )
                return


def _taken_for_repeats(
    story: ViewStory, shown: Counter[bytes], finished: bool
) -> Iterator[Violation]:
    """Where identity is not the number, a server that counts anew still sends new events."""
    faults = [fired for stream in story.streams for fired in stream.fired]
    only_renumbered = faults and all("renumbers" in fired.effects for fired in faults)
    if finished and only_renumbered and story.surface.promises_dedup:
        if lost := [event for event in story.owed if not shown[story.sign(event)]]:
            message = "New events were dropped because their numbers had been seen before."
            yield _accuse(
                story,
                "delivery",
                "dedup-by-number",
                message,
                level="warning",
                events=describe(lost),
            )


def _held_back(story: ViewStory) -> Iterator[Violation]:
    """The event before it was shown at once, so the client was neither busy nor slow."""
    times = [one.t for one in story.evidence.seen if one.what == "item" and one.view == story.name]
    events = story.owed
    if len(times) != len(events) or "pause" in story.call.arguments:
        return
    for at in range(1, len(events) - 1):
        silent_from, silent_until = events[at].t, events[at + 1].t
        if (
            silent_from + _HELD_SECONDS < silent_until <= times[at]
            and times[at - 1] < silent_from + 0.5
        ):
            message = "A complete event reached the application only when more bytes followed it."
            symptom, held = under_framing(story, "held-back"), describe([events[at]])
            yield _accuse(story, "delivery", symptom, message, level="warning", events=held)
            return


def _once_each(story: ViewStory) -> list[Event]:
    by_identity = {
        (event.key, story.sign(event)) if event.key else at: event
        for at, (event, _) in enumerate(story.deliveries)
    }
    return list(by_identity.values())


def read_until(story: ViewStory) -> float:
    """When the last event that the application is known to have shown had arrived."""
    if story.view.project:
        return -1
    shown = Counter(story.shown)
    signs = Counter(story.sign(event) for event, _ in story.deliveries)
    times = [
        event.t for event, _ in story.deliveries if shown[sign := story.sign(event)] >= signs[sign]
    ]
    return max(times, default=-1)


def _matched_until(shown: list[bytes], delivered: list[bytes]) -> int | None:
    """How many deliveries it takes to hold the items in order. None if no number does."""
    at = 0
    for sign in shown:
        try:
            at = delivered.index(sign, at) + 1
        except ValueError:
            return None
    return at


def _missing(
    story: ViewStory, shown: list[bytes], times_shown: Counter[bytes], finished: bool
) -> list[Event]:
    deliveries = story.deliveries
    if not finished:
        # A client that raises may drop what it had not yet passed on.
        signs = [story.sign(event) for event, _ in deliveries]
        known = set(signs)
        passed = _matched_until([s for s in shown if s in known], signs) or 0
        # One that went on to another connection was done with what the earlier ones brought.
        moved_on = story.streams[-1].request.t if story.timed_out else -1
        deliveries = [
            one for at, one in enumerate(deliveries) if at < passed or one[0].t < moved_on
        ]
    sure = {(event.key or id(event), story.sign(event)) for event, read in deliveries if read}
    left, highest, missing = times_shown.copy(), 0, []
    for event in story.owed:
        sign = story.sign(event)
        # A client may take an event that is out of order for a repeat, or skip a broken one.
        excused = story.lossy and (
            _is_broken(story, event) or (event.order or highest + 1) <= highest
        )
        highest = max(highest, event.order or 0)
        if (event.key or id(event), sign) in sure and not excused:
            left[sign] -= 1
            if left[sign] < 0:
                missing.append(event)
    return missing


def _is_broken(story: ViewStory, event: Event) -> bool:
    corrupted = any("garbles" in stream.effects for stream in story.streams)
    return corrupted and not any(
        event.data == s.data for one in story.streams for s in one.sent.events
    )


def _unfinished(story: ViewStory) -> list[bytes]:
    """What each unfinished event would be if a client closed it by itself."""
    ghosts = []
    for stream in story.streams:
        if (pending := stream.delivered.parser.pending).strip():
            parser = stream.format.parser()
            blocks = parser.feed(pending) + parser.feed(b"\r\n\r\n")
            events = filter(None, map(story.surface.decode, blocks))
            ghosts += [story.sign(event) for event in events] or [b""]
    return ghosts


def _on_other_subscriptions(story: ViewStory) -> set[bytes]:
    """A client that shares its connections among views may pass on what a narrower one brought."""
    others = set(story.evidence.streams).difference(story.streams)
    own = (one for one in others if one.surface is story.surface and not story.evidence.role(one))
    events = (event for one in own for event in one.delivered.events)
    brought = {story.sign(one) for one in events if story.surface.matches(story.view.filter, one)}
    return brought.difference(story.sign(event) for event, _ in story.deliveries)


def _is_empty(story: ViewStory, item: Any) -> bool:
    return as_object(item).get(story.field) in (None, "")


def _excused(story: ViewStory, item: Any) -> bool:
    """SDKs pass on a named block with no data, and may make anything of corrupt data."""
    named = [block.name for one in story.streams for _, block in one.delivered.bare if block.name]
    if _is_empty(story, item) and as_object(item).get("event") in named:
        return True
    return any("garbles" in stream.effects for stream in story.streams)


def _has_delivered_data(story: ViewStory, item: Any) -> bool:
    right = (story.surface.item(event).get(story.field) for event, _ in story.deliveries)
    return as_object(item).get(story.field) in right


def _odd_item(
    story: ViewStory,
    item: Any,
    ghosts: list[bytes],
    missing: list[Event],
    delivered: Counter[bytes],
) -> Violation:
    sign, seen = story.signature(item), quote(item)
    named = as_object(item).get("event") not in (None, "", "message")
    if _is_empty(story, item) and not (missing and named):
        if ghosts and named:
            message = "The stream ended inside an event, and the application got it with no data."
            return _accuse(story, "phantom-event", "unfinished-event-empty", message, seen=seen)
        empties = sum(_is_empty(story, one) for one in story.items)
        if sign not in ghosts and empties <= sum(len(one.delivered.bare) for one in story.streams):
            # A bare parser may do so on purpose, to tell its caller of the new cursor.
            message = "A block that only sets the id reached the application as an item."
            return _accuse(
                story, "phantom-event", "id-only-item", message, level="warning", seen=seen
            )
        if sign not in ghosts:
            message = "A block with no data, such as a heartbeat, reached the application."
            return _accuse(story, "phantom-event", "empty-event", message, seen=seen)
    one_too_many = not missing and len(story.items) > len(_once_each(story))
    if sign in ghosts or (ghosts and one_too_many and not _has_delivered_data(story, item)):
        message = "The stream ended inside an event, and the application got it all the same."
        return _accuse(story, "phantom-event", "unfinished-event", message, seen=seen)
    if sign in delivered:
        message = "An event that was delivered once reached the application twice."
        return _accuse(story, "delivery", "doubled", message, seen=seen)
    if missing:
        right = story.surface.item(missing[0])
        fields = [name for name in ("event", "method", story.field) if name in right]
        change = contrast(
            *({name: as_object(one).get(name) for name in fields} for one in (right, item))
        )
        message = "An event reached the application changed."
        return _accuse(story, "delivery", under_framing(story, "misread"), message, **change)
    message = "The application got an item that the stream never held."
    symptom = under_framing(story, "made-up")
    rule = "phantom-event" if symptom.startswith("made-up") else "delivery"
    return _accuse(story, rule, symptom, message, seen=seen)


def check_projection(story: ViewStory) -> Iterator[Observation]:
    """For an application that finished, on a wire that delivered all that the view needs."""
    right, shown = story.projection(story.truth or story.owed)
    rule = "final-state" if story.view.final else "delivery"
    repeats = not story.view.final and len(story.deliveries) > len(_once_each(story))
    if right:
        yield Held("dedup" if repeats else rule, story.surface.profile)
    if right == shown:
        return
    change = contrast(right, shown)
    if story.view.final:
        message = "The application ended on another state than the run did."
        yield _accuse(story, rule, "stale-result", message, **change)
    elif repeats and len(str(shown)) > len(str(right)):
        message = "Events that were delivered twice count twice in the view."
        yield _accuse(story, "dedup", "counted-twice", message, **change)
    else:
        message = "The view is not what the delivered events add up to."
        yield _accuse(story, rule, under_framing(story, "view-differs"), message, **change)
