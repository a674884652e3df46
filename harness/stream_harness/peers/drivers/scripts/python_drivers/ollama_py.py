"""The driver for Ollama's Python client."""

from stream_harness_driver import Case, each, load, offer, serve, settled

# Earlier releases drop the path of a host.
ollama = load("ollama", since="0.3.2")


async def application(case: Case) -> None:
    kind = ollama.Client if case.threaded else ollama.AsyncClient
    client = kind(**case.given("timeout", "headers", host="url"))
    if hasattr(client, "close"):
        await case.enter(client)
    async for part in each(await settled(client.chat(**case.arguments["input"]))):
        # Before 0.4, a part is a plain dict.
        shown = part if isinstance(part, dict) else part.model_dump(exclude_unset=True)
        await case.item("events", {"json": shown})


def main() -> None:
    calls = [
        offer("stream", "ollama", "typed", "timeout", variant=kind) for kind in ("async", "sync")
    ]
    serve(application, calls)
