"""The id and the name under which each event reached the application.

A driver leaves out what its client cannot give, so only the keys that an item has are judged.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from stream_harness.model.jsonvalue import as_object
from stream_harness.model.verdict import Level, Violation
from stream_harness.protocols.base import Event
from stream_harness.rules.client.application import ViewStory
from stream_harness.rules.client.cursors import ids_set_by
from stream_harness.rules.client.naming import with_conditions
from stream_harness.rules.wording import contrast
from stream_harness.wire.sse import Block


class _DueId(NamedTuple):
    id: str
    is_inherited: bool


def check_labels(story: ViewStory) -> Iterator[Violation]:
    if story.surface.cursor_kind == "id" and story.surface.cursor_in_id:
        yield from _check_ids(story)
    yield from _check_names(story)


def _due_ids(story: ViewStory) -> dict[bytes, list[_DueId]]:
    """The ids that an item may have, by its signature. An event with none inherits the last."""
    due: dict[bytes, list[_DueId]] = defaultdict(list)
    for stream in story.streams:
        settings = dict(ids_set_by(stream))
        # The standard starts each connection with no id, and browsers with the one they sent.
        current = ["", stream.subscription.cursor or ""]
        for index, event in enumerate(stream.delivered.events):
            if index in settings:
                current = [settings[index].strip()]
            due[story.sign(event)] += [_DueId(id, event.cursor is None) for id in current]
    return due


def _check_ids(story: ViewStory) -> Iterator[Violation]:
    # A client that left a connection at corrupt data may have missed an id.
    if "garbles" in story.effects:
        return
    due_ids = _due_ids(story)
    allowed = {(signature, option.id) for signature, due in due_ids.items() for option in due}
    for item, signature in zip(story.items, story.shown, strict=True):
        told, due = as_object(item).get("id"), due_ids.get(signature)
        if told is None or not due or (signature, str(told).strip()) in allowed:
            continue
        inherited = [option.id for option in due if option.is_inherited]
        change = contrast((inherited or [due[-1].id])[-1], told)
        if inherited and told == "":
            # The standard asks this of an EventSource. A bare parser may leave it to its caller.
            is_event_source = story.call.call == "sse" and "reconnect" in story.call.abilities
            level: Level = "error" if is_event_source else "warning"
            message = "An event with no id of its own did not inherit the one before it."
            yield story.accuse("delivery", "id-not-inherited", message, level=level, **change)
        else:
            message = "An event reached the application with the wrong id."
            symptom = with_conditions(story, "id-altered")
            yield story.accuse("delivery", symptom, message, level="warning", **change)
        return


def _check_names(story: ViewStory) -> Iterator[Violation]:
    """For the protocols whose items are known by their data alone."""
    if not any("event" in as_object(item) for item in story.items):
        return
    # For each signature, the first event of each kind.
    by_signature: dict[bytes, dict[str, Event]] = defaultdict(dict)
    for event, signature in zip(story.delivered, story.delivered_signatures, strict=True):
        by_signature[signature].setdefault(event.kind, event)
    for item, signature in zip(story.items, story.shown, strict=True):
        told, kinds = as_object(item).get("event"), by_signature.get(signature)
        if not isinstance(told, str) or not kinds or told in kinds:
            continue
        first, *_ = kinds.values()
        # Where the data says what kind of event it is, any name leads to the same kind.
        renamed = story.surface.decode(Block(b"", first.data, told))
        if renamed is not None and renamed.kind not in kinds:
            message = "An event reached the application with the wrong name."
            symptom = with_conditions(story, "name-altered")
            yield story.accuse("delivery", symptom, message, **contrast(first.kind, told))
            return
