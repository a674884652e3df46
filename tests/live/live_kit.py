"""Small servers and clients, and the commands as a user runs them."""

import json
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from http.client import HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from stream_harness.wire.sse import SseParser

TOP = Path(__file__).parents[2]
EXAMPLES = TOP / "docs/examples"
HARNESS = [sys.executable, "-m", "stream_harness"]
WORDS = ["the ", "cat ", "and ", "the ", "hät ", "sat ", "down"]
TEXT = "".join(WORDS)


class Streams(BaseHTTPRequestHandler):
    """The path's words choose the stream's habits."""

    protocol_version = "HTTP/1.1"

    def do_GET(self):
        habits = set(self.path.partition("?")[0].split("/"))
        if "late" in habits:
            # All in one write. Only events sent before a cut can prove that the resume is a replay.
            self.wfile = self.connection.makefile("wb")
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.chunked = self.request_version == "HTTP/1.1"
        if self.chunked:
            self.send_header("Transfer-Encoding", "chunked")
        self.send_header("Connection", "close")
        self.end_headers()
        cursor = int(self.headers.get("Last-Event-ID", 0))
        start = 0 if "forgetful" in habits else cursor + ("late" in habits and cursor > 0)
        with suppress(OSError):
            for at in range(start, len(WORDS)):
                text = "".join(WORDS[: at + 1]) if "snapshots" in habits else WORDS[at]
                data = json.dumps({"delta": {"text": text}}, ensure_ascii=False)
                self.chunk(f"id: {at + 1}\n" * ("no-ids" not in habits) + f"data: {data}\n\n")
                time.sleep(0.15 * ("slow" in habits))
            if "idle" in habits:
                self.rfile.read(1)
            if "broken" not in habits:
                self.chunk("data: [DONE]\n\n")
                self.chunk("")

    def chunk(self, text):
        data = text.encode()
        self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data) if self.chunked else data)

    def log_message(self, *message):
        pass


class Server(ThreadingHTTPServer):
    # Past the default of 5, a connection waits a second for its SYN to be sent again.
    request_queue_size = 128


@contextmanager
def serving(handler=Streams, tls=None):
    with Server(("127.0.0.1", 0), handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def connection(url, cursor=None, context=None):
    """The events of one connection, however it ends."""
    headers = {"Accept": "text/event-stream"} | ({"Last-Event-ID": cursor} if cursor else {})
    parser, blocks = SseParser(), []
    request = Request(url, headers=headers)
    with (
        suppress(OSError, HTTPException),
        urlopen(request, timeout=30, context=context) as response,
    ):
        while chunk := response.read1():
            blocks += parser.feed(chunk)
    return [block for block in blocks if block.data is not None]


def connections(url, resumes=True):
    """Each connection's events, up to the end marker, which is left out."""
    found, cursor = [], None
    for _ in range(12):
        blocks = connection(url, cursor if resumes else None)
        found.append([block for block in blocks if block.data != b"[DONE]"])
        if len(found[-1]) < len(blocks) or (blocks and blocks[-1].name == "end"):
            return found
        cursor = next((block.id for block in reversed(blocks) if block.id), cursor)
    raise AssertionError("the stream never ended")


def words(*parts):
    return [json.loads(block.data)["delta"]["text"] for blocks in parts for block in blocks]


def text(*parts):
    return "".join(words(*parts))


def await_port(port):
    for _ in range(1500):
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.02)
    raise AssertionError(f"nothing listens on {port}")


def harness(folder, *words, program=HARNESS, **more):
    command = [*program, *map(str, words)]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=90, **more)


def result_in(folder):
    return json.loads((folder / "result.json").read_text())


def ids_in(result):
    return [finding["id"] for finding in result["findings"]]


class RunningProxy(subprocess.Popen):
    def __init__(self, folder, *words, **more):
        command = [*HARNESS, "proxy", *map(str, words)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        super().__init__(command, cwd=folder, text=True, **pipes, **more)

    def next_word(self):
        return self.stdout.readline().split()[-1]

    def stop(self, number=signal.SIGINT):
        self.send_signal(number)
        self.out, self.err = self.communicate(timeout=30)
        return self.returncode

    def __exit__(self, *exception):
        self.kill()
        super().__exit__(*exception)


def call(url, method="GET", body=None, **headers):
    data = None if body is None else json.dumps(body).encode()
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    try:
        response = urlopen(Request(url, data, headers, method=method), timeout=20)
    except HTTPError as error:
        response = error
    with response:
        content = response.read()
    is_json = response.headers.get_content_type() == "application/json"
    return response.status, json.loads(content) if is_json else content


@contextmanager
def example_server():
    command = [sys.executable, EXAMPLES / "server.py", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().split()[-1]
        finally:
            server.kill()
