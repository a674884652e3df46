"""A session's other streams are no part of the answer to a client's call."""

import json

from rules.client_kit import ClientTrace
from stream_harness.model.trace import Call, Response

SESSION = {"mcp-session-id": "s", "mcp-protocol-version": "2025-11-25"}


def message(cursor, **fields):
    return f"id: {cursor}\ndata: {json.dumps({'jsonrpc': '2.0', **fields})}\n\n"


def session_that_shows(text):
    call = Call("mini", "stream.text", "mcp", "", ["reconnect"], {"view": "text"})
    trace = ClientTrace(call, "GET", "/")

    def post(method, answer):
        body = {"jsonrpc": "2.0", "id": 1, "method": method}
        trace.opens(answer, method="POST", body=body, headers=SESSION).ends()

    post("tools/list", message("list-1", id=1, result={"tools": []}))
    trace.opens(message("log-1", method="notifications/message"), headers=SESSION).cut()
    post("tools/call", message("call-1", id=1, result={"content": [{"text": "Hello"}]}))
    trace.opens(message("log-2", method="notifications/message"), "log-1", headers=SESSION)
    return trace.ends("client").items(text, view="text").finishes()


def test_streamed_set_up_and_a_resumed_log_are_not_held_against_the_call():
    assert session_that_shows("Hello").findings() == []


def test_the_calls_own_answer_is_still_judged():
    assert session_that_shows("Hell").findings() == ["delivery/view-differs"]


def session_that_hangs(asks_to_listen_again):
    call = Call("mini", "stream.text", "mcp", "", ["reconnect"], {"view": "text"})
    trace = ClientTrace(call, "GET", "/")

    def listen():
        trace.request(headers=SESSION).add(Response(trace.conn, trace.now, 405, {})).ends()

    listen()
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call"}
    progress = message("call-1", method="notifications/progress")
    trace.opens(progress, method="POST", body=body, headers=SESSION).cut()
    trace.opens(cursor="call-1", headers=SESSION).cut()
    if asks_to_listen_again:
        listen()
    return trace.hangs(60)


def test_a_resume_with_no_cursor_is_not_taken_for_a_listener():
    assert session_that_hangs(True).findings() == ["cursor-tracks/cursor-dropped"]
    assert session_that_hangs(False).findings() == ["no-silent-end/hang-after-drop"]
