"""Each symptom of a broken promise on a small trace, beside a sound trace that is much like it."""

import pytest
from msgspec.structs import replace

from rules.server_kit import (
    AFTER,
    CHAT,
    DURING,
    EVENTS,
    RUN_ASKED,
    RUN_STREAM,
    Sent,
    Trace,
    chat,
    run,
    steps,
)
from stream_harness.model.trace import Fired, Reader, Request, RunStatus

WORDS = [f"word{number} " for number in range(20)]
WHOLE = chat(*WORDS)
FAILED = Sent("error", {"n": 4})
PARTS = [Sent("values", {"step": step}, f"{step}-0") for step in range(1, 7)]


def told(trace, reader, *statuses, every=0.3):
    for number, status in enumerate(statuses):
        trace.records.append(RunStatus(reader, RUN_ASKED + number * every, status))
    return trace


def witnessed(events=WHOLE, endpoint=CHAT, statuses=("running",), **options):
    return told(Trace(endpoint).witness(events, **options), "witness-1", *statuses)


def stalled(events, **options):
    trace = witnessed().reader(events, at=DURING, **options)
    trace.records.append(Fired(2, DURING, 0, {"fault": "stall", "event": 1, "seconds": 3}))
    return trace


def refused(*cursors, status=404, at=AFTER, trace=None):
    trace = trace or witnessed()
    for cursor in cursors:
        trace.reader([], cursor=str(cursor), status=status, at=at, settled=False)
    return trace


def left(rest, **options):
    """The first reader leaves after three events, and the next one gets `rest`."""
    trace = Trace(CHAT).reader(WHOLE, role="control", opens=True, at=0)
    trace.reader(WHOLE[:3], role="starter", opens=True, at=RUN_ASKED, end="client fin")
    return trace.reader(rest, cursor="3", **options)


def cancelled(*statuses):
    trace = Trace(RUN_STREAM).reader(PARTS[:2], role="starter", opens=True, end="client fin")
    at, request = next((at, r) for at, r in enumerate(trace.records) if isinstance(r, Request))
    trace.records[at] = Request(1, RUN_ASKED, "POST", request.url, {}, CANCELLING, request.reader)
    return told(trace.reader(PARTS[2:], cursor="2-0"), "starter-1", *statuses)


CANCELLING = '{"on_disconnect": "cancel"}'


def named(name, words):
    first, *rest = chat(*words)
    return [first.but(data={"chat": name, "n": 1}), *rest]


def side_by_side(first, second):
    trace = Trace(CHAT).reader(named("chat-0000", WORDS), role="control", opens=True, at=0)
    return trace.witness(first).witness(second)


def outsider(role, events, **options):
    return witnessed().reader(WHOLE).reader(events, role=role, **options)


OTHERS_WORD = named("chat-1111", [*WORDS[:5], "chat-2222", *WORDS[5:]])
OVER = ("running", "succeeded")

BROKEN = {
    "error stream-ends/broken": [
        witnessed(WHOLE[:10], end="server fin"),
        witnessed().reader(WHOLE[3:9], cursor="3", end="server rst", settled=False),
    ],
    "error stream-ends/ended-early": [
        witnessed(WHOLE[:10]),
        witnessed().reader(WHOLE[3:9], cursor="3", settled=False),
        witnessed(PARTS[:3], RUN_STREAM, OVER).reader(PARTS),
        witnessed(run(*steps(3), ending=None), EVENTS, end="server eof"),
    ],
    "error stream-ends/hang": [
        witnessed(WHOLE[:10], end="client fin"),
        witnessed(PARTS, RUN_STREAM, OVER, end="client fin"),
    ],
    "error stream-ends/stalled-ended-early": [stalled(WHOLE[:10])],
    "error resume-complete/sometimes-refused": [
        refused(3).reader(WHOLE[3:], cursor="3", at=AFTER + 1)
    ],
    "error resume-complete/refused-after-run": [
        refused(3, 4, 5, at=20).reader(WHOLE[1:], cursor="1", at=DURING)
    ],
    "error disconnect/run-stopped": [left([FAILED]), left([WHOLE[-1].but(data={"n": 4})])],
    "error disconnect/unfinished": [left([], end="client fin"), left(WHOLE[3:5])],
    "error disconnect/refused": [left([], status=404, settled=False)],
    "error disconnect/lost-while-away": [left(WHOLE[8:])],
    "error disconnect/kept-running": [cancelled(*["running"] * 8, "succeeded")],
    "error isolation/mixed": [
        side_by_side(OTHERS_WORD, named("chat-2222", WORDS)),
        side_by_side(WHOLE, chat("Another", "answer")),
    ],
    "error access/other-user": [outsider("other-user", WHOLE)],
    "warning access/no-credentials": [outsider("anonymous", WHOLE)],
}

