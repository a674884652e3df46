"""The command line, the pytest plugin and the API, each in a folder of its own."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import stream_harness
from live.live_kit import call
from stream_harness.cli import replay
from stream_harness.model.shipped import shipped

pytestmark = pytest.mark.slow

OWN_TEST = "def test_mine():\n    pass\n"
CASES = "resume-after-cut and (runs.stream or sse/sse or subscribe)"
# Fails every case in which a connection was reset.
OWN_RULE = """
from stream_harness import Held, Rule, accuse, register_rule

def no_resets(evidence):
    for stream in evidence.streams:
        yield Held("no-resets", stream.surface.profile)
        if stream.end and stream.end.how == "rst":
            yield accuse(stream, "no-resets", "reset", "A connection was reset.", "path")

register_rule(Rule("no-resets", "client", "No connection is reset."), no_resets)
"""
OWN_FAULT = """
from stream_harness import Fault, register_fault

@register_fault
class Twice(Fault, frozen=True):
    '''Sends the event twice.'''

    name = "twice"

    def apply(self, frame, trigger):
        trigger.mark(frame)
        return [frame, frame.copy()]
"""


@pytest.fixture
def run(tmp_path):
    def run(module, *arguments):
        command = [sys.executable, "-m", module, *map(str, arguments)]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)

    return run


@pytest.fixture(scope="module")
def served():
    command = [sys.executable, "-m", "stream_harness", "serve", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        yield server.stdout.readline().split()[-1]
        server.terminate()


def test_the_demo_shows_a_pass_and_a_finding(run, tmp_path):
    demo = run("stream_harness", "demo")
    assert demo.returncode == 0
    assert (
        demo.stdout.index("PASS") < demo.stdout.index("phantom-event") < demo.stdout.index("FAIL")
    )
    assert (tmp_path / "reports/runs/demo.html").exists()


def test_a_recorded_trace_is_golden_for_the_next_gate(run, served):
    target = ("--target-url", served, "--assistant", "tools")
    assert run("stream_harness", "record", *target, "-o", "tools.jsonl").returncode == 0
    gate = ("run", "--target-url", served, "--golden", "tools.jsonl", "-k", "uncut", "--json", "-")
    same = json.loads(run("stream_harness", *gate, "--assistant", "tools").stdout)
    assert same["verdict"] == "pass"
    assert "the cases that -k leaves out" in same["not_covered"]
    assert all(rules["golden"] for rules in same["evidence"].values())
    [finding, *_] = json.loads(run("stream_harness", *gate, "--assistant", "nested").stdout)[
        "findings"
    ]
    again = run("stream_harness", *shlex.split(finding["reproduce"])[1:])
    assert (finding["rule"], again.returncode) == ("golden", 1)
    assert finding["id"] in again.stdout


@pytest.mark.parametrize(
    "path", sorted(shipped("fixtures/golden").rglob("*.jsonl")), ids=lambda one: one.stem
)
def test_a_shipped_golden_trace_passes_every_rule(path):
    outcome = stream_harness.check(path)
    assert (outcome.verdict, outcome.findings) == ("pass", [])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run", "--target-url", "http://127.0.0.1:1"], "cannot reach 127.0.0.1:1"),
        (["run", "--client", "langgraph-pi"], "did you mean 'langgraph-py'"),
        (["run", "--client-cmd", f"{sys.executable} -c 'exit(\"no luck\")'"], "no luck"),
        (["run", "-k", "nothing-like-this"], "no case matches"),
        (["check", "absent.har"], "absent.har"),
        (["explain", "dedupe"], "did you mean 'dedup'"),
    ],
)
def test_a_mistake_gets_one_message_and_status_2(run, arguments, words):
    refusal = run("stream_harness", *arguments)
    assert (refusal.returncode, refusal.stdout) == (2, "")
    assert words in refusal.stderr
    assert "Traceback" not in refusal.stderr


def test_explore_merges_what_its_processes_did(run):
    search = ("explore", "--client", "reference", "--profile", "langgraph-runs", "--json", "-")
    calls = {"runs.stream", "runs.join_stream", "threads.join_stream"}
    # A busy machine tries fewer schedules in the time, so it is given more.
    for seconds in (5, 15, 45):
        result = json.loads(run("stream_harness", *search, "--seconds", seconds).stdout)
        assert result["verdict"] == "pass"
        names = (case["name"] for case in result["cases"] if "/search-" in case["name"])
        if (searched := {name.split("/")[2] for name in names}) >= calls:
            break
    assert searched >= calls


def test_options_can_stand_in_pyproject(run, tmp_path):
    config = tmp_path / "pyproject.toml"
    config.write_text('[tool.stream-harness]\nclient = "reference"\nprofile = "sse"\n')
    listed = run("stream_harness", "run", "--dry-run").stdout
    assert "sse/sse/control" in listed
    assert "langgraph" not in listed
    config.write_text("[tool.stream-harness]\nmax-run = 3\n")
    assert "did you mean 'max-runs'" in run("stream_harness", "run").stderr


def test_pytest_runs_the_gate_and_only_the_tests_that_are_named(run, served, tmp_path):
    (tmp_path / "test_own.py").write_text(OWN_TEST)
    gate = ("pytest", "-v", "--target-url", served, "-k", "events/agent/uncut or mine")
    alone, both = run(*gate), run(*gate, "test_own.py")
    assert (alone.returncode, both.returncode) == (0, 0)
    assert "stream-harness::langgraph-events/agent/uncut PASSED" in alone.stdout
    assert "test_mine" not in alone.stdout
    assert "2 passed" in both.stdout


def test_without_our_options_pytest_is_unchanged(run, tmp_path):
    (tmp_path / "pyproject.toml").write_text('[tool.stream-harness]\nclient = "reference"\n')
    (tmp_path / "conftest.py").write_text(
        'def pytest_addoption(parser):\n    parser.addoption("--target-url")\n'
    )
    heavy = "{'aiohttp', 'msgspec', 'yaml', 'click', 'stream_harness.engine'}"
    (tmp_path / "test_own.py").write_text(
        "import sys\n\ndef test_mine(pytestconfig):\n"
        "    assert pytestconfig.option.target_url == 'theirs'\n"
        f"    assert not {heavy} & sys.modules.keys()\n"
    )
    assert "1 passed" in run("pytest", "--target-url", "theirs").stdout


@pytest.mark.parametrize("option", ["--client=reference", "--save=case.yaml"])
def test_a_replay_that_only_listens_refuses_what_needs_a_verdict(option):
    done = CliRunner().invoke(replay.command, ["absent.har", "--listen=127.0.0.1:0", option])
    assert option.partition("=")[0] in str(done.exception)


@pytest.mark.parametrize(("url", "words"), [("http://127.0.0.1:1", "cannot reach"), ("", "empty")])
def test_pytest_stops_at_a_target_that_is_not_there(run, url, words):
    refusal = run("pytest", f"--target-url={url}")
    assert refusal.returncode == 2
    assert words in refusal.stderr + refusal.stdout


def test_a_conftest_adds_a_rule_and_workers_find_what_one_process_does(run, tmp_path):
    (tmp_path / "conftest.py").write_text(OWN_RULE)
    gate = ("pytest", "--stream-client", "reference", "-k", CASES)
    one = run(*gate, "--stream-json", "one.json")
    two = run(*gate, "--stream-json", "two.json", "-n", "2")
    assert (one.returncode, two.returncode) == (1, 1)
    first, second = (json.loads((tmp_path / name).read_text()) for name in ("one.json", "two.json"))

    def essence(result):
        return [(one["id"], one["cases"], one["minimal"]["case"]) for one in result["findings"]]

    assert essence(first) == essence(second) != []
    assert first["counts"]["schedules"] == second["counts"]["schedules"] == first["counts"]["cases"]
    assert Path(tmp_path, second["findings"][0]["minimal"]["trace"]).exists()
    assert run(*gate, "--stream-write-known", "known.yaml", "-n", "2").returncode == 0
    known = run(*gate, "--stream-known", "known.yaml")
    assert known.returncode == 0
    assert f"{first['counts']['failed']} xfailed" in known.stdout


def test_a_conftest_adds_a_fault_and_an_inconclusive_gate_is_not_green(run, tmp_path):
    (tmp_path / "conftest.py").write_text(OWN_FAULT)
    gate = (
        "pytest",
        "--stream-client",
        "reference",
        "--stream-scenario",
        "mine.yaml",
        "--stream-json",
        "r.json",
    )
    (tmp_path / "mine.yaml").write_text("calls: [runs.stream]\nfaults: ['twice:event=2']")
    assert run(*gate).returncode == 0
    assert json.loads((tmp_path / "r.json").read_text())["evidence"]["langgraph-runs"]["dedup"] == 1
    (tmp_path / "mine.yaml").write_text("calls: [runs.stream]\nfaults: ['twice:event=999']")
    assert "inconclusive: twice:event=999 never fired" in (unsure := run(*gate)).stdout
    assert unsure.returncode == 1


def test_the_api_runs_one_schedule_on_a_server(served):
    with stream_harness.Rig(target_url=served, max_runs=1) as rig:
        outcome = rig.run(["cut:event=3,at=data"])
        outcome.assert_ok()
        assert outcome.result.counts.resumes
        with pytest.raises(AssertionError, match="--max-runs"):
            rig.run(["cut:event=4"]).assert_ok()


def test_the_embedded_server_refuses_a_stream_mode_that_is_no_name(served):
    status, answer = call(f"{served}/runs", "POST", {"assistant_id": "agent", "stream_mode": 5})
    assert status == 422 and "stream_mode" in answer["detail"]
