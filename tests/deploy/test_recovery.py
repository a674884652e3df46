"""The rule `recovery`, on small traces of what no quick backend does."""

import json
from itertools import count

import pytest

from stream_harness.model.trace import (
    Data,
    End,
    Fired,
    Reader,
    Request,
    Response,
    RunStatus,
    Settled,
)
from stream_harness.rules.judge import Judge

RUN = "/threads/t/runs/r/stream"
CHAT = "/v1/chat/completions"
EVENTS = "/threads/t/stream/events"
BODIES = {CHAT: '{"stream": true}', EVENTS: '{"channels": ["custom"]}'}
FAULT_TIME = 5


class Trace:
    """A server is killed at FAULT_TIME, under the first connection."""

    def __init__(self):
        self.records, self._conns = [], count(1)

    def connection(
        self, t, text, how="eof", status=200, follows="", role="resumer", url=RUN, replica=1
    ):
        conn = next(self._conns)
        name, method = f"{role}-{conn}", "POST" if url in BODIES else "GET"
        body = BODIES.get(url, "")
        self.records += [
            Reader(name, role, replica=replica, follows=follows),
            Request(conn, t, method, url, body=body, reader=name),
            Response(conn, t, status, {"content-type": "text/event-stream"}),
            Data(conn, t, text),
            End(conn, max(t, FAULT_TIME) + 1, "client" if how == "open" else "server", how),
        ]
        if conn == 1:
            effects = ("breaking", "disrupts-server")
            self.records.append(Fired(1, FAULT_TIME, 0, {"fault": "kill"}, "replica 1", effects, 1))
        return name

    def controls(self, text):
        for _ in range(2):
            self.connection(0, text, role="control")

    def stores(self, state):
        conn = next(self._conns)
        self.records += [
            Request(conn, 40, "GET", "/threads/t/state"),
            Response(conn, 40, 200, {"content-type": "application/json"}),
            Data(conn, 40, json.dumps(state)),
            End(conn, 40, "server", "eof"),
        ]

    def judgement(self):
        judge = Judge()
        return judge.judge(judge.read(self.records), client=False)

    def symptoms(self):
        judgement = self.judgement()
        assert judgement.held
        assert not judgement.unsure
        return [violation.symptom for violation in judgement.violations]


def tokens(*numbers):
    return "".join(f"id: e{n}\nevent: custom\ndata: {json.dumps({'n': n})}\n\n" for n in numbers)


ERROR = 'event: error\ndata: {"message": "lost"}\n\n'


def resumed(rest, run_status, **more):
    trace = Trace()
    first = trace.connection(0, tokens(1, 2), "rst")
    trace.connection(7, rest, follows=first, **more)
    trace.records.append(RunStatus(first, 20, run_status))
    return trace


@pytest.mark.parametrize(
    ("rest", "run_status", "symptoms"),
    [
        (tokens(3, 4), "succeeded", []),
        (ERROR, "failed", []),
        (ERROR, "unknown", []),
        (ERROR, "running", ["status-differs@kill"]),
        (ERROR, "succeeded", ["status-differs@kill"]),
        (tokens(3), "failed", ["status-differs@kill"]),
        (tokens(3), "running", ["status-differs@kill"]),
    ],
)
def test_the_stream_must_agree_with_the_runs_status(rest, run_status, symptoms):
    assert resumed(rest, run_status).symptoms() == symptoms


@pytest.mark.parametrize("status", [404, 410, 500])
def test_an_error_status_tells_the_reader(status):
    assert resumed("", "unknown", status=status).symptoms() == []


def test_silence_counts_only_once_the_reader_has_waited_it_out():
    trace = resumed("", "running", how="open")
    assert [doubt.rule for doubt in trace.judgement().unsure] == ["recovery"]
    trace.records.append(Settled("resumer-2", 100))
    assert trace.symptoms() == ["hang@kill"]


@pytest.mark.parametrize(
    ("rest", "symptoms"),
    [
        ((3, 4, 5), []),
        ((1, 2, 3, 4, 5), []),
        ((5,), ["gap@kill"]),
        ((3,), ["gap@kill"]),
        ((3, 5), ["lost-during-run"]),
    ],
)
def test_the_replay_shows_what_a_reader_lost(rest, symptoms):
    trace = resumed(tokens(*rest), "succeeded")
    trace.connection(30, tokens(1, 2, 3, 4, 5), role="replay")
    assert trace.symptoms() == symptoms


