"""Files of the first release open whole: nothing in them is refused, dropped or changed."""

import json
from pathlib import Path

import msgspec
import pytest
import yaml

from gates import gate
from stream_harness import check
from stream_harness.engine.scenarios import read_scenarios
from stream_harness.results.compare import read_result
from stream_harness.results.known import read_known
from stream_harness.traces.files import read_trace

FIXTURES = Path(__file__).parents[2] / "fixtures"
FILES = FIXTURES / "format-1"


def as_data(value):
    return json.loads(msgspec.json.encode(value))


def assert_holds(read, written):
    """A later release may add fields."""
    if isinstance(written, dict):
        for key, value in written.items():
            assert_holds(read[key], value)
    elif isinstance(written, list):
        for read_item, written_item in zip(read, written, strict=True):
            assert_holds(read_item, written_item)
    else:
        assert read == written


def test_traces_keep_every_record():
    for path in [FILES / "client-trace.jsonl", *FIXTURES.glob("defects/*/*.jsonl")]:
        written = [json.loads(line) for line in path.read_bytes().splitlines()]
        assert_holds(as_data(list(read_trace(path))), written)


def test_a_client_trace_keeps_its_finding():
    findings = check(FILES / "client-trace.jsonl").findings
    assert [(finding.id, finding.level) for finding in findings] == [
        ("dedup/sse/sse/shown-twice", "warning")
    ]


def test_a_result_keeps_every_field():
    path = FILES / "result.json"
    assert_holds(as_data(read_result(path)), json.loads(path.read_text()))


def test_known_failures_keep_every_field():
    path = FILES / "known.yaml"
    assert_holds(as_data(read_known(path)), yaml.safe_load(path.read_text())["known"])


@pytest.mark.parametrize("name", ["saved-scenario.yaml", "written-scenario.yaml"])
def test_a_scenario_keeps_every_field(name):
    written = yaml.safe_load((FILES / name).read_text())
    [scenario] = read_scenarios(FILES / name)
    assert scenario.format == written.pop("format")
    assert_holds(as_data(scenario), written)


async def test_a_profile_and_its_scenario_still_run():
    result = await gate(
        client="reference",
        profile=(str(FILES / "profile.yaml"),),
        scenario=(str(FILES / "written-scenario.yaml"),),
    )
    assert result.verdict == "pass"
    assert {"cursor-tracks", "reconnect"} <= set(result.evidence["my-chat"])
