"""Ordinary traffic around a stream is no break in it."""

import pytest

from rules.client_kit import as_stream, capture, chunk
from stream_harness.engine.live.verdict import _note_what_is_unseen
from stream_harness.model.trace import Response
from stream_harness.results.tally import Tally
from stream_harness.rules.judge import Judge
from stream_harness.traces.redaction import Redactor

SESSION = {"mcp-session-id": "s1"}
PROGRESS = {"jsonrpc": "2.0", "method": "notifications/progress", "params": {"progress": 1}}


def verdict(trace):
    """The findings and the doubts of a proxy whose application has finished."""
    judge = Judge()
    evidence = judge.read(trace.records)
    judgement = judge.judge(evidence)
    _note_what_is_unseen(evidence, judgement, Tally(Redactor()), finished=True)
    return [violation.symptom for violation in judgement.violations], len(judgement.unsure)


def tool_call(*messages):
    call = {"jsonrpc": "2.0", "id": 7, "method": "tools/call"}
    trace = capture(method="POST", url="/mcp")
    return trace.opens(as_stream(*messages), body=call, headers=SESSION).ends()


@pytest.mark.parametrize(
    ("named", "session", "wanted"),
    [(7, "s1", ([], 0)), (8, "s1", (["no-terminal"], 1)), (7, "s2", (["no-terminal"], 1))],
)
def test_a_cancelled_call_is_owed_no_response(named, session, wanted):
    cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": named}}
    trace = tool_call(PROGRESS).request(body=cancel, headers={"mcp-session-id": session})
    assert verdict(trace.add(Response(trace.conn, trace.now, 202)).ends()) == wanted


def test_a_sessions_own_stream_is_owed_no_response():
    trace = tool_call(PROGRESS, {"jsonrpc": "2.0", "id": 7, "result": {"content": []}})
    assert verdict(trace.opens(method="GET", headers=SESSION).ends()) == ([], 0)


def test_a_refusal_is_mended_by_the_same_request_again():
    trace = capture(method="POST", url="/chat/completions", body={"stream": True, "messages": []})
    trace.refused(429, headers={"retry-after": "2", "retry-after-ms": "1200"}).wait(1.3)
    assert verdict(trace) != ([], 0)
    trace.opens(as_stream(chunk("a", "stop")) + "data: [DONE]\n\n").ends()
    assert verdict(trace) == ([], 0)
