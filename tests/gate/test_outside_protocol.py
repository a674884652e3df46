"""A protocol from outside the package gets every gate, with no edit to the package."""

import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from flawed.clients import NeverDedups
from flawed.servers import ResumesLate
from gates import gate, ids
from stream_harness import Profile, register_profile
from stream_harness.model.errors import UsageError
from stream_harness.peers.embedded.server import embedded_server
from stream_harness.protocols import registry

EXAMPLES = Path(__file__).parents[2] / "docs/examples"
COUNTDOWN = {"profile": ("countdown",)}


@pytest.fixture
def countdown(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})
    return runpy.run_path(EXAMPLES / "countdown.py")


async def test_its_server_is_gated(countdown):
    async with embedded_server() as sound, embedded_server(ResumesLate()) as lossy:
        passed = await gate(target_url=sound, **COUNTDOWN)
        failed = await gate(target_url=lossy, **COUNTDOWN)
    assert (passed.verdict, ids(passed)) == ("pass", [])
    assert passed.counts.resumes
    assert any(id.startswith("resume-complete/countdown/stream/lost") for id in ids(failed))


async def test_its_client_is_gated(countdown):
    cases = "control or resume-after-cut or duplicate"
    passed = await gate(cases, client="reference", **COUNTDOWN)
    failed = await gate(cases, follower=NeverDedups, **COUNTDOWN)
    assert (passed.verdict, ids(passed)) == ("pass", [])
    assert any(id.startswith("dedup/countdown/countdown.start/") for id in ids(failed))


async def test_a_search_finds_and_shrinks_its_clients_flaw(countdown):
    result = await gate("search", follower=NeverDedups, **COUNTDOWN)
    smallest = [finding.minimal.faults for finding in result.findings]
    assert any(id.startswith("dedup/countdown/") for id in ids(result))
    assert min(map(len, smallest)) == 1


def test_an_entry_point_brings_it_to_the_command_line(tmp_path):
    installed = tmp_path / "countdown-1.dist-info"
    installed.mkdir()
    (installed / "METADATA").write_text("Name: countdown\nVersion: 1\n")
    (installed / "entry_points.txt").write_text("[stream_harness]\ncountdown = countdown\n")
    command = [sys.executable, "-m", "stream_harness", "run", "--profile", "countdown"]
    command += ["--client", "reference", "-k", "control", "--json", "result.json"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, (tmp_path, EXAMPLES)))}
    subprocess.run(command, cwd=tmp_path, env=environment, check=True)
    [case] = json.loads((tmp_path / "result.json").read_text())["cases"]
    assert (case["name"], case["outcome"]) == ("countdown/countdown.start/control", "passed")


def test_a_surface_of_another_profile_is_refused(countdown):
    with pytest.raises(UsageError, match="Countdown needs a `name`, and `profile = 'other'`"):
        register_profile(Profile("other", "", [countdown["COUNTDOWN"]]))
