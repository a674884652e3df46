"""Captures, which have no witness: each symptom beside its sound twin."""

import pytest

from protocols.describing import connection, findings
from rules.server_kit import (
    CHAT,
    EVENTS,
    FEED,
    REPLAYING_CHAT,
    RUN_STREAM,
    Sent,
    capture,
    chat,
    numbered,
    run,
    steps,
    without,
)

RUN = run(*steps(6))


def cut_after(events, endpoint=FEED, **options):
    return capture(endpoint).connection(events, at=20, end="server rst", **options)


def test_ids_skipped():
    assert cut_after(numbered(1, 4)).connection(numbered(5, 8), cursor="4").findings() == []
    skipping = cut_after(numbered(1, 4)).connection(numbered(7, 8), cursor="4")
    assert skipping.findings() == ["warning resume-complete/ids-skipped"]


def beside_another_tab(resumed, credential, other_opens_at=21):
    headers = {"authorization": credential}
    trace = capture(FEED).connection(numbered(1, 4), at=20, end="server rst", headers=headers)
    trace.connection(numbered(1, 9), at=other_opens_at, pace=15, headers=headers)
    return trace.connection(resumed, cursor="4", headers=headers).findings()


def test_lost_where_another_reader_got_it():
    assert beside_another_tab(numbered(5, 9), "Bearer ann") == []
    assert beside_another_tab(numbered(7, 9), "Bearer ann") == ["error resume-complete/lost"]


def test_a_feed_that_nobody_saw_replay_may_be_only_live():
    found = beside_another_tab(numbered(7, 9), "Bearer ann", other_opens_at=20)
    assert found == ["warning resume-complete/live-only"]


def test_lost_or_private():
    assert beside_another_tab(numbered(5, 9), "Bearer ***") == []
    found = beside_another_tab(numbered(7, 9), "Bearer ***")
    assert found == ["warning resume-complete/lost-or-private"]


def test_lost_from_a_replay():
    assert cut_after(RUN[:7], EVENTS).connection(RUN).findings() == []
    lossy = cut_after(RUN[:7], EVENTS).connection(without(RUN, 3))
    assert lossy.findings() == ["error resume-complete/lost"]


def test_covered_resent():
    resent = cut_after(numbered(1, 4)).connection(numbered(3, 8), cursor="4")
    assert resent.findings() == ["error resume-exclusive/covered-resent"]


def test_ids_reused():
    others = [Sent("item", f"other {number}", str(number)) for number in range(1, 5)]
    trace = cut_after(numbered(1, 4)).connection(others, cursor="4")
    assert trace.findings() == ["warning id-unique/ids-reused"]


def test_overlap_where_no_request_was_captured():
    def findings(later):
        trace = cut_after(numbered(1, 4), captured=False)
        return trace.connection(later, captured=False).findings()

    assert findings(numbered(5, 8)) == []
    assert findings(numbered(3, 8)) == ["warning resume-exclusive/overlap"]


def test_a_feed_may_open_a_resume_with_its_state_under_the_cursor():
    def resumed(first, **options):
        trace = cut_after(numbered(1, 4))
        return trace.connection([first, *numbered(5, 6)], cursor="4", **options).findings()

    [same_again] = numbered(4, 4)
    assert resumed(Sent("item", "all four", "4")) == []
    assert resumed(same_again) == ["warning resume-exclusive/cursor-resent"]
    # Later events that come in the same write were replayed from a log.
    assert resumed(same_again, pace=0) == ["error resume-exclusive/covered-resent"]


ANSWER = chat("to ", "be")
EMPTY_RESUME = "resume-complete/empty-resume"


def test_an_empty_resume_before_the_terminal_event():
    def resumed(count, body=(), **options):
        trace = cut_after(ANSWER[:count], CHAT, opens=True)
        return trace.connection(body, cursor=str(count), **options)

    assert resumed(4).findings() == []
    assert resumed(2).findings() == [f"error {EMPTY_RESUME}"]
    assert resumed(2, ["retry: 500\n\n"]).findings() == [f"warning {EMPTY_RESUME}"]
    assert resumed(2).connection(ANSWER[2:], cursor="2", at=101).findings() == []


