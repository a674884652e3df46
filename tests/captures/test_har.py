import gzip
import json
from base64 import b64encode

import pytest

from captures.capture_kit import read
from stream_harness.captures import exchange as exchange_module
from stream_harness.model.errors import InputError
from stream_harness.model.trace import Data, Message

BODY = 'data: {"text":"안녕 😀"}\nid: 1\n\n'
START = 1_767_225_600


def entry(content=None, response=(), second=0, **more):
    return {
        "startedDateTime": f"2026-01-01T00:00:{second:02}Z",
        "time": 2000,
        "request": {
            "method": "POST",
            "url": "https://user:pw@example.test/stream?a=1",
            "headers": [{"name": ":path", "value": "/"}, {"name": "X-Case", "value": "v"}],
            "postData": {"mimeType": "application/json", "text": '{"since":1}'},
        },
        "response": {
            "status": 200,
            "headers": [],
            "content": {"mimeType": "text/event-stream", **(content or {})},
            **dict(response),
        },
        **more,
    }


@pytest.fixture
def har(saved):
    return lambda *entries, tool="WebInspector": saved(
        json.dumps({"log": {"creator": {"name": tool}, "entries": entries}}, indent=1)
    )


def encoded(data):
    return b64encode(data).decode()


def test_a_request_and_its_response(har):
    [exchange] = read(har(entry({"text": BODY})))
    assert exchange.request.url == "/stream?a=1"
    assert exchange.request.headers == {"x-case": "v", "host": "example.test"}
    assert exchange.request.body == '{"since":1}'
    assert (exchange.body, exchange.ending) == (BODY.encode(), ("server", "eof"))
    assert not exchange.missing


def test_entries_are_interleaved_by_time_and_images_are_dropped(har):
    image = entry({"mimeType": "image/png", "text": "AAAA", "encoding": "base64"}, second=1)
    stream, picture = read(har(image, entry({"text": BODY})))
    assert (stream.body, picture.body, picture.request.t) == (BODY.encode(), b"", 1)


PACKED = gzip.compress(BODY.encode())


@pytest.mark.parametrize(
    ("tool", "content"),
    [
        ("WebInspector", {"text": encoded(BODY.encode()), "encoding": "base64"}),
        ("mitmproxy", {"text": BODY.encode().decode("latin-1")}),
        (
            "Polly.JS",
            {"text": json.dumps([encoded(PACKED[:1]), encoded(PACKED[1:])]), "encoding": "base64"},
        ),
    ],
)
def test_encoded_bodies(har, tool, content):
    [exchange] = read(har(entry(content), tool=tool))
    assert (exchange.body, exchange.missing) == (BODY.encode(), set())


def test_a_long_body_and_bytes_that_are_no_text(har):
    body = BODY.encode() * 9000 + b"data: \xed\x95"
    content = {"text": body.decode(errors="surrogateescape")}
    assert read(har(entry(content)))[0].body == body


@pytest.mark.parametrize(
    ("tool", "saved_entry", "missing", "ending"),
    [
        ("Playwright", entry(response={"_failureText": "net::ERR_ABORTED"}), "body", "fin"),
        ("WebInspector", entry(response={"_error": "net::ERR_CONNECTION_RESET"}), "body", "rst"),
        ("WebKit Web Inspector", entry(), "body", "open"),
        ("mitmproxy", entry({"text": ""}), "body", "open"),
        ("Firefox", entry(response={"status": 0}), "body", "open"),
        ("Firefox", entry({"text": "data: 1\n\n".ljust(1 << 20, ":")}), "tail", "open"),
        ("Charles", entry({"text": BODY[:9], "size": 99}), "tail", "open"),
        ("Playwright", entry({"text": "data: cafÃ© â‚¬\n\n"}), "text", "eof"),
        ("Playwright", entry({"text": BODY}, time=60_000), "timing", "eof"),
    ],
)
def test_lost_evidence_is_named(har, tool, saved_entry, missing, ending):
    [exchange] = read(har(saved_entry, tool=tool))
    assert (exchange.missing, exchange.ending[1]) == ({missing}, ending)


