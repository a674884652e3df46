"""The real clients that we ship a driver for."""

import sys
from pathlib import Path
from typing import Literal

from msgspec import Struct

from stream_harness.model.errors import UsageError, unknown
from stream_harness.peers.drivers.process import SCRIPTS, ProcessDriver

NODE = (
    "node",
    "--no-warnings",
    # Node 20 has a WebSocket only behind this flag.
    "--experimental-websocket",
    # Finds the client as a module in its own directory would.
    "--experimental-import-meta-resolve",
)


class Client(Struct, frozen=True):
    description: str
    runtime: Literal["python", "node", "browser"]
    script: str


CLIENTS = {
    "langgraph-py": Client(
        "LangGraph's Python SDK from 0.4.0: async, sync, and its SSE decoder alone",
        "python",
        "langgraph_py",
    ),
    "langgraph-js": Client("LangGraph's JavaScript SDK from 1.9.15", "node", "langgraph-js.mjs"),
    "eventsource": Client("The EventSource of npm", "node", "eventsource.mjs"),
    "fetch-event-source": Client(
        "@microsoft/fetch-event-source, on a feed and on a POST", "node", "fetch-event-source.mjs"
    ),
    "httpx-sse": Client("An SSE parser for httpx, async and sync", "python", "httpx_parser"),
    "openai": Client("OpenAI's Python SDK: Responses and Chat Completions", "python", "openai_py"),
    "openai-js": Client("OpenAI's JavaScript SDK", "node", "openai-js.mjs"),
    "anthropic": Client("Anthropic's Python SDK: Messages", "python", "anthropic_py"),
    "anthropic-js": Client("Anthropic's JavaScript SDK", "node", "anthropic-js.mjs"),
    "google-genai": Client("Google's Python SDK for Gemini", "python", "google_genai_py"),
    "google-genai-js": Client("@google/genai, for Gemini", "node", "google-genai-js.mjs"),
    "ollama": Client("Ollama's Python client", "python", "ollama_py"),
    "ollama-js": Client("Ollama's JavaScript client", "node", "ollama-js.mjs"),
    "mcp": Client("MCP's Python SDK from 1.24, in its revisions", "python", "mcp_py"),
    "mcp-js": Client("MCP's TypeScript SDK, in revision 2025-11-25", "node", "mcp-js.mjs"),
    "ai": Client("Vercel's AI SDK: its chat, and its transport alone", "node", "ai.mjs"),
    "ag-ui": Client("@ag-ui/client's HttpAgent", "node", "ag-ui.mjs"),
    "a2a": Client("A2A's Python SDK, a2a-sdk, over JSON-RPC", "python", "a2a_py"),
    "browser": Client("EventSource in the Chromium or Chrome on PATH", "browser", "browser"),
}


def builtin_driver(
    name: str, python: str | Path | None = None, directory: str | Path | None = None
) -> ProcessDriver:
    """Drives the release that `python` imports, or that Node finds from `directory`.

    They default to this interpreter and the current directory.
    """
    if name not in CLIENTS:
        raise UsageError(unknown("client", name, CLIENTS))
    client = CLIENTS[name]
    if client.runtime == "browser":
        return ProcessDriver([sys.executable, str(SCRIPTS / "start_python.py"), client.script])
    if client.runtime == "python":
        python = str(python or sys.executable)
        return ProcessDriver(
            [python, str(SCRIPTS / "start_python.py"), client.script],
            advice="--client-python names the interpreter that has the client.",
        )
    directory = Path(directory or ".").absolute()
    return ProcessDriver(
        [*NODE, str(SCRIPTS / "node_drivers" / client.script)],
        directory,
        advice="--client-dir names the project that has the client. Node must be 20.10 or later.",
    )
