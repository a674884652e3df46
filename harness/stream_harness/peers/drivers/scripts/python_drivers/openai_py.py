"""The driver for OpenAI's Python SDK."""

import json
from typing import Any

from stream_harness_driver import Case, Json, load, serve, settled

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
    view = model_apis.view_of(case)
    if chats:
        items = _items_of_chat(view, await settled(helper.get_final_completion()))
    else:
        items = _items_of_response(view, await settled(helper.get_final_response()))
    for item in items:
        await case.item(view, item)


def _items_of_chat(view: str, completion: Any) -> list[Any]:
    messages = [choice.message for choice in completion.choices[:1]]
    if view == "usage":
        usage = completion.usage
        return [usage and {"input": usage.prompt_tokens, "output": usage.completion_tokens}]
    if view == "tool_calls":
        calls = (call for message in messages for call in message.tool_calls or ())
        return [_tool_call(call.id, call.function) for call in calls]
    return ["".join(message.content or "" for message in messages)]


def _items_of_response(view: str, response: Any) -> list[Any]:
    if view == "usage":
        usage = response.usage
        return [usage and {"input": usage.input_tokens, "output": usage.output_tokens}]
    if view == "tool_calls":
        calls = (item for item in response.output if item.type == "function_call")
        return [_tool_call(call.call_id, call) for call in calls]
    return [response.output_text]


def _tool_call(id: str, function: Any) -> Json:
    return {"id": id, "name": function.name, "arguments": json.loads(function.arguments)}


def main() -> None:
    # Loads the SDK's lazy modules once, before hundreds of threads race to.
    with openai.OpenAI(api_key="unused", base_url="http://127.0.0.1") as client:
        has_responses = hasattr(client, "responses")
        has_helper = hasattr(client.chat.completions, "stream")
    profiles = ("openai-responses", "openai-chat") if has_responses else ("openai-chat",)
    offers = model_apis.offers(*profiles)
    calls = [offer for offer in offers if has_helper or offer["call"] == "stream"]
    serve(application, calls)
