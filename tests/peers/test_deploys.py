"""Deploys of real servers, on real stores."""

import pytest

import deployed
from flawed.deploys import MISTAKES, WRONG_STATUS, options_for, options_with_status, slow_down
from gates import gate, ids, together
from services import redis

pytestmark = pytest.mark.peers


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """The example on Redis, safe and with each mistake."""
    with redis() as address:

        def gated(cases, edits=None, options=options_for, **more):
            folder = tmp_path_factory.mktemp("app")
            more = options(folder, address, edits) | more
            slow_down(folder)
            return gate(cases, **more)

        gates = {"safe": gated("deploy")}
        for name, mistake in MISTAKES.items():
            # Only a hang takes the whole of the timeout, which must outlast the lease.
            more = {"recovery_timeout": 10} if "hang" in mistake.finding else {}
            gates[name] = gated(mistake.cases, mistake.edits, replicas=1, **more)
        for name, edits in (("right status", None), ("wrong status", WRONG_STATUS.edits)):
            gates[name] = gated(WRONG_STATUS.cases, edits, options_with_status)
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