def test_a_loss_before_the_fault_is_not_the_faults_doing():
    trace = Trace()
    first = trace.connection(0, tokens(1, 3), "rst")
    trace.connection(7, tokens(*range(4, 13)), follows=first)
    trace.connection(30, tokens(*range(1, 13)), role="replay")
    trace.controls(tokens(*range(1, 13)))
    assert trace.symptoms() == []


def numbered(first_seq, *numbers):
    """Each connection numbers what it sends, so a lost event shifts all that follow."""
    envelopes = (
        {"type": "event", "event_id": f"e{n}", "seq": seq, "method": "custom"}
        | {"params": {"namespace": [], "data": {"n": n}}}
        for seq, n in enumerate(numbers, first_seq)
    )
    return "".join(f"id: {each['seq']}\ndata: {json.dumps(each)}\n\n" for each in envelopes)


@pytest.mark.parametrize(("in_flight", "symptoms"), [((4, 5), []), ((14, 15), ["id-reused@kill"])])
def test_ids_that_a_loss_had_shifted_before_the_fault_are_not_reused(in_flight, symptoms):
    trace = Trace()
    first = trace.connection(0, numbered(1, 1, 2, 3), "rst", url=EVENTS)
    trace.records.insert(4, Data(1, FAULT_TIME + 0.01, numbered(4, *in_flight)))
    second = trace.connection(1, numbered(1, 1, 4, 5, 6, 7), "rst", url=EVENTS)
    for reader in (first, second):
        trace.connection(7, "", status=404, follows=reader, url=EVENTS)
    assert trace.symptoms() == symptoms


def test_a_loss_that_all_readers_share_shows_beside_undisturbed_runs():
    trace = resumed(tokens(*range(4, 13)), "succeeded")
    trace.connection(30, tokens(1, 2, *range(4, 13)), role="replay")
    trace.controls(tokens(*range(1, 13)))
    assert trace.symptoms() == ["gap@kill"]


def test_a_gap_does_not_quote_an_event_that_arrived_though_its_like_was_lost():
    def answer(*numbers):
        return tokens(*numbers).replace('{"n": 12}', '{"n": 1}')

    trace = resumed(answer(*range(3, 11)), "succeeded")
    trace.controls(answer(*range(1, 13)))
    [gap] = trace.judgement().violations
    assert [event.partition(":")[0] for event in gap.events] == ["custom, id e11", "custom, id e12"]


@pytest.mark.parametrize(("stored", "symptoms"), [(2, []), (3, ["state-differs@kill"])])
def test_the_stream_must_end_on_the_stored_state(stored, symptoms):
    trace = resumed('id: e3\nevent: values\ndata: {"count": 2}\n\n', "succeeded")
    trace.stores({"values": {"count": stored}})
    assert trace.symptoms() == symptoms


@pytest.mark.parametrize(
    ("at_home", "elsewhere", "replicas"),
    [
        (tokens(3, 4), "", {"hang@kill": 2}),
        ("", tokens(3, 4), {"hang@kill": 1}),
        (tokens(3, 4), tokens(4), {"gap@kill": 0}),
    ],
)
def test_several_replicas_are_blamed_only_where_luck_cannot_have_spared_the_first(
    at_home, elsewhere, replicas
):
    trace = Trace()
    for replica, rest in enumerate((at_home, elsewhere), 1):
        first = trace.connection(0, tokens(1, 2), "rst")
        last = trace.connection(7, rest, "eof" if rest else "open", follows=first, replica=replica)
        trace.records.append(Settled(last, 100))
    found = trace.judgement().violations
    assert {each.symptom: each.replicas for each in found} == replicas


@pytest.mark.parametrize(("how", "symptoms"), [("rst", []), ("eof", ["ended-early@kill"])])
def test_with_no_resume_a_break_is_a_signal_and_a_clean_end_is_not(how, symptoms):
    chunk = {
        "object": "chat.completion.chunk",
        "choices": [{"index": 0, "delta": {"content": "a"}}],
    }
    trace = Trace()
    trace.connection(0, f"data: {json.dumps(chunk)}\n\n", how, url=CHAT)
    assert trace.symptoms() == symptoms
