import gzip
import shutil
import subprocess

import pytest

from captures.capture_kit import HOLD, LAST_CHUNK, RESET, STREAM_HEAD, chunk, read, serving
from stream_harness.captures.read import read_incident

pytestmark = pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")

EVENTS = [
    'event: a.b\r\ndata: {"text":"안녕 * Closing connection 0","n":1.5}\r\nid: 1\r\n\r\n'.encode(),
    b": heartbeat\r\n\r\n",
    b'data: {"text":"%s end."}\r\nid: 2\r\n\r\n' % (b"word " * 40),
]
BODY = b"".join(EVENTS)
WITH_LF = [event.replace(b"\r", b"") for event in EVENTS]
HALF = b'data: {"text":"cu'
STATE = b'{"values": {"n": 1}}'
GZIP_HEAD = STREAM_HEAD.replace(b"\r\n\r\n", b"\r\nContent-Encoding: gzip\r\n\r\n")
SCRIPTS = {
    "/whole": [STREAM_HEAD, *map(chunk, EVENTS), LAST_CHUNK],
    "/lf": [STREAM_HEAD, *map(chunk, WITH_LF), LAST_CHUNK],
    "/cut": [STREAM_HEAD, *map(chunk, EVENTS), b"40\r\n" + HALF],
    "/cut-at-blank": [STREAM_HEAD, chunk(BODY[:-2])],
    "/reset": [STREAM_HEAD, chunk(BODY), b"", RESET],
    "/open": [STREAM_HEAD, chunk(BODY), HOLD],
    "/gzip": [GZIP_HEAD, chunk(gzip.compress(BODY)), LAST_CHUNK],
    "/state": [
        b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nContent-Type: application/json\r\n"
        b"Connection: close\r\nContent-Length: %d\r\n\r\n%s" % (len(STATE), STATE)
    ],
}
DUMPS = ["--trace - -o /dev/null", "--trace - --trace-time", "--trace-ascii - --trace-time"]


@pytest.fixture(scope="module")
def url():
    with serving(SCRIPTS) as url:
        yield url


@pytest.fixture
def curl(url, saved):
    def run(options, *paths):
        command = ["curl", "-qN", "--noproxy", "*", "-m", "10", *options.split()]
        command += ["-d", '{"since":\n3}', *(url + path for path in paths)]
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        return saved(done.stdout)

    return run


@pytest.mark.parametrize(
    "options", ["-s", "-s --raw", "-si", "-i", "-si --raw", "-sv", "-v", "-svi", "-sv --raw"]
)
@pytest.mark.parametrize(("path", "body"), [("/whole", BODY), ("/lf", b"".join(WITH_LF))])
def test_printed_bodies_are_exact(curl, options, path, body):
    [exchange] = read(curl(options, path))
    assert exchange.body == body
    assert exchange.missing == {"request"}
    assert exchange.request.body is None
    assert exchange.request.url == (path if "v" in options else "")


@pytest.mark.parametrize("options", ["-sSi", "-sSi --raw", "-sv", "-v --trace-time", *DUMPS[:2]])
def test_a_cut_inside_a_line_is_kept(curl, options):
    [exchange] = read(curl(options, "/cut"))
    assert (exchange.body, exchange.ending) == (BODY + HALF, ("server", "fin"))


@pytest.mark.parametrize("options", ["-sS", "-sSi", "-sv"])
def test_a_recorded_cut_gets_no_blank_line(curl, options):
    assert not read(curl(options, "/cut-at-blank"))[0].body.endswith(b"\r\n\r\n")


@pytest.mark.parametrize("options", ["-v", DUMPS[2]])
@pytest.mark.parametrize(
    ("path", "ending"),
    [("/whole", ("server", "eof")), ("/reset", ("server", "rst")), ("/open", ("client", "fin"))],
)
def test_endings(curl, options, path, ending):
    # Only the stream that stays open may be ended by curl's own timeout.
    gives_up = "-m 0.4" if path == "/open" else ""
    assert read(curl(f"-s {gives_up} {options}", path))[0].ending == ending


@pytest.mark.parametrize("options", ["-si", "-sv", "-s " + DUMPS[1]])
def test_several_requests_in_one_log(curl, options):
    exchanges = read(curl(options, "/state", "/cut", "/whole"))
    assert [exchange.body for exchange in exchanges] == [STATE, BODY + HALF, BODY]


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize(
    ("path", "events", "missing"),
    [("/whole", EVENTS, {"text"}), ("/lf", WITH_LF, {"text", "framing"})],
)
def test_an_ascii_dump_has_the_request_and_says_what_it_lost(
    curl, url, timed, path, events, missing
):
    log = curl("-s --trace-ascii -" + " --trace-time" * timed, path)
    [exchange] = read(log)
    assert exchange.body == b"".join(events).replace("안녕".encode(), b"......")
    assert exchange.missing == missing
    assert exchange.request.body == '{"since":\n3}'
    assert exchange.request.headers["host"] == url.removeprefix("http://")
    assert next(read_incident([log]).records).timed == timed


@pytest.mark.parametrize("options", ["-si", "-si --compressed", "-si --raw", "-s " + DUMPS[0]])
def test_compressed_bodies(curl, options):
    assert read(curl(options, "/gzip"))[0].body == BODY


@pytest.mark.parametrize("options", ["-sv -o /dev/null", "-s -o /dev/null --trace-ascii -"])
def test_a_body_that_the_log_lacks(curl, options):
    assert "body" in read(curl(options, "/gzip"))[0].missing


@pytest.mark.parametrize("options", ["-si", "-sv", "-si --raw", "-s -o /dev/null --trace-ascii -"])
def test_a_pasted_log_reads_the_same(curl, saved, options):
    log = curl(options, "/whole")
    lines = [line.rstrip() for line in log.read_bytes().splitlines()]
    pasted = saved(b"\xef\xbb\xbfTicket 12\n\n$ curl -N localhost\n" + b"\n".join(lines) + b"\n")
    assert read(pasted)[0].body.splitlines() == read(log)[0].body.splitlines()


@pytest.mark.parametrize(
    "head",
    [
        "HTTP/2 200\r\ncontent-type: text/event-stream\r\n\r\n",
        "> GET / HTTP/2\r\n>\r\n< HTTP/2 200\r\n< content-type: text/event-stream\r\n<\r\n",
    ],
)
def test_an_event_that_quotes_http_starts_no_exchange(tmp_path, head):
    body = "data: > GET / HTTP/1.1\ndata: HTTP/1.1 200 OK\n\ndata: HTTP/1.1 404 No\nid: 2\n\n"
    (tmp_path / "log").write_bytes((head + body).encode())
    assert [one.body for one in read(tmp_path / "log")] == [body.encode()]
