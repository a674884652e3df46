"""The driver for MCP's Python SDK: its transport alone, and `call_tool` on top of it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib import import_module
from importlib.metadata import version
from typing import Any

from stream_harness_driver import Case, load, serve

mcp = load("mcp", since="1.24")
IS_VERSION_1 = version("mcp").startswith("1.")
types = import_module("mcp.types" if IS_VERSION_1 else "mcp_types")
httpx = import_module("httpx" if IS_VERSION_1 else "httpx2")
streamable_http = import_module("mcp.client.streamable_http")
SessionMessage = import_module("mcp.shared.message").SessionMessage

REVISIONS = {"mcp": "2025-11-25", "mcp-2026-07-28": "2026-07-28"}


async def application(case: Case) -> None:
    raw, revision = case.arguments["call"] == "stream", REVISIONS[case.arguments["profile"]]
    # A session would add this header, and the transport alone has none.
    headers = case.arguments.get("headers", {}) | (
        {"mcp-protocol-version": revision} if raw else {}
    )
    timeout = httpx.Timeout(30, read=case.arguments.get("timeout", 300))
    async with httpx.AsyncClient(headers=headers, timeout=timeout) as http:
        transport = streamable_http.streamable_http_client(case.arguments["url"], http_client=http)
        if raw:
            await read_messages(case, transport)
        else:
            await call_tool(case, transport, "legacy" if revision < "2026" else revision)


async def read_messages(case: Case, transport: Any) -> None:
    request = types.JSONRPCRequest(**case.arguments["input"])
    if IS_VERSION_1:
        request = types.JSONRPCMessage(request)
    async with transport as (incoming, outgoing, *_):
        await outgoing.send(SessionMessage(request))
        async for got in incoming:
            message = getattr(got, "message", got)
            # Version 1 wraps each message.
            message = getattr(message, "root", message)
            # The transport reports its own failures as messages, which a session would raise.
            if isinstance(got, Exception) or isinstance(message, types.JSONRPCError):
                case.report("error", message=repr(message))
                return
            value = message.model_dump(by_alias=True, mode="json", exclude_unset=True)
            await case.item("events", {"json": value})
            if isinstance(message, types.JSONRPCResponse):
                return


@asynccontextmanager
async def session_on(transport: Any, mode: str) -> AsyncIterator[Any]:
    if IS_VERSION_1:
        async with transport as streams, mcp.ClientSession(*streams[:2]) as session:
            await session.initialize()
            yield session
    else:
        async with mcp.Client(transport, mode=mode) as client:
            yield client


async def call_tool(case: Case, transport: Any, mode: str) -> None:
    async def on_progress(*_: object) -> None:
        pass

    asked = case.arguments["input"]["params"]
    async with session_on(transport, mode) as client:
        result = await client.call_tool(
            asked["name"], asked.get("arguments"), progress_callback=on_progress
        )
    await case.item("text", "".join(block.text for block in result.content if block.type == "text"))


def main() -> None:
    calls = [
        {
            "call": call,
            "profiles": [profile],
            "abilities": ["timeout", "speed", "waits", *more, *needs],
        }
        for profile, more in (("mcp", ["reconnect"]), ("mcp-2026-07-28", []))
        # The transport alone opens no session.
        for call, needs in (("stream", ["given-session"]), ("stream.text", []))
        if profile == "mcp" or not IS_VERSION_1
    ]
    serve(application, calls)
