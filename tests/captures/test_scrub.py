import json
import re
from pathlib import Path

import pytest

from stream_harness.captures.scrub import scrub
from stream_harness.model.trace import Data, Message, Request, Response, Seen
from stream_harness.rules.judge import Judge
from stream_harness.traces.files import read_trace
from stream_harness.traces.redaction import Redactor
from stream_harness.wire.sse import SseParser

RECORDINGS = sorted((Path(__file__).parents[2] / "fixtures").glob("[dg]*/**/*.jsonl"))
TEXT = ["Private ", "안녕 é", '😀 "quoted"\n', " words"]
ARGUMENTS = {"name": "Private é", "id": ['Private "x"\\'], "on": True, "n": 2.5}


def event(seq, ensure_ascii=False, **data):
    params = {"namespace": ["a:1"], "data": data}
    envelope = {"type": "event", "event_id": f"e{seq}", "seq": seq, "params": params}
    return f"data: {json.dumps(envelope, ensure_ascii=ensure_ascii)}\r\nid: {seq}\r\n\r\n".encode()


def payloads(records, conn=1):
    body = b"".join(r.data for r in records if isinstance(r, Data) and r.conn == conn)
    return [json.loads(b.data)["params"]["data"] for b in SseParser().feed(body) if b.data]


def widths(text):
    return [len(character.encode()) for character in text]


@pytest.mark.parametrize("size", [1, 7, 10_000])
def test_deltas_add_up_across_any_chunk_edges(size):
    events = [event(n, n % 2, delta={"type": "text-delta", "text": t}) for n, t in enumerate(TEXT)]
    body = b"".join([*events, event(9, True, role="ai", content={"text": "".join(TEXT)})])
    records = [Data.of(1, 0, body[at : at + size]) for at in range(0, len(body), size)]
    scrubbed = list(scrub(records))
    assert [len(r.data) for r in scrubbed] == [len(r.data) for r in records]
    *deltas, finish = payloads(scrubbed)
    text = finish["content"]["text"]
    assert "".join(one["delta"]["text"] for one in deltas) == text
    assert widths(text) == widths("".join(TEXT))
    assert set(text) == set('xあé😀"\n')
    assert (finish["role"], deltas[0]["delta"]["type"]) == ("ai", "text-delta")


@pytest.mark.parametrize("size", [1, 3, 11])
@pytest.mark.parametrize("with_reference", [False, True])
def test_argument_fragments_add_up_across_a_resume(size, with_reference):
    text = json.dumps(ARGUMENTS)
    fragments = [text[at : at + size] for at in range(0, len(text), size)]
    events = [event(n, index=0, delta={"args": part}) for n, part in enumerate(fragments)]
    events.append(event(999, content={"type": "tool_call", "name": "find", "args": ARGUMENTS}))
    half = len(events) // 2
    bodies = [events[:half], events[half - 1 :], *[events] * with_reference]
    scrubbed = list(scrub(Data.of(conn, 0, b"".join(b)) for conn, b in enumerate(bodies, 1)))
    first, second = payloads(scrubbed, 1), payloads(scrubbed, 2)
    assert first[-1] == second[0]
    *deltas, finish = first + second[1:]
    arguments = json.loads("".join(one["delta"]["args"] for one in deltas))
    assert arguments == finish["content"]["args"]
    assert arguments == {"name": "xxxxxxxxé", "id": ['xxxxxxxx"x"\\'], "xx": True, "x": 2.1}
    assert finish["content"]["name"] == "xxxx"


def test_text_does_not_show_when_a_fragment_is_lost():
    fragments = ['{"a": "Private', ' words"', ', "b": "', 'Private, Private"}']
    for lost in range(len(fragments)):
        events = [event(n, delta={"args": part}) for n, part in enumerate(fragments) if n != lost]
        assert "Priv" not in repr(list(scrub([Data.of(1, 0, b"".join(events))])))