def test_nothing_follows_a_cursor_that_the_last_two_events_share():
    events = [Sent("values", {"step": step}, id) for step, id in enumerate(("1-0", "2-0", "2-0"))]
    trace = capture(RUN_STREAM).connection(events, opens=True, at=10).connection([], cursor="2-0")
    assert trace.findings() == ["error id-unique/shared-id"]


def test_an_empty_resume_with_no_cursor():
    trace = cut_after(ANSWER[:2], REPLAYING_CHAT, opens=True).connection([])
    assert trace.findings() == [f"error {EMPTY_RESUME}"]
    assert trace.connection(ANSWER, at=101).findings() == []


@pytest.mark.parametrize(
    ("cursor", "status", "found"),
    [
        ("4", 200, []),
        ("4", 204, []),
        ("2", 200, [f"error {EMPTY_RESUME}"]),
        ("2", 204, ["error resume-complete/ended-early"]),
    ],
)
def test_an_empty_resume_of_a_feed(cursor, status, found):
    trace = cut_after(numbered(1, 4)).connection([], cursor=cursor, status=status)
    assert trace.findings() == found


def test_an_empty_resume_of_a_run_that_has_no_terminal_event():
    def resumed(events, end):
        trace = capture(RUN_STREAM).connection(events, opens=True, at=20, end=end)
        return trace.connection([], cursor="1700000000000-0").findings()

    first = Sent("values", {"step": 1}, "1700000000000-0")
    assert resumed([first], "server eof") == []
    assert resumed([first], "server rst") == [f"warning {EMPTY_RESUME}"]
    assert resumed([first, "event: values\ndata: {"], "server rst") == [f"error {EMPTY_RESUME}"]


def test_stalled():
    def resumed(idle):
        trace = cut_after(RUN, EVENTS)
        return trace.connection(RUN[2:4], cursor="2", end="client fin", idle=idle).findings()

    assert resumed(idle=0.5) == []
    assert resumed(idle=15) == ["warning resume-complete/stalled"]


@pytest.mark.parametrize(
    ("endpoint", "events", "end", "remark"),
    [
        (FEED, numbered(1, 3), "server eof", "No profile knows this stream's protocol"),
        (EVENTS, RUN[:3], "client fin", "its completeness was not judged"),
        (RUN_STREAM, steps(2), "unknown open", "its completeness was not judged"),
        (CHAT, ANSWER[:2], "server rst", "the rest never came"),
        (EVENTS, RUN, "client fin", None),
        (RUN_STREAM, steps(2), "server eof", None),
        (CHAT, ANSWER, "unknown open", None),
    ],
)
def test_a_capture_says_when_it_does_not_show_a_whole_stream(endpoint, events, end, remark):
    remarks = capture(endpoint).connection(events, opens=True, end=end).judged().remarks
    assert [remark in text for text in remarks] == ([True] if remark else [])


def test_half_an_answer_in_a_capture_that_shows_no_ending():
    trace = capture(CHAT).connection(ANSWER[:2], opens=True, end="unknown open")
    assert trace.findings() == ["warning grammar/stops-early"]


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("?stream_modes=lifecycle", set()),
        ("?stream_modes=lifecycle,run_modes", set()),
        ("?stream_modes=run_modes", {"error resume-complete/lost"}),
    ],
)
def test_readers_of_a_thread_are_compared_only_in_the_same_modes(query, found):
    events = [f"event: metadata\ndata: {n}\nid: 170000000000{n}-0\n\n" for n in range(3)]
    records = connection(1, "GET", "/threads/t/stream", None, sent="".join(events))
    records += connection(2, "GET", f"/threads/t/stream{query}", None, sent=events[0] + events[2])
    assert findings(records) == found
