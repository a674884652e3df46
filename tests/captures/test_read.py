import gzip
import io
import json
import sys
from base64 import b64encode

import pytest

import stream_harness
from captures.capture_kit import read
from stream_harness.captures import last_event, source
from stream_harness.captures.read import read_incident
from stream_harness.model.errors import InputError
from stream_harness.model.trace import Data, Request
from stream_harness.traces.files import write_trace

FIRST = b'event: a\ndata: {"n":1}\nid: 21\n\n'
BODY = FIRST + b'event: a\ndata: {"n":2}\nid: 22\n\n'
CASSETTE = """\
interactions:
- request: &request
    body: '{"stream": true}'
    headers: {Content-Type: [application/json]}
    method: POST
    uri: https://example.test/v1
  response:
    body: {string: "data: 1\\n\\n"}
    headers: &headers {Content-Type: [text/event-stream]}
    status: {code: 200, message: OK}
- request: *request
  response:
    body: {string: !!binary "%s"}
    headers: *headers
    status: {code: 200, message: OK}
version: 1
""" % b64encode(gzip.compress(BODY)).decode()  # noqa: UP031
LAUGHS = "interactions:\n- &a0 [xxxxxxxx]\n" + "".join(
    f"- &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12)
)


@pytest.mark.parametrize(
    "content",
    [BODY, gzip.compress(BODY), b"\xef\xbb\xbf" + BODY, b"My capture\n$ cat it\n" + BODY],
    ids=["plain", "gzip", "bom", "preamble"],
)
@pytest.mark.parametrize("piped", [False, True])
def test_a_raw_body(saved, monkeypatch, content, piped):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    [exchange] = read("-" if piped else saved(content))
    assert (exchange.request.method, exchange.request.url) == ("", "")
    assert (exchange.body, exchange.missing) == (BODY, {"request"})
    assert exchange.ending == ("unknown", "open")


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_only_an_evidently_whole_event_gets_its_blank_line(saved, line_end):
    body = BODY.replace(b"\n", line_end) * 3000
    last = len(BODY.removeprefix(FIRST).replace(b"\n", line_end))
    for lacking in range(1, last):
        content = body[:-lacking]
        kept = read(saved(content))[0].body
        if lacking <= 2 * len(line_end):
            assert kept in (body, body[:-1] if line_end == b"\r\n" else body)
        else:
            assert kept == content


@pytest.mark.parametrize(
    ("content", "whole"), [(b"data: [DONE]", True), (b"data: hi\n", True), (b"data: h", False)]
)
def test_the_decision_is_noted(saved, content, whole):
    incident = read_incident([saved(content)])
    body = b"".join(record.data for record in incident.records if isinstance(record, Data))
    assert body.endswith(b"\n\n") == whole
    assert ("otherwise whole" if whole else "stops inside an event") in incident.notes[0]


def test_json_lines(saved):
    lines = b'{"type":"event","seq":1}\r\n\n{"type":"event","seq":2}\n{"type":"ev'
    [exchange] = read(saved(lines))
    assert exchange.body == b'data: {"type":"event","seq":1}\n\ndata: {"type":"event","seq":2}\n\n'
    assert exchange.response.headers["content-type"] == "text/event-stream"


def test_a_saved_state(saved):
    [exchange] = read(saved(state := json.dumps({"values": {"log": {}}, "next": []}, indent=1)))
    assert exchange.body == state.encode()
    assert exchange.response.headers["content-type"] == "application/json"


def test_a_cassette(saved):
    first, second = read(saved(CASSETTE))
    assert (first.body, second.body) == (b"data: 1\n\n", BODY)
    assert second.request.body == '{"stream": true}'
    assert second.request.headers["host"] == "example.test"


def test_files_given_together_follow_one_another(saved, tmp_path):
    trace = tmp_path / "trace"
    write_trace(trace, [Request(1, 0.5, "GET", "/"), Data(1, 2.0, "data: 1\n\n")])
    paths = [trace, saved(BODY), saved(trace.read_bytes() * 2)]
    exchanges = read(*paths)
    assert [(one.request.conn, one.request.t) for one in exchanges] == [
        (1, 0.5),
        (2, 2.0),
        (3, 2.5),
        (4, 4.5),
    ]
    header = next(read_incident(paths).records)
    assert (header.source, header.timed) == ("trace+sse", False)


BAD = {
    "the file is empty": b" \n",
    "line 1: this is binary": bytes(range(256)),
    "line 1: .*not UTF-8": BODY.decode().encode("utf-16-le"),
    "line 1: not a capture": b'{\n "sample": [\n  {"type": "x"}\n ]\n}',
    "the zip archive is cut short": b"PK\x03\x04\x00",
    r"byte \d+: the gzip file is cut short": gzip.compress(BODY)[:-12],
    "line 2: trace format 2 is newer": b'Title\n{"type":"trace","format":2}\n',
    "line 2: this line is not JSON": b'{"seq":1}\n{"seq"\n{"seq":3}\n',
    "line 2: .*nested": b'{"seq":1}\n' + b"[" * 100_000,
    "line 2: the tag .* is not plain data": "interactions:\n- !!python/object/apply:print [1]",
    r"line \d+: aliases": LAUGHS,
    "line 1: nesting": "interactions: " + "[" * 300 + "]" * 300,
    "line 8: not valid YAML": CASSETTE[: CASSETTE.index("data: 1")],
    "interaction 1: 'response' is missing": CASSETTE[: CASSETTE.index("  response")],
    "version 2": CASSETTE.replace("version: 1", "version: 2"),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input_names_file_place_and_cause(saved, message):
    with pytest.raises(InputError, match=f"capture1.*{message}"):
        read(saved(BAD[message]))


def test_an_absent_file_is_refused_before_any_record(saved, tmp_path):
    with pytest.raises(InputError, match="absent: No such file"):
        read_incident([saved(BODY), tmp_path / "absent"])


def test_limits(saved, monkeypatch):
    monkeypatch.setattr(source, "MAX_DECOMPRESSED_BYTES", 1 << 20)
    monkeypatch.setattr(last_event, "MAX_EVENT_BYTES", 1 << 20)
    with pytest.raises(InputError, match="decompressed data is over the limit"):
        read(saved(gzip.compress(BODY * 50_000)))
    with pytest.raises(InputError, match="an event is over the limit"):
        read(saved(b"data: " + b"x" * (2 << 20)))


def test_flows_without_the_extra(saved, monkeypatch):
    monkeypatch.setitem(sys.modules, "mitmproxy", None)
    with pytest.raises(InputError, match=r"stream-harness\[mitm\]"):
        read(saved(b"2306:9:websocket;0:~"))


def test_the_story_says_that_an_event_has_no_id_only_if_it_has_none(tmp_path):
    events = ["event: start\nid: 1\ndata: a", "id: 2\ndata: b", "data: c", "id: 3\ndata: d"]
    (tmp_path / "feed").write_text("".join(f"{event}\n\n" for event in events))
    story = stream_harness.check(tmp_path / "feed").result.details["story"]
    assert [line.split(" no id")[0].strip() for line in story if "no id" in line] == ["event 3 has"]
