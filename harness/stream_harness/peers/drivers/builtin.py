"""The real clients that we ship a driver for."""

import sys
from pathlib import Path
from typing import Literal

from msgspec import Struct

from stream_harness.model.errors import UsageError, unknown
from stream_harness.peers.drivers.process import ProcessDriver

SCRIPTS = Path(__file__).parent / "scripts"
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
    packages: str
    script: str


CLIENTS = {
    "langgraph-py": Client(
        "LangGraph's Python SDK from 0.4.0: async, sync, and its SSE decoder alone",
        "python",
        "langgraph-sdk",
        "langgraph_py",
    ),
    "langgraph-js": Client(
        "LangGraph's JavaScript SDK from 1.9.15",
        "node",
        "@langchain/langgraph-sdk",
        "langgraph-js.mjs",
    ),
    "eventsource": Client("The EventSource of npm", "node", "eventsource", "eventsource.mjs"),
    "httpx-sse": Client(
        "An SSE parser for httpx, async and sync", "python", "httpx httpx-sse", "httpx_parser"
    ),
    "openai": Client(
        "OpenAI's Python SDK: Responses and Chat Completions", "python", "openai", "openai_py"
    ),
    "anthropic": Client("Anthropic's Python SDK: Messages", "python", "anthropic", "anthropic_py"),
    "mcp": Client("MCP's Python SDK from 1.26, in its revisions", "python", "mcp", "mcp_py"),
    "browser": Client("EventSource in the Chromium or Chrome on PATH", "browser", "", "browser"),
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
            advice=f"If {name} is missing, run `{python} -m pip install {client.packages}`, "
            "or point --client-python at an interpreter that has it.",
        )
    directory = Path(directory or ".").absolute()
    return ProcessDriver(
        [*NODE, str(SCRIPTS / "node_drivers" / client.script)],
        directory,
        advice=f"{name} needs Node 20.10 or later. If it is missing, run "
        f"`npm install {client.packages}` in {directory}, "
        "or point --client-dir at a project that has it.",
    )
