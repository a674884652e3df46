"""The driver for Anthropic's Python SDK."""

from importlib import import_module

from . import model_apis
from .runtime import Case, Output, serve, settled

anthropic = import_module("anthropic")


async def application(case: Case) -> None:
    client = await model_apis.client_for(case, anthropic.Anthropic, anthropic.AsyncAnthropic)
    if case.arguments["call"] == "stream":
        await model_apis.report_events(case, client.messages)
        return
    helper = await model_apis.drained(case, client.messages)
    message = await settled(helper.get_final_message())
    await case.item("text", "".join(one.text for one in message.content if one.type == "text"))


def main(output: Output) -> None:
    # Loads the SDK's lazy modules once, before hundreds of threads race to.
    with anthropic.Anthropic(api_key="unused", base_url="http://127.0.0.1") as client:
        _ = client.messages
    calls = model_apis.offers("anthropic")
    serve(output, "anthropic", {"name": "anthropic", "calls": calls}, application)
