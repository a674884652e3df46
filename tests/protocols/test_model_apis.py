"""What the shipped profiles make of a model's answer, whole and damaged."""

import json
import re

import pytest

from protocols.describing import ROOT, connection, findings
from stream_harness.engine.incidents.story import tell
from stream_harness.model.trace import Data, End, Request, Response
from stream_harness.rules.judge import Judge
from stream_harness.traces.files import read_trace

TOOL_USERS = ["openai-chat", "openai-responses", "anthropic", "gemini", "ollama", "ai-sdk", "ag-ui"]


def sample(profile, name="answer"):
    records = read_trace(ROOT / "fixtures/golden" / profile / f"{name}.jsonl")
    body = "".join(record.text for record in records if isinstance(record, Data))
    # A recording may hold several events in one read.
    return re.findall(r"(?:.+\n)+?\r?\n", body) or body.splitlines(keepends=True)


def trace(profile, events, url=None):
    records = read_trace(ROOT / "fixtures/golden" / profile / "answer.jsonl")
    request, response = (record for record in records if isinstance(record, Request | Response))
    return [
        Request(1, 0, "POST", url or request.url, request.headers, request.body),
        Response(1, 0, 200, response.headers),
        Data(1, 0, "".join(events)),
        End(1, 0, "server", "eof"),
    ]


def answer_of(profile, events):
    [stream] = Judge().read(trace(profile, events)).streams
    return stream.surface.grammar.model_answer(stream.sent.events)


def without_last(events, word):
    at = max(at for at, event in enumerate(events) if word in event)
    return events[:at] + events[at + 1 :]


def chunk(*choices, **more):
    return f"data: {json.dumps({'object': 'chat.completion.chunk', 'choices': choices} | more)}\n\n"


def choice(index, finish=None, **delta):
    return {"index": index, "delta": delta, "finish_reason": finish}


def call(index, arguments, **named):
    return {"index": index, "id": named.get("id"), "function": {"arguments": arguments} | named}


DONE = "data: [DONE]\n\n"
TWO_CHOICES = [chunk(choice(0, content="a"), choice(1, content="b")), chunk(choice(0, "stop"))]
TWO_CALLS_AT_ONE_INDEX = [call(0, "{}", name="f") | {"id": id} for id in ("a", "b")]
HALF_A_CALL = chunk(choice(0, tool_calls=[call(0, '{"a":', name="f", id="c1")]))


@pytest.mark.parametrize("profile", [*TOOL_USERS, "a2a", "a2a-0.3"])
def test_every_protocol_tells_the_same_text(profile):
    assert answer_of(profile, sample(profile)).text.startswith("Café ☕ 안녕, wörld 🐢! Émile")


@pytest.mark.parametrize("profile", TOOL_USERS)
def test_every_protocol_tells_its_tool_calls(profile):
    calls = answer_of(profile, sample(profile, "tools")).tool_calls
    assert calls
    assert all(call.name and call.arguments and isinstance(call.arguments, dict) for call in calls)


def test_reasoning_usage_and_finish_are_kept_apart_from_the_text():
    answer = answer_of("gemini", sample("gemini", "tools"))
    assert (answer.reasoning, answer.text[:4]) == ("The user wants weather.", "Café")
    assert (answer.finish, answer.input_tokens, answer.output_tokens) == ("stop", 4, 12)