SOUND = {
    "a whole stream": ("stream-ends", witnessed()),
    "a run that fails and says so": ("stream-ends", witnessed([*WHOLE[:3], FAILED])),
    "a stream with no last event": ("stream-ends", witnessed(PARTS, RUN_STREAM, OVER)),
    "a stalled reader that is dropped": ("stream-ends", stalled(WHOLE[:10], end="server rst")),
    "a bounded buffer": (
        "resume-complete",
        refused(1, 2, 3, status=410).reader(WHOLE[15:], cursor="15", at=AFTER + 1),
    ),
    "a run that goes on": ("disconnect", left(WHOLE[3:])),
    "a run that stops as told": ("disconnect", cancelled("running", "cancelled")),
    "two runs that say the same": (
        "isolation",
        side_by_side(named("chat-1111", WORDS), named("chat-2222", WORDS)),
    ),
    "a second user who is refused": ("access", outsider("other-user", [], status=404)),
}


@pytest.mark.parametrize(
    ("finding", "trace"), [(name, trace) for name, traces in BROKEN.items() for trace in traces]
)
def test_a_broken_promise_is_found(finding, trace):
    assert finding in trace.findings()


@pytest.mark.parametrize("name", SOUND)
def test_a_kept_promise_has_evidence_and_no_finding(name):
    rule, trace = SOUND[name]
    judgement = trace.judged()
    assert judgement.violations == []
    assert rule in {held.rule for held in judgement.held}


def test_a_run_that_was_over_before_it_could_be_stopped_proves_nothing():
    judgement = cancelled("running", "succeeded").judged()
    assert "disconnect" not in {each.rule for each in [*judgement.held, *judgement.violations]}


END, ERROR = Sent("end", {}), Sent("error", {})


@pytest.mark.parametrize(
    ("endings", "found"),
    [
        ([END], []),
        ([ERROR, END], []),
        ([END, END], ["warning grammar/ended-twice"]),
        ([END, ERROR], ["warning grammar/ended-twice"]),
    ],
)
def test_a_stream_ends_once(endings, found):
    assert witnessed([*PARTS, *endings], RUN_STREAM).findings() == found


@pytest.mark.parametrize(
    ("third", "found"), [("gpt-4o-mini", []), ("run-0000-2", ["error isolation/mixed"])]
)
def test_among_several_jobs_only_the_name_of_another_stream_is_foreign(third, found):
    def answer(number, word):
        start, *rest = chat(f"{number} ", word)
        return [start.but(data={"n": 1, "chat": f"run-0000-{number}"}), *rest]

    trace = Trace(CHAT).reader(WHOLE, role="control", opens=True, at=0)
    for number, word in enumerate(("one", "two", third), 1):
        trace.witness(answer(number, word))
    for at, record in enumerate(trace.records):
        if isinstance(record, Request) and record.reader == "witness-2":
            trace.records[at] = replace(record, body='{"model": "gpt-4o-mini"}')
    assert trace.findings() == found


def test_a_stall_is_not_blamed_for_what_every_replay_lacks():
    trace = witnessed([*PARTS, ERROR], RUN_STREAM).reader(PARTS)
    trace.records.append(Fired(2, AFTER, 0, {"fault": "stall", "event": 1}, effects=("stalls",)))
    assert "error stream-ends/stalled-ended-early" in trace.findings()
    assert trace.reader(PARTS).findings() == ["error resume-complete/not-replayed:error"]


@pytest.mark.parametrize("replica", [1, 2])
def test_a_refusal_after_a_cut_says_if_another_replica_gave_it(replica):
    trace = left([], status=404, settled=False)
    for at, record in enumerate(trace.records):
        if isinstance(record, Reader):
            trace.records[at] = replace(record, replica=replica if record.role == "reader" else 1)
    [refusal] = [each for each in trace.judged().violations if each.rule == "disconnect"]
    assert ("replica 2" in refusal.message) == (replica == 2)
    assert refusal.harm == "needless error"


@pytest.mark.parametrize(
    ("last", "is_garbled"), [(WHOLE[10], False), (Sent("token", '{"n": 11, "text": "a\nb"}'), True)]
)
def test_an_early_end_says_if_the_last_event_was_unreadable(last, is_garbled):
    found = witnessed([*WHOLE[:10], last]).judged().violations
    [ending] = [each for each in found if each.symptom == "ended-early"]
    assert ("is unreadable" in ending.message) == is_garbled
