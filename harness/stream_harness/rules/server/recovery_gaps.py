"""The ways to tell that a reader lacks events, where no witness has them all."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from stream_harness.protocols.base import Event, Filter, Flaw, Passage
from stream_harness.rules.counters import shows_dense_ids
from stream_harness.rules.server.journeys import Journey

# Two runs of a real model can agree on a shorter answer by chance.
_FEWEST_EVENTS_OF_A_FIXED_ANSWER = 10
# A server that dies between taking a number and using it leaves a hole of one.
_FEWEST_MISSING_NUMBERS = 2
_NUMBER_AT_THE_END = re.compile(r"(?<!\d)\d{1,18}$")


class Gap(NamedTuple):
    """`proof` says how it is known. `events` are the lost ones, or else their neighbours."""

    size: int
    proof: str
    events: Sequence[Event]


def gap_beside(journey: Journey, other: Journey, started_over: bool) -> Gap | None:
    """What another reader got after the last event that both had before the fault."""
    if journey.surface.has_snapshots:
        return None
    has_ids = any(event.key for event in other.events)
    start = _place_after_fault(journey, other) if has_ids else 0
    if start is None:
        return None
    own_ids, own_gists = {event.key for event in journey.events}, set(journey.gists)
    # A server may give a replayed event another id, which is another rule's matter.
    surplus = Counter(map(_body, other.events)) - Counter(map(_body, journey.events))
    lost = []
    for event, gist in zip(other.events[start:], other.gists[start:], strict=True):
        if has_ids and (event.key is None or event.key in own_ids):
            continue
        # What a first attempt said and the second said again is no loss.
        if surplus[_body(event)] > 0 and not (started_over and gist in own_gists):
            surplus[_body(event)] -= 1
            lost.append(event)
    # Of an attempt that was given up, no reader is owed the end.
    if started_over:
        lost = [event for event in lost if event.t > other.fault_time]
    return Gap(len(lost), "another reader, or the replay, has them", lost) if lost else None


def lost_some_before_fault(journey: Journey, other: Journey) -> bool:
    """Whether `other` has an event that this reader had passed over when the fault came."""
    if not any(event.key for event in other.events):
        bodies = list(map(_body, other.events))
        for at, event in enumerate(journey.before_fault[: len(other.before_fault)]):
            if _body(event) != bodies[at]:
                # The one that skipped ahead has what the other gets later.
                return _body(event) in bodies[at:]
        return False
    own_ids = {event.key for event in journey.events}
    earlier = other.events[: _place_after_fault(journey, other) or 0]
    return any(event.key and event.key not in own_ids for event in earlier)


def is_seam_of_a_resume(journey: Journey, other: Journey, gap: Gap) -> bool:
    """Whether it is one hole, between two events of a connection that began after the fault."""
    keys = [event.key for event in other.events]
    first, last = keys.index(gap.events[0].key), keys.index(gap.events[-1].key)
    if not gap.events[0].key or last - first >= gap.size or not 0 < first <= last < len(keys) - 1:
        return False
    edges = (keys[first - 1], keys[last + 1])
    readings = (each.sent.events for each in journey.connections if each.sent.events)
    resumes = (events for events in readings if events[0].t > journey.fault_time)
    return any(edges in pairwise(event.key for event in events) for events in resumes)


def _body(event: Event) -> object:
    return event.kind, event.scope, event.content


def _place_after_fault(journey: Journey, other: Journey) -> int | None:
    places = {event.key: count for count, event in enumerate(other.events, 1) if event.key}
    shared = (places[event.key] for event in reversed(journey.before_fault) if event.key in places)
    first_own = next((event.key for event in journey.events if event.key), None)
    return next(shared, places.get(first_own or ""))


def fixed_answer(controls: Sequence[Journey]) -> Journey | None:
    """One of the controls, if they show that the job always says the same."""
    if len(controls) < 2:
        return None
    kind = controls[0].main_kind
    answers = {tuple(control.gists_of(kind)) for control in controls}
    is_fixed = len(answers) == 1 and len(answers.pop()) >= _FEWEST_EVENTS_OF_A_FIXED_ANSWER
    return controls[0] if is_fixed else None


def gap_in_fixed_answer(journey: Journey, control: Journey) -> Gap | None:
    if journey.surface.has_snapshots:
        return _gap_in_final_text(journey, control)
    kind = control.main_kind
    expected, got = Counter(control.gists_of(kind)), Counter(journey.gists_of(kind))
    missing = expected - got
    if not missing or got.keys() - expected.keys():
        return None
    lost = []
    for event, gist in zip(control.events, control.gists, strict=True):
        # Of a word that the answer has several times, the reader is taken to have the first ones.
        got[gist] -= 1
        if gist in missing and got[gist] < 0:
            lost.append(event)
    return Gap(missing.total(), "every undisturbed run has them", lost)


def _gap_in_final_text(journey: Journey, control: Journey) -> Gap | None:
    final_texts = journey.surface.final_texts
    expected, got = (str(final_texts(each.events)) for each in (control, journey))
    is_part = len(got) < len(expected) and not Counter(got) - Counter(expected)
    if not is_part:
        return None
    return Gap(0, "its text is shorter than that of every undisturbed run", journey.events[-1:])


def gap_in_numbers(journey: Journey, control: Journey) -> Gap | None:
    """A hole in ids that an undisturbed run counts one by one, from the same start."""
    usual, own = _numbered(control.events), _numbered(journey.events)
    is_dense = shows_dense_ids([number for number, _ in usual])
    if not (own and is_dense and usual[0][0] == own[0][0]):
        return None
    if journey.surface.has_snapshots:
        return None
    holes = [
        (later - earlier - 1, [before, after])
        for (earlier, before), (later, after) in pairwise(sorted(own, key=lambda pair: pair[0]))
        if later > earlier + 1 and after.t > journey.fault_time
    ]
    count = sum(size for size, _ in holes)
    if count < _FEWEST_MISSING_NUMBERS:
        return None
    return Gap(count, "its ids skip them", holes[0][1])


def _numbered(events: Sequence[Event]) -> list[tuple[int, Event]]:
    found = ((_NUMBER_AT_THE_END.search(event.cursor or ""), event) for event in events)
    return [(int(number[0]), event) for number, event in found if number]


def gap_in_message(journey: Journey, controls: Sequence[Journey]) -> Gap | None:
    """The protocol's own proof: deltas that do not add up to their finished message."""
    flaw = _broken_message(journey)
    if flaw is None or any(map(_broken_message, controls)):
        return None
    last = journey.events[flaw.index : flaw.index + 1]
    return Gap(0, "the deltas do not add up to the finished message", last)


def _broken_message(journey: Journey) -> Flaw | None:
    request = journey.connections[0].request
    passage = Passage(journey.events, request, Filter(), from_start=True, whole=True)
    flaws = (each for each in journey.surface.inspect(passage) if isinstance(each, Flaw))
    return next((flaw for flaw in flaws if flaw.rule == "message-content"), None)
