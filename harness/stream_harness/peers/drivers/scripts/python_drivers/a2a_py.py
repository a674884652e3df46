"""The driver for A2A's Python SDK. Version 1 speaks A2A 1.0, and those before it A2A 0.3."""

from collections.abc import AsyncIterator
from importlib import import_module
from typing import Any

from stream_harness_driver import Case, Json, load, offer, serve

a2a = load("a2a.client", "a2a-sdk", since="0.2.5")
types, httpx = import_module("a2a.types"), import_module("httpx")
IS_VERSION_1 = hasattr(types, "StreamResponse")


async def results(http: Any, url: str, params: Json) -> AsyncIterator[Json]:
    protobuf = import_module("google.protobuf.json_format")
    card = a2a.minimal_agent_card(url, ["JSONRPC"])
    card.capabilities.streaming = True
    client = a2a.ClientFactory(a2a.ClientConfig(httpx_client=http)).create(card)
    async for result in client.send_message(protobuf.ParseDict(params, types.SendMessageRequest())):
        yield {"jsonrpc": "2.0", "result": protobuf.MessageToDict(result)}


async def results_before_version_1(http: Any, url: str, params: Json) -> AsyncIterator[Json]:
    request = types.SendStreamingMessageRequest(id=1, params=params)
    async for answer in a2a.A2AClient(http, url=url).send_message_streaming(request):
        yield answer.model_dump(mode="json", by_alias=True, exclude_none=True)


async def application(case: Case) -> None:
    timeout = case.arguments.get("timeout")
    http = await case.enter(httpx.AsyncClient(timeout=timeout, **case.given("headers")))
    read = results if IS_VERSION_1 else results_before_version_1
    async for shown in read(http, case.arguments["url"], case.arguments["input"]["params"]):
        await case.item("events", {"json": shown})


def main() -> None:
    profile = "a2a" if IS_VERSION_1 else "a2a-0.3"
    serve(application, [offer("stream", profile, "typed", "timeout")], name="a2a")
