"""Each symptom of the grammar that a profile file describes, beside a sound stream."""

import json

import pytest

from protocols.describing import connection, findings
from rules.server_kit import CHAT, Sent, capture, chat, without

ANSWER = chat("Good ", "day")


def chat_findings(events, **options):
    return capture(CHAT).connection(events, opens=True, **options).findings()


def test_a_whole_answer_has_no_finding():
    assert chat_findings(ANSWER) == []


def test_deltas_differ():
    assert chat_findings(without(ANSWER, 1)) == ["error message-content/deltas-differ"]


def test_after_terminal():
    late = Sent("token", {"n": 5, "text": "!"})
    assert chat_findings([*ANSWER, late]) == ["error grammar/after-terminal"]


def test_left_to_resume():
    trace = capture(CHAT).connection(ANSWER[:2], opens=True, at=20)
    assert trace.findings() == ["warning grammar/left-to-resume"]
    assert trace.connection(ANSWER[2:], cursor="2").findings() == []


BLOCK = {"index": 0}
MESSAGE = [
    ("message_start", {"message": {"id": "msg_1"}}),
    ("content_block_start", BLOCK | {"content_block": {"type": "text", "text": ""}}),
    ("content_block_delta", BLOCK | {"delta": {"type": "text_delta", "text": "ha"}}),
    ("content_block_stop", BLOCK),
    ("message_delta", {"delta": {"stop_reason": "end_turn"}}),
    ("message_stop", {}),
]


def message_findings(events, method="POST"):
    sent = "".join(
        f"event: {kind}\ndata: {json.dumps({'type': kind} | data)}\n\n" for kind, data in events
    )
    url, body = ("/v1/messages", {"stream": True}) if method else ("", None)
    return findings(connection(1, method, url, body, sent=sent))


@pytest.mark.parametrize(
    ("events", "found"),
    [
        (MESSAGE, set()),
        ([*MESSAGE[:2], *MESSAGE[1:]], {"error grammar/opened-twice"}),
        (without(MESSAGE, 1), {"error grammar/not-open"}),
        (without(MESSAGE, 3), {"warning grammar/never-closed"}),
        (MESSAGE[:5], {"warning grammar/terminal-left-out"}),
        (MESSAGE[:3], {"error grammar/no-terminal"}),
    ],
)
def test_parts_and_endings(events, found):
    assert message_findings(events) == found


def test_stops_early_where_no_request_was_captured():
    assert message_findings(MESSAGE, method="") == set()
    assert message_findings(MESSAGE[:3], method="") == {"warning grammar/stops-early"}


@pytest.mark.parametrize(
    ("asks_for_usage", "has_usage", "found"),
    [
        (True, False, "error grammar/no-terminal"),
        (True, True, "warning grammar/terminal-left-out"),
        (False, False, "warning grammar/terminal-left-out"),
    ],
)
def test_a_finished_chat_is_not_whole_without_the_usage_it_asked_for(
    asks_for_usage, has_usage, found
):
    chunks = [{"choices": [{"index": 0, "delta": {"content": "ha"}, "finish_reason": "stop"}]}]
    if has_usage:
        chunks.append({"choices": [], "usage": {"prompt_tokens": 3, "completion_tokens": 1}})
    sent = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks)
    body = {"stream": True, "stream_options": {"include_usage": asks_for_usage}}
    assert findings(connection(1, "POST", "/v1/chat/completions", body, sent=sent)) == {found}
