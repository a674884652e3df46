"""The search for a client's limits: flawed clients, and the streams that it grows."""

import pytest

from flawed.limits import (
    FillsItsQueue,
    ForgetsOldIds,
    HasASmallBuffer,
    OversleepsAtItsSecondCut,
    ReconnectsTwelveTimes,
    RetriesALargeEvent,
    parser_command,
)
from gates import gate, ids, together
from stream_harness.engine.client import plan, watchdog
from stream_harness.engine.client.calls import GROUPS, api_calls_of
from stream_harness.engine.search import limits
from stream_harness.engine.search.dimensions import (
    MIB,
    Cuts,
    EventSize,
    ReplayedEvents,
    UnreadEvents,
    ramps_of,
)
from stream_harness.engine.search.narrowing import next_amount
from stream_harness.model.growth import PIECE, Growth
from stream_harness.model.trace import Request
from stream_harness.peers.reference.driver import ReferenceDriver
from stream_harness.peers.reference.follower import Follower
from stream_harness.protocols.base import Filter, Flaw, Passage
from stream_harness.protocols.registry import Profiles
from stream_harness.protocols.yaml.growing import grown
from stream_harness.protocols.yaml.samples import samples_of
from stream_harness.protocols.yaml.surface import YamlSurface

THRESHOLDS = {
    FillsItsQueue: "loses or garbles events with 101 unread events. It copes with 100 unread",
    ForgetsOldIds: "shows events twice with 51 replayed events. It copes with 50 replayed",
    ReconnectsTwelveTimes: "raises with 13 cuts. It copes with 12 cuts",
    HasASmallBuffer: "raises with an event of 1",
    RetriesALargeEvent: "reconnects without end with an event of 6",
}
DESCRIBED = [p.surfaces[-1] for p in Profiles() if isinstance(p.surfaces[-1], YamlSurface)]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parsers")
    gates = {kind: gate(kind.cases, follower=kind, slow=True) for kind in THRESHOLDS}
    gates["sound"] = gate("sse/sse/limit[ and not size", follower=Follower)
    for name, rescans in (("quadratic", True), ("linear", False)):
        gates[name] = gate("limit[event-size]", client_cmd=parser_command(folder, rescans))
    with pytest.MonkeyPatch.context() as patch:
        # Real clients are tried at the full bounds.
        patch.setattr(UnreadEvents, "bound", 2000)
        patch.setattr(ReplayedEvents, "bound", 2000)
        patch.setattr(EventSize, "bound", 4 * MIB)
        patch.setattr(limits, "_SLOW_CPU_SECONDS", 0.2)
        return together(gates)


@pytest.mark.parametrize("client", THRESHOLDS, ids=lambda kind: kind.__name__)
def test_a_limit_is_found_and_narrowed_down(results, client):
    assert ids(results[client]) == [client.finding]
    assert THRESHOLDS[client] in results[client].findings[0].message


def test_a_limit_does_the_harm_that_was_seen_at_it(results):
    harms = [results[client].findings[0].harm for client in THRESHOLDS]
    assert harms == ["silent loss", "wrong content", "needless error", "needless error", "hang"]


@pytest.mark.parametrize(("limit", "most_tries"), [(10_000, 7), (1_021, 12), (37, 12), (7_777, 22)])
def test_narrowing_ends_at_the_limit_and_soonest_at_a_round_one(limit, most_tries):
    held, failed, tries = 4, 25_000, 0
    while failed - held > 1:
        amount, tries = next_amount(held, failed), tries + 1
        held, failed = (amount, failed) if amount <= limit else (held, amount)
    assert held == limit
    assert tries <= most_tries


def test_the_limits_of_a_whole_gate_come_back_from_their_process(tmp_path):
    command = parser_command(tmp_path, rescans=False)
    cases = "control or limit[unread-events]"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plan, "_CASES_WORTH_A_PROCESS", 1)
        # This would show, if they ran here.
        patch.setattr(UnreadEvents, "bound", 16)
        [result] = together({"gate": gate(cases, client_cmd=command)}).values()
    assert result.held == ["Up to 25,000 unread events: sse/sse/sync"]
    assert [case.outcome for case in result.cases] == ["passed", "passed"]


def test_a_long_backoff_is_named_and_not_waited_out(monkeypatch):
    monkeypatch.setattr(Cuts, "bound", 2)
    monkeypatch.setattr(watchdog, "_IDLE_WITH_NOTHING_TO_RUN", 0.1)
    client = OversleepsAtItsSecondCut
    [result] = together({"gate": gate(client.cases, follower=client)}).values()
    assert ids(result) == [client.finding]
    assert result.findings[0].advice.startswith("Cap the wait")


def test_a_sound_client_is_told_how_far_it_held(results):
    assert (results["sound"].verdict, ids(results["sound"])) == ("pass", [])
    assert results["sound"].held == [
        f"Up to {amount}: sse/sse"
        for amount in ("25 cuts", "2,000 replayed events", "2,000 unread events")
    ]


def test_time_that_grows_with_the_square_of_the_size_is_told_from_linear_time(results):
    assert ids(results["quadratic"]) == ["capacity/sse/sse/quadratic-time"]
    assert ids(results["linear"]) == []
    assert results["linear"].held == ["Up to an event of 4 MiB: sse/sse/sync"]


def test_only_raw_events_in_their_first_profile_get_the_full_bound():
    profiles = Profiles()
    api_calls = list(api_calls_of(ReferenceDriver(profiles).hello, profiles, GROUPS))
    bounds = {ramp.name: ramp.bound for ramp in ramps_of(api_calls, all_in_full=False)}
    assert bounds["langgraph-events/threads.stream.subscribe/limit[unread-events]"] == 25_000
    assert bounds["langgraph-ws/threads.stream.subscribe/limit[unread-events]"] == 2_500
    assert "langgraph-events/threads.stream.values/limit[unread-events]" not in bounds
    assert bounds["langgraph-events/threads.stream.values/limit[cuts]"] == 25
    assert {ramp.bound for ramp in ramps_of(api_calls, True)} == {25, 25_000, 16 * MIB}


@pytest.mark.parametrize("surface", DESCRIBED, ids=lambda surface: surface.profile)
def test_a_grown_sample_is_a_valid_stream_with_every_piece(surface):
    sample, pieces = samples_of(surface)["answer"], Growth(30, 20).pieces()
    blocks = grown(surface, sample, pieces)
    events = list(filter(None, map(surface.decode, blocks)))
    passage = Passage(events, Request(0, 0, "", ""), Filter(), from_start=True, whole=True)
    assert len(blocks) == len(sample) + len(pieces)
    assert PIECE.findall(b"".join(block.data for block in blocks).decode())[:30] == pieces
    assert [flaw for flaw in surface.inspect(passage) if isinstance(flaw, Flaw)] == []
    keys = [event.key for event in events if event.key]
    assert len(set(keys)) == len(keys)
