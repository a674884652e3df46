"""`init` on backends of several styles."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from protocols.describing import connection, findings
from stream_harness.captures.read import read_incident
from stream_harness.cli.init import command
from stream_harness.engine.drafting.profile import draft_profile
from stream_harness.model.errors import InputError, TargetError
from stream_harness.model.trace import Response
from stream_harness.protocols.registry import Profiles
from stream_harness.protocols.yaml.load import load_profile
from stream_harness.traces.redaction import Redactor

WORDS = ["Héllo", ", ", "wide ", "wörld", "\u2028", "!"]
SECRET = "hunter2-7f3a9c1d5e"


def sse(value, name="", id=None):
    head = (f"event: {name}\n" if name else "") + ("" if id is None else f"id: {id}\n")
    return f"{head}data: {value if isinstance(value, str) else json.dumps(value)}\n\n"


NAMED = [
    sse({"chat": "c81", "n": 1}, "start"),
    *(sse({"n": n, "text": word}, "token") for n, word in enumerate(WORDS, 2)),
    sse({"n": 8, "text": "".join(WORDS)}, "done"),
]
TYPED = [
    sse({"type": "begin"}),
    *(sse({"type": "piece", "delta": w}) for w in WORDS),
    sse("[DONE]"),
]
WITH_IDS = [sse({"token": word}, id=f"17-{n}") for n, word in enumerate(WORDS)]
WITH_IDS.append(sse({"status": "completed"}, id="17-9"))
LINES = [json.dumps({"part": word, "done": word == "!"}) + "\n" for word in WORDS]
OWN_KINDS = [
    sse({"t": "turn.opened"}),
    *(sse({"t": "say", "chars": word}) for word in WORDS),
    sse({"t": "turn.closed"}),
]
SUMMED = [sse({"text": "".join(WORDS[:4])}, "so_far"), *NAMED[5:]]


def cut(url, body, events, headers=None):
    records = connection(1, "POST", url, body, sent="".join(events[:3]), how="fin")
    records[1] = Response(1, 1, 200, {"content-type": "text/event-stream"} | (headers or {}))
    return records


def resumed(url, events, headers=None, body=None):
    return connection(2, "POST" if body else "GET", url, body, headers, "".join(events))


CAPTURES = {
    "cursor-in-query": (
        cut("/chats", {"q": "hi"}, NAMED) + resumed("/chats/c81/events?after=3", NAMED[3:]),
        "GET /chats/{stream}/events data.chat",
    ),
    "from-the-start": (
        cut("/api/talk", {"id": "k9"}, TYPED) + resumed("/api/talk/k9/stream", TYPED),
        "GET /api/talk/{stream}/stream body.id",
    ),
    "name-in-header": (
        cut("/runs", {"q": "hi"}, WITH_IDS, {"x-run-id": "r55"})
        + resumed("/runs/r55", WITH_IDS[3:], {"last-event-id": "17-2"}),
        "GET /runs/{stream} header.x-run-id",
    ),
    "name-in-path": (
        cut("/c/a1b2/ask", {"q": "hi"}, WITH_IDS)
        + resumed("/c/a1b2/feed", WITH_IDS[3:], {"last-event-id": "17-2"}),
        "GET /c/{stream}/feed ",
    ),
    "snapshot": (
        cut("/rpc", {"op": "ask"}, NAMED)
        + resumed("/rpc", SUMMED, body={"op": "join", "c": "c81"}),
        "POST /rpc data.chat",
    ),
}


def drafted(tmp_path, records):
    path = tmp_path / "mine.yaml"
    path.write_text(draft_profile(records, "mine", Redactor()).as_yaml(), encoding="utf-8")
    return load_profile(path)


@pytest.mark.parametrize("style", CAPTURES)
def test_a_draft_knows_the_resume_and_the_text_of_its_capture(tmp_path, style):
    records, expected = CAPTURES[style]
    profile = drafted(tmp_path, records)
    [surface] = profile.surfaces
    resume = surface.resume
    assert f"{resume.method} {resume.path} {resume.stream}" == expected
    assert surface.opens(records[0])
    assert surface.claims(records[4])
    assert surface.replays_from_start == (style in ("from-the-start", "snapshot"))
    assert surface.has_snapshots == (style == "snapshot")
    if style != "snapshot":
        blocks = surface.format.parser().feed(surface.description.serve.example.encode() + b"\n")
        events = [surface.decode(block) for block in blocks if block.data]
        assert surface.grammar.answer(events) == ["".join(WORDS)]
        assert [surface.is_terminal(event) for event in events].index(True) == len(events) - 1


def test_a_body_that_the_capture_lacks_is_taken_to_name_the_stream():
    request, *rest = CAPTURES["from-the-start"][0]
    draft = draft_profile([replace(request, body=None), *rest], "mine", Redactor())
    assert draft.value_of("resume.path") == "/api/talk/{stream}/stream"
    assert draft.value_of("request.body") == {"id": "{unique}"}
    assert any(line.startswith("request.body") for line in draft.unknown)


@pytest.mark.parametrize(
    ("events", "headers", "field"),
    [
        (NAMED, {}, "data.chat"),
        (TYPED, {"x-request-id": "q7", "x-stream-id": "s7"}, "header.x-stream-id"),
        (TYPED, {"x-request-id": "q7", "x-runtime": "0.2"}, "body.id"),
    ],
)
def test_a_name_that_the_server_gives_is_suggested_first(events, headers, field):
    draft = draft_profile(cut("/ask", {"id": "k9"}, events, headers), "mine", Redactor())
    [resume] = [entry.value for entry in draft.entries if entry.key == "resume"]
    assert resume["stream"] == field


def test_a_failure_event_that_was_not_seen_is_listed_as_a_guess():
    records = connection(1, "POST", "/ask", {"q": "hi"}, sent="".join(NAMED))
    draft = draft_profile(records, "mine", Redactor())
    assert any(line.startswith('events.failure: "error"') for line in draft.guessed)
    assert not [line for line in draft.unknown if draft.value_of(line.partition(":")[0])]


@pytest.mark.parametrize(
    ("events", "field"),
    [(OWN_KINDS, "data.t"), ([sse({"t": word}) for word in ("It", "is", "now", "done")], None)],
)
def test_a_field_of_any_name_can_tell_the_events_apart_unless_it_is_the_text(events, field):
    records = connection(1, "POST", "/ask", {"q": "hi"}, sent="".join(events))
    assert draft_profile(records, "mine", Redactor()).value_of("events.kind") == field


def test_a_resume_that_got_204_shows_that_only_live_runs_resume(tmp_path):
    records = CAPTURES["from-the-start"][0]
    assert drafted(tmp_path, records).surfaces[0].resumes_after_end
    late = connection(3, "GET", "/api/talk/k9/stream", None, status=204)
    assert not drafted(tmp_path, records + late).surfaces[0].resumes_after_end


@pytest.mark.parametrize("events", [NAMED, TYPED, WITH_IDS, LINES, OWN_KINDS])
def test_a_draft_passes_its_capture_and_fails_half_of_it(tmp_path, events):
    def capture(count):
        records = connection(1, "POST", "/ask", {"q": "hi"}, sent="".join(events[:count]))
        if events is LINES:
            records[1] = Response(1, 1, 200, {"content-type": "application/x-ndjson"})
        return records

    profiles = Profiles([drafted(tmp_path, capture(None))])
    assert not findings(capture(None), profiles)
    assert findings(capture(3), profiles) == {"error grammar/no-terminal"}


def test_json_lines_with_no_headers_are_drafted_as_json_lines(tmp_path):
    (tmp_path / "answer").write_text("".join(LINES))
    profile = drafted(tmp_path, read_incident([tmp_path / "answer"]).records)
    assert profile.surfaces[0].transport == "ndjson"


@pytest.fixture
def backend():
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)

        def do_POST(self):
            asked.append(self.rfile.read(int(self.headers["content-length"])))
            self.send_response(200)
            self.send_header("content-type", "text/event-stream")
            self.end_headers()
            self.wfile.write("".join([sse({"seen": self.headers["x-pass"]}), *NAMED]).encode())

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", asked
        server.shutdown()


def test_a_target_is_asked_once_and_no_secret_or_file_is_lost(tmp_path, backend):
    url, asked = backend
    path = tmp_path / "chat.yaml"
    body = json.dumps({"q": "hi", "api_key": SECRET + "b"})
    arguments = ["--target-url", f"{url}/chat?token={SECRET}c", "--input", body, "-o", str(path)]
    arguments += ["--header", f"X-Pass: {SECRET}"]
    result = CliRunner().invoke(command, arguments, catch_exceptions=False)
    text = path.read_text(encoding="utf-8")
    assert "hunter2" not in text + result.output
    assert "Guessed:" in result.output
    assert "Could not tell:" in result.output
    request = load_profile(path).surfaces[0].opening("", None)
    assert (request.url, json.loads(request.body)) == ("/chat", {"q": "hi"})
    assert isinstance(CliRunner().invoke(command, arguments).exception, InputError)
    assert (len(asked), path.read_text(encoding="utf-8")) == (1, text)


def test_a_get_that_is_hung_up_on_is_not_sent_again(backend):
    url, asked = backend
    assert isinstance(CliRunner().invoke(command, ["--target-url", url]).exception, TargetError)
    assert asked == ["/"]
