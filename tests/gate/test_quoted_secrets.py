"""A message that quotes a server or a command line holds no part of a secret."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from click.testing import CliRunner

from stream_harness.cli.main import cli

SECRET = "Zq7planted9f3aXw0123456789abcdefghij"


class Echoing(BaseHTTPRequestHandler):
    """Repeats a header so often that any limit on a quotation falls inside it."""

    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response(422)
        self.end_headers()
        self.wfile.write(f"no: {self.headers['x-team']} ".encode() * 100)

    def log_message(self, *arguments):
        pass


@pytest.mark.parametrize("command", ["init", "run --profile=ollama --max-runs=1 -k uncut"])
def test_a_long_error_is_not_cut_inside_a_secret(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), Echoing) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        target = f"--target-url=http://127.0.0.1:{server.server_port}"
        words = [*command.split(), target, '--input={"model": "m"}', f"--header=X-Team: {SECRET}"]
        done = CliRunner().invoke(cli, words)
        server.shutdown()
    said = done.output + str(done.exception)
    assert "HTTP 422" in said and SECRET[:4] not in said


def test_a_header_that_lost_its_quotes_is_not_printed():
    done = CliRunner().invoke(cli, ["run", "--header", "Authorization:", "Bearer", SECRET])
    assert done.exit_code == 2 and "in quotes" in done.output and SECRET not in done.output
