"""Readers that are compared with a witness: each symptom beside its sound twin."""

import pytest

from rules.server_kit import (
    BEFORE,
    CHAT,
    DURING,
    EVENTS,
    FEED,
    REPLAYING_CHAT,
    RUN_STREAM,
    SNAPSHOT_CHAT,
    Sent,
    Trace,
    changed,
    chat,
    numbered,
    renumbered,
    run,
    steps,
    without,
)

RUN = run(*steps(6))
ITEMS = numbered(1, 8)


def thread(events=RUN):
    return Trace(EVENTS).witness(events)


def replayed():
    """A whole replay shows that the server keeps every event."""
    return thread().reader(RUN)


def feed(events=ITEMS):
    return Trace(FEED).witness(events).twin(events).reader(events)


def test_a_sound_server_gives_evidence_for_the_rules_of_replay():
    trace = replayed().reader(RUN[3:], cursor="3").reader(RUN[1:-1], channels=["values"])
    assert trace.findings() == []
    held = {held.rule for held in trace.judged().held}
    assert held >= {"replay-stable", "resume-complete", "resume-exclusive", "filter"}


def test_lost_during_run():
    assert replayed().reader(RUN[2:], cursor="2", at=DURING).findings() == []
    lossy = replayed().reader(renumbered(without(RUN[2:], 2), 3), cursor="2", at=DURING)
    [found] = lossy.judged().violations
    assert (found.symptom, found.race) == ("lost-during-run", True)
    assert "numbers have no gap" in found.message


def test_lost_after_run():
    assert replayed().reader(RUN[2:], cursor="2").findings() == []
    [found] = replayed().reader(RUN[3:], cursor="2").judged().violations
    assert (found.symptom, found.race) == ("lost-after-run", False)
    assert found.faults == [{"fault": "cut", "event": 2}]


def test_lost_uncut():
    events = run(*steps(2), Sent("custom", "progress"))
    assert thread(events).twin(events).findings() == []
    lossy = thread(events).twin(without(events, 3))
    assert lossy.findings() == ["error resume-complete/lost-uncut"]


def test_what_the_witness_lost_is_its_own_loss_and_no_fault_of_the_replay():
    trace = thread(renumbered(without(RUN, 2, 3))).reader(RUN)
    [found] = trace.judged().violations
    assert (found.symptom, found.reader) == ("lost-during-run", "witness-1")


def test_not_replayed():
    events = run(*steps(2), Sent("custom", "progress"), Sent("values", {"step": 3}))
    assert thread(events).reader(events).findings() == []
    forgetful = thread(events).reader(renumbered(without(events, 3)))
    assert forgetful.findings() == ["error resume-complete/not-replayed:custom"]


def test_stale_gap():
    bounded = thread().reader(RUN[4:])
    assert bounded.reader([], cursor="2", status=410).findings() == []
    assert bounded.reader(RUN[4:], cursor="2").findings() == ["error bad-cursor/stale-gap"]
    bounded_feed = Trace(FEED).witness(ITEMS).twin(ITEMS).reader(ITEMS[4:])
    found = bounded_feed.reader(ITEMS[4:], cursor="2").findings()
    assert found == ["warning bad-cursor/stale-gap"]


@pytest.mark.parametrize(
    ("events", "status", "found"),
    [
        (RUN, 200, []),
        ([], 400, []),
        ([], 200, ["warning bad-cursor/silent"]),
        (RUN[5:], 200, ["warning bad-cursor/silent"]),
    ],
)
def test_silent_on_a_cursor_that_was_never_given_out(events, status, found):
    assert replayed().reader(events, cursor="1000", status=status).findings() == found


def test_covered_resent():
    assert replayed().reader(RUN[3:], cursor="3").findings() == []
    trace = replayed().reader(RUN[2:], cursor="3")
    assert trace.findings() == ["error resume-exclusive/covered-resent"]
    assert not trace.judged().violations[0].race
    assert trace.reader(RUN[4:], cursor="4").judged().violations[0].race


