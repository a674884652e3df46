"""The driver for Anthropic's Python SDK."""

from typing import Any

from stream_harness_driver import Case, load, serve, settled

from . import model_apis

anthropic = load("anthropic", since="0.16")


async def application(case: Case) -> None:
    client = await model_apis.client_for(case, anthropic.Anthropic, anthropic.AsyncAnthropic)
    if case.arguments["call"] == "stream":
        await model_apis.report_events(case, client.messages)
        return
    helper = await model_apis.drained(case, client.messages)
    message = await settled(helper.get_final_message())
    view = model_apis.view_of(case)
    for item in _items(view, message):
        await case.item(view, item)


def _items(view: str, message: Any) -> list[Any]:
    if view == "usage":
        return [{"input": message.usage.input_tokens, "output": message.usage.output_tokens}]
    if view == "tool_calls":
        calls = (block for block in message.content if block.type == "tool_use")
        return [{"id": call.id, "name": call.name, "arguments": call.input} for call in calls]
    return ["".join(block.text for block in message.content if block.type == "text")]


def main() -> None:
    # Loads the SDK's lazy modules once, before hundreds of threads race to.
    with anthropic.Anthropic(api_key="unused", base_url="http://127.0.0.1") as client:
        _ = client.messages
    serve(application, model_apis.offers("anthropic"))
