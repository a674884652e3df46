"""Guesses what a stream's events mean."""

import re
from collections import Counter
from itertools import pairwise
from typing import Any

from stream_harness.engine.drafting.draft import Draft
from stream_harness.engine.drafting.seen import Fields

_KIND_NAMES = ("event", "data.type", "data.event", "data.kind", "data.event_type", "data.object")
_WORD = re.compile(r"[A-Za-z][\w.:/-]*")
_ENDING = re.compile(r"done|finish|complete|success|final|(?<![a-z])(end|stop|close|eo[fs])", re.I)
_FAILURE = re.compile(r"error|fail", re.I)
_START = re.compile(r"start|begin|created|init|open", re.I)
_PING = re.compile(r"ping|pong|heart.?beat|keep.?alive", re.I)
_STATE = re.compile(r"stat(e|us)$|reason$|phase$", re.I)
_COUNTER = re.compile(r"seq|offset|cursor|(^|[._])(id|n)$", re.I)
_TEXT = re.compile(r"text|content|delta|token|chunk|answer|response|message|^data$", re.I)
_NOT_TEXT = re.compile(r"(^|[._])id$|Id$|_at$|time|^event$|obfuscation")
# Fewer events than this can rise or repeat by chance.
_ENOUGH_EVENTS = 3


def kind_field(events: list[Fields]) -> str:
    """The field that takes the most values, among those that usually name an event."""

    def variety(name: str) -> int:
        values = [event.get(name) for event in events]
        is_usual = name == "event" or sum(map(bool, values)) * 2 > len(events)
        return len(set(values)) if is_usual else 0

    usual = max(_KIND_NAMES, key=variety)
    if variety(usual) > 1 or len(events) < _ENOUGH_EVENTS:
        return usual
    return next((name for name in events[-1] if _acts_as_kind(name, events)), usual)


def _acts_as_kind(name: str, events: list[Fields]) -> bool:
    """Whether every event has a word here, most the same one, and only the last one of an end."""
    if not name.startswith("data.") or _STATE.search(name):
        return False
    words = [event.get(name) for event in events]
    if not all(isinstance(word, str) and _WORD.fullmatch(word) for word in words):
        return False
    counts = Counter(words)
    has_main_word = max(counts.values()) * 2 > len(words)
    return has_main_word and counts[words[-1]] == 1 and bool(_ENDING.search(str(words[-1])))


def kind_of(event: Fields, field: str) -> str:
    return str(event.get(field) or event.get("event") or "message")


def is_ping(event: Fields) -> bool:
    return any(_PING.fullmatch(str(event[name])) for name in event.keys() & _KIND_NAMES)


def ending_of(events: list[Fields]) -> Any:
    """A condition that only the last event meets, and whose words speak of an end."""
    *earlier, last = events
    field = kind_field(events)
    if re.fullmatch(r"\[[A-Z_]+\]", str(last.get("data"))):
        return {"data": last["data"]}
    kind = kind_of(last, field)
    if _ENDING.search(kind) and all(kind_of(event, field) != kind for event in earlier):
        return kind
    for name, value in last.items():
        if not name.startswith("data.") or any(event.get(name) == value for event in earlier):
            continue
        step = name.rpartition(".")[2]
        if value is True and _ENDING.search(step):
            return {name: True}
        if isinstance(value, str) and value and _ENDING.search(step) and _STATE.search(step):
            return {name: "?*"}
        if isinstance(value, str) and _STATE.search(step) and _ENDING.search(value):
            return {name: value}
    return None


def guess_events(draft: Draft, events: list[Fields], may_be_whole: bool, is_feed: bool) -> None:
    """`may_be_whole` says that nothing shows the stream to have been cut."""
    field = kind_field(events)
    if field != "event":
        draft.guess("events.kind", field, "it tells the events apart")
    if pings := sorted({kind_of(event, field) for event in events if is_ping(event)}):
        draft.guess("events.ignore", pings, "these only keep the connection alive")
    events = [event for event in events if not is_ping(event)] or events
    kinds = [kind_of(event, field) for event in events]
    if kinds.count(kinds[0]) == 1 and _START.search(kinds[0]) and not is_feed:
        draft.guess("events.first", kinds[0], "it comes once, at the start")
    ending = ending_of(events)
    _guess_order(draft, events[:-1] if ending else events)
    is_last_of_its_kind = kinds.count(kinds[-1]) == 1 and not _FAILURE.search(kinds[-1])
    if ending:
        draft.guess("events.terminal", ending, "only the last event is like this")
    elif may_be_whole and is_last_of_its_kind and len(kinds) >= _ENOUGH_EVENTS and not is_feed:
        draft.guess("events.terminal", kinds[-1], "it comes once, and the stream ends there")
    elif is_feed and draft.value_of("resume.carrier"):
        draft.suggest("events.terminal", "done", "name the last event, if the stream has an end")
    else:
        draft.assume("events.terminal", "done", "name the event that ends a whole answer")
    if failures := sorted(set(filter(_FAILURE.search, kinds[-2:]))):
        draft.guess("events.failure", failures, "the stream ended with it")
    else:
        usual = "error" if len(set(kinds)) > 1 else {"data.error": "*"}
        draft.guess("events.failure", usual, "no run failed here, but this is the usual form")


def _guess_order(draft: Draft, events: list[Fields]) -> None:
    for name in sorted(events[0], key=lambda name: name != draft.value_of("resume.cursor")):
        texts = [str(event.get(name)) for event in events]
        if len(texts) < _ENOUGH_EVENTS or not all(re.fullmatch(r"\d{1,18}", n) for n in texts):
            continue
        steps = {int(later) - int(earlier) for earlier, later in pairwise(texts)}
        is_number = name == "id" or isinstance(events[0][name], int)
        if is_number and (steps == {1} or (min(steps) > 0 and _COUNTER.search(name))):
            draft.guess("events.order", name, "it rises in every event")
            if steps == {1}:
                draft.suggest("events.dense", True, "turn this on if a gap always means a loss")
            return


def guess_text(draft: Draft, events: list[Fields], is_complete: bool, snapshot: Fields) -> None:
    """The text is the string that changes most often within one kind of event."""
    field = kind_field(events)
    values: dict[tuple[str, str], list[str]] = {}
    for event in events:
        kind = kind_of(event, field)
        for name, value in event.items():
            if isinstance(value, str):
                values.setdefault((kind, name), []).append(value)
    values = {place: texts for place, texts in values.items() if not _NOT_TEXT.search(place[1])}
    changes = Counter({place: len(set(texts)) for place, texts in values.items()})
    likely = [
        place
        for place, count in changes.most_common()
        if count > 1 or (len(values[place]) > 1 and _TEXT.search(place[1]))
    ]
    likely.sort(key=lambda place: not _TEXT.search(place[1].rpartition(".")[2]))
    if not likely:
        draft.suggest("text", [{"delta": "data.text"}], "say where the answer's pieces are")
        return
    kind, name = likely[0]
    text = {"delta": name, "delta_in": kind}
    added = "".join(values[kind, name])
    wholes = [place for place, texts in values.items() if texts == [added] and place[0] != kind]
    if wholes and is_complete:
        text |= {"whole": wholes[0][1], "whole_in": wholes[0][0]}
    first_piece = next(filter(None, values[kind, name]), "")
    for place, value in snapshot.items():
        if place.startswith("data") and str(value).startswith(first_piece):
            text.setdefault("snapshot", place)
    draft.guess("text", [text], "these pieces make up the answer")
