"""What one connection shows, alone or beside a state or a golden trace, with sound twins."""

import pytest

from rules.server_kit import (
    CHAT,
    EVENTS,
    FEED,
    ONE_SHOT_CHAT,
    RUN_STREAM,
    Trace,
    capture,
    changed,
    chat,
    numbered,
    run,
    steps,
    without,
)
from stream_harness.model.trace import Paused

RUN = run(*steps(4))
ITEMS = numbered(1, 8)


def findings(endpoint, events, **options):
    return capture(endpoint).connection(events, opens=True, **options).findings()


def test_sound_streams_have_no_finding():
    assert findings(EVENTS, RUN) == findings(FEED, ITEMS) == findings(CHAT, chat("a", "b")) == []


def test_content_type():
    assert findings(FEED, ITEMS, content_type="Text/Event-Stream; charset=utf-8") == []
    assert findings(FEED, ITEMS, content_type="text/plain") == ["error envelope/content-type"]


@pytest.mark.parametrize(
    ("old", "new", "found"),
    [
        ("}}}", "}", "error envelope/unreadable"),
        ('"seq": 2', '"seq": "2"', "warning envelope/wrong-type"),
        ('"event_id": "e2", ', "", "warning envelope/missing-field"),
        ("event: values", "event: updates", "warning envelope/name-is-not-method"),
        ("event: values", "id: 77\nevent: values", "warning envelope/id-is-not-seq"),
    ],
)
def test_envelopes(old, new, found):
    flawed = EVENTS.encode(RUN[1]).replace(old, new)
    assert findings(EVENTS, [RUN[0], flawed, *RUN[2:]]) == [found]


def test_not_rising():
    assert findings(EVENTS, changed(RUN, 5, seq=60)) == []
    assert findings(EVENTS, changed(RUN, 3, seq=2)) == ["error seq-order/not-rising"]


def test_shared_id():
    assert findings(FEED, changed(ITEMS, 3, id=None)) == []
    assert findings(FEED, changed(ITEMS, 3, id="3")) == ["error id-unique/shared-id"]


def test_grouped_ids():
    one_id = [event.but(id="answer-1") for event in ITEMS]
    assert findings(FEED, one_id) == ["warning id-unique/grouped-ids"]


def test_repeated():
    assert findings(FEED, changed(ITEMS, 3, data=ITEMS[2].data)) == []
    assert findings(FEED, [*ITEMS[:3], *ITEMS[2:]]) == ["error no-repeat/repeated"]


def test_no_heartbeat():
    assert findings(FEED, [*ITEMS, *[": ping\n\n"] * 3], pace=15) == []
    assert findings(FEED, ITEMS, idle=25) == ["warning timely/no-heartbeat"]


def test_held_back():
    def delivered(pace, others_answered=(10.2, 10.4, 10.6), pauses=()):
        events = [event.but(stamp=event.seq) for event in RUN]
        trace = Trace(EVENTS).witness(events, pace=pace)
        trace.records += pauses
        for at in others_answered:
            trace.call("GET", "/ok", {}, at=at)
        return trace.findings()

    assert delivered(pace=1) == []
    assert delivered(pace=0.001) == ["error timely/held-back"]
    assert delivered(pace=0.001, others_answered=()) == ["doubt timely"]
    assert delivered(pace=0.001, pauses=[Paused(5, 6, "harness")]) == []


@pytest.mark.parametrize(("stored", "found"), [(4, []), (5, ["error final-state/differs"])])
def test_final_state(stored, found):
    trace = Trace(EVENTS).witness(RUN).call("GET", "/threads/t/state", {"values": {"step": stored}})
    assert trace.findings() == found
    assert "final-state" in {held.rule for held in trace.judged().held}


def parts(events, first_id):
    return [event.but(id=f"{first_id + at}-0") for at, event in enumerate(events)]


@pytest.mark.parametrize(
    ("events", "found"),
    [
        (steps(4), []),
        (changed(steps(4), 1, data={"step": "other"}), ["error golden/differs"]),
        (without(steps(4), 3), ["error golden/ends-early"]),
        (steps(4)[::-1], ["warning golden/reordered"]),
    ],
)
def test_a_golden_trace_of_another_run(events, found):
    golden = Trace(RUN_STREAM).witness(parts(steps(4), 1700000000000))
    assert Trace(RUN_STREAM).witness(parts(events, 1800000000000)).findings(golden) == found


@pytest.mark.parametrize(("count", "found"), [(4, []), (3, ["error golden/ends-early"])])
def test_a_golden_trace_of_the_same_run(count, found):
    events = parts(steps(4), 1700000000000)
    trace = capture(RUN_STREAM).connection(events[:count], opens=True)
    assert trace.findings(Trace(RUN_STREAM).witness(events)) == found


def test_a_stream_that_goes_on_after_its_golden_trace():
    golden = Trace(RUN_STREAM).witness(parts(steps(4), 1700000000000))
    longer = Trace(RUN_STREAM).witness(parts(steps(5), 1800000000000))
    assert longer.findings(golden) == ["error golden/differs"]


@pytest.mark.parametrize(
    ("chunks", "found"),
    [
        (["data: 10%\r50%\n\n"], ["warning envelope/stray-cr"]),
        (["data: 10%\r", "done: 50%\r\n\r\n"], ["warning envelope/stray-cr"]),
        (["data: 10%\rdata: 50%\n\n"], []),
        (["data: 10%\r: note\n\r"], []),
        (["data: 10%\r", "\nnote: 1\r\n\r\n"], []),
        (["data: 10%\rnote: 1\r\r"], []),
    ],
)
def test_stray_cr(chunks, found):
    assert findings(FEED, chunks) == found


def test_ids_where_the_profile_cannot_resume():
    def with_ids(*ids):
        events = [event.but(id=id) for event, id in zip(chat("a", "a"), ids, strict=True)]
        return findings(ONE_SHOT_CHAT, events)

    assert with_ids("1", "2", "3", "4") == with_ids(None, None, None, None) == []
    assert with_ids("1", "1", "2", "3") == ["warning id-unique/grouped-ids"]


def test_our_own_pause_is_no_silence_of_the_server():
    trace = capture(FEED).connection(ITEMS, at=20, idle=25)
    trace.records.append(Paused(25, 15, "harness"))
    assert trace.findings() == []
