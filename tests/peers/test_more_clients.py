"""The JavaScript SDKs, and the clients of Gemini, Ollama and the agent protocols."""

import pytest

from expected_findings import assert_exact_findings
from gates import gate
from releases import PEERS, node_client, python_client

pytestmark = pytest.mark.peers

# Every family of parsing bug and of early end, without the search and the growing streams.
CASES = " or ".join(
    [
        "control",
        "framing",
        "bare-block",
        "separators-in",
        "split-read",
        "resume-after-cut",
        "cut-at-the-edges",
        "failed-answer",
        "error-event",
    ]
)
CLIENTS = {
    **{
        name: node_client(name)
        for name in (
            "openai-js",
            "anthropic-js",
            "google-genai-js",
            "ollama-js",
            "mcp-js",
            "ai",
            "ag-ui",
            "fetch-event-source",
        )
    },
    "a2a": python_client("a2a", "a2a-sdk"),
    "google-genai": python_client("google-genai", "google-genai"),
    "ollama": python_client("ollama", "ollama"),
}


@pytest.mark.parametrize("name", CLIENTS)
async def test_findings(name):
    assert_exact_findings(name, await gate(CASES, **CLIENTS[name]))


async def test_mcp_js_drives_version_1_where_only_that_is_installed(tmp_path):
    package = "node_modules/@modelcontextprotocol/sdk"
    (tmp_path / package).parent.mkdir(parents=True)
    (tmp_path / package).symlink_to(PEERS / "node" / package)
    result = await gate("control", client="mcp-js", client_dir=str(tmp_path))
    assert (result.verdict, result.subject["client_version"]) == ("pass", "1.32.3")
