"""Real mitmproxy with our addon, read back from both of its formats."""

import gzip
import signal
import socket
import subprocess
import time
from base64 import b64encode
from contextlib import ExitStack, contextmanager
from hashlib import sha1
from pathlib import Path

import pytest

from captures.capture_kit import HOLD, LAST_CHUNK, STREAM_HEAD, chunk, read, serving
from ports import free_port
from stream_harness.captures.addon_notes import ADDON_PATH
from stream_harness.model.trace import Data

pytestmark = pytest.mark.peers

BIN = Path(__file__).parents[2] / ".peers/mitm/bin"
EVENTS = ['data: {"text":"안녕"}\nid: 1\n\n'.encode(), b"data: 2\n\n"]
BODY = b"".join(EVENTS)
HALF = b"data: \xed\x95"
KEY = b64encode(bytes(16))
ACCEPT = b64encode(sha1(KEY + b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11").digest())
UPGRADE = b"Connection: Upgrade\r\nUpgrade: websocket\r\n"


def with_header(line):
    return STREAM_HEAD.replace(b"Content-Type: text/event-stream", line)


SCRIPTS = {
    "/whole": [STREAM_HEAD, *map(chunk, EVENTS), LAST_CHUNK],
    "/cut": [
        with_header(b"Content-Type: text/event-stream; charset=utf-8"),
        *map(chunk, [*EVENTS, HALF]),
    ],
    "/gzip": [
        with_header(b"Content-Type: text/event-stream\r\nContent-Encoding: gzip"),
        chunk(gzip.compress(BODY)[:-8]),
    ],
    "/socket": [
        b"HTTP/1.1 101 OK\r\n%sSec-WebSocket-Accept: %s\r\n\r\n" % (UPGRADE, ACCEPT),
        b"\x81\x02hi",
        b"\x88\x02\x03\xf3",
    ],
    "/left": [STREAM_HEAD, *map(chunk, EVENTS), HOLD],
    "/open": [STREAM_HEAD, *map(chunk, EVENTS), HOLD],
}
CONVERT = """
import sys
from pathlib import Path
from stream_harness.captures.read import read_incident
from stream_harness.traces.files import write_trace
write_trace(Path(sys.argv[2]), read_incident([sys.argv[1]]).records)
"""


@contextmanager
def mitmdump(folder, upstream, *options):
    port = free_port()
    command = [BIN / "mitmdump", "-q", "--mode", f"reverse:{upstream}@127.0.0.1:{port}", *options]
    command += ["-w", folder / "flows", "--set", f"hardump={folder / 'har'}"]
    with subprocess.Popen([*command, "--set", f"confdir={folder}"]) as process:
        try:
            for _ in range(600):
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.1)
            yield port
        finally:
            process.send_signal(signal.SIGINT)
            try:
                process.wait(30)
            finally:
                process.kill()


def fetch(port, path, until=None):
    """Reads to the end, or to `until`, which shows that the stream was not held back."""
    client = socket.create_connection(("127.0.0.1", port), timeout=20)
    more = b"Connection: close\r\n"
    if path == "/socket":
        more = UPGRADE + b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: %s\r\n" % KEY
    client.sendall(b"GET %s HTTP/1.1\r\nHost: h\r\n%s\r\n" % (path.encode(), more))
    received = b""
    while not (until and until in received) and (piece := client.recv(4096)):
        received += piece
    assert b"x-stream-harness" not in received
    return client


def capture(folder, *options):
    with serving(SCRIPTS) as url, ExitStack() as clients, mitmdump(folder, url, *options) as port:
        fetch(port, "/left", EVENTS[-1]).close()
        clients.enter_context(fetch(port, "/open", EVENTS[-1]))
        for path in ("/whole", "/cut", "/gzip", "/socket"):
            fetch(port, path).close()
    subprocess.run([BIN / "python", "-c", CONVERT, folder / "flows", folder / "trace"], check=True)
    return {name: {e.request.url: e for e in read(folder / name)} for name in ("har", "trace")}


@pytest.fixture(scope="module")
def with_addon(tmp_path_factory):
    return capture(tmp_path_factory.mktemp("addon"), "-s", ADDON_PATH)


@pytest.mark.parametrize("name", ["har", "trace"])
@pytest.mark.parametrize(
    ("path", "body", "ending"),
    [
        ("/whole", BODY, ("server", "eof")),
        ("/cut", BODY + HALF, ("server", "fin")),
        ("/gzip", BODY, ("server", "fin")),
        ("/left", BODY, ("client", "fin")),
        ("/open", BODY, ("unknown", "open")),
    ],
)
def test_the_addon_keeps_bodies_and_endings(with_addon, name, path, body, ending):
    exchange = with_addon[name][path]
    assert (exchange.body, exchange.ending, exchange.missing) == (body, ending, set())
    assert "x-stream-harness-capture" not in exchange.response.headers


def test_both_formats_keep_the_same_chunks_and_times(with_addon):
    har, flows = (with_addon[name]["/cut"].of(Data) for name in ("har", "trace"))
    assert [data.data for data in har] == [data.data for data in flows] == [*EVENTS, HALF]
    assert [data.t for data in har] == pytest.approx([data.t for data in flows], abs=1e-4)
    assert len({data.t for data in har}) == 3


@pytest.mark.parametrize("name", ["har", "trace"])
def test_a_websocket_and_its_close_code(with_addon, name):
    exchange = with_addon[name]["/socket"]
    assert (exchange.messages, exchange.ending) == ([("both", "hi")], ("server", "close"))
    assert exchange.records[-1].code == 1011


def test_stock_mitmproxy_loses_cut_bodies_and_we_say_so(tmp_path):
    options = ["--set", "stream_large_bodies=1", "--set", "store_streamed_bodies=true"]
    for exchanges in capture(tmp_path, *options).values():
        assert (exchanges["/whole"].body, exchanges["/whole"].missing) == (BODY, set())
        assert exchanges["/cut"].missing == exchanges["/left"].missing == {"body"}
