"""The shipped profiles on sound captures and on flawed ones."""

import json

import pytest

from protocols.describing import ROOT, connection, findings
from stream_harness.model.trace import Data, Request
from stream_harness.rules.judge import Judge
from stream_harness.traces.files import read_trace

GOLDEN = sorted((ROOT / "fixtures/golden").glob("*/*.jsonl"))
MCP = {"mcp-protocol-version": "2025-11-25", "accept": "application/json, text/event-stream"}


def golden(profile):
    records = list(read_trace(ROOT / "fixtures/golden" / profile / "answer.jsonl"))
    [request] = [one for one in records if isinstance(one, Request)]
    return request, [one.text for one in records if isinstance(one, Data)]


def changed(profile, change, how="eof"):
    request, events = golden(profile)
    body, sent = json.loads(request.body), "".join(change(events))
    return findings(connection(1, "POST", request.url, body, request.headers, sent, how))


def misspelt(events):
    return [*events[:5], events[5].replace('"delta":"', '"delta":"x'), *events[6:]]


@pytest.mark.parametrize("path", GOLDEN, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_golden_trace_is_recognised_and_sound(path):
    evidence = Judge().read(read_trace(path))
    assert evidence.header.synthetic == (evidence.header.source != "record")
    assert [source.surface.profile for source in evidence.sources] == [path.parent.name]
    assert not findings(read_trace(path))


@pytest.mark.parametrize("name", ["openai-responses", "openai-chat", "anthropic", "mcp-2026-07-28"])
def test_a_clean_end_with_no_terminal_event_is_an_error_and_a_cut_is_not(name):
    assert changed(name, lambda events: events[:6]) == {"error grammar/no-terminal"}
    assert not changed(name, lambda events: events[:6], how="rst")


@pytest.mark.parametrize(
    ("profile", "change", "expected"),
    [
        ("openai-responses", lambda e: [e[0], *e[2:3], e[1], *e[3:]], "error seq-order/not-rising"),
        ("openai-responses", lambda e: e[:2] + e[3:], "error lost/gap"),
        ("openai-responses", misspelt, "error message-content/deltas-differ"),
        ("openai-chat", lambda e: e[:-1], "warning grammar/terminal-left-out"),
        ("openai-chat", lambda e: [*e, e[1]], "error grammar/after-terminal"),
        ("openai-chat", lambda e: ['data: {"id"\n\n', *e], "error envelope/unreadable"),
        ("anthropic", lambda e: e[:1] + e[2:], "error grammar/not-open"),
        ("anthropic", lambda e: e[:2] + e[1:], "error grammar/opened-twice"),
        ("anthropic", lambda e: e[:-3] + e[-2:], "warning grammar/never-closed"),
    ],
)
def test_a_flaw_is_named(profile, change, expected):
    assert changed(profile, change) == {expected}


def test_a_server_that_can_be_polled_may_close_early():
    assert not changed("mcp", lambda events: events[:6])


@pytest.mark.parametrize(
    ("resent", "expected"), [(1, set()), (0, {"error resume-exclusive/covered-resent"})]
)
def test_a_resume_finds_its_response_by_name_and_zero_is_a_cursor(resent, expected):
    _, events = golden("openai-responses")
    body = {"stream": True, "background": True}
    url = "/v1/responses/resp_synthetic?stream=true&starting_after=0"
    records = connection(1, "POST", "/v1/responses", body, sent=events[0], how="fin")
    records += connection(2, "GET", url, None, sent="".join(events[resent:]))
    assert len(Judge().read(records).sources) == 1
    assert findings(records) == expected


def test_a_resume_finds_its_call_by_the_cursor_alone():
    request, events = golden("mcp")
    body, whole = json.loads(request.body), "".join(events)
    records = connection(1, "POST", "/mcp", body, MCP, "".join(events[:4]), "fin")
    records += connection(2, "POST", "/mcp", body | {"id": 2}, MCP, whole.replace(": s-", ": t-"))
    records += connection(3, "GET", "/mcp", None, MCP | {"last-event-id": "s-3"}, whole)
    sources = Judge().read(records).sources
    assert [[one.request.conn for one in source.streams] for source in sources] == [[1, 3], [2]]
    assert findings(records) == {"error resume-exclusive/covered-resent"}


def test_a_relay_with_ids_of_its_own_is_plain_sse():
    _, events = golden("openai-chat")
    sent = "".join(f"id: {number}\n{event}" for number, event in enumerate(events))
    [source] = Judge().read(connection(1, "GET", "/chat", None, sent=sent)).sources
    assert source.surface.profile == "sse"
