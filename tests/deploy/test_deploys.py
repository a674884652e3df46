"""Real processes under real signals: a safe backend passes, and each unsafe trait is found."""

import shlex
import sys
from pathlib import Path

import pytest

from flawed import backends
from gates import gate, ids, together
from stream_harness.engine.gate import describe_gate
from stream_harness.engine.selection import everything
from stream_harness.model.errors import UsageError
from stream_harness.model.settings import Settings

BACKEND = Path(backends.__file__).with_name("sqlite_backend.py")
FINDING = "recovery/my-chat/stream/"
KILL = "kill[producer]"
# The traits of a backend, and what a SIGKILL of its producer must show.
FLAWED = {
    "hangs": ["hang@kill"],
    "goes-quiet hangs": ["hang@kill"],
    "calls-it-done": ["gap@kill"],
    "skips": ["gap@kill"],
    "skips improvises": ["gap@kill"],
    "rewrites-the-log improvises": ["id-reused@kill"],
    "starts-over": ["started-over@kill"],
}
SOUND = ("forgets", "goes-on", "goes-on improvises", "announces-a-retry", "says-cancelled")
FEEDS = {
    "goes-by-the-clock": [],
    "counts-anew": ["recovery/sse/stream/id-reused@kill"],
    "forgets-cursors": ["recovery/sse/stream/hang@kill"],
}


def options(folder, traits="", **more):
    command = shlex.join([sys.executable, "-S", str(BACKEND), str(folder), *traits.split()])
    usual = {"target_cmd": command, "profile": backends.OPTIONS["profile"], "deploy": True}
    return usual | more


def scenario(folder, *faults):
    path = folder / "mine.yaml"
    path.write_text(f"subject: server\nfaults: {list(faults)}\n")
    return (str(path),)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    def gated(cases, traits="", faults=(), **more):
        folder = tmp_path_factory.mktemp("backend")
        if faults:
            more["scenario"] = scenario(folder, *faults)
        if cases == KILL or traits == "goes-on":
            traits += " waits-to-be-killed"
        return gate(cases, **options(folder, traits, **more))

    gates = {traits: gated(KILL, traits) for traits in (*FLAWED, *SOUND) if "hangs" not in traits}
    gates["goes-quiet hangs"] = gated(KILL, "goes-quiet hangs", recovery_timeout=1)
    gates["hangs"] = gated(KILL, "hangs", recovery_timeout=1, replicas=2)
    gates["safe"] = gated("deploy and not pause", replicas=2)
    gates["written"] = gated(None, "goes-on", ["pause:event=4,seconds=0.1", "kill:event=12"])
    gates["too late"] = gated(None, faults=["kill:event=500"])
    gates["never back"] = gated("kill or restart", "starts-once")
    gates["unshared"] = gated("resume-after-run", "forgets", replicas=2, deploy=False)
    for trait in FEEDS:
        command = shlex.join([sys.executable, "-S", str(BACKEND.with_name("ticker.py")), trait])
        patience = 1 if trait == "forgets-cursors" else 90
        gates[trait] = gate(KILL, target_cmd=command, deploy=True, recovery_timeout=patience)
    return together(gates)


@pytest.mark.parametrize("traits", FLAWED)
def test_an_unsafe_backend_is_found(results, traits):
    assert ids(results[traits]) == [FINDING + symptom for symptom in FLAWED[traits]]
    [finding] = results[traits].findings
    assert finding.level == ("warning" if traits == "starts-over" else "error")
    assert finding.minimal.faults == [{"fault": "kill", "replica": "producer"}]


@pytest.mark.parametrize("name", [*SOUND, "written"])
def test_a_backend_that_goes_on_or_says_that_it_cannot_passes(results, name):
    assert (results[name].verdict, ids(results[name])) == ("pass", [])
    assert [case.outcome for case in results[name].cases] == ["passed"]


@pytest.mark.parametrize("trait", FEEDS)
def test_a_feed(results, trait):
    assert ids(results[trait]) == FEEDS[trait]
    assert results[trait].verdict == ("fail" if FEEDS[trait] else "pass")


def test_the_safe_backend_passes_on_two_replicas(results):
    safe = results["safe"]
    assert (safe.verdict, ids(safe)) == ("pass", [])
    passed = {case.name.rpartition("/")[2] for case in safe.cases if case.outcome == "passed"}
    assert passed == {
        KILL,
        "kill[server]",
        "restart[producer]",
        "restart[server]",
        "rolling-restart",
    }
    assert any(promise.startswith("After a restart") for promise in safe.held)
    assert any(gap.startswith("the loss of a store") for gap in safe.not_covered)


def test_a_finding_says_whether_it_needs_more_than_one_replica(results):
    assert {finding.replicas for finding in results["unshared"].findings} == {2}
    assert [finding.replicas for finding in results["hangs"].findings] == [1]
    assert [finding.replicas for finding in results["skips"].findings] == [0]


def test_a_fault_that_comes_after_the_run_proves_nothing(results):
    [case] = results["too late"].cases
    assert case.outcome == "skipped"
    assert "was not under way" in case.reason
    assert results["too late"].verdict == "inconclusive"


def test_a_server_that_does_not_come_back_is_no_pass(results):
    result = results["never back"]
    assert (result.verdict, ids(result)) == ("inconclusive", [])
    assert "locked by an earlier process" in result.inconclusive[0]


async def test_a_dry_run_lists_each_fault(tmp_path):
    lines = await describe_gate(Settings(**options(tmp_path, replicas=2)), everything)
    for fault in ("restart:replica=server", "kill:replica=producer", "pause", "rolling-restart"):
        assert any(f"under the fault {fault}" in line for line in lines)


@pytest.mark.parametrize(
    ("faults", "more", "message"),
    [
        (["kill"], {"deploy": False}, "needs --deploy"),
        (["store-reset"], {}, "needs --store"),
        (["kill:replica=server"], {}, "more than one replica"),
        (["kill", "cut:event=2"], {}, "cannot share a scenario"),
    ],
)
async def test_a_scenario_that_cannot_be_carried_out_is_refused(tmp_path, faults, more, message):
    with pytest.raises(UsageError, match=message):
        await gate(**options(tmp_path, scenario=scenario(tmp_path, *faults), **more))
