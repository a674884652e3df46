"""Right and flawed applications, judged by what they showed."""

import json

import pytest

from live.live_kit import TEXT, WORDS, connection, connections, text, words


def told(proxy, **shown):
    proxy.showed(**shown)
    outcome = proxy.verdict()
    errors = (one for one in outcome.findings if one.level == "error")
    return outcome.verdict, [
        f"{one.rule} {one.id.rpartition('/')[2]} {one.blame}" for one in errors
    ]


PASS = ("pass", [])


@pytest.mark.parametrize(
    "fault",
    [
        *("cut:event=3", "cut:event=4,at=data,how=rst", "cut:event=2,how=eof", "cut:at=body"),
        *(
            "cut:event=2,times=3",
            "cut:event=7",
            "fragment:size=3",
            "multiline",
            "heartbeat:event=2",
        ),
    ],
)
def test_a_right_application_passes_in_every_form(stream_proxy, origin, fault):
    proxy = stream_proxy(origin)
    for form in (
        lambda blocks: {"text": text(blocks).replace(" ", "\n  ")},
        lambda blocks: {"events": words(blocks)},
        lambda blocks: {"events": [json.loads(block.data) for block in blocks]},
        lambda blocks: {"events": [(block.name, block.data) for block in blocks]},
        lambda blocks: {"events": blocks},
    ):
        proxy.reset()
        proxy.arm(fault)
        blocks = [block for part in connections(proxy.url) for block in part]
        assert told(proxy, **form(blocks)) == PASS


@pytest.mark.parametrize("habit", ["ids", "no-ids"])
@pytest.mark.parametrize(("noun", "form"), [("text", text), ("events", words)])
def test_starting_over_is_right_only_with_a_clean_slate(stream_proxy, origin, habit, noun, form):
    for kept, wanted in ((1, PASS), (0, ("fail", [f"dedup {noun}-doubled client"]))):
        proxy = stream_proxy(f"{origin}/{habit}", faults="cut:event=3")
        assert told(proxy, **{noun: form(*connections(proxy.url, resumes=False)[kept:])}) == wanted


@pytest.mark.parametrize(
    ("shown", "finding"),
    [
        ({"text": "the hät sat down"}, "delivery text-lost"),
        ({"text": "the cat and hät sat down"}, "delivery text-lost"),
        ({"text": "the cat and the hät sat"}, "delivery text-lost"),
        ({"text": ""}, "delivery text-lost"),
        ({"text": "the cat and " + TEXT}, "delivery text-doubled"),
        ({"text": "the cat and the the hät hät sat sat downdown"}, "delivery text-doubled"),
        ({"text": TEXT.replace(" ", "")}, "delivery spaces-lost"),
        ({"text": TEXT.replace("ä", "\ufffd\ufffd")}, "delivery text-garbled"),
        ({"events": WORDS[:2] + WORDS[3:]}, "delivery events-lost"),
        ({"events": [*WORDS[:3], "", *WORDS[3:]]}, "delivery events-altered"),
    ],
)
def test_each_flaw_has_its_finding(stream_proxy, origin, shown, finding):
    proxy = stream_proxy(origin, faults="cut:event=3")
    connections(proxy.url)
    assert told(proxy, **shown) == ("fail", [f"{finding} client"])


def test_a_partial_answer_is_right_only_with_an_error(stream_proxy, origin):
    silent = ("fail", ["no-silent-end partial-after-drop client"])
    for error, wanted in ((ConnectionError(), PASS), (None, silent)):
        proxy = stream_proxy(origin, faults="cut:event=3")
        assert told(proxy, text=text(connection(proxy.url)), error=error) == wanted


def test_an_error_is_no_excuse_where_the_stream_could_be_resumed(stream_proxy, origin):
    def findings(habit, **more):
        proxy = stream_proxy(f"{origin}/{habit}", faults="cut:event=3")
        proxy.showed(text=text(connection(proxy.url)), error=ConnectionError(), **more)
        return [(found.id, found.level) for found in proxy.verdict().findings]

    gave_up = "reconnect/sse/stream/gave-up:drop"
    assert findings("ids") == [(gave_up, "warning")]
    assert findings("no-ids") == []
    assert findings("no-ids", must_recover=True) == [(gave_up, "error")]


