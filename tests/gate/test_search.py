"""The search finds what nobody scripted, shrinks it, and never accuses a sound peer."""

import asyncio
import shlex
import sys
from itertools import islice
from pathlib import Path

import pytest
from hypothesis import given, settings

from flawed.clients import COMPOUND, Eager
from flawed.servers import ResumesEarly
from gates import gate, ids, together
from stream_harness import Rig, strategies
from stream_harness.engine.client.calls import api_calls_of
from stream_harness.engine.search.drawing import draws
from stream_harness.engine.search.generating import LANES, generated_cases
from stream_harness.engine.search.sweep import place_of
from stream_harness.faults.schedule import build_fault, format_fault, parse_fault
from stream_harness.peers.drivers.protocol import CallOffer, Hello
from stream_harness.protocols.langgraph.writer import flaws_in
from stream_harness.protocols.registry import Profiles
from stream_harness.proxy.listening import is_loopback, roomy_loopback

pytestmark = pytest.mark.slow

SEEDED = settings(derandomize=True, deadline=None, database=None)


# Time for any machine to run the cases that a test asks for.
AMPLE = 600


def test_the_same_seed_gives_the_same_schedules():
    def first(seed):
        return list(islice(draws(strategies.schedules(), seed), 100))

    assert first(7) == first(7) != first(8)


@settings(SEEDED, max_examples=100)
@given(strategies.streams())
def test_a_generated_stream_follows_the_grammar(stream):
    assert flaws_in(stream) == []


@pytest.mark.parametrize("transport", ["sse", "websocket", "bytes"])
def test_a_generated_fault_applies_to_its_transport_and_survives_being_written(transport):
    for fault in islice(draws(strategies.faults(transport), 0), 300):
        assert transport in build_fault(fault).transports
        assert parse_fault(format_fault(fault)) == fault


def test_the_sound_client_passes_under_any_schedule():
    with Rig(client="reference") as rig:

        @settings(SEEDED, max_examples=60)
        @given(strategies.schedules(), strategies.streams())
        def survives(faults, stream):
            assert rig.run(faults, call="runs.stream", stream=stream, speed=50).findings == []

        survives()


async def test_the_shares_of_a_search_make_up_one_series():
    offers = tuple(CallOffer(call, ("langgraph-runs",)) for call in ("runs.stream", "runs.wait"))
    api_calls = list(api_calls_of(Hello(1, "some", "1", offers), Profiles(), ["*"]))

    async def cases(lanes, seed=3):
        return [case async for case in generated_cases(api_calls, seed, True, lanes, 24)]

    even, odd, whole, others = await asyncio.gather(
        cases(LANES[::2]), cases(LANES[1::2]), cases(LANES), cases(LANES[:2], seed=4)
    )
    assert even and odd and others
    assert not {case.name for case in others} & {case.name for case in whole}
    assert sorted(map(repr, even + odd)) == sorted(map(repr, whole))


@pytest.mark.skipif(sys.platform != "linux", reason="others have one loopback address")
async def test_a_long_search_moves_on_to_other_loopback_addresses():
    hosts = {roomy_loopback() for _ in range(3000)}
    assert len(hosts) >= 3
    assert all(map(is_loopback, hosts))
    result = await gate("resume-after-cut", client="reference", profile=("sse",))
    assert result.counts.passed == result.counts.cases > 0


def test_exploring_the_sound_peers_finds_nothing():
    results = together(
        {
            "client": gate(seconds=AMPLE, drawn=200, client="reference"),
            "server": gate("/agent/", seconds=2),
        }
    )
    for result in results.values():
        assert (result.verdict, ids(result)) == ("pass", [])
        assert result.counts.schedules


async def test_a_finding_is_shrunk_and_its_scenario_reproduces_it_alone(tmp_path):
    options = {"follower": Eager, "out": str(tmp_path)}
    result = await gate("runs.join_stream", seconds=AMPLE, drawn=200, **options)
    [finding] = [found for found in result.findings if found.id.endswith("/unfinished-event")]
    [fault] = finding.minimal.faults
    assert (fault["fault"], fault["how"], finding.repeated) == ("cut", "eof", (3, 3))
    assert shlex.split(finding.reproduce)[-2:] == ["--scenario", finding.minimal.scenario]
    assert len(Path(finding.minimal.scenario).read_text().splitlines()) < 20
    scenario = (finding.minimal.scenario,)
    assert ids(await gate(follower=Eager, scenario=scenario)) == [finding.id]
    assert (await gate(client="reference", scenario=scenario)).verdict == "pass"


async def test_a_defect_that_takes_two_faults_is_shrunk_to_those_two():
    follower = COMPOUND[0]
    result = await gate("runs.join_stream", seconds=AMPLE, drawn=200, follower=follower)
    shrunk = [sorted(fault["fault"] for fault in one.minimal.faults) for one in result.findings]
    assert shrunk == [follower.needs]


async def test_a_servers_finding_is_saved_as_one_cut(tmp_path):
    cases = "langgraph-events/agent/"
    result = await gate(cases, seconds=3, service=ResumesEarly(), out=str(tmp_path))
    [finding] = result.findings
    assert [fault["fault"] for fault in finding.minimal.faults] == ["cut"]
    again = await gate(cases, service=ResumesEarly(), scenario=(finding.minimal.scenario,))
    assert ids(again) == [finding.id]


async def test_a_sweep_names_the_failing_places():
    result = await gate("runs.stream/sweep[eof]", follower=Eager, sweep=True)
    places = {place for finding in result.findings for place in finding.places}
    assert {"clean end inside `data`", "clean end after `data`"} <= places
    assert "clean end between events" not in places
    [sweep] = result.details["sweeps"]
    assert result.counts.cases == len(sweep["text"]) > 900
    assert len(sweep["ranges"]) < 50


@pytest.mark.parametrize(
    ("before", "place"),
    [
        (b"", "between events"),
        (b"ev", "inside `event`"),
        (b"event: a\r\n", "after `event`"),
        (b"event: a\r\ndata: {", "inside `data`"),
        (b"event: a\r\ndata: {}\r\n\r", "between an event's last CR and LF"),
        (b"event: a\r\ndata: {}\r\n\r\n", "between events"),
    ],
)
def test_a_byte_has_a_place_in_its_event(before, place):
    assert place_of(b"event: a\r\ndata: {}\r\n\r\nevent: b\r\n", len(before), []) == place
