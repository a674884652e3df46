"""The gate on servers other than a plain `langgraph dev`. Each error was also seen without it."""

from urllib.request import ProxyHandler, build_opener

import pytest

import stream_harness
from releases import WORKLOAD, aegra, langgraph_dev, langgraph_js, mcp_typescript

pytestmark = pytest.mark.peers

PROMISES = {"stream-ends", "resume-complete", "disconnect", "isolation"}
# These come and go with Aegra's Redis broker.
AEGRA_RACES = {
    "replay-stable/langgraph-events/events/id-changed:lifecycle",
    "resume-complete/langgraph-events/events/lost-during-run",
    "resume-complete/langgraph-runs/run-stream/lost-during-run",
}


def errors(outcome):
    assert outcome.result.inconclusive == []
    return {finding.id for finding in outcome.findings if finding.level == "error"}


def test_the_javascript_server_passes_and_what_it_lacks_is_not_covered(tmp_path):
    with langgraph_js() as url:
        cases = "not idle and not subgraphs"
        outcome = stream_harness.run(cases, target_url=url, assistant="long", out=tmp_path)
    assert (outcome.verdict, errors(outcome)) == ("pass", set())
    assert outcome.result.evidence["langgraph-runs"].keys() >= PROMISES
    lacking = [gap.partition(":")[0] for gap in outcome.result.not_covered]
    assert {"thread-stream in langgraph-runs", "langgraph-ws"} <= set(lacking)


def test_aegra_on_postgres_passes_and_is_read_past_an_error(tmp_path):
    cases = (
        "langgraph-runs/ and (failure/ or long/ or disconnect or side-by-side) and not subgraphs"
    )
    with aegra(with_redis=False) as url:
        outcome = stream_harness.run(cases, target_url=url, workload=WORKLOAD, out=tmp_path)
    assert (outcome.verdict, errors(outcome)) == ("pass", set())
    assert outcome.result.evidence["langgraph-runs"].keys() >= PROMISES


def test_aegra_with_redis_has_its_defects_and_no_others(tmp_path):
    cases = "(long/ and resume) or subagents/filter"
    with aegra(with_redis=True) as url:
        outcome = stream_harness.run(cases, target_url=url, workload=WORKLOAD, out=tmp_path)
    assert errors(outcome) - AEGRA_RACES == {
        "filter/langgraph-events/events/event-unasked",
        "filter/langgraph-events/events/event-withheld",
    }


def test_a_server_with_users_keeps_them_apart_though_it_lists_no_assistant(tmp_path):
    with langgraph_dev(with_users=True) as url:
        outcome = stream_harness.run(
            "other-user or no-credentials",
            target_url=url,
            assistant="agent",
            header=["Authorization: Bearer alices-token"],
            other_header=["Authorization: Bearer bobs-token"],
            out=tmp_path,
        )
    assert "A second user cannot read the first one's stream." in outcome.result.held
    assert "A reader with no credentials cannot read a stream." in outcome.result.held


@pytest.mark.parametrize(
    ("release", "expected"),
    [
        (
            "1.25.3",
            {"disconnect/mcp/stream/unfinished", "resume-complete/mcp/stream/lost-after-run"},
        ),
        ("1.32.3", set()),
    ],
)
def test_what_the_typescript_mcp_server_mended_is_found_before_it(release, expected, tmp_path):
    with mcp_typescript(release) as url:
        outcome = stream_harness.run(
            target_url=f"{url}/mcp",
            profile="mcp",
            input='{"params": {"name": "count", "arguments": {}}}',
            out=tmp_path,
        )
        open_sessions = build_opener(ProxyHandler({})).open(f"{url}/sessions").read()
    assert errors(outcome) == expected
    assert outcome.result.evidence["mcp"].keys() >= PROMISES
    assert open_sessions == b"0"
