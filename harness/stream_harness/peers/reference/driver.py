"""The reference client behind the driver interface, in our own process."""

import asyncio
from collections.abc import Callable
from contextlib import aclosing
from importlib.metadata import version
from typing import Any, Self

from stream_harness.model.errors import TargetError
from stream_harness.model.jsonvalue import parse_object
from stream_harness.model.trace import Request
from stream_harness.peers.drivers.protocol import PROTOCOL, CallOffer, Driver, Hello, Report
from stream_harness.peers.reference.follower import (
    Endpoint,
    Follower,
    Retries,
    StreamError,
    new_session,
)
from stream_harness.protocols.base import Event, Filter, Subscription, Surface
from stream_harness.protocols.langgraph.api import LangGraphApi, run_request
from stream_harness.protocols.registry import Profiles
from stream_harness.protocols.yaml.surface import declared_calls

_ABILITIES = ("reconnect", "timeout", "last-event-id", "speed")
_VIEWS = (
    *("events", "subscribe", "messages", "values", "output"),
    *("tool_calls", "subgraphs", "subagents", "interrupts", "extensions"),
)
_RUN_CALLS = (
    *("runs.stream", "runs.join_stream", "threads.join_stream"),
    *("runs.wait", "runs.join", "runs.cancel"),
)


class ReferenceDriver(Driver):
    """`follower` is the part that a variant of this client replaces."""

    def __init__(
        self,
        profiles: Profiles | None = None,
        follower: type[Follower] = Follower,
        name: str = "reference",
    ) -> None:
        self.profiles, self.follower = profiles or Profiles(), follower
        calls = [
            CallOffer("sse", ("sse",), abilities=_ABILITIES),
            CallOffer(
                "threads.stream", ("langgraph-events", "langgraph-ws"), "", _ABILITIES, _VIEWS
            ),
            *(CallOffer(call, ("langgraph-runs",), abilities=_ABILITIES) for call in _RUN_CALLS),
            *(
                CallOffer(
                    call,
                    (profile.name,),
                    "",
                    ("timeout", "speed", *["reconnect"] * surface.resumable),
                )
                for profile in self.profiles
                for call, surface in declared_calls(profile).items()
            ),
        ]
        self.hello = Hello(PROTOCOL, name, version("stream-harness"), tuple(calls))
        self._tasks: set[asyncio.Task[None]] = set()

    async def __aenter__(self) -> Self:
        self._session = new_session()
        return self

    async def __aexit__(self, *exception: object) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._session.close()

    def start(self, arguments: dict[str, Any], report: Report) -> Callable[[], None]:
        task = asyncio.create_task(self._run(arguments, report))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

        def cancel() -> None:
            task.cancel()

        return cancel

    async def _run(self, asked: dict[str, Any], report: Report) -> None:
        try:
            await self._consume(asked, report)
        except (StreamError, TargetError) as error:
            report("error", "", f"{type(error).__name__}: {error}")
        except Exception as error:
            report("broken", "", repr(error))
        else:
            report("end", "", None)

    async def _consume(self, asked: dict[str, Any], report: Report) -> None:
        endpoint = Endpoint(self._session, asked["url"], asked.get("headers") or {})
        api, thread = LangGraphApi(endpoint), asked.get("thread", "")
        surface, subscription, opening = self._opening(asked)
        if asked["call"] == "threads.stream" and "input" in asked:
            await api.command(
                thread, "run.start", assistant_id=asked["assistant"], input=asked["input"]
            )
            await asyncio.sleep(asked.get("delay", 0))
        follower = self.follower(
            endpoint,
            surface,
            subscription,
            opening,
            Retries(speed=asked.get("speed", 1)),
            asked.get("timeout"),
            lambda message: report("warning", "", message),
        )
        views = {name: surface.view(name, asked) for name in asked.get("views") or [asked["view"]]}
        got: list[Event] = []
        answers = int("respond" in asked)
        async with aclosing(follower.events()) as events:
            async for event in events:
                got.append(event)
                for name, view in views.items():
                    if not (view.project or view.hides(event)) and surface.matches(
                        view.filter, event
                    ):
                        report("item", name, _item(surface, event))
                if pause := asked.get("pause"):
                    await asyncio.sleep(pause)
                if event.kind == asked.get("stop_at") or surface.is_terminal(event):
                    if not answers:
                        break
                    answers -= 1
                    await _answer(api, thread, got, asked["respond"])
        if "text" in views and got and surface.is_failure(got[-1]):
            raise StreamError("the run failed, so there is no answer")
        for name, view in views.items():
            wanted = [event for event in got if surface.matches(view.filter, event)]
            for item in follower.project(view, wanted):
                report("item", name, item)

    def _opening(self, asked: dict[str, Any]) -> tuple[Surface, Subscription, Request | None]:
        call, cursor = asked["call"], asked.get("last_event_id")
        surfaces = self.profiles[asked["profile"]].surfaces
        if declared := declared_calls(self.profiles[asked["profile"]]).get(call):
            return declared, Subscription(""), declared.opening("", asked.get("input"))
        thread = f"/threads/{asked['thread']}" if asked.get("thread") else ""
        run = f"{thread}/runs/{asked.get('run')}"
        if call in ("sse", "threads.stream"):
            return surfaces[0], Subscription(thread, cursor=cursor if call == "sse" else None), None
        stream, thread_stream, wait = surfaces
        if call == "runs.join_stream":
            wanted: Filter = stream.view("parts", asked).filter
            return stream, Subscription(run, wanted, cursor), None
        if call == "threads.join_stream":
            return thread_stream, Subscription(thread, cursor=cursor), None
        if call in ("runs.join", "runs.cancel"):
            cancel = Request(0, 0, "POST", f"{run}/cancel?wait=true")
            return wait, Subscription(run), cancel if call == "runs.cancel" else None
        body = {"assistant_id": asked["assistant"], "input": asked["input"]}
        if call == "runs.wait":
            return wait, Subscription(""), run_request(asked["thread"], "/wait", **body)
        body |= {"stream_mode": asked["stream_mode"], "stream_subgraphs": asked["subgraphs"]}
        body |= {"stream_resumable": asked["resumable"]}
        return stream, Subscription(""), run_request(asked["thread"], "/stream", **body)


def _item(surface: Surface, event: Event) -> Any:
    item = surface.item(event)
    # The text, rather than its parse, shows whether the bytes came through intact.
    item.pop("json", None)
    return item


async def _answer(api: LangGraphApi, thread: str, events: list[Event], response: Any) -> None:
    for event in [one for one in events if one.kind == "input.requested"][:1]:
        interrupt = parse_object(event.content).get("interrupt_id")
        await api.command(
            thread,
            "input.respond",
            interrupt_id=interrupt,
            namespace=event.scope,
            response=response,
        )
