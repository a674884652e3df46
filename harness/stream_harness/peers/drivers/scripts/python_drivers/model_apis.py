"""What the applications of model vendors' SDKs share."""

from typing import Any

from stream_harness_driver import Case, Json, each, settled


def offers(*profiles: str) -> list[Json]:
    """These SDKs ask again when a request fails, but never pick a stream up."""
    abilities = ["timeout", "speed", "waits"]
    calls: list[Json] = [
        {"call": "stream"},
        {"call": "stream.text", "views": ["usage", "tool_calls"]},
    ]
    return [
        call | {"variant": variant, "profiles": profiles, "abilities": abilities}
        for call in calls
        for variant in ("async", "sync")
    ]


def view_of(case: Case) -> str:
    return str(case.arguments.get("views", ["text"])[0])


async def client_for(case: Case, sync: Any, asynchronous: Any) -> Any:
    """The URL and the key are always given, so the SDK never falls back on its vendor's."""
    given = case.given("timeout", base_url="url", default_headers="headers")
    return await case.enter((sync if case.threaded else asynchronous)(api_key="unused", **given))


def request_of(case: Case) -> Json:
    return {key: value for key, value in case.arguments["input"].items() if key != "stream"}


async def report_events(case: Case, resource: Any) -> None:
    stream = await case.enter(await settled(resource.create(**request_of(case), stream=True)))
    async for event in each(stream):
        await case.item("events", {"json": _as_json(event)})


def _as_json(event: Any) -> Any:
    if hasattr(event, "to_dict"):
        return event.to_dict(mode="json", warnings=False)
    # The same, in releases from before `to_dict`.
    return event.model_dump(mode="json", by_alias=True, exclude_unset=True, warnings=False)


async def drained(case: Case, resource: Any) -> Any:
    """The SDK's accumulating helper, once the application has read it to its end."""
    helper = await case.enter(resource.stream(**request_of(case)))
    async for _ in each(helper):
        await case.pause()
    return helper
