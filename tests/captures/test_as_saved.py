"""Captures as terminals, logs, archivers and other languages' tools save them."""

import io
import json
import sys
import textwrap
import zipfile
from base64 import b64encode

import brotli
import pytest

from captures.capture_kit import read
from stream_harness.model.errors import InputError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

TEXT = "".join(
    f'event: token\nid: {number}\ndata: {{"text": "{"día de sol " * 9}"}}\n\n' for number in "123"
)
BODY = TEXT.encode()
CRLF_BODY = BODY.replace(b"\n", b"\r\n")
METER = b"\r100  4096    0  4096    0     0   2048      0 --:--:--  0:00:02 --:--:--  2050"


@pytest.mark.parametrize(
    "content",
    [
        CRLF_BODY.replace(b"\n", b"\r\n"),
        METER + CRLF_BODY[:41] + METER + CRLF_BODY[41:] + METER + b"\n",
        CRLF_BODY.decode().encode("utf-16"),
        b"\xfe\xff" + CRLF_BODY.decode().encode("utf-16-be"),
    ],
    ids=["terminal", "meter", "utf-16", "utf-16-be"],
)
def test_damage_that_can_be_undone_is(saved, content):
    assert read(saved(content))[0].body == CRLF_BODY


def each_line(change):
    return "".join(f"{change(line)}\n" for line in TEXT.splitlines())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (each_line(lambda line: line + "\n"), "line 1: the text is double-spaced"),
        (each_line(lambda line: line.ljust(130)), "line 4: .* hold spaces"),
        (each_line(lambda line: line and line + " "), "every line ends in spaces"),
        (each_line(lambda line: f"{line[:90]}\n{line[90:]}".strip()), "line 3: .* wrapped"),
        (each_line(lambda line: textwrap.fill(line, 80)), "line 3: .* wrapped"),
        (each_line(lambda line: f"[09:15:02] {line}"), r"'\[09:15:02\] ' before them"),
        (each_line(lambda line: f"api-1  | {line}"), "before them"),
        (each_line(lambda line: f"    {line}"), "before them"),
        (TEXT.replace(" ", "\xa0"), "line 1: a no-break space"),
    ],
    ids=["double", "padded", "trailing", "cut", "wrapped", "timed", "compose", "indent", "copied"],
)
def test_other_damage_is_refused_with_its_cause(saved, text, cause):
    with pytest.raises(InputError, match=cause):
        read(saved(text))


@pytest.mark.parametrize(
    "text",
    [
        TEXT.replace("día de", "día\nde", 2),
        TEXT.replace("event: token\n", "event: token\n\n"),
        "data: a\n\n\n\ndata: b\n\n\n\n",
        "retry: 5\n\n: hello\n\ndata: a\n\n\n\ndata: b\n\n",
        "data:a\n\ndata:\xa0token\n\n",
    ],
    ids=["line-break-in-data", "blank-after-name", "extra-blanks", "greeting", "no-break-space"],
)
def test_what_a_server_may_really_have_sent_is_left_to_the_rules(saved, text):
    assert read(saved(text))[0].body == text.encode()


def har(content, encoding="identity"):
    response = {
        "status": 200,
        "headers": [{"name": "Content-Encoding", "value": encoding}],
        "content": {"mimeType": "text/event-stream"} | content,
    }
    entry = {"request": {"method": "GET", "url": "http://localhost/feed"}, "response": response}
    return json.dumps({"log": {"entries": [entry]}})


@pytest.mark.parametrize(
    ("encoding", "compress"), [("br", brotli.compress), ("zstd", zstd.compress)]
)
def test_a_body_is_read_whether_or_not_the_tool_decompressed_it(saved, encoding, compress):
    for body in (compress(BODY), BODY):
        content = {"text": b64encode(body).decode(), "encoding": "base64"}
        assert read(saved(har(content, encoding)))[0].body == BODY


def zipped(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


def test_a_zipped_har_is_read_with_the_bodies_beside_it(saved):
    members = {"run/a.har": har({"_file": "1.dat"}), "run/1.dat": BODY, "__MACOSX/._a.har": "\0"}
    assert read(saved(zipped(members)))[0].body == BODY
    assert read(saved(zipped({"stream.txt": BODY})))[0].body == BODY
    assert "body" in read(saved(zipped({"a.har": har({"_file": "1.dat"})})))[0].missing
    with pytest.raises(InputError, match=r"holds a\.har, b\.har"):
        read(saved(zipped({"a.har": "", "b.har": ""})))


RUBY_CASSETTE = """\
---
http_interactions:
- request:
    method: post
    uri: http://localhost/chat
    body:
      encoding: UTF-8
      string: '{"stream":true}'
  response:
    status:
      code: 200
      message: OK
    headers:
      !binary "Q29udGVudC1UeXBl":
      - text/event-stream
    body:
      encoding: ASCII-8BIT
      %s |-
        %s
  recorded_at: Tue, 05 Mar 2024 10:00:00 GMT
recorded_with: VCR 6.2.0
"""


@pytest.mark.parametrize("key", ["string: !binary", "base64_string:"])
def test_a_cassette_of_rubys_vcr_is_read(saved, key):
    [exchange] = read(saved(RUBY_CASSETTE % (key, b64encode(BODY).decode())))
    assert (exchange.request.method, exchange.request.body) == ("POST", '{"stream":true}')
    assert exchange.response.headers == {"content-type": "text/event-stream"}
    assert exchange.body == BODY


@pytest.mark.parametrize(
    "head",
    [
        "HTTP/1.1 200 OK\ncontent-type: text/event-stream\n\n",
        "> GET / HTTP/1.1\r\n>\r\n< HTTP/1.1 200 OK\r\n< content-type: text/event-stream\r\n<\r\n",
    ],
    ids=["included", "verbose"],
)
def test_a_curl_log_whose_lines_end_in_cr_is_refused_but_such_a_stream_is_read(saved, head):
    with pytest.raises(InputError, match="end in CR alone"):
        read(saved((head + TEXT).replace("\n", "\r").encode()))
    body = BODY.replace(b"\n", b"\r")
    assert read(saved(body))[0].body == body
    assert read(saved(head.encode() + body))[0].body == body


@pytest.mark.parametrize(("title", "line"), [("", 1), ("The answer:\n", 2)])
def test_a_first_json_line_that_ends_in_a_comma_is_not_taken_for_a_title(saved, title, line):
    with pytest.raises(InputError, match=f"line {line}: .* comma"):
        read(saved(title.encode() + b'{"type":"a"},\n{"type":"b"}\n{"type":"c"}\n'))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{"type":"a"}\n{"type":"b",}\n', "line 2: this line is not JSON"),
        (b'{"type":"a"}\r{"type":"b"}\r', "line 1: the lines end in CR alone"),
    ],
)
def test_a_malformed_last_json_line_is_not_taken_for_one_that_was_cut(saved, content, cause):
    with pytest.raises(InputError, match=cause):
        read(saved(content))