@pytest.mark.parametrize(
    ("replay", "symptom"),
    [
        (changed(RUN, 2, data={"step": "other"}), "content-changed:values"),
        (changed(RUN, 2, id="other"), "id-changed:values"),
        (changed(RUN, 2, id="other", data={"step": "other"}), "id-changed:values"),
        (renumbered([*RUN[:2], RUN[3], RUN[2], *RUN[4:]]), "reordered"),
        (renumbered(RUN, 101), "renumbered"),
        (renumbered([*RUN[:3], Sent("custom", "news", "x"), *RUN[3:]]), "extra-event:custom"),
    ],
)
def test_a_replay_that_tells_another_story(replay, symptom):
    assert thread().reader(replay).findings() == [f"error replay-stable/{symptom}"]


def test_a_timestamp_may_change_in_a_replay():
    assert thread().reader(changed(RUN, 2, stamp=2.0)).findings() == []


@pytest.mark.parametrize("at", [BEFORE, 100.0])
def test_filters(at):
    events = run(*steps(2), Sent("custom", "progress"))

    def filtered(got):
        trace = thread(events).reader(events)
        return trace.reader(got, channels=["values", "custom"], at=at).findings()

    assert filtered(events[1:4]) == []
    assert filtered(events[:4]) == ["error filter/event-unasked"]
    assert filtered(events[1:3]) == ["error filter/event-withheld"]


def test_refused():
    trace = feed().reader([], cursor="8", status=404)
    assert trace.findings() == []
    for cursor in "234":
        trace.reader([], cursor=cursor, status=404)
    assert trace.findings() == ["error resume-complete/refused"]


def test_ended_early():
    assert feed().reader([], cursor="8", status=204).findings() == []
    early = feed().reader([], cursor="3", status=204)
    assert early.findings() == ["error resume-complete/ended-early"]


def test_snapshot_instead():
    snapshot = Sent("snapshot", "all so far")
    assert feed().reader([snapshot, *ITEMS[2:]], cursor="2").findings() == []
    summed_up = feed().reader([snapshot, *ITEMS[5:]], cursor="2")
    assert summed_up.findings() == ["warning resume-complete/snapshot-instead"]
    lossy = feed().reader([snapshot, *without(ITEMS[2:], 2)], cursor="2")
    assert lossy.findings() == ["error resume-complete/lost-after-run"]


def test_unnumbered_lost():
    events = changed(ITEMS, 4, id=None)
    assert feed(events).reader(events[2:], cursor="2").findings() == []
    lossy = feed(events).reader(without(events[2:], 2), cursor="2")
    assert lossy.findings() == ["warning resume-complete/unnumbered-lost"]


def test_a_feed_that_never_replays_may_be_only_live():
    live = Trace(FEED).witness(ITEMS).twin(ITEMS)
    live.reader(ITEMS[4:], cursor="1", at=11.35).reader(numbered(20, 22), cursor="2")
    assert live.findings() == ["warning resume-complete/live-only"]
    # One replay shows that the feed keeps its events.
    assert "error resume-complete/lost-during-run" in live.reader(ITEMS[2:], cursor="2").findings()


def test_a_live_event_that_follows_the_state_at_once_is_no_replay():
    trace = Trace(FEED).witness(ITEMS).twin(ITEMS)
    # The witness gets the third event at 11.2 s.
    trace.reader(ITEMS[1:], cursor="2", at=11.199, pace=0.001)
    assert trace.findings() == ["warning resume-exclusive/cursor-resent"]


def test_a_feed_may_open_each_connection_with_its_latest_event():
    trace = Trace(FEED).witness(ITEMS).twin(ITEMS).reader(ITEMS[7:], cursor="8")
    assert trace.findings() == ["warning resume-exclusive/cursor-resent"]
    trace.reader(ITEMS[2:], cursor="3")
    assert trace.findings() == ["error resume-exclusive/covered-resent"]


