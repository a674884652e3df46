"""Deploys of real servers, on real stores."""

import pytest

import deployed
from flawed.deploys import MISTAKES, WRONG_STATUS, options_for, options_with_status
from gates import gate, ids, together
from services import redis

pytestmark = pytest.mark.peers


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """The example on Redis, safe and with each mistake."""
    with redis() as address:

        def gated(cases, edits=None, **more):
            return gate(cases, **options_for(tmp_path_factory.mktemp("app"), address, edits) | more)

        gates = {"safe": gated("deploy")}
        for name, mistake in MISTAKES.items():
            # Only a hang takes the whole of the timeout, which must outlast the lease.
            more = {"recovery_timeout": 10} if "hang" in mistake.finding else {}
            gates[name] = gated(mistake.cases, mistake.edits, replicas=1, **more)
        for name, edits in (("right status", None), ("wrong status", WRONG_STATUS.edits)):
            options = options_with_status(tmp_path_factory.mktemp("app"), address, edits)
            gates[name] = gate(WRONG_STATUS.cases, **options)
        return together(gates)


def test_the_example_is_safe_for_deploys(results):
    safe = results["safe"]
    assert (safe.verdict, ids(safe)) == ("pass", [])
    assert [case.outcome for case in safe.cases] == ["passed"] * 10


@pytest.mark.parametrize("name", MISTAKES)
def test_each_mistake_in_it_is_found(results, name):
    assert MISTAKES[name].finding in ids(results[name])


def test_a_status_that_disagrees_with_the_stream_is_found(results):
    assert (results["right status"].verdict, ids(results["right status"])) == ("pass", [])
    assert ids(results["wrong status"]) == [WRONG_STATUS.finding]


async def test_langgraph_dev_is_silent_after_a_sigkill():
    with deployed.langgraph_dev(keeps_state=False) as options:
        result = await gate("langgraph-events/deploy/kill", **options, recovery_timeout=5)
    assert ids(result) == ["recovery/langgraph-events/events/hang@kill"]
