"""EventSource in a real Chromium."""

import asyncio
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from drivers.driving import DEADLINE
from stream_harness.engine.gate import run_gate
from stream_harness.model.errors import DriverError
from stream_harness.model.settings import Settings
from stream_harness.peers.drivers.builtin import builtin_driver
from stream_harness.results.tally import Tally
from stream_harness.traces.redaction import Redactor

pytestmark = pytest.mark.peers


async def test_it_resumes_soundly_and_leaves_nothing_behind(monkeypatch):
    tally = Tally(Redactor())
    # pytest's own folders are too deep for the path of Chromium's socket.
    with TemporaryDirectory() as folder:
        monkeypatch.setenv("TMPDIR", folder)
        await run_gate(Settings(client="browser"), lambda name: "/cut-in-" in name, tally)
        async with asyncio.timeout(DEADLINE):
            while any(Path(folder).iterdir()):
                await asyncio.sleep(0.1)
    assert not tally.proofs
    assert tally.evidence["sse"]["cursor-tracks"] > 30


async def test_a_missing_browser_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(DriverError, match="no browser is on PATH"):
        async with builtin_driver("browser"):
            pass
