"""The reference client behind the driver interface, in our own process."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import aclosing
from copy import copy
from importlib.metadata import version
from time import time
from typing import Any, Self

from stream_harness.model.errors import TargetError
from stream_harness.peers.drivers.protocol import PROTOCOL, CallOffer, Driver, Hello, Report
from stream_harness.peers.reference.follower import (
    Endpoint,
    Follower,
    Retries,
    StreamError,
    new_session,
)
from stream_harness.protocols.base import Event, Surface, View
from stream_harness.protocols.calls import Arguments
from stream_harness.protocols.clients import ClientSide, client_side
from stream_harness.protocols.registry import Profiles


def _offers(side: ClientSide) -> Iterator[CallOffer]:
    calls = side.calls()
    for name in dict.fromkeys(call.name for call in calls):
        alike = [call for call in calls if call.name == name]
        views = dict.fromkeys(view.partition(":")[0] for call in alike for view in call.views)
        abilities = (*side.reference_abilities(alike[0]), "waits")
        yield CallOffer(name, (side.profile.name,), "", abilities, tuple(views))


class ReferenceDriver(Driver):
    """`follower` is the part that a variant of this client replaces."""

    def __init__(
        self,
        profiles: Profiles | None = None,
        follower: type[Follower] = Follower,
        name: str = "reference",
    ) -> None:
        self.follower = follower
        sides = filter(None, map(client_side, profiles or Profiles()))
        self._sides = {side.profile.name: side for side in sides}
        self._calls = {
            (profile, call.name): call
            for profile, side in self._sides.items()
            for call in side.calls()
        }
        offers = [offer for side in self._sides.values() for offer in _offers(side)]
        self.hello = Hello(PROTOCOL, name, version("stream-harness"), tuple(offers), holds=True)
        self._released = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()

    async def __aenter__(self) -> Self:
        self._session = new_session()
        return self

    async def __aexit__(self, *exception: object) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._session.close()

    def start(self, arguments: Arguments, report: Report) -> Callable[[], None]:
        task = asyncio.create_task(self._run(arguments, report))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

        def cancel() -> None:
            task.cancel()

        return cancel

    def another(self) -> Self:
        twin = copy(self)
        twin._released, twin._tasks = asyncio.Event(), set()
        return twin

    def release(self) -> None:
        self._released.set()
        self._released.clear()

    async def _run(self, asked: Arguments, report: Report) -> None:
        try:
            await self._consume(asked, report)
        except (StreamError, TargetError) as error:
            report("error", "", f"{type(error).__name__}: {error}")
        except Exception as error:
            report("broken", "", repr(error))
        else:
            report("end", "", None)

    async def _consume(self, asked: Arguments, report: Report) -> None:
        endpoint = Endpoint(self._session, asked["url"], asked.get("headers") or {})
        side, call = self._sides[asked["profile"]], self._calls[asked["profile"], asked["call"]]
        surface, opening = call.surface, await side.open(call, asked, endpoint)
        follower = self.follower(
            endpoint,
            surface,
            opening.subscription,
            opening.request,
            Retries(
                speed=asked.get("speed", 1),
                on_wait=lambda seconds: report("wait", "", (seconds, time())),
            ),
            asked.get("timeout"),
            lambda message: report("warning", "", message),
        )
        views = {name: surface.view(name, asked) for name in asked.get("views") or [asked["view"]]}
        received: list[Event] = []
        owes_an_answer, holds = "respond" in asked, asked.get("hold")
        async with aclosing(follower.events()) as events:
            async for event in events:
                received.append(event)
                showing = [name for name in views if _shows_as_it_is(surface, views[name], event)]
                for name in showing:
                    report("item", name, _item(surface, event))
                if holds and showing:
                    holds = False
                    await self._released.wait()
                if pause := asked.get("pause"):
                    await asyncio.sleep(pause)
                if event.kind == asked.get("stop_at") or surface.is_terminal(event):
                    if not owes_an_answer:
                        break
                    owes_an_answer = False
                    await side.respond(received, asked, endpoint)
        if "text" in views and received and surface.is_failure(received[-1]):
            raise StreamError("the run failed, so there is no answer")
        for name, view in views.items():
            wanted = [event for event in received if surface.matches(view.filter, event)]
            for item in follower.project(view, wanted):
                report("item", name, item)


def _shows_as_it_is(surface: Surface, view: View, event: Event) -> bool:
    return not view.project and not view.hides(event) and surface.matches(view.filter, event)


def _item(surface: Surface, event: Event) -> Any:
    item = surface.item(event)
    # The text, rather than its parse, shows whether the bytes came through intact.
    item.pop("json", None)
    return item
