"""The driver for OpenAI's Python SDK."""

from stream_harness_driver import Case, load, serve, settled

from . import model_apis

openai = load("openai", since="1.0")


async def application(case: Case) -> None:
    client = await model_apis.client_for(case, openai.OpenAI, openai.AsyncOpenAI)
    chats = case.arguments["profile"] == "openai-chat"
    resource = client.chat.completions if chats else client.responses
    if case.arguments["call"] == "stream":
        await model_apis.report_events(case, resource)
        return
    helper = await model_apis.drained(case, resource)
    if chats:
        completion = await settled(helper.get_final_completion())
        await case.item(
            "text", "".join(one.message.content or "" for one in completion.choices[:1])
        )
    else:
        await case.item("text", (await settled(helper.get_final_response())).output_text)


def main() -> None:
    # Loads the SDK's lazy modules once, before hundreds of threads race to.
    with openai.OpenAI(api_key="unused", base_url="http://127.0.0.1") as client:
        has_responses = hasattr(client, "responses")
        has_helper = hasattr(client.chat.completions, "stream")
    profiles = ("openai-responses", "openai-chat") if has_responses else ("openai-chat",)
    offers = model_apis.offers(*profiles)
    calls = [offer for offer in offers if has_helper or offer["call"] == "stream"]
    serve(application, calls)
