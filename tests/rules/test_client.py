"""Client rules on small traces, where a wrong verdict is easy to reach."""

import json

import pytest
from msgspec.structs import replace

from protocols.describing import connection as exchange
from report.report_kit import CALL, application, connection, event, events, refusal, witness
from stream_harness.model.trace import Call, Data, Fired, Reader, Seen
from stream_harness.protocols.langgraph.events import CHANNELS
from stream_harness.rules.judge import Judge


def judged(records):
    judge = Judge()
    judgement = judge.judge(judge.read(records), server=False)
    assert not [doubt for doubt in judgement.unsure if "trace stops" not in doubt.reason]
    return judgement


def symptoms(records):
    return [one.symptom for one in judged(records).violations]


def test_json_with_spaces_is_the_same_event_when_spread_over_lines():
    whole, spread = event(1, '{"a": 1, "b": 2}'), '{\n"a": 1,\n "b": 2}'
    request, response, _, end = connection(1, "")
    judgement = judged(
        [
            *(CALL, request, response, Fired(1, 1, 0, {"fault": "multiline"})),
            Data(1, 1, whole, side="sent"),
            Data(1, 1, event(1, spread.replace("\n", "\r\ndata: ")), side="delivered"),
            *(end, *application(spread), *witness(whole)),
        ]
    )
    assert not judgement.violations and judgement.delivery.delivered


@pytest.mark.parametrize(
    ("fault", "symptom"),
    [
        ({"fault": "stall", "seconds": None}, "misread"),
        ({"fault": "odd-id", "style": None}, "misread@odd-id"),
    ],
)
def test_a_null_in_a_fault_is_a_key_left_out(fault, symptom):
    *stream, end = connection(1, events(1, 2))
    records = [CALL, *stream, Fired(1, 1, 0, fault), end, *application("word 2")]
    assert symptoms(records) == [symptom]


@pytest.mark.parametrize("modes", ["values", ["values"]])
def test_a_join_that_quits_early_is_caught_however_its_modes_are_written(modes):
    url, asked = "/threads/t/runs/r/stream", {"run": "r", "stream_mode": modes}
    parts = [event(number, "{}", "values") for number in (1, 2)]
    request, *rest = exchange(9, "GET", url, None, sent="".join(parts))
    records = [
        Call("mini", "runs.join_stream", "langgraph-runs", arguments=asked),
        *exchange(1, "GET", url, None, sent=parts[0], how="open"),
        *application("{}", name="values"),
        Reader("witness", "witness"),
        *(replace(request, reader="witness"), *rest),
    ]
    assert symptoms(records) == ["quit-early"]


def test_an_application_that_reports_only_its_error_has_lost_no_text():
    report = Seen(2, "error", "shown", {"error": "dropped", "expected": "word 1 word 2"})
    records = [*connection(1, event(1), how="fin", rest=event(2)), report]
    assert symptoms(records) == ["gave-up:drop"]


def test_an_application_in_javascript_may_show_a_whole_float_as_an_integer():
    sent = [event(n, json.dumps({"done": n / 4})) for n in (1, 2, 3, 4)]
    records = [
        *connection(1, sent[0], how="fin", rest=sent[1]),
        *connection(2, "".join(sent[1:]), cursor="1"),
        Seen(3, "end", "shown", {"events": [{"done": part} for part in (0.25, 0.5, 0.75, 1)]}),
    ]
    assert not symptoms(records)


@pytest.mark.parametrize(
    ("retry", "found"),
    [
        ("retry: 10\n", []),
        ("retry: 3000\n", ["absent-when-refused"]),
        ("", ["absent-when-refused"]),
    ],
)
def test_a_client_may_come_back_as_soon_as_the_server_says(retry, found):
    refusals = [one for n in range(1, 7) for one in refusal(1 + n, 1 + n / 100)]
    records = [*connection(1, retry + event(1), how="fin"), *refusals]
    assert [one.symptom for one in judged(records).violations if one.rule == "backoff"] == found


@pytest.mark.parametrize(("fault", "found"), [("corrupt", []), ("latency", ["old-cursor-kept"])])
def test_an_empty_id_need_not_be_read_where_the_data_is_corrupt(fault, found):
    *first, end = connection(1, event(1) + "data: #\r\nid:\r\n\r\n")
    records = [CALL, *first, Fired(1, 1, 0, {"fault": fault}), end]
    records += connection(2, event(2), cursor="1")
    assert [
        one.symptom for one in judged(records).violations if one.rule == "cursor-reset"
    ] == found


def test_a_misread_copy_is_not_taken_for_the_unfinished_event():
    *stream, end = connection(1, events(1, 1) + "data: wo", how="fin")
    shown = [*application("word 1", name="message")[:1], *application("word 1")[:1]]
    records = [CALL, *stream, Fired(1, 1, 0, {"fault": "bom"}), end, *shown]
    assert symptoms(records) == ["misread@bom"]


@pytest.mark.parametrize(("shown", "found"), [(1, []), (2, ["made-up"])])
def test_an_event_from_a_narrower_subscription_is_not_made_up(shown, found):
    def envelope(seq):
        params = {"namespace": [], "timestamp": 1, "data": {"n": seq}}
        return {
            "type": "event",
            "event_id": str(seq),
            "seq": seq,
            "method": "values",
            "params": params,
        }

    url, sent = "/threads/t/stream/events", f"data: {json.dumps(envelope(1))}\n\n"
    arguments = {"views": ["subscribe"], "input": {}}
    records = [
        Call("mini", "threads.stream", "langgraph-events", arguments=arguments),
        *exchange(1, "POST", url, {"channels": ["values"]}, sent=sent, how="open"),
        *exchange(2, "POST", url, {"channels": list(CHANNELS)}, how="open"),
        Seen(3, "item", "subscribe", envelope(shown)),
    ]
    assert symptoms(records) == found


def test_an_item_whose_name_is_no_text_is_judged():
    item = Seen(2, "item", "events", {"event": {}, "data": ""})
    assert symptoms([CALL, *connection(1, "event: bare\n\n"), item]) == ["id-only-item"]
