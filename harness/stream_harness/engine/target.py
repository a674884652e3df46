"""Someone's server, and the limits that keep a gate safe on it."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from ipaddress import ip_address
from time import monotonic
from typing import Self
from uuid import uuid4

from stream_harness.engine.configuration import headers_of
from stream_harness.model.errors import TargetError
from stream_harness.model.settings import Settings
from stream_harness.model.trace import FaultSpec, Record, Recorder, Response
from stream_harness.peers.embedded.server import embedded_server
from stream_harness.peers.embedded.service import Service
from stream_harness.peers.langgraph_api import LangGraphApi, Refused
from stream_harness.peers.reference.follower import Endpoint, new_session
from stream_harness.protocols.registry import Profiles
from stream_harness.proxy.listening import roomy_loopback
from stream_harness.proxy.server import Proxy
from stream_harness.proxy.upstream import Upstream

MAX_CONNECTIONS = 64
_UNFINISHED = ("pending", "running")


class Target:
    """The server of `--target-url`, or else the embedded one, which needs no limits."""

    upstream: Upstream
    api: LangGraphApi

    def __init__(
        self, settings: Settings, profiles: Profiles, service: Service | None = None
    ) -> None:
        self.settings = settings
        self.profiles = profiles
        self.embedded = None if settings.target_url else service or Service()
        self.headers = headers_of(settings) if settings.target_url else {}
        self.runs_started = 0
        self.undeleted: list[str] = []
        self._threads: set[str] = set()
        self._busy_until = 0.0
        self._exits = AsyncExitStack()

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as exits:
            url = self.settings.target_url
            if self.embedded:
                url = await exits.enter_async_context(
                    embedded_server(self.embedded, profiles=self.profiles)
                )
            self.upstream = Upstream(url or "", self.settings.ca_file)
            self.session = await exits.enter_async_context(new_session())
            unrecorded = self.recorder(lambda record: None)
            self.api = LangGraphApi(await exits.enter_async_context(self.endpoint(unrecorded)))
            exits.push_async_callback(self._clean_up)
            self._exits = exits.pop_all()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._exits.aclose()

    @property
    def is_local(self) -> bool:
        with suppress(ValueError):
            return ip_address(self.upstream.host).is_loopback
        return self.upstream.host == "localhost"

    @property
    def runs_left(self) -> int:
        return 1_000_000 if self.embedded else self.settings.max_runs - self.runs_started

    def take_run(self, keep: int = 0) -> bool:
        """Counts a run that is about to start, if the budget has room for it and `keep` more."""
        granted = self.runs_left > min(keep, self.settings.max_runs - 1)
        self.runs_started += granted
        return granted

    def recorder(self, sink: Callable[[Record], object]) -> Recorder:
        def add(record: Record) -> None:
            if type(record) is Response and record.status == 429 and not record.injected:
                asked = record.headers.get("retry-after", "")
                self._busy_until = monotonic() + (min(int(asked), 60) if asked.isdecimal() else 1)
            sink(record)

        return Recorder(add)

    async def when_not_busy(self) -> None:
        """One 429 holds back every reader that has yet to start."""
        while (wait := self._busy_until - monotonic()) > 0:
            await asyncio.sleep(wait)

    @asynccontextmanager
    async def endpoint(
        self, recorder: Recorder, reader: str = "", faults: Sequence[FaultSpec] = ()
    ) -> AsyncIterator[Endpoint]:
        """Every request goes through a proxy, which records it and knows only the one origin."""
        proxy = Proxy(self.upstream, recorder, faults, reader=reader, profiles=self.profiles)
        await proxy.start(roomy_loopback())
        async with proxy:
            yield Endpoint(self.session, proxy.url, self.headers)

    async def create_thread(self) -> str:
        thread = str(uuid4())
        if self.embedded:
            return self.embedded.thread(thread).id
        # Noted first, so that it is deleted even if we are stopped before the answer.
        self._threads.add(thread)
        body = {"thread_id": thread, "metadata": {"created_by": "stream-harness"}}
        await self.api.call("POST", "/threads", body)
        return thread

    async def delete_thread(self, thread: str) -> None:
        if self.embedded:
            self.embedded.delete_thread(thread)
        elif thread in self._threads:
            with suppress(TargetError):
                for run in await self.api.runs(thread):
                    if run.get("status") in _UNFINISHED:
                        await self.api.call(
                            "POST", f"/threads/{thread}/runs/{run['run_id']}/cancel"
                        )
            with suppress(TargetError):
                try:
                    await self.api.call("DELETE", f"/threads/{thread}")
                except Refused as refusal:
                    if refusal.status != 404:
                        raise
                self._threads.discard(thread)

    async def _clean_up(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(20):
                threads = list(self._threads)
                for at in range(0, len(threads), 8):
                    await asyncio.gather(*map(self.delete_thread, threads[at : at + 8]))
        self.undeleted = sorted(self._threads)

    async def finish_of_run(self, api: LangGraphApi, thread: str, number: int) -> str:
        """Waits until the thread's run with this number is over, and returns its status."""
        began = monotonic()
        while (waited := monotonic() - began) < self.settings.run_timeout:
            runs = await api.runs(thread)
            if len(runs) >= number and not any(run.get("status") in _UNFINISHED for run in runs):
                return str(runs[0].get("status"))
            await asyncio.sleep(min(2, 0.1 + waited / 10))
        raise TargetError(f"a run took over {waited:.0f} s; raise --run-timeout if that is normal")
