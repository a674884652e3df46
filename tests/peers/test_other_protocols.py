"""The official SDKs through the gate. Each finding was also reproduced with the SDK alone."""

from pathlib import Path

import pytest

from stream_harness.engine.gate import run_gate
from stream_harness.model.settings import Settings
from stream_harness.results.tally import Tally
from stream_harness.traces.redaction import Redactor

pytestmark = pytest.mark.peers

PEERS = Path(__file__).parents[2] / ".peers"
CASES = ("control", "resume-after-cut", "failed-answer", "many-cuts-in-an-answer")
ERRORS = {
    "openai": {
        "no-silent-end/openai-chat/stream/partial-after-clean-end",
        "no-silent-end/openai-chat/stream.text/partial-after-clean-end",
        "no-silent-end/openai-responses/stream/partial-after-clean-end",
    },
    "anthropic": {
        "no-silent-end/anthropic/stream/partial-after-clean-end",
        "no-silent-end/anthropic/stream.text/partial-after-clean-end",
    },
    "mcp": {
        "cursor-tracks/mcp/stream/cursor-behind",
        "reconnect/mcp/stream.text/budget-not-renewed",
    },
}


@pytest.mark.parametrize("client", ERRORS)
async def test_findings(client):
    settings = Settings(client=client, client_python=str(PEERS / client / "bin" / "python"))
    tally = Tally(Redactor())
    await run_gate(settings, lambda name: any(case in name for case in CASES), tally)
    errors = {id for id, cause in tally.causes.items() if cause.violation.level == "error"}
    assert errors == ERRORS[client]
    assert not tally.doubts
