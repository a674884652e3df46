"""The application in a client's script reads a sound stream just as the client's driver does."""

import asyncio
from pathlib import Path

import pytest

from gates import gate
from stream_harness.model.verdict import Finding, Minimal
from stream_harness.protocols.registry import Profiles
from stream_harness.reproduction.client import client_script
from stream_harness.results.tally import Tally
from stream_harness.rules.evidence import Evidence

pytestmark = pytest.mark.peers

PEERS = Path(__file__).parents[2] / ".peers"
PYTHON = {"langgraph-py": "langgraph-sdk-0.4.17", "a2a": "a2a-sdk"}
PYTHON |= {
    name: name for name in ("openai", "anthropic", "mcp", "httpx-sse", "ollama", "google-genai")
}
NODE = [
    *("langgraph-js", "eventsource", "fetch-event-source", "openai-js", "anthropic-js"),
    *("google-genai-js", "ollama-js", "mcp-js", "ai", "ag-ui"),
]
# The calls that scripts cover.
CONTROLS = (
    "/control and not langgraph-ws and (not threads.stream or .subscribe/ or .events/) "
    "and not stream.text."
)
# Its check asks for every item, exactly.
MISREAD = Finding(
    id="delivery/any/any/misread",
    rule="delivery",
    profile="any",
    surface="any",
    level="error",
    blame="client",
    message="",
    minimal=Minimal(),
)


async def status_of(trial, program, folder):
    script = client_script(MISREAD, Evidence(trial.records, Profiles()), trial.records)
    path = folder / f"{trial.name.replace('/', '-')}.{script.language}"
    path.write_text(script.text)
    process = await asyncio.create_subprocess_exec(program, path, cwd=PEERS / "node")
    return await process.wait()


@pytest.mark.parametrize("client", [*PYTHON, *NODE])
async def test_with_no_fault_its_script_passes(client, tmp_path, monkeypatch):
    trials, add = {}, Tally.add

    def add_and_keep(tally, trial):
        trials[trial.name] = trial
        add(tally, trial)

    monkeypatch.setattr(Tally, "add", add_and_keep)
    program = str(PEERS / PYTHON[client] / "bin/python") if client in PYTHON else "node"
    where = {"client_python": program} if client in PYTHON else {"client_dir": str(PEERS / "node")}
    await gate(CONTROLS, client=client, **where)
    statuses = await asyncio.gather(*(status_of(t, program, tmp_path) for t in trials.values()))
    assert trials and dict(zip(trials, statuses, strict=True)) == dict.fromkeys(trials, 0)
