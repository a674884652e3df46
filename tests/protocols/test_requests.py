"""How a profile's requests start, name and resume a stream."""

import json

import pytest

from stream_harness.model.errors import InputError
from stream_harness.model.trace import Response
from stream_harness.protocols.registry import Profiles
from stream_harness.protocols.yaml.load import load_profile
from stream_harness.wire.sse import Block

NAMINGS = {
    "body": """
request: {method: POST, path: /chat, body: {id: "{unique}"}}
resume: {path: "/chat/{stream}/stream", stream: body.id}""",
    "unique-in-body": """
request: {method: POST, path: /chat, body: {id: "chat-{unique}"}}
resume: {path: "/chat/chat-{unique}/stream"}""",
    "path": """
request: {method: POST, path: "/chat/{unique}"}
resume: {path: "/chat/{stream}/stream"}""",
    "same-path": """
request: {method: POST, path: "/chat/{unique}"}
resume: {method: GET}""",
    "request-header": """
request: {method: POST, path: /chat, headers: {X-Chat: "{unique}"}}
resume: {path: /again}""",
    "response-header": """
request: {method: POST, path: /chat}
resume: {path: "/events?chat={stream}", stream: header.X-Chat}""",
    "location": """
request: {method: POST, path: /chat}
resume: {path: "/runs/{stream}/events", stream: header.location}""",
    "resuming-body": """
request: {method: POST, body: {method: send}}
resume: {body: {method: join, params: {id: "{stream}"}}, stream: data.chat}""",
}


def surface_of(tmp_path, text):
    path = tmp_path / "profile.yaml"
    path.write_text(f"name: mine\nevents: {{terminal: done}}{text}")
    return load_profile(path).surfaces[0]


@pytest.mark.parametrize("naming", NAMINGS)
def test_a_resume_reads_the_source_of_its_own_run(tmp_path, naming):
    surface, sources = surface_of(tmp_path, NAMINGS[naming]), set()
    assert surface.resumable
    assert surface.replays_from_start
    assert (surface.cursor_kind, surface.on_disconnect) == (None, "continue")
    for name in ("a 1", "b2"):
        opening = surface.opening("/base", None)
        head = Response(0, 0, 200, {"x-chat": name, "location": f"http://h/base/runs/{name}"})
        first = surface.decode(Block(b"", json.dumps({"chat": name}).encode()))
        asked = surface.named(surface.subscription(opening, head), first)
        assert asked.starts_run
        assert surface.can_resume(asked)
        resume = surface.request(asked)
        assert surface.claims(resume)
        assert "{stream}" not in repr(resume)
        assert "{unique}" not in repr((opening, resume))
        again = surface.subscription(resume)
        assert (again.source, again.starts_run) == (asked.source, False)
        assert surface.request(again) == resume
        sources.add(asked.source)
    assert len(sources) == 2


def test_one_id_fills_a_whole_request_and_its_input(tmp_path):
    text = """
request: {method: POST, path: "/c/{unique}", headers: {Key: "{unique}"}, body: {a: "{unique}"}}"""
    surface = surface_of(tmp_path, text)
    request = surface.opening("", {"b": ["{unique}"]})
    unique = request.headers["key"]
    assert (request.url, json.loads(request.body)) == (f"/c/{unique}", {"a": unique, "b": [unique]})
    assert surface.on_disconnect == "stop"


def test_a_resume_that_would_start_another_run_is_refused(tmp_path):
    with pytest.raises(InputError, match="nothing would tell this request from a new run"):
        surface_of(tmp_path, "\nrequest: {method: POST}\nresume: {}")


@pytest.mark.parametrize(
    ("tool", "header"), [("a b/c", "a b/c"), ("é", "=?base64?w6k=?="), ("a\n", "=?base64?YQo=?=")]
)
def test_a_tool_name_is_encoded_only_where_a_header_could_not_hold_it(tool, header):
    [surface] = Profiles()["mcp-2026-07-28"].surfaces
    assert surface.opening("", {"params": {"name": tool}}).headers["mcp-name"] == header
