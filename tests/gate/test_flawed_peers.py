"""Every rule has a peer that trips it, and the same cases pass on the sound peer."""

import pytest

from flawed import deploys
from flawed.backends import MISTAKES
from flawed.clients import CLIENTS as PLAIN_CLIENTS
from flawed.clients import NeverWaits, WaitsForTheNextEvent, WaitsTheSame
from flawed.limits import ReconnectsTwelveTimes
from flawed.servers import SERVERS, AttachesLate
from gates import gate, ids, together
from stream_harness.peers.reference.follower import Follower
from stream_harness.rules.catalogue import RULES

# Their flaw is in their timing, and they run on the loop that all the other gates keep busy.
CLIENTS = [*PLAIN_CLIENTS, ReconnectsTwelveTimes]
TIMED_CLIENTS = [NeverWaits, WaitsTheSame, WaitsForTheNextEvent]
# test_backends.py and test_deploys.py have the sound peer and the flawed ones for these.
OF_BACKENDS = {"stream-ends", "disconnect", "isolation", "access", "recovery"}


@pytest.fixture(scope="module")
def results():
    servers = {kind: gate(kind.cases, service=kind()) for kind in SERVERS}
    clients = {kind: gate(kind.cases, follower=kind) for kind in CLIENTS}
    sound = {
        "server": gate(" or ".join(f"({kind.cases})" for kind in SERVERS)),
        "client": gate(" or ".join(kind.cases for kind in CLIENTS), follower=Follower),
    }
    timed = {kind: clients.pop(kind) for kind in TIMED_CLIENTS}
    return together(servers | clients | sound) | together(timed)


@pytest.mark.parametrize("peer", SERVERS + CLIENTS, ids=lambda kind: kind.__name__)
def test_a_flawed_peer_is_caught_under_its_rule(results, peer):
    result = results[peer]
    caught = [one for one in result.findings if one.id.startswith(peer.finding)]
    assert caught, (ids(result), result.inconclusive)
    assert caught[0].blame in (("server", "unknown") if peer in SERVERS else ("client",))
    assert caught[0].reproduce.startswith("stream-harness run ")


def test_what_the_witness_lost_is_one_race_and_no_fault_of_the_replays(results):
    found = [(one.id, one.race) for one in results[AttachesLate].findings]
    assert found == [(AttachesLate.finding, True)]


@pytest.mark.parametrize("side", ["server", "client"])
def test_the_sound_peer_passes_with_evidence_for_every_rule(results, side):
    result = results[side]
    assert (result.verdict, ids(result)) == ("pass", [])
    judged = {rule for rules in result.evidence.values() for rule in rules}
    assert judged >= {rule.name for rule in RULES if rule.side in (side, "both")} - OF_BACKENDS


@pytest.mark.parametrize(
    ("side", "peers"),
    [("server", [*SERVERS, *MISTAKES.values(), *deploys.MISTAKES.values()]), ("client", CLIENTS)],
)
def test_every_rule_has_a_flawed_peer(side, peers):
    tripped = {peer.finding.partition("/")[0] for peer in peers}
    assert tripped == {rule.name for rule in RULES if rule.side in (side, "both")}
