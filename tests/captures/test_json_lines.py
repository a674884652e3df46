"""One answer in JSON Lines, as each tool saves it."""

import json

import pytest

import stream_harness
from captures.capture_kit import LAST_CHUNK, chunk

TYPE = "application/x-ndjson"
URL = "http://127.0.0.1:11434/api/chat"
REQUEST = '{"model":"m","messages":[]}'


def line(text, done=False):
    message = {"role": "assistant", "content": text}
    return json.dumps({"model": "m", "created_at": "t", "message": message, "done": done}) + "\n"


def har(body):
    request = {"method": "POST", "url": URL, "headers": [], "postData": {"text": REQUEST}}
    headers = [{"name": "Content-Type", "value": TYPE}]
    response = {"status": 200, "headers": headers, "content": {"mimeType": TYPE, "text": body}}
    entry = {"startedDateTime": "2026-01-01T00:00:00Z", "request": request, "response": response}
    return json.dumps({"log": {"entries": [entry]}})


def cassette(body):
    response = {"status": {"code": 200}, "headers": {"Content-Type": [TYPE]}}
    request = {"method": "POST", "uri": URL, "headers": {}, "body": REQUEST}
    interaction = {"request": request, "response": response | {"body": {"string": body}}}
    return json.dumps({"interactions": [interaction]})


SAVED = {
    "bare": lambda body: body,
    "windows": lambda body: "\ufeff" + body.replace("\n", "\r\n\r\n"),
    "curl-i": lambda body: f"HTTP/1.1 200 OK\r\nContent-Type: {TYPE}\r\n\r\n{body}",
    "curl-raw": lambda body: (chunk(body.encode()) + LAST_CHUNK).decode(),
    "har": har,
    "cassette": cassette,
}


@pytest.mark.parametrize("form", SAVED)
def test_a_whole_answer_passes_and_half_of_one_does_not(tmp_path, form):
    def checked(body):
        (tmp_path / "capture").write_bytes(SAVED[form](body).encode())
        return stream_harness.check(tmp_path / "capture").result

    half = line("a") + line("b")
    for whole in (half + line("", done=True), half + line("", done=True).rstrip()):
        result = checked(whole)
        assert (result.verdict, result.findings, result.counts.events) == ("pass", [], 3)
        assert "ollama" in result.evidence
    assert [finding.rule for finding in checked(half).findings] == ["grammar"]


def chat_chunk(delta, finish=None):
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    return {"object": "chat.completion.chunk", "choices": [choice]}


CHAT = [chat_chunk({"content": "a"}), chat_chunk({}, "stop")]
AI_SDK = [{"type": kind} for kind in ("start", "start-step", "finish-step", "finish")]
ANTHROPIC_LESS_ITS_STOP = [
    {"type": "message_start", "message": {"type": "message", "role": "assistant"}},
    {"type": "message_delta", "delta": {"stop_reason": "end_turn"}},
]


@pytest.mark.parametrize(
    ("events", "form", "stops_early"),
    [
        (CHAT, "{}\n", False),
        (AI_SDK, "{}\n", False),
        (CHAT[:-1], "{}\n", True),
        (AI_SDK[:-1], "{}\n", True),
        # These could have held their terminal events.
        (CHAT, "data: {}\n\n", True),
        (ANTHROPIC_LESS_ITS_STOP, "{}\n", True),
    ],
)
def test_a_dump_of_parsed_events_need_not_hold_done(tmp_path, events, form, stops_early):
    (tmp_path / "dump").write_text("".join(form.format(json.dumps(event)) for event in events))
    result = stream_harness.check(tmp_path / "dump").result
    symptoms = [finding.id.rpartition("/")[2] for finding in result.findings]
    assert symptoms == (["stops-early"] if stops_early else [])
    assert any("cannot hold `[DONE]`" in note for note in result.notes) != stops_early
