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


def gate(folder, url, *more):
    options = ("--stream-profile", "sse", "--stream-json", "result.json", *more)
    return harness(folder, "--target-url", url, *options, program=[sys.executable, "-m", "pytest"])


def test_a_feed_that_never_replays_may_be_meant_so_and_fails_only_when_strict(tmp_path, server):
    done = gate(tmp_path, f"{server}/endless/forgetful", "--stream-strict")
    found = [(each["id"], each["level"]) for each in result_in(tmp_path)["findings"]]
    assert (done.returncode, found) == (1, [("resume-complete/sse/stream/live-only", "warning")])


@pytest.mark.parametrize(
    ("feed", "rules"),
    [
        ("finite/right", set()),
        ("finite/forgetful", {"resume-exclusive"}),
        ("finite/late", {"resume-complete"}),
        ("endless/right", set()),
        ("endless/late", {"resume-complete"}),
    ],
)
def test_only_a_right_resume_passes(tmp_path, server, feed, rules):
    done = gate(tmp_path, f"{server}/{feed}")
    assert done.returncode == bool(rules), done.stdout
    errors = [one for one in result_in(tmp_path)["findings"] if one["level"] == "error"]
    assert rules <= {one["rule"] for one in errors}
    assert all(one["blame"] == "server" for one in errors)