ANSWER = chat("to ", "be ", "or ", "not ", "to ", "be")
UNNUMBERED = [event.but(data=event.data | {"n": None}) for event in ANSWER]


def test_an_empty_resume_is_a_loss_though_the_reader_gave_up():
    def resumed(cursor):
        trace = Trace(CHAT).witness(ANSWER).reader(ANSWER)
        return trace.reader([], cursor=cursor, settled=False).findings()

    assert resumed("8") == []
    assert resumed("3") == ["error resume-complete/lost-after-run"]


def test_a_witness_whose_run_ended_too_soon():
    events = [event.but(id=f"170000000000{n}-0") for n, event in enumerate(steps(4))]
    assert Trace(RUN_STREAM).witness(events).reader([*events, Sent("end", {})]).findings() == []
    short = Trace(RUN_STREAM).witness(events[:3]).reader(events)
    assert short.findings() == ["error stream-ends/ended-early"]


def test_a_hole_is_a_loss_under_any_cursor():
    trace = replayed().reader(without(RUN, 3), cursor="1000")
    assert trace.findings() == ["error resume-complete/lost-after-run"]


@pytest.mark.parametrize(
    ("replay", "found"),
    [
        (UNNUMBERED, []),
        (UNNUMBERED[2:], ["error resume-complete/lost-during-run"]),
        (without(UNNUMBERED, 5), ["error resume-complete/lost-during-run"]),
        ([*UNNUMBERED[:4], *UNNUMBERED[3:]], ["error replay-stable/extra-event:token"]),
    ],
)
def test_a_replay_from_the_start_with_no_ids(replay, found):
    trace = Trace(REPLAYING_CHAT).witness(UNNUMBERED).reader(replay, at=DURING)
    assert trace.findings() == found


@pytest.mark.parametrize(
    ("so_far", "rest", "found"),
    [
        ("", UNNUMBERED[1:], []),
        ("to be or not ", UNNUMBERED[5:], []),
        ("to be or not to be", UNNUMBERED[7:], []),
        ("to be ", UNNUMBERED[5:], ["error resume-complete/snapshot-differs"]),
        ("to be or not to ", UNNUMBERED[5:], ["error resume-complete/snapshot-differs"]),
        ("to ", without(UNNUMBERED[2:], 1), ["error resume-complete/lost-during-run"]),
        ("to be or not to be", [], ["error resume-complete/lost-during-run"]),
    ],
)
def test_a_snapshot_stands_for_all_before_it(so_far, rest, found):
    snapshot = Sent("snapshot", {"text": so_far})
    trace = Trace(SNAPSHOT_CHAT).witness(UNNUMBERED).reader([snapshot, *rest], at=DURING)
    assert trace.findings() == found


def test_a_witness_that_lacks_the_runs_first_event_lost_it():
    first = Sent("metadata", {"run_id": "r"}, "1-0")
    rest = [event.but(id=f"{number}-0") for number, event in enumerate(steps(4), 2)]

    def trace(greeting):
        replayed = Trace(RUN_STREAM).witness(rest).reader([first, *rest])
        return replayed.reader([*greeting, *rest[2:]], cursor="3-0")

    assert trace([]).findings() == ["error resume-complete/lost-during-run"]
    greeting = first.but(id="3-1")
    assert trace([greeting]).findings() == ["error replay-stable/extra-event:metadata"]


def test_a_reader_that_leaves_at_the_terminal_event_is_owed_nothing_after_it():
    whole = [event.but(id=f"{number}-0") for number, event in enumerate(steps(4), 1)]
    whole += [Sent("end", {}, "5-0"), Sent("feedback", {}, "6-0")]
    assert Trace(RUN_STREAM).witness(whole).reader(whole[:-1]).findings() == []
    assert Trace(RUN_STREAM).witness(whole).reader(whole[:-2]).findings() == [
        "error resume-complete/not-replayed:end"
    ]
