"""The driver for MCP's Python SDK: its transport alone, and `call_tool` on top of it."""

from importlib import import_module
from typing import Any

from .runtime import Case, Output, serve

mcp = import_module("mcp")
types = import_module("mcp_types")
httpx2 = import_module("httpx2")
streamable_http = import_module("mcp.client.streamable_http")
SessionMessage = import_module("mcp.shared.message").SessionMessage

REVISIONS = {"mcp": "2025-11-25", "mcp-2026-07-28": "2026-07-28"}


async def application(case: Case) -> None:
    raw, revision = case.arguments["call"] == "stream", REVISIONS[case.arguments["profile"]]
    # A session would add this header, and the transport alone has none.
    headers = case.arguments.get("headers", {}) | (
        {"mcp-protocol-version": revision} if raw else {}
    )
    timeout = httpx2.Timeout(30, read=case.arguments.get("timeout", 300))
    async with httpx2.AsyncClient(headers=headers, timeout=timeout) as http:
        transport = streamable_http.streamable_http_client(case.arguments["url"], http_client=http)
        if raw:
            await read_messages(case, transport)
        else:
            await call_tool(case, transport, "legacy" if revision < "2026" else revision)


async def read_messages(case: Case, transport: Any) -> None:
    async with transport as (incoming, outgoing):
        await outgoing.send(SessionMessage(types.JSONRPCRequest(**case.arguments["input"])))
        async for got in incoming:
            # The transport reports its own failures as messages, which a session would raise.
            if isinstance(got, Exception) or isinstance(got.message, types.JSONRPCError):
                case.report("error", message=repr(getattr(got, "message", got)))
                return
            value = got.message.model_dump(by_alias=True, mode="json", exclude_unset=True)
            await case.item("events", {"json": value})
            if isinstance(got.message, types.JSONRPCResponse):
                return


async def call_tool(case: Case, transport: Any, mode: str) -> None:
    async def on_progress(*_: object) -> None:
        pass

    asked = case.arguments["input"]["params"]
    async with mcp.Client(transport, mode=mode) as client:
        result = await client.call_tool(
            asked["name"], asked.get("arguments"), progress_callback=on_progress
        )
    await case.item("text", "".join(one.text for one in result.content if one.type == "text"))


def main(output: Output) -> None:
    calls = [
        {"call": call, "profiles": [profile], "abilities": ["timeout", "speed", "waits", *more]}
        for profile, more in (("mcp", ["reconnect"]), ("mcp-2026-07-28", []))
        for call in ("stream", "stream.text")
    ]
    serve(output, "mcp", {"name": "mcp", "calls": calls}, application)
