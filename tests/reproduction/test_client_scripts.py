"""A client's script fails on a real release, and passes once the release is patched."""

import asyncio
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest

from gates import gate, together

pytestmark = pytest.mark.peers

PEERS = Path(__file__).parents[2] / ".peers"


class Patch(NamedTuple):
    client: str
    home: str
    cases: str
    finding: str
    file: str
    old: str
    new: str


def of_langgraph(cases, finding, old, new, file="_async/http.py"):
    cases = f"runs.stream/async and {cases}"
    return Patch(
        "langgraph-py", "langgraph-sdk-0.4.17", cases, finding, f"langgraph_sdk/{file}", old, new
    )


def of_fetch_event_source(cases, finding, file, old, new):
    file = f"@microsoft/fetch-event-source/lib/cjs/{file}"
    return Patch("fetch-event-source", "node", f"sse/sse and {cases}", finding, file, old, new)


_FLUSH = 'if sse := decoder.decode(b""):', "if sse := None:"
_SHOW = "                                    reconnect_attempts = 0\n"
_SKIP_REPEATS = (
    "                                    if sse.id in vars(self).setdefault('seen', set()):\n"
    "                                        continue\n"
    "                                    self.seen.add(sse.id)\n"
)
_ASK = "if reconnect_cause is None and reconnect_path is not None and not run_ended:"
_RESUME_UNTIL_EMPTY = (
    "if reconnect_cause is None and last_event_id != current_headers.get('Last-Event-ID'):\n"
    "                continue\n            " + _ASK
)
PATCHES = {
    "half an event": of_langgraph("resume-after-cut[blank-eof]", "phantom-event/", *_FLUSH),
    "its id": of_langgraph("cut-after-id", "cursor-tracks/", *_FLUSH),
    "a clean end": of_langgraph("edges[event_1-eof]", "no-silent-end/", _ASK, _RESUME_UNTIL_EMPTY),
    "a repeat": of_langgraph("duplicate-shown-once", "dedup/", _SHOW, _SKIP_REPEATS + _SHOW),
    "no limit": of_langgraph("same-event-for-ever", "retry-limit/", _SHOW, _SKIP_REPEATS + _SHOW),
    "a heartbeat": of_fetch_event_source(
        "heartbeat[4-start]",
        "phantom-event/",
        "parse.js",
        "onMessage(message)",
        "message.data && onMessage(message)",
    ),
    "a 204": of_fetch_event_source(
        "told-to-stop",
        "retry-limit/",
        "fetch.js",
        "await onopen(response);",
        "if (response.status === 204) return resolve(); await onopen(response);",
    ),
    "a clean end, in Node": of_fetch_event_source(
        "edges[event_1-eof]",
        "no-silent-end/",
        "fetch.js",
        "onclose === null",
        "throw new Error('closed'); onclose === null",
    ),
}


async def status_of(*command, **options):
    process = await asyncio.create_subprocess_exec(*command, **options)
    return await process.wait()


def patched_copy(patch, packages, folder):
    package = patch.file.partition("/")[0]
    shutil.copytree(packages / package, folder / package)
    source = (folder / patch.file).read_text()
    assert patch.old in source
    (folder / patch.file).write_text(source.replace(patch.old, patch.new))


async def statuses_of(patch, folder):
    home = PEERS / patch.home
    python, is_node = home / "bin/python", patch.home == "node"
    where = {"client_dir": str(home)} if is_node else {"client_python": str(python)}
    result = await gate(patch.cases, client=patch.client, out=str(folder / "out"), **where)
    finding = next(found for found in result.findings if found.id.startswith(patch.finding))
    assert finding.script, finding.no_script
    if is_node:
        patched_copy(patch, home / "node_modules", folder / "node_modules")
        return [await status_of("node", finding.script, cwd=cwd) for cwd in (home, folder)]
    patched_copy(patch, next(home.glob("lib/*/site-packages")), folder)
    return [
        await status_of(python, finding.script, env=env) for env in ({}, {"PYTHONPATH": folder})
    ]


async def test_a_script_fails_until_the_sync_client_is_fixed_too(tmp_path):
    patch = PATCHES["half an event"]
    home = PEERS / patch.home
    python, packages = home / "bin/python", next(home.glob("lib/*/site-packages"))
    cases = "runs.stream/ and resume-after-cut[blank-eof]"
    result = await gate(cases, client=patch.client, client_python=str(python), out=str(tmp_path))
    script = next(found.script for found in result.findings if found.id.startswith(patch.finding))
    patched_copy(patch, packages, tmp_path)
    statuses = [await status_of(python, script, env={"PYTHONPATH": tmp_path})]
    sync = tmp_path / patch.file.replace("_async", "_sync")
    sync.write_text(sync.read_text().replace(patch.old, patch.new))
    statuses.append(await status_of(python, script, env={"PYTHONPATH": tmp_path}))
    assert statuses == [1, 0]


def test_a_script_turns_from_1_to_0(tmp_path):
    trials = {name: statuses_of(patch, tmp_path / name) for name, patch in PATCHES.items()}
    assert together(trials) == {name: [1, 0] for name in PATCHES}
