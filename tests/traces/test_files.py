import subprocess
import sys
import time
from pathlib import Path

import pytest

from stream_harness.model.errors import HarnessError, InputError
from stream_harness.model.trace import FORMAT, Data, End, Header, Request, Response
from stream_harness.traces.files import TraceWriter, read_trace, write_trace

HEADER = b'{"type":"trace","format":1}\n'
RECORDS = [
    Request(1, 0, "GET", "/"),
    Data.of(1, 0.1, b"data: \xed\x95"),
    Data.of(1, 0.2, b"\x9c\n\n"),
    End(1, 0.3, "server", "eof"),
]
PRELUDE = """
import os, resource, sys, time
from pathlib import Path
from stream_harness.model.errors import HarnessError
from stream_harness.model.trace import Data
from stream_harness.traces.files import TraceWriter
writer = TraceWriter(Path(sys.argv[1]))
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "trace.jsonl"


def test_round_trip_adds_a_header_and_is_private(path):
    write_trace(path, RECORDS)
    assert list(read_trace(path)) == [Header(FORMAT), *RECORDS]
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_failed_write_leaves_the_old_file(path):
    def failing():
        yield from RECORDS
        raise InputError("in", "bad")

    path.write_text("old")
    with pytest.raises(InputError):
        write_trace(path, failing())
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


def test_a_trace_goes_to_the_file_behind_a_link_however_long_its_name(path):
    target = path.with_name("x" * 250)
    path.symlink_to(target)
    write_trace(path, RECORDS)
    assert path.is_symlink()
    assert list(read_trace(target))[1:] == RECORDS


def test_a_trace_goes_to_a_descriptor_that_is_redirected_to_a_file(path):
    with path.open("wb") as file:
        write_trace(Path(f"/dev/fd/{file.fileno()}"), RECORDS)
    assert list(read_trace(path))[1:] == RECORDS


def test_a_key_is_hidden_even_before_the_request_that_shows_it(path):
    key = "planted-0123456789"
    filler = [Data(1, 0, "x" * 3_000_000 + "\n\n")] * 2
    write_trace(path, [Data(1, 0, key), *filler, Request(2, 0, "GET", "/", {"x-api-key": key})])
    assert "planted" not in path.read_text()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"\x00\x01\xff", "line 1: .*binary"),
        (b'{"type":"trace","format":9,"source":[]}\n', "line 1: trace format 9 is newer"),
        (b'{"type":"end"}\n', "line 1: not the header"),
        (HEADER + b'{"type":"data"\n' + HEADER, "line 2"),
        (HEADER + b'{"type":"data","conn":"x"}\n', "line 2: .*conn"),
        (HEADER + b'{"type":"seen","value":' + b"[" * 100_000, "line 2: nesting"),
        (HEADER + b'{"type":"fault","conn":1,"t":0,"index":0,"fault":{}}\n', "line 2: .*its name"),
        (
            HEADER
            + b'{"type":"call","client":"","call":"","profile":"","arguments":{"view":[]}}\n',
            "line 2: Expected `str`, got `array` - at `arguments.view`",
        ),
    ],
    ids=[
        "empty",
        "binary",
        "newer",
        "headless",
        "torn inside",
        "wrong type",
        "deep",
        "fault",
        "call",
    ],
)
def test_bad_files_are_named(path, content, message):
    path.write_bytes(content)
    with pytest.raises(InputError, match=f"trace.jsonl.*{message}"):
        list(read_trace(path))


def test_a_torn_last_line_is_noted(path):
    write_trace(path, RECORDS)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n")[:-9])
    notes = []
    assert list(read_trace(path, notes.append))[1:] == RECORDS[:-1]
    assert "line 5: the last line is incomplete" in notes[0]


def test_the_writer_redacts_and_keeps_order(path):
    path.touch(0o644)
    events = [Data(1, n, f"data: {n} planted-0123456789\n\n") for n in range(20_000)]
    with TraceWriter(path) as writer:
        for record in [Request(1, 0, "GET", "/?api_key=planted-0123456789"), *events]:
            writer.add(record)
    assert [record.t for record in list(read_trace(path))[2:]] == list(range(20_000))
    assert "planted" not in path.read_text()
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_killed_run_leaves_its_records(path):
    script = PRELUDE + "writer.add(Data(1, 0, 'data: half')); time.sleep(30)"
    with subprocess.Popen([sys.executable, "-c", script, path]) as process:
        for _ in range(400):
            if path.exists() and b"half" in path.read_bytes():
                break
            time.sleep(0.05)
        process.kill()
    assert list(read_trace(path)) == [Header(FORMAT), Data(1, 0, "data: half")]


def test_running_out_of_room_leaves_whole_lines_and_an_error(path):
    script = f"""{PRELUDE}
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
for n in range(100):
    writer.add(Data(1, n, "data: x"))
try:
    writer.close()
except HarnessError as error:
    print(error)
"""
    done = subprocess.run([sys.executable, "-Bc", script, path], capture_output=True, text=True)
    assert "cannot write the trace" in done.stdout
    notes = []
    assert 5 < len(list(read_trace(path, notes.append))) < 100
    assert not notes


def test_an_unwritable_path_is_refused_at_once(tmp_path):
    with pytest.raises(HarnessError, match="cannot write"):
        TraceWriter(tmp_path)


def test_an_unrelated_path_is_hidden_even_if_its_answer_comes_after_it_was_written(tmp_path):
    path = tmp_path / "trace.jsonl"
    stream = {"content-type": "text/event-stream"}
    with TraceWriter(path) as writer:
        for conn, url in enumerate(["/reset/slow-ticket", "/feed", "/feed", "/later"], 1):
            writer.add(Request(conn, 0, "GET", url))
        deadline = time.monotonic() + 30
        while b"/later" not in path.read_bytes() and time.monotonic() < deadline:
            time.sleep(0.02)
        writer.add(Response(1, 1, 302, {"location": "/users/ann"}))
        writer.add(Response(2, 1, 200, stream))
        writer.add(Response(3, 1, 204))
        writer.add(Response(4, 1, 503))
        writer.add(Request(5, 1, "GET", "/users/bob"))
        writer.add(Response(5, 1, 200))
    urls = [record.url for record in read_trace(path) if isinstance(record, Request)]
    assert urls == ["/*****/***********", "/feed", "/feed", "/later", "/*****/***"]
    assert b"ann" not in path.read_bytes()
