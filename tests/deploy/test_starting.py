"""--target-cmd: the server starts, its failure is shown, and nothing of it outlives us."""

import os
import shlex
import signal
import subprocess
import sys
import time

import psutil
import pytest

from ports import free_port
from stream_harness.engine import clock
from stream_harness.engine.configuration import load_settings
from stream_harness.engine.context import accounted_context, open_context
from stream_harness.engine.deploy import fleet
from stream_harness.engine.privacy import redactor_for
from stream_harness.engine.reproduce import command_for, completed
from stream_harness.model.errors import TargetError, UsageError
from stream_harness.results.tally import Tally
from stream_harness.traces.redaction import Redactor

URL = "http://127.0.0.1:9"
# Answers with an endless feed. It and a child that has left its group write their ids down.
FEED = """
import itertools, os, subprocess, sys, time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

class Feed(BaseHTTPRequestHandler):
    def do_GET(self):
        open("asked", "w").close()
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        for number in range(600):
            self.wfile.write(b"data: %d\\n\\n" % number)
            time.sleep(0.1)

child = subprocess.Popen(["sleep", "60"], start_new_session=True)
with open("pids", "a") as file:
    print(os.getpid(), child.pid, file=file)
ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Feed).serve_forever()
"""


@pytest.fixture
def feed_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "feed.py").write_text(FEED)
    return shlex.join([sys.executable, "feed.py"])


def survivors(folder):
    def runs(pid):
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    pids = list(map(int, (folder / "pids").read_text().split()))
    wait_until(lambda: not any(map(runs, pids)))
    return list(filter(runs, pids))


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)


async def test_each_replica_gets_a_port_and_all_are_ended(feed_command, tmp_path):
    settings = load_settings({"target_cmd": feed_command, "replicas": 2})
    async with open_context(settings) as context:
        assert context.survey.profiles == ["sse"]
        assert len({replica.upstream.port for replica in context.target.fleet.replicas}) == 2
    assert len((tmp_path / "pids").read_text().split()) == 4
    assert survivors(tmp_path) == []


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_no_server_outlives_the_harness(feed_command, tmp_path, ending):
    command = [sys.executable, "-m", "stream_harness", "run", "--target-cmd", feed_command]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as harness:
        wait_until((tmp_path / "asked").exists, 120)
        harness.send_signal(ending)
    assert survivors(tmp_path) == []


async def test_a_failed_start_shows_the_output_without_its_secrets(tmp_path):
    command = "DB=postgres://me:hunter2x@db/x; API_KEY=plainword; echo no luck $DB $API_KEY; exit 3"
    with pytest.raises(TargetError, match=r"status 3 before it answered(?s:.*)no luck") as error:
        async with open_context(load_settings({"target_cmd": command}, tmp_path)):
            pass
    assert "hunter2x" not in str(error.value)
    assert "plainword" not in str(error.value)


async def test_a_server_on_another_port_is_told_so(feed_command, monkeypatch):
    monkeypatch.setattr(fleet, "_ELSEWHERE_SECONDS", 0)
    other = free_port()
    with pytest.raises(TargetError, match=f"listens on port {other}, and not on"):
        async with open_context(load_settings({"target_cmd": f"PORT={other} {feed_command}"})):
            pass


async def test_a_server_that_dies_under_the_gate_is_shown(feed_command, tmp_path):
    settings, tally = load_settings({"target_cmd": feed_command}), Tally(Redactor())
    async with accounted_context(settings, tally) as context:
        for pid in (tmp_path / "pids").read_text().split():
            os.kill(int(pid), signal.SIGKILL)
        await clock.wait_until(context.target.fleet.crashed, 30)
    [doubt] = tally.doubts
    assert doubt.startswith("The server exited by itself")
    assert "OPTIONS" in doubt


def test_a_reproducing_command_names_the_servers_command_only_as_a_file(tmp_path):
    def reproduce(command):
        settings = load_settings({"target_cmd": command, "replicas": 2}, tmp_path)
        return completed(command_for(settings, "run"), settings, lambda name, text: name)

    assert reproduce("serve {port}").endswith("--replicas 2 --target-cmd @target-cmd.sh")
    assert reproduce("serve --password opensesame").endswith("# also needs --target-cmd")


def test_a_commands_plain_words_are_no_secrets(tmp_path):
    settings = load_settings({"target_cmd": "LOG=debug serve --host localhost"}, tmp_path)
    assert redactor_for(settings).text("debug on localhost") == "debug on localhost"


def test_a_configured_command_runs_beside_its_file_and_yields_to_another_subject(tmp_path):
    table = '[tool.stream-harness]\ntarget-cmd = "pwd"\nreplicas = 2\ndeploy = true\n'
    (tmp_path / "pyproject.toml").write_text(table)
    said = subprocess.check_output(load_settings({}, tmp_path).target_cmd, shell=True, text=True)
    assert os.path.samefile(said.strip(), tmp_path)
    other = load_settings({"target_url": [URL]}, tmp_path)
    assert (other.target_url, other.target_cmd, other.deploy) == (URL, None, False)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target_cmd": "x", "target_url": URL}, "not both"),
        ({"target_cmd": " "}, "--target-cmd is empty"),
        ({"target_url": [URL, ""]}, "--target-url is empty"),
        ({"target_url": [URL, URL]}, "same replica twice"),
        ({"target_url": URL, "replicas": 2}, "--replicas needs --target-cmd"),
        ({"target_cmd": "x", "replicas": 0}, "--replicas must be from 1"),
        ({"target_url": URL, "store": ["a=b:1"]}, "--store needs --target-cmd"),
        ({"target_cmd": "x", "store": ["redis://u:p@b:1"]}, "NAME=HOST:PORT"),
        ({"target_cmd": "x", "store": ["port=b:1"]}, "is taken"),
        ({"target_url": URL, "deploy": True}, "--deploy needs --target-cmd"),
        ({"target_cmd": "x", "restart_cmd": "y"}, "not both"),
        ({"restart_cmd": "y"}, "needs the --target-url"),
        ({"target_cmd": "x", "deploy": True, "client": "reference"}, "leave out the client"),
        ({"target_cmd": "x", "recovery_timeout": 0}, "above 0"),
    ],
)
def test_options_that_cannot_work_together(options, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        load_settings(options, tmp_path)
