"""A short gate that reaches every dependency. .ci/test-versions runs it on an installed wheel."""

import json
import os
import subprocess
import sys
from base64 import b64encode
from pathlib import Path

import brotli

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

HARNESS = [sys.executable, "-m", "stream_harness"]
PYTEST = [sys.executable, "-m", "pytest", "-q"]
REPORTS = ["--json=r.json", "--junit=r.xml", "--markdown=r.md", "--html=r.html"]
SERVER_CASES = "/agent/ and (uncut or resume or search)"
CLIENT_CASES = "(events/ or runs.stream/ or sse/sse/) and (control or resume-after-cut or gzip)"
REPEATING = b"id: 1\ndata: a\n\nid: 2\ndata: b\n\nid: 2\ndata: b\n\nid: 3\ndata: c\n\n"


def run(*words, status=0):
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.returncode == status, f"{words} gave {done.returncode}\n{done.stdout}{done.stderr}"
    return done.stdout


def passes_with_websockets(*words):
    run(*words)
    cases = json.loads(Path("r.json").read_text())["cases"]
    passed = [case["name"] for case in cases if case["outcome"] == "passed"]
    assert any(name.startswith("langgraph-ws/") for name in passed), cases
    print(f"{len(passed)} cases passed: {' '.join(words[2:5])}")


def compressed_har(encoding, compress):
    content = {"text": b64encode(compress(REPEATING)).decode(), "encoding": "base64"}
    response = {
        "status": 200,
        "headers": [{"name": "Content-Encoding", "value": encoding}],
        "content": content | {"mimeType": "text/event-stream"},
    }
    entry = {"request": {"method": "GET", "url": "http://localhost/"}, "response": response}
    path = Path(f"{encoding}.har")
    path.write_text(json.dumps({"log": {"entries": [entry]}}))
    return str(path)


def gates_a_server_under_pytest():
    serve = [*HARNESS, "serve", "--listen=127.0.0.1:0"]
    with subprocess.Popen(serve, stdout=subprocess.PIPE, text=True) as server:
        try:
            target = "--target-url=" + server.stdout.readline().split()[-1]
            passes_with_websockets(*PYTEST, target, "-k", "uncut", "--stream-json=r.json")
        finally:
            server.terminate()


def draws_progress_on_a_terminal():
    screen, terminal = os.openpty()
    words = [*HARNESS, "run", "-k", "agent/uncut"]
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=terminal) as process:
        os.close(terminal)
        try:
            while os.read(screen, 4096):
                pass
        except OSError:
            pass  # Linux's way of saying that the terminal was closed.
    assert process.returncode == 0


def main():
    passes_with_websockets(*HARNESS, "run", "-k", SERVER_CASES, *REPORTS)
    passes_with_websockets(*HARNESS, "run", "--client=reference", "-k", CLIENT_CASES, *REPORTS)
    gates_a_server_under_pytest()
    assert "--target-url" in run(*PYTEST, "--help")
    assert "phantom-event" in run(*HARNESS, "demo")
    for har in (compressed_har("br", brotli.compress), compressed_har("zstd", zstd.compress)):
        run(*HARNESS, "check", har, *REPORTS, status=1)
    run(*HARNESS, "convert", har, "-o", "trace.jsonl")
    run(*HARNESS, "check", "trace.jsonl", "--write-known=known.yaml")
    run(*HARNESS, "check", "trace.jsonl", "--known=known.yaml")
    run(*HARNESS, "check", "--json=r.json", status=2)
    draws_progress_on_a_terminal()


if __name__ == "__main__":
    main()
