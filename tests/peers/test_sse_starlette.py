"""`pytest --target-url` with the `sse` profile, on sse-starlette applications."""

import subprocess
import sys

import pytest

from live.live_kit import TOP, await_port, harness, result_in
from ports import free_port

pytestmark = pytest.mark.peers


@pytest.fixture(scope="module")
def server():
    port = free_port()
    with subprocess.Popen([sys.executable, TOP / "tests/live/starlette_feed.py", str(port)]) as app:
        try:
            await_port(port)
            yield f"http://127.0.0.1:{port}"
        finally:
            app.kill()


@pytest.mark.parametrize(
    ("feed", "rules"),
    [
        ("finite/right", set()),
        ("finite/forgetful", {"resume-exclusive"}),
        ("finite/late", {"resume-complete"}),
        ("endless/right", set()),
        ("endless/forgetful", {"resume-complete"}),
        ("endless/late", {"resume-complete"}),
    ],
)
def test_only_a_right_resume_passes(tmp_path, server, feed, rules):
    options = ("--stream-profile", "sse", "--stream-json", "result.json")
    program = [sys.executable, "-m", "pytest"]
    done = harness(tmp_path, "--target-url", f"{server}/{feed}", *options, program=program)
    assert done.returncode == bool(rules), done.stdout
    errors = [one for one in result_in(tmp_path)["findings"] if one["level"] == "error"]
    assert rules <= {one["rule"] for one in errors}
    assert all(one["blame"] == "server" for one in errors)