def test_an_absent_request_body(har):
    request = {"method": "POST", "url": "http://h/", "bodySize": 11}
    [exchange] = read(har(entry({"text": BODY}, request=request)))
    assert (exchange.request.body, exchange.missing) == (None, {"request"})


EVENTS = [
    {"time": START + 0.5, "eventName": "a", "eventId": "1", "data": "x\ny"},
    {"time": START + 1.0, "eventName": "message", "eventId": "1", "data": "z"},
    {"time": START + 1.5, "eventName": "message", "eventId": "", "data": ""},
]
SANITIZED = [{key: value for key, value in event.items() if key != "data"} for event in EVENTS]
REBUILT = "event: a\ndata: x\ndata: y\nid: 1\n\ndata: z\n\ndata: \nid: \n\n"


@pytest.mark.parametrize(
    ("content", "events", "missing"),
    [({}, EVENTS, {"framing"}), ({"text": REBUILT}, SANITIZED, set())],
)
def test_chromes_parsed_events(har, content, events, missing):
    [exchange] = read(har(entry(content, _eventSourceMessages=events, timings={"receive": 2000})))
    assert (exchange.body, exchange.missing) == (REBUILT.encode(), missing)
    assert [data.t for data in exchange.of(Data)] == [0.5, 1.0, 1.5]


def test_a_sanitized_export(har):
    assert read(har(entry(_eventSourceMessages=SANITIZED)))[0].missing == {"framing", "data"}


@pytest.mark.parametrize("unit", [1, 1000])
@pytest.mark.parametrize("attached", [False, True])
def test_websocket_messages(har, saved, unit, attached):
    messages = [
        {"type": "send", "time": (START + 3) * unit, "opcode": 1, "data": "hi"},
        {"type": "receive", "time": (START + 4) * unit, "opcode": 2, "data": encoded(b"\xff")},
    ]
    socket = entry(response={"status": 101}, _webSocketMessages=messages)
    if attached:
        socket = entry({"_file": saved("\n".join(map(json.dumps, messages))).name}, {"status": 101})
    [exchange] = read(har(socket))
    assert exchange.messages == [("client", "hi"), ("both", b"\xff")]
    assert [message.t for message in exchange.of(Message)] == [3, 4]


def test_side_files_are_confined_to_the_folder(har, tmp_path):
    folder = tmp_path / "inner"
    folder.mkdir()
    (folder / "body").write_text(BODY)
    (tmp_path / "outside").write_text(BODY)
    (folder / "link").symlink_to(tmp_path / "outside")
    names = ["body", "../outside", str(tmp_path / "outside"), "link", "absent", "a\0b"]
    path = har(*(entry({"_file": name}) for name in names)).rename(folder / "har")
    inside, *refused = read(path)
    assert inside.body == BODY.encode()
    assert [(exchange.body, exchange.missing) for exchange in refused] == [(b"", {"body"})] * 5


def test_a_compressed_body_past_the_limit(har, monkeypatch):
    monkeypatch.setattr(exchange_module, "MAX_DECOMPRESSED_BYTES", 1 << 20)
    content = {"text": encoded(gzip.compress(bytes(2 << 20))), "encoding": "base64"}
    with pytest.raises(InputError, match=r"capture1: .*over the limit"):
        read(har(entry(content)))


def test_damage_is_located(har, saved):
    whole = har(entry({"text": BODY}), entry({"text": BODY})).read_bytes()
    with pytest.raises(InputError, match=r"line \d+: the HAR is cut short"):
        read(saved(whole[:-200]))
    with pytest.raises(InputError, match=r"entry 2: .*request"):
        read(har(entry(), {"response": {}}))
    with pytest.raises(InputError, match="nesting"):
        read(saved(b'{"log":{"x":' + b"[" * 100_000 + b"}"))
