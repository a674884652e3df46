"""Timelines, excerpts and plots say what the trace says."""

from report.report_kit import (
    CALL,
    application,
    conclude,
    connection,
    event,
    events,
    phantom_trace,
    refusal,
    tally_of,
    witness,
)
from stream_harness.model.trace import Data, Reader, Settled
from stream_harness.protocols.registry import Profiles
from stream_harness.report.excerpts import excerpts_of, pieces
from stream_harness.report.lanes import Lane
from stream_harness.report.plots import sweep_of, waits_of
from stream_harness.report.scene import scene_of
from stream_harness.report.timeline import timeline_of

SIGNS = {"got": "o", "lost": "x", "phantom": "?", "repeated": "2", "partial": "/", "": " "}
SIGNS |= {"withheld": "-", "changed": "~", "moved": "<"}


def drawn(records, rule):
    conclusion = conclude(tally_of(records))
    finding = next(one for one in conclusion.result.findings if one.rule == rule)
    scene = scene_of(conclusion.proofs[finding.id], conclusion.redactor, Profiles())
    return scene, timeline_of(scene, finding)


def picture(timeline):
    lanes = [row for row in timeline.rows if isinstance(row, Lane)]
    return {one.name: "".join(SIGNS[s.state_in(one)] for s in timeline.slots) for one in lanes}


def reader(name, conn, text, cursor):
    return [Reader(name, "reader"), *connection(conn, text, cursor, reader=name), Settled(name, 9)]


def server_trace(whole, resumed, cursor):
    twin = [Reader("twin", "twin"), *connection(91, whole, reader="twin", t=0), Settled("twin", 9)]
    return [*witness(whole), *twin, *reader("accused", 1, resumed, cursor)]


def test_a_phantom_has_its_own_column_and_the_cut_is_shown_to_the_byte():
    scene, timeline = drawn(phantom_trace(), "phantom-event")
    assert picture(timeline) == {
        "Witness": "oo oo",
        "Connection 1": "oo /-",
        "Connection 2": "   oo",
        "Application": "oo?oo",
    }
    _, first, second, _ = timeline.lanes
    assert (first.cut.event.key, second.cursor.event.key) == ("3", "2")
    [cut] = excerpts_of(scene, timeline)
    assert cut.before.endswith(b"data: wo") and cut.after.startswith(b"rd 3\r\n")
    assert cut.mark == f"cut (FIN) after {len(cut.before)} bytes"


def test_an_event_that_the_application_dropped_is_lost_there_alone():
    records = [CALL, *connection(1, events(1, 2, 3)), *application("word 1", "word 3")]
    _, timeline = drawn(records, "delivery")
    assert picture(timeline) == {"Connection 1": "ooo", "Application": "oxo"}
    assert [column.event.key for column in timeline.focus] == ["2"]


def test_a_server_finding_shows_the_witness_and_the_accused_reader_only():
    records = server_trace(events(1, 2, 3, 4), events(3, 4), "1")
    records += reader("bystander", 2, events(3, 4), "2")
    scene, timeline = drawn(records, "resume-complete")
    assert picture(timeline) == {"Witness": "oooo", "Connection 1": " xoo"}
    lost, gap = excerpts_of(scene, timeline)
    assert (lost.after.decode(), gap.mark, gap.after.decode()) == (
        event(2),
        "missing here",
        event(3),
    )


def test_repeats_changes_and_reordering_are_told_apart():
    resumed = events(1, 3, 2) + event(4, "other")
    _, timeline = drawn(server_trace(events(1, 2, 3, 4), resumed, "1"), "resume-exclusive")
    assert picture(timeline)["Connection 1"] == "2<o~"


def test_a_long_stream_is_folded_around_the_loss():
    resumed = events(*(number for number in range(2, 3001) if number != 1500))
    _, timeline = drawn(server_trace(events(*range(1, 3001)), resumed, "1"), "resume-complete")
    assert len(timeline.slots) < 25
    assert sum(len(slot.columns) for slot in timeline.slots) == 3000
    assert "ooxoo" in picture(timeline)["Connection 1"]


def test_what_a_fault_changed_is_shown_beside_what_was_sent():
    records = [CALL, *connection(1, event(1)), *application("word 1")]
    records[4:4] = [
        Data(1, 1, event(2), side="sent"),
        Data(1, 1, event(2).replace("\r\n", "\r"), side="delivered"),
    ]
    sent, got = excerpts_of(*drawn(records, "delivery"))
    assert sent.before == got.before == event(1).encode() + b"event: token\r"
    assert (sent.after[:5], got.after[:4]) == (b"\ndata", b"data")


def test_a_flood_of_retries_is_plotted_and_its_lanes_are_folded():
    records = connection(1, event(1), how="fin", rest=event(2))
    for number in range(1, 41):
        records += refusal(number + 1, 1 + number / 100)
    scene, timeline = drawn(records, "backoff")
    waits = waits_of(scene)
    assert waits.count == 40 and {round(bar.seconds, 3) for bar in waits.bars} == {0.01}
    assert len(timeline.rows) < 10
    assert sum(row if isinstance(row, int) else 1 for row in timeline.rows) == 41


def test_line_ends_and_broken_characters_are_visible():
    assert pieces(b"a\r\nb\r\xe2\x82") == [
        ("a", ""),
        ("\r\n", "eol"),
        ("b", ""),
        ("\r", "eol"),
        ("\\xe2\\x82", ""),
    ]


def test_a_sweep_marks_the_last_byte_delivered_and_merges_endings_that_agree():
    ranges = [
        {"finding": "a", "how": "eof", "start": 2, "end": 4, "place": "here"},
        {"finding": "b", "how": "eof", "start": 4, "end": 5, "place": "there"},
    ]
    sweep = sweep_of(
        {"way": "w", "text": "12345678", "endings": ["fin", "rst", "eof"], "ranges": ranges}
    )
    sound, failing = sweep.tracks
    assert (sound.endings, sound.failing, failing.failing) == (["fin", "rst"], 0, 4)
    marked = [("".join(t for t, _ in one.pieces), one.findings) for one in failing.stretches]
    assert marked == [("1", []), ("23", ["a"]), ("4", ["a", "b"]), ("5", ["b"]), ("678", [])]
