"""The driver for Anthropic's Python SDK."""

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
    await case.item("text", "".join(one.text for one in message.content if one.type == "text"))


def main() -> None:
    # Loads the SDK's lazy modules once, before hundreds of threads race to.
    with anthropic.Anthropic(api_key="unused", base_url="http://127.0.0.1") as client:
        _ = client.messages
    serve(application, model_apis.offers("anthropic"))
