"""Deploys through --restart-cmd, explore, pytest and the HTML report."""

import os
import shlex
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import stream_harness
from flawed import backends
from gates import gate, ids, together
from ports import free_port
from services import listens
from stream_harness.engine.context import open_context
from stream_harness.engine.deploy.schedules import drawn_schedules
from stream_harness.model.settings import Settings

BACKEND = Path(backends.__file__).with_name("sqlite_backend.py")
PROFILE = backends.OPTIONS["profile"]


def backend_command(folder, *traits):
    return shlex.join([sys.executable, "-S", str(BACKEND), str(folder), *traits])


@contextmanager
def started_elsewhere(folder, *traits):
    """Yields the options of a gate on it, with the command that restarts it."""
    port, pid_file = free_port(), folder / "pid"
    start = f"PORT={port} {backend_command(folder, *traits)} >/dev/null 2>&1 & echo $! >{pid_file}"
    subprocess.run(start, shell=True, check=True)
    try:
        assert any(listens(port) or time.sleep(0.05) for _ in range(1200))
        yield {
            "target_url": f"http://127.0.0.1:{port}",
            "profile": PROFILE,
            "restart_cmd": f"kill -9 $(cat {pid_file}); sleep 0.3; {start}",
        }
    finally:
        os.kill(int(pid_file.read_text()), signal.SIGKILL)


def test_a_restart_command(tmp_path_factory):
    folders = [tmp_path_factory.mktemp("backend") for _ in range(2)]
    ran = folders[0] / "ran"
    with (
        started_elsewhere(folders[0], "calls-it-done", "waits-to-be-killed") as flawed,
        started_elsewhere(folders[1]) as sound,
    ):
        results = together(
            {
                "flawed": gate("deploy", **flawed, deploy=True),
                "no effect": gate("deploy", **sound | {"restart_cmd": "true"}, deploy=True),
                "fails": gate("deploy", **sound | {"restart_cmd": "echo no; exit 4"}, deploy=True),
                "no deploy": gate("uncut", **sound | {"restart_cmd": f"touch {ran}"}),
            }
        )
        # What the command has started is not ours to end.
        assert listens(int(flawed["target_url"].rpartition(":")[2]))
    assert ids(results["flawed"]) == ["recovery/my-chat/stream/gap@restart"]
    assert [case.outcome for case in results["no effect"].cases] == ["skipped"]
    assert results["no effect"].verdict == results["fails"].verdict == "inconclusive"
    assert "--restart-cmd exited with status 4" in results["fails"].inconclusive[0]
    assert results["no deploy"].verdict == "pass"
    assert not ran.exists()


async def test_a_search_draws_the_same_faults_for_the_same_seed(tmp_path):
    settings = Settings(target_cmd=backend_command(tmp_path), profile=PROFILE, deploy=True)
    async with open_context(settings) as context:
        first, again, other = (
            [
                each
                for turn in range(9)
                for each in drawn_schedules(context.target.fleet, seed, turn)
            ]
            for seed in (0, 0, 1)
        )
    assert first == again != other
    names = {fault["fault"] for schedule in first for fault in schedule.faults}
    assert names == {"pause", "restart", "kill"}


def test_the_report_draws_the_fault_and_the_readers_on_one_axis(tmp_path):
    command = backend_command(tmp_path, "skips", "waits-to-be-killed", "private-word")
    page = tmp_path / "report.html"
    options = {"profile": PROFILE, "out": tmp_path / "runs", "html": page, "replicas": 2}
    outcome = stream_harness.run("kill[producer]", target_cmd=command, deploy=True, **options)
    html = page.read_text()
    for words in ("Replica 1", "away for", "up throughout", "Reader 3", "connected to replica 2"):
        assert words in html
    assert "private-word" not in html
    [finding] = outcome.result.findings
    assert ids(
        stream_harness.check(finding.minimal.trace, profile=PROFILE, out=tmp_path).result
    ) == [finding.id]


def test_pytest_starts_the_server(tmp_path):
    options = ["--stream-target-cmd", backend_command(tmp_path), "--stream-profile", *PROFILE]
    command = [sys.executable, "-m", "pytest", *options, "-k", "uncut"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "1 passed" in run.stdout
