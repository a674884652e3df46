"""The gate of a gateway, on honest gateways of each style and on one flawed for each promise."""

from pathlib import Path

import pytest

from flawed.gateways import (
    GATEWAYS,
    HONEST,
    PARALLEL_TOOLS,
    Buffers,
    ByteRelay,
    CoolsDown,
    HoldsTheLastEvent,
    MakesUpSuccess,
    NeverWaits,
    Rechunker,
    RenamesToolCalls,
    Retrier,
    Slow,
    Translator,
    running,
)
from gates import gate, ids, together
from ports import free_port
from stream_harness import HarnessError
from stream_harness.engine.configuration import load_settings
from stream_harness.rules.catalogue import RULES
from stream_harness.rules.judge import Judge
from stream_harness.traces.files import read_trace

# The cases that wait for seconds have a gate of their own below, so that all wait side by side.
QUICK = (
    "control or side-by-side or whole-answers or provider-breaks or provider-fails or "
    "provider-refuses or provider-recovers or split-line-ends or (edges and last) or silence"
)
MODEL_APIS = ("openai-responses", "gemini")


class CoolsDownForGood(CoolsDown):
    cooldown = 3600


async def through(kind, cases, profile="openai-chat", **options):
    async with running(kind, profile) as settings:
        return await gate(cases, **settings | options)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    out = str(tmp_path_factory.mktemp("out"))
    gates = {peer.kind: through(peer.kind, peer.cases, peer.profile, out=out) for peer in GATEWAYS}
    # These are timed, which takes a loop that is not busy.
    timed = {kind: gates.pop(kind) for kind in (NeverWaits, Buffers, HoldsTheLastEvent)}
    timed[Slow] = through(Slow, "pause-between-events")
    timed["backs off"] = through(Retrier, "provider-stays-down")
    gates |= {kind: through(kind, QUICK) for kind in HONEST}
    gates |= {name: through(ByteRelay, QUICK, name) for name in ("sse", "ollama")}
    gates |= {name: through(ByteRelay, "control or whole-answers", name) for name in MODEL_APIS}
    gates |= {
        "steady": through(Translator, "steady-stream or idle-heartbeats"),
        "renames calls": through(RenamesToolCalls, PARALLEL_TOOLS),
        "times out": through(Rechunker, "provider-stalls[event_5"),
        "never times out": through(ByteRelay, "control or provider-stalls[event_5]"),
        "cools down": through(CoolsDown, "provider-stays-down or refuses[code_500"),
    }
    return together(gates) | together(timed)


@pytest.mark.parametrize("peer", GATEWAYS, ids=lambda peer: peer.kind.__name__)
def test_a_flawed_gateway_gets_its_finding_and_the_saved_trace_shows_it_again(results, peer):
    result = results[peer.kind]
    assert (result.verdict, ids(result)) == (peer.verdict, [peer.finding])
    [finding] = result.findings
    assert finding.blame == "gateway"
    assert "--gateway-url" in finding.reproduce and "--listen" in finding.reproduce
    judge = Judge()
    again = judge.judge(judge.read(read_trace(Path(finding.minimal.trace))))
    assert {violation.id for violation in again.violations} == {peer.finding}


def test_every_rule_for_gateways_has_a_flawed_one():
    tripped = {peer.finding.partition("/")[0] for peer in GATEWAYS}
    assert tripped >= {rule.name for rule in RULES if rule.side == "gateway"}


@pytest.mark.parametrize("name", [*HONEST, "sse", "ollama"])
def test_an_honest_gateway_passes_with_evidence(results, name):
    result = results[name]
    assert (result.verdict, ids(result), result.counts.inconclusive) == ("pass", [], 0)
    [judged] = result.evidence.values()
    assert judged.keys() >= {"fidelity", "honesty", "release", "isolation"}
    assert "Streams side by side do not mix" in result.held