def test_an_application_that_recovered_has_no_cause_for_an_error(stream_proxy, origin):
    for error, wanted in ((None, PASS), (KeyError("id"), ("fail", ["delivery raised client"]))):
        proxy = stream_proxy(origin, faults="cut:event=3")
        shown = text(*connections(proxy.url))
        assert told(proxy, text=shown, error=error, must_recover=True) == wanted


def test_an_early_clean_end_is_an_error_only_against_what_is_expected(stream_proxy, origin):
    failed = ("fail", ["no-silent-end partial-after-clean-end client"])
    for expected, wanted in ((None, PASS), (TEXT, failed)):
        proxy = stream_proxy(origin, faults="cut:event=3,how=eof")
        assert told(proxy, text=text(connection(proxy.url)), expected=expected) == wanted


def test_a_cut_after_the_end_marker_loses_nothing(stream_proxy, origin):
    proxy = stream_proxy(origin, faults="cut:event=8")
    assert told(proxy, text=text(*connections(proxy.url))) == PASS


def test_failing_on_a_legal_stream_is_a_finding(stream_proxy, origin):
    proxy = stream_proxy(origin, faults="line-ends:style=cr")
    connection(proxy.url)
    assert told(proxy, error=ValueError("no JSON")) == ("fail", ["delivery raised client"])


@pytest.mark.parametrize(
    ("habit", "symptom", "level"),
    [("forgetful", "covered-resent", "error"), ("late", "lost", "error")],
)
def test_a_servers_defect_is_not_laid_on_the_application(
    stream_proxy, origin, habit, symptom, level
):
    proxy = stream_proxy(f"{origin}/{habit}", faults=["cut:event=4,at=data"])
    proxy.showed(text=text(*connections(proxy.url)))
    findings = proxy.verdict().findings
    assert {found.blame for found in findings} == {"server"}
    assert (symptom, level) in [(found.id.rpartition("/")[2], found.level) for found in findings]


def test_a_loss_that_nobody_could_notice_is_nobodys_fault(stream_proxy, origin):
    proxy = stream_proxy(origin, faults="drop:event=2")
    assert told(proxy, text=text(*connections(proxy.url)), expected=TEXT) == PASS
    assert "incomplete" in " ".join(proxy.verdict().result.notes)


def test_snapshots_are_read_as_snapshots(stream_proxy, origin):
    for at, wanted in ((-1, PASS), (2, ("fail", ["delivery text-lost client"]))):
        proxy = stream_proxy(f"{origin}/snapshots", faults="cut:event=3")
        assert told(proxy, text=words(*connections(proxy.url))[at]) == wanted


def test_text_that_was_rendered_needs_what_is_expected(stream_proxy, origin):
    right = f"Bot: {TEXT.upper()}"
    for shown, wanted in (
        ({"text": right}, ("inconclusive", [])),
        ({"text": right, "expected": right}, PASS),
        (
            {"text": right + "DOWN", "expected": right},
            ("fail", ["final-state text-doubled unknown"]),
        ),
    ):
        proxy = stream_proxy(origin, faults="cut:event=3")
        connections(proxy.url)
        assert told(proxy, **shown) == wanted


def test_text_is_found_among_events_of_many_kinds(stream_proxy):
    lost = ("fail", ["delivery text-lost client"])
    for shown, wanted in (("Héllo 안녕 مرحبا 🌍 bye", PASS), ("مرحبا 🌍 bye", lost)):
        proxy = stream_proxy(faults="cut:event=6")
        connections(proxy.url + "/sse/agent")
        assert told(proxy, text=shown) == wanted


def test_each_report_covers_the_streams_since_the_last(stream_proxy, origin):
    proxy = stream_proxy(origin)
    for _ in range(2):
        assert told(proxy, text=text(*connections(proxy.url))) == PASS
    assert told(proxy, text=TEXT) == ("inconclusive", [])
