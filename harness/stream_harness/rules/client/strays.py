"""Items that stand for no delivered event, and where each is likely to have come from."""

from collections import Counter
from typing import Any

from stream_harness.model.jsonvalue import as_object
from stream_harness.model.verdict import Violation
from stream_harness.protocols.base import Event
from stream_harness.rules.client.application import ViewStory
from stream_harness.rules.client.naming import with_conditions
from stream_harness.rules.wording import contrast, describe, quote


def stray_items(story: ViewStory) -> list[Any]:
    if story.shows_each_delivery:
        return []
    delivered = Counter(story.delivered_signatures)
    extra = Counter(story.shown) - delivered
    if not extra:
        return []
    from_elsewhere = _on_other_subscriptions(story).difference(delivered)
    # A client may make anything of corrupt data, though not a second copy of an intact event.
    garbled = "garbles" in story.effects
    whole_lines = _whole_but_for_a_newline(story)
    return [
        item
        for item, signature in zip(story.items, story.shown, strict=True)
        if signature in extra
        and signature not in from_elsewhere
        and not (garbled and signature not in delivered)
        and not _is_named_block(story, item)
        and not _is_unparsed_text(story, item)
        and signature not in whole_lines
    ]


def _on_other_subscriptions(story: ViewStory) -> set[bytes]:
    """A client that shares its connections among views may pass on what a narrower one brought."""
    others = [chain for chain in story.all_chains if chain not in story.chains]
    streams = (stream for chain in others for stream in chain.streams)
    events = (event for stream in streams for event in stream.delivered.events)
    wanted = story.view.filter
    return {story.sign(event) for event in events if story.surface.matches(wanted, event)}


def _whole_but_for_a_newline(story: ViewStory) -> set[bytes]:
    """A reader of JSON Lines may show a value as soon as it is whole, or wait for its newline."""
    blocks = []
    for stream in story.streams:
        parser = stream.format.parser()
        parser.feed(stream.delivered.pending)
        blocks += parser.finish()
    return {story.sign(event) for event in filter(None, map(story.surface.decode, blocks))}


def _is_empty(story: ViewStory, item: Any) -> bool:
    return as_object(item).get(story.field) in (None, "")


def _is_named_block(story: ViewStory, item: Any) -> bool:
    """SDKs pass on a block that has a name and no data, such as `event: ping`."""
    blocks = (block for stream in story.streams for _, block in stream.delivered.bare)
    names = [block.name for block in blocks if block.name]
    return _is_empty(story, item) and as_object(item).get("event") in names


def _is_unparsed_text(story: ViewStory, item: Any) -> bool:
    """A client that parses JSON may pass on as it is, or as null, the data that is none."""
    texts = [event.data.decode(errors="replace") for event in story.unparsable]
    return bool(texts) and as_object(item).get(story.field) in (None, *texts)


def unfinished_events(story: ViewStory) -> list[bytes]:
    """The signature that each unfinished event would have if a client closed it by itself."""
    signatures = []
    for stream in story.streams:
        if stream.delivered.stops_mid_event:
            parser = stream.format.parser()
            blocks = parser.feed(stream.delivered.pending) + parser.feed(b"\r\n\r\n")
            events = filter(None, map(story.surface.decode, blocks))
            signatures += [story.sign(event) for event in events] or [b""]
    return signatures


def accuse_of_stray(story: ViewStory, item: Any, missing: list[Event]) -> Violation:
    """`missing` are the events that the application never got, of which the item may be one."""
    if phantom := _as_phantom(story, item, missing):
        return phantom
    seen = quote(item)
    if any(story.sign(event) == story.signature(item) for event in story.delivered):
        message = "An event that was delivered once reached the application twice."
        return story.accuse("delivery", "doubled", message, seen=seen)
    if missing:
        right = story.surface.item(missing[0])
        labels = [name for name in ("event", "method") if name in as_object(item)]
        fields = [name for name in (*labels, story.field) if name in right]
        change = contrast(
            {name: right[name] for name in fields},
            {name: as_object(item).get(name) for name in fields},
        )
        message = "The client changed an event's content before the application got it."
        return story.accuse("delivery", with_conditions(story, "misread"), message, **change)
    if story.unparsable:
        message = "An event's data is not JSON, but the client made a value of it."
        events = describe(story.unparsable)
        return story.accuse("delivery", "invalid-json-accepted", message, seen=seen, events=events)
    message = "The application got an event that the server never sent."
    symptom = with_conditions(story, "made-up")
    rule = "phantom-event" if symptom.startswith("made-up") else "delivery"
    return story.accuse(rule, symptom, message, seen=seen)


def _as_phantom(story: ViewStory, item: Any, missing: list[Event]) -> Violation | None:
    """The finding, if the item was made of a block that is no event, or of an unfinished one."""
    unfinished, seen = unfinished_events(story), quote(item)
    is_unfinished = story.signature(item) in unfinished
    is_named = as_object(item).get("event") not in (None, "", "message")
    # A named item with no data, in place of a missing event, is that event misread.
    if _is_empty(story, item) and not (missing and is_named):
        if unfinished and is_named:
            message = "The stream ended inside an event, and the client passed it on with no data."
            return story.accuse("phantom-event", "unfinished-event-empty", message, seen=seen)
        if not is_unfinished:
            return _accuse_of_empty_item(story, seen)
    one_too_many = not missing and len(story.items) > len(story.once_each)
    if is_unfinished or (unfinished and one_too_many and not _has_delivered_data(story, item)):
        message = "The stream ended inside an event, and the client passed the unfinished event on."
        return story.accuse("phantom-event", "unfinished-event", message, seen=seen)
    return None


def _accuse_of_empty_item(story: ViewStory, seen: str) -> Violation:
    empty_items = sum(_is_empty(story, item) for item in story.items)
    readings = [stream.delivered for stream in story.streams]
    if empty_items <= sum(len(reading.bare) + reading.bare_retries for reading in readings):
        # A bare parser may do so on purpose, to tell its caller of the new cursor or delay.
        message = "A block with an id or a `retry`, and no data, reached the application."
        return story.accuse("phantom-event", "id-only-item", message, level="warning", seen=seen)
    message = "A block with no data, such as a heartbeat, reached the application."
    return story.accuse("phantom-event", "empty-event", message, seen=seen)


def _has_delivered_data(story: ViewStory, item: Any) -> bool:
    delivered = (story.surface.item(event).get(story.field) for event in story.delivered)
    return as_object(item).get(story.field) in delivered