def test_different_events_under_one_id_stay_different():
    body = b"".join(event(n // 2, delta={"text": f"t{n + 10} "}) for n in range(40))
    texts = [one["delta"]["text"] for one in payloads(list(scrub([Data.of(1, 0, body)])))]
    assert all(texts[n] != texts[n + 1] for n in range(0, 40, 2))


def test_a_corrupted_text_still_differs_from_its_deltas():
    body = event(1, delta={"text": "a long sentence"}) + event(2, text="a lung sentence")
    delta, finish = payloads(list(scrub([Data.of(1, 0, body)])))
    assert delta["delta"]["text"] != finish["text"]
    assert (delta["delta"]["text"] + finish["text"]).count("x") == 29


def test_text_is_scrubbed_wherever_it_is():
    said = '{"messages":[{"role":"user","content":"Private"}],"name":"Private"}'
    stream = f": Private\n\n: heartbeat\n\ndata: {said}\n\ndata: Private\n\ndata: [DONE]\n\n"
    records = [
        Request(1, 0, "POST", "/s", body=said),
        Data(1, 0, stream + 'data: {"content":"Private'),
        Data(2, 0, said),
        Message(3, 0, said),
        Seen(0, "item", "events", {"event": "message", "data": said, "id": "7"}),
        Seen(0, "item", "values", json.loads(said)),
        Seen(0, "error", value="Private"),
    ]

    def expected(value):
        return repr(value).replace("Private", "xxxxxxx")

    assert repr(list(scrub(records))) == expected(records)


@pytest.mark.parametrize(
    "record",
    [
        Seen(0, "item", "events", {"data": '{"a":"Private"}', "json": {"a": "Private"}}),
        Seen(0, "end", "shown", {"events": ["Private"], "expected": ["Private"]}),
        Request(1, 0, "POST", "/chat", body='{"Private":{"type":"Private"}}'),
        Data(1, 0, '{"Private":1}\n{"id":"Private","status":"Private"}\n'),
        Data(1, 0, '{"events":["Private"],"next":"Private words","looked_at":"Private words"}'),
        Data(1, 0, '{"assistant":"Private안녕"}'),
    ],
    ids=["parsed", "shown", "request", "json-lines", "free-text", "no-spaces"],
)
def test_text_does_not_pass_for_structure(record):
    assert "Private" not in repr(list(scrub([record])))


@pytest.mark.parametrize(
    "form",
    [
        lambda data: data,
        lambda data: json.loads(data),
        lambda data: json.loads(data)["text"],
        lambda data: {"data": data},
        lambda data: ["message", data],
    ],
    ids=["raw", "parsed", "text", "object", "pair"],
)
def test_what_an_application_showed_still_matches_its_stream(form):
    sent = [json.dumps({"type": "token", "text": text}) for text in ("Private", " words")]
    records = [
        Request(1, 0, "GET", "/feed"),
        Response(1, 0, 200, {"content-type": "text/event-stream"}),
        Data(1, 0, "".join(f"data: {data}\n\n" for data in sent)),
        Seen(1, "end", "shown", {"events": [form(data) for data in sent]}),
    ]
    scrubbed = list(scrub(records))
    judgement = Judge().judge(Judge().read(scrubbed))
    assert "Private" not in repr(scrubbed)
    assert not judgement.violations and not judgement.unsure


PERSONAL = {
    "accounts": {"Ada Private": {"number": 987654321, "balance": 7654.25}},
    "user_id": "private@example.com",
    "path": "/home/private.pdf",
    "name": "Ada Private",
    "source": "private.pdf",
    "id": "private@example.com",
}


@pytest.mark.parametrize(
    "body", [f"id: 1\ndata: {json.dumps(PERSONAL)}\n\n".encode(), event(1, **PERSONAL)]
)
def test_no_name_address_file_name_or_number_is_left(body):
    [scrubbed] = scrub([Data.of(1, 0, body)])
    assert not re.search("(?i)ada|private|example|pdf|accounts|7654", scrubbed.text)
    assert len(scrubbed.data) == len(body)
    assert json.loads(SseParser().feed(scrubbed.data)[0].data)


def test_different_keys_ids_and_numbers_stay_different():
    document = {f"k{n}": {"user_id": f"u{n}", "value": n} for n in range(10, 100)}
    [scrubbed] = scrub([Data(1, 0, json.dumps(document))])
    inner = json.loads(scrubbed.text).values()
    assert [len(set(column)) for column in zip(*map(dict.values, inner), strict=True)] == [90, 90]


def outcome(records):
    judgement = Judge().judge(Judge().read(records))
    held = {held.rule for held in judgement.held}
    return sorted(violation.id for violation in judgement.violations), held, len(judgement.unsure)


@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_real_recording_keeps_its_verdict(path):
    records = list(read_trace(path))
    assert outcome(Redactor().records(scrub(records))) == outcome(records)
