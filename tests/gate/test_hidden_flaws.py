"""One flaw of a client never hides another."""

import pytest

from flawed.clients import CLIENTS, KnowsOnlyAscii, KnowsOnlyLf
from gates import gate, ids, together

WITH_TWO_FLAWS = [client for client in CLIENTS if hasattr(client, "also")]


@pytest.fixture(scope="module")
def results():
    clients = [*WITH_TWO_FLAWS, KnowsOnlyAscii]
    return together({client: gate(client.cases, follower=client) for client in clients})


@pytest.mark.parametrize("client", WITH_TWO_FLAWS, ids=lambda client: client.__name__)
def test_each_flaw_has_its_own_finding(results, client):
    assert set(ids(results[client])) == {client.finding, client.also}


@pytest.mark.parametrize("client", [KnowsOnlyLf, KnowsOnlyAscii], ids=lambda kind: kind.__name__)
def test_the_control_is_the_plainest_stream(results, client):
    outcomes = {case.name.rpartition("/")[2]: case.outcome for case in results[client].cases}
    assert outcomes["control"] == "passed"
    assert "skipped" not in outcomes.values()
