"""The driver for Google's Python SDK for Gemini."""

from stream_harness_driver import Case, each, load, offer, serve, settled

genai = load("google.genai", "google-genai", since="1.0")

# What the SDK adds to each chunk.
ADDED = {"sdk_http_response", "automatic_function_calling_history", "parsed"}


async def application(case: Case) -> None:
    # With a key and no Vertex AI, the SDK looks for no cloud credentials.
    options = case.given("headers", base_url="url")
    client = genai.Client(api_key="unused", vertexai=False, http_options=options)
    api, asked = client if case.threaded else client.aio, case.arguments["input"]
    if hasattr(client, "close"):
        await case.enter(api)
    chunks = api.models.generate_content_stream(
        model=asked["model"], contents=asked["contents"], config=asked.get("generationConfig")
    )
    async for chunk in each(await settled(chunks)):
        shown = chunk.model_dump(mode="json", by_alias=True, exclude_none=True, exclude=ADDED)
        await case.item("events", {"json": shown})


def main() -> None:
    calls = [offer("stream", "gemini", "typed", variant=kind) for kind in ("async", "sync")]
    serve(application, calls)
