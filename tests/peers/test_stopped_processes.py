"""A gate gives the same verdict though the harness, and then its driver, is stopped for a while."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from expected_findings import assert_exact_findings
from releases import python_client
from stream_harness.results.compare import read_result

pytestmark = [
    pytest.mark.peers,
    pytest.mark.skipif(sys.platform != "linux", reason="finds the driver through /proc"),
]

STOP_SECONDS = 15
# Hangs, timeouts, backoff and WebSocket handshakes: all that a pause could fake or hide.
CASES = (
    "(runs.stream/ or threads.stream.subscribe/ or threads.stream.messages/) and not search and "
    "(control or half-open or pause or retry-after or under-errors or held-after-cr or join)"
)


def driver_of(harness):
    children = Path(f"/proc/{harness}/task/{harness}/children").read_text().split()
    commands = {int(pid): Path(f"/proc/{pid}/cmdline").read_bytes() for pid in children}
    return next((pid for pid, command in commands.items() if b"start_python" in command), None)


def is_in_a_case(driver):
    """A synchronous call has a thread of its own, beside the two that the driver always has."""
    return driver is not None and len(os.listdir(f"/proc/{driver}/task")) > 4


def stop_for_a_while(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        time.sleep(STOP_SECONDS)
    finally:
        os.kill(pid, signal.SIGCONT)


def start_gate(folder, name):
    client = python_client("langgraph-py", "langgraph-sdk-0.4.17")
    options = ["--client", client["client"], "--client-python", client["client_python"]]
    command = [sys.executable, "-m", "stream_harness", "run", *options, "-k", CASES]
    return subprocess.Popen([*command, "--json", name], cwd=folder, stdout=subprocess.DEVNULL)


def test_the_verdict_is_unchanged(tmp_path):
    with start_gate(tmp_path, "stopped.json") as gate, start_gate(tmp_path, "plain.json"):
        while not is_in_a_case(driver := driver_of(gate.pid)):
            assert gate.poll() is None
            time.sleep(0.02)
        stop_for_a_while(gate.pid)
        time.sleep(0.5)
        stop_for_a_while(driver)
        assert gate.poll() is None
    plain, stopped = (read_result(tmp_path / name) for name in ("plain.json", "stopped.json"))
    for result in (plain, stopped):
        assert_exact_findings("langgraph-sdk-0.4.17-waiting", result)
    assert stopped.seconds > 2 * STOP_SECONDS
    assert [case.outcome for case in stopped.cases] == [case.outcome for case in plain.cases]