@pytest.mark.parametrize("name", MODEL_APIS)
def test_the_answers_of_the_other_model_apis_come_through(results, name):
    assert (results[name].verdict, ids(results[name])) == ("pass", [])
    assert "The answer comes out as it went in" in results[name].held


def test_tool_calls_may_get_new_ids(results):
    result = results["renames calls"]
    assert (result.verdict, ids(result)) == ("pass", [])
    assert "The answer comes out as it went in" in result.held


def test_retries_before_the_first_byte_that_back_off_are_sound(results):
    assert "A retry repeats nothing that was sent" in results[Retrier].held
    assert "Retries back off" in results["backs off"].held


def test_the_added_delay_is_reported(results):
    result = results["steady"]
    assert (result.verdict, result.held[-1]) == ("pass", "Events are not held back")
    assert any("ms to the first event" in note for note in result.notes)


def test_falling_behind_in_a_burst_is_not_holding_back(results):
    result = results[Slow]
    assert (result.verdict, ids(result)) == ("pass", [])
    assert "Events are not held back" in result.held


def test_a_time_out_longer_than_the_case_is_not_covered_and_no_error(results):
    assert [case.outcome for case in results["times out"].cases] == ["passed", "passed"]
    result = results["never times out"]
    assert [case.outcome for case in result.cases] == ["passed", "skipped"]
    assert result.verdict == "pass"
    assert result.not_covered[0].startswith("A provider that stalls")


def test_a_cooldown_is_waited_for_and_named(results):
    result = results["cools down"]
    assert (result.verdict, result.counts.passed) == ("pass", 2)
    assert any("disable_cooldowns" in note for note in result.notes)


async def test_a_cooldown_that_outlasts_the_gate_is_a_doubt_and_no_finding(monkeypatch):
    monkeypatch.setattr("stream_harness.engine.gateway.scheduler._PATIENCE", 0.1)
    result = await through(CoolsDownForGood, "provider-stays-down or refuses[code_500")
    assert (result.verdict, ids(result)) == ("inconclusive", [])
    assert any("disable_cooldowns" in doubt for doubt in result.inconclusive)


async def test_the_search_shrinks_what_it_finds():
    result = await through(MakesUpSuccess, None, seconds=60, drawn=12)
    assert result.findings
    for finding in result.findings:
        assert "made-up-success" in finding.id
        assert [fault["fault"] for fault in finding.minimal.faults] == ["cut"]


@pytest.mark.parametrize(
    ("kind", "options", "advice"),
    [
        (ByteRelay, lambda: {"listen": f"127.0.0.1:{free_port()}"}, "Point the gateway's provider"),
        (ByteRelay, lambda: {"gateway_url": f"http://127.0.0.1:{free_port()}"}, "cannot reach"),
        (Translator, lambda: {"upstream_profile": None}, "add --upstream-profile anthropic"),
        (ByteRelay, lambda: {"profile": "langgraph-runs"}, "use --profile sse"),
        (ByteRelay, lambda: {"upstream_profile": "sse"}, "cannot be compared"),
    ],
)
async def test_a_gateway_that_is_not_set_up_for_the_gate_gets_advice(kind, options, advice):
    with pytest.raises(HarnessError, match=advice):
        await through(kind, "control", **options())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"listen": None}, "needs --listen"),
        ({"listen": "here"}, "HOST:PORT"),
        ({"profile": ()}, "needs one --profile"),
        ({"client": "reference"}, "--client does not go with"),
        ({"traces": (".",)}, "--traces does not go with"),
        ({"gateway_url": None}, "go with --gateway-url"),
    ],
)
def test_options_that_do_not_make_a_gate_are_refused(tmp_path, options, cause):
    sound = {"gateway_url": "http://127.0.0.1:1", "listen": ":5055", "profile": ("openai-chat",)}
    with pytest.raises(HarnessError, match=cause):
        load_settings(sound | options, tmp_path)
