"""The gate on real client releases."""

import asyncio
import subprocess
import sys

import pytest

import stream_harness
from expected_findings import FEW_LIMITS, assert_exact_findings
from gates import gate
from releases import node_client, python_client

pytestmark = pytest.mark.peers

RUNS = "langgraph-runs/runs"
MENDED_IN_0_4_11 = {
    "a heartbeat makes an event": "phantom-event/sse/sse/empty-event",
    "an empty id keeps the cursor": f"cursor-reset/{RUNS}.join_stream/own-cursor-kept",
    "a run stream is not retried": f"reconnect/{RUNS}.stream/gave-up:5xx",
    "wait is not retried": f"reconnect/{RUNS}.wait/gave-up:5xx",
    "join is not retried": f"reconnect/{RUNS}.join/gave-up:5xx",
    "cancel is not retried": f"reconnect/{RUNS}.cancel/gave-up:5xx",
    "no warning without a cursor": f"cursorless-warning/{RUNS}.stream/silent",
    "an event that ends in CR is held back": f"delivery/{RUNS}.stream/held-back@line-ends-cr",
}


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def sdk(version):
    return python_client("langgraph-py", f"langgraph-sdk-{version}")


def found(outcome):
    assert outcome.result.inconclusive == []
    return {finding.id for finding in outcome.findings}


def harness(*arguments, **options):
    flags = [
        word for name, value in options.items() for word in (f"--{name.replace('_', '-')}", value)
    ]
    command = [sys.executable, "-m", "stream_harness", *arguments, *flags]
    return subprocess.run(command, capture_output=True, text=True)


def test_0_4_11_mends_what_0_4_10_fails():
    cases = "decoder or (langgraph-runs and async/)"
    cases = f"({cases}) and not for-ever and not accepted-then and not under-errors"
    old, new = (stream_harness.run(cases, json=f"{v}.json", **sdk(v)) for v in ("0.4.10", "0.4.11"))
    assert set(MENDED_IN_0_4_11.values()) <= found(old) - found(new)
    forward = harness("compare", "0.4.10.json", "0.4.11.json")
    assert all(id in forward.stdout for id in MENDED_IN_0_4_11.values())
    assert harness("compare", "0.4.11.json", "0.4.10.json").returncode == 1


def test_an_incident_recorded_with_0_4_10_fails_there_and_passes_with_0_4_11():
    [finding] = stream_harness.run(
        "runs.join_stream/async/own-cursor-reset", **sdk("0.4.10")
    ).findings[:1]
    old, new = (harness("replay", finding.minimal.trace, **sdk(v)) for v in ("0.4.10", "0.4.11"))
    assert (old.returncode, new.returncode) == (1, 0)
    assert finding.id in old.stdout


def test_the_python_sdk():
    result = stream_harness.run(FEW_LIMITS, **sdk("0.4.17")).result
    assert_exact_findings("langgraph-sdk-0.4.17", result)
    assert result.counts.cases >= 1000


def test_the_javascript_sdk():
    result = stream_harness.run(FEW_LIMITS, **node_client("langgraph-js")).result
    assert_exact_findings("langgraph-js", result)


def test_httpx_sse_is_judged_as_a_parser():
    result = stream_harness.run(FEW_LIMITS, **python_client("httpx-sse", "httpx-sse")).result
    assert_exact_findings("httpx-sse", result)


def test_eventsource():
    result = stream_harness.run(FEW_LIMITS, **node_client("eventsource")).result
    assert_exact_findings("eventsource", result)


def test_the_search_finds_and_shrinks_what_no_scenario_told_it():
    search = gate("runs.stream/async", seconds=600, drawn=600, out="runs", **sdk("0.4.17"))
    findings = asyncio.run(search).findings
    for symptom in ("unfinished-event", "unfinished-event-empty", "gave-up:clean-end-mid-event"):
        [finding] = [found for found in findings if found.id.endswith("/" + symptom)]
        assert len(finding.minimal.faults) == 1
        again = harness(*finding.reproduce.split()[1:])
        assert finding.id in again.stdout
