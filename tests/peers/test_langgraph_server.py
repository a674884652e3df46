"""The gate on real servers: each known defect is found, and nothing else is called an error."""

import json
import subprocess
import sys

import msgspec
import pytest

import stream_harness
from releases import ROOT, WORKLOAD, langgraph_dev, python_client
from stream_harness.model.documents import read_document
from stream_harness.model.scenario import Workload

pytestmark = pytest.mark.peers

ALWAYS = {
    "replay-stable/langgraph-events/events/content-changed:lifecycle",
    "replay-stable/langgraph-events/events/id-changed:lifecycle",
    "replay-stable/langgraph-ws/websocket/content-changed:lifecycle",
    "replay-stable/langgraph-ws/websocket/id-changed:lifecycle",
    "resume-complete/langgraph-events/events/not-replayed:custom",
    "resume-complete/langgraph-runs/run-stream/not-replayed:error",
    "resume-complete/langgraph-runs/thread-stream/not-replayed:error",
    "resume-complete/langgraph-ws/websocket/not-replayed:custom",
}
RACES = {
    "id-unique/langgraph-runs/run-stream/shared-id",
    "id-unique/langgraph-runs/thread-stream/shared-id",
    "no-repeat/langgraph-runs/run-stream/repeated",
    "resume-complete/langgraph-events/events/lost-during-run",
    "resume-complete/langgraph-runs/thread-stream/lost-during-run",
    "resume-complete/langgraph-ws/websocket/lost-during-run",
    "resume-exclusive/langgraph-ws/websocket/covered-resent",
}


@pytest.fixture(scope="module")
def server():
    with langgraph_dev() as url:
        yield url


def errors(outcome):
    return {finding.id for finding in outcome.findings if finding.level == "error"}


def dense_workload(folder):
    """A race needs an event to fall inside a replay, so the long job sends more of them, faster.

    At its usual pace, a gate can hit one of the races only once.
    """
    workload = read_document(WORKLOAD, Workload)
    [long] = [job for job in workload.runs if job.assistant == "long"]
    long.input.update(tokens=500, delay=0.004)
    path = folder / "workload.json"
    path.write_bytes(msgspec.json.encode(workload))
    return path


def test_pytest_finds_the_real_defects_and_no_others(server, tmp_path):
    options = ["--target-url", server, "--stream-workload", dense_workload(tmp_path)]
    options += ["--stream-json", "result.json"]
    run = subprocess.run(
        [sys.executable, "-m", "pytest", *options], cwd=tmp_path, capture_output=True
    )
    result = json.loads((tmp_path / "result.json").read_text())
    found = {finding["id"] for finding in result["findings"] if finding["level"] == "error"}
    assert run.returncode == 1
    assert found == ALWAYS | RACES
    # They must be marked, or a known one would go stale.
    assert all(one["race"] for one in result["findings"] if one["id"] in RACES)
    assert result["counts"]["resumes"] >= 500
    assert result["counts"]["runs"] <= 20
    assert result["inconclusive"] == []


def test_the_shipped_golden_traces_still_describe_the_server(server, tmp_path):
    outcome = stream_harness.run(
        "events/ and uncut and (agent or reasoning or nested or approval or failure)",
        target_url=server,
        workload=WORKLOAD,
        golden=ROOT / "fixtures/golden",
        out=tmp_path,
    )
    assert "golden" not in {finding.rule for finding in outcome.findings}
    assert outcome.result.evidence["langgraph-events"]["golden"] >= 5


def test_a_real_client_and_a_real_server_are_tested_as_a_pair(server, tmp_path):
    client = python_client("langgraph-py", "langgraph-sdk-0.4.17")
    outcome = stream_harness.run("join_stream/async", target_url=server, out=tmp_path, **client)
    assert "reconnect/langgraph-runs/threads.join_stream/gave-up:drop" in errors(outcome)
    assert outcome.result.counts.runs == 1
    assert outcome.result.evidence["langgraph-runs"]["reconnect"] > 15


def test_what_langgraph_1_2_19_mended_is_found_before_it(tmp_path):
    cases = "uncut and not ws and (nested or approval or detached or remote)"
    with langgraph_dev("langgraph-1.2.18") as url:
        golden = ROOT / "fixtures/golden"
        outcome = stream_harness.run(
            cases, target_url=url, workload=WORKLOAD, golden=golden, out=tmp_path
        )
    assert {finding.id for finding in outcome.findings} >= {
        "grammar/langgraph-events/events/foreign-namespace",
        "grammar/langgraph-events/events/paused-tool-failed",
        "filter/langgraph-runs/run-stream/subgraph-message",
    }
    # Under a RemoteGraph the leak stays inside the node, so only its golden trace can show it.
    [remote] = [
        one for one in outcome.result.cases if one.name == "langgraph-runs/remote/subgraphs/uncut"
    ]
    assert "golden/langgraph-runs/run-stream/differs" in remote.findings