def test_calls_that_share_a_chunk_or_an_index_stay_apart():
    first = [call(0, '{"a":', name="f", id="c1"), call(1, "[", name="g", id="c2")]
    then = [call(1, "2]"), call(0, "1}"), call(0, "{}", name="h", id="c3")]
    answer = answer_of("openai-chat", [chunk(choice(0, tool_calls=c)) for c in (first, then)])
    calls = [(call.name, call.arguments) for call in answer.tool_calls]
    assert calls == [("f", {"a": 1}), ("g", [2]), ("h", {})]


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([*TWO_CHOICES, chunk(choice(1, "stop")), DONE], None),
        (TWO_CHOICES, "error grammar/no-terminal"),
        ([*TWO_CHOICES, DONE], "error grammar/never-finished"),
        ([TWO_CHOICES[0], DONE], "error grammar/never-finished"),
        (
            [TWO_CHOICES[0], chunk(usage={"completion_tokens": 2}), DONE],
            "warning grammar/finish-left-out",
        ),
        ([chunk(choice(0, "stop", tool_calls=[call(None, "{}", name="f")] * 2)), DONE], None),
        (
            [chunk(choice(0, content="a"), usage={"completion_tokens": 1}), DONE],
            "error grammar/never-finished",
        ),
        (
            [chunk(choice(0, "tool_calls", tool_calls=TWO_CALLS_AT_ONE_INDEX)), DONE],
            "warning message-content/shared-index",
        ),
        ([HALF_A_CALL, chunk(choice(0, "length")), DONE], None),
        (
            [HALF_A_CALL, chunk(choice(0, "tool_calls")), DONE],
            "error message-content/arguments-not-json",
        ),
    ],
)
def test_every_choice_and_call_of_a_chat_is_finished(events, expected):
    assert findings(trace("openai-chat", events)) == {expected} - {None}


@pytest.mark.parametrize(
    ("profile", "name", "change", "expected"),
    [
        ("anthropic", "answer", lambda e: e[1:], "grammar/no-first-event"),
        (
            "anthropic",
            "answer",
            lambda e: without_last(e, "message_delta"),
            "grammar/never-finished",
        ),
        (
            "anthropic",
            "answer",
            lambda e: [event.replace("text_delta", "thinking_delta") for event in e],
            "grammar/wrong-delta",
        ),
        (
            "anthropic",
            "answer",
            lambda e: [event.replace('"index":0', '"index":1') for event in e],
            "lost/part-missing",
        ),
        (
            "anthropic",
            "tools",
            lambda e: without_last(e, "partial_json"),
            "message-content/arguments-not-json",
        ),
        (
            "ag-ui",
            "tools",
            lambda e: without_last(e, "TOOL_CALL_ARGS"),
            "message-content/arguments-not-json",
        ),
        ("ag-ui", "answer", lambda e: without_last(e, "MESSAGE_END"), "grammar/never-closed"),
        ("ai-sdk", "answer", lambda e: [*e[:6], DONE], "grammar/never-closed"),
    ],
)
def test_damage_is_named(profile, name, change, expected):
    assert findings(trace(profile, change(sample(profile, name)))) == {f"error {expected}"}


@pytest.mark.parametrize(
    ("profile", "url"),
    [
        ("openai-chat", "/openai/deployments/d/chat/completions?api-version=2024-10-21"),
        ("openai-responses", "/openai/responses?api-version=2025-04-01-preview"),
        ("anthropic", "/v1/projects/p/locations/l/publishers/anthropic/models/m:streamRawPredict"),
        ("gemini", "/v1/projects/p/locations/l/endpoints/1:streamGenerateContent?alt=sse"),
        ("ollama", "/api/generate"),
        ("ai-sdk", "/assistant"),
        ("ag-ui", "/agents/a"),
        ("a2a", "/agents/a"),
    ],
)
def test_half_an_answer_fails_at_any_providers_url(profile, url):
    assert not findings(trace(profile, sample(profile), url))
    assert findings(trace(profile, sample(profile)[:6], url)) == {"error grammar/no-terminal"}


def test_the_story_of_a_failed_run_says_why():
    story = tell(Judge().read(trace("anthropic", sample("anthropic", "failure"))))
    assert "the run failed" in story[-1]
    assert "overloaded_error" in story[-1]


@pytest.mark.parametrize("body", [{"id": "c1"}, {"model": "m"}])
def test_a_backend_of_its_own_at_a_common_path_is_plain_sse(body):
    records = connection(1, "POST", "/api/chat", body, sent='data: {"token": "a"}\n\n')
    [stream] = Judge().read(records).streams
    assert (stream.surface.profile, len(stream.sent.events)) == ("sse", 1)
    assert not findings(records)


def test_an_answer_with_no_event_at_all_fails():
    assert findings(trace("openai-chat", [": working\n\n"])) == {"error grammar/no-terminal"}
