"""Someone's server, and the limits that keep a gate safe on it."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from ipaddress import ip_address
from time import monotonic, time
from typing import Self, TypeVar, cast

from stream_harness.engine.configuration import API_KEY_VARIABLE, headers_of, other_headers_of
from stream_harness.model.settings import Settings
from stream_harness.model.trace import FaultSpec, Record, Recorder, Response
from stream_harness.peers.embedded.server import embedded_server
from stream_harness.peers.embedded.service import Service
from stream_harness.peers.json_api import JsonApi
from stream_harness.peers.reference.follower import Endpoint, new_session
from stream_harness.protocols.registry import Profiles
from stream_harness.proxy.listening import roomy_loopback
from stream_harness.proxy.server import Proxy
from stream_harness.proxy.upstream import Upstream
from stream_harness.wire.retry_after import retry_after

MAX_CONNECTIONS = 64
DEFAULT_RUNS = 20

T = TypeVar("T")


def needs_credentials(status: int) -> str:
    return f"the target answered {status}: give credentials with --header or {API_KEY_VARIABLE}"


class Target:
    """The server of `--target-url`, or else the embedded one, which needs no limits."""

    upstream: Upstream
    api: JsonApi

    def __init__(
        self, settings: Settings, profiles: Profiles, service: Service | None = None
    ) -> None:
        self.settings = settings
        self.profiles = profiles
        self.embedded = None if settings.target_url else service or Service()
        self.headers = headers_of(settings) if settings.target_url else {}
        self.other_headers = other_headers_of(settings) if settings.target_url else {}
        self.max_runs = settings.max_runs or DEFAULT_RUNS
        self.runs_started = 0
        # What we made on the target and could not remove.
        self.leftovers: list[str] = []
        self._shared: dict[object, object] = {}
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
            self.api = JsonApi(await exits.enter_async_context(self.endpoint(unrecorded)))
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
    def has_query(self) -> bool:
        return "?" in (self.settings.target_url or "")

    @property
    def runs_left(self) -> int:
        return 1_000_000 if self.embedded else self.max_runs - self.runs_started

    def take_run(self, keep: int = 0) -> bool:
        """Counts a run that is about to start, if the budget has room for it and `keep` more."""
        granted = self.runs_left > min(keep, self.max_runs - 1)
        self.runs_started += granted
        return granted

    def recorder(self, sink: Callable[[Record], object]) -> Recorder:
        def add(record: Record) -> None:
            if type(record) is Response and record.status == 429 and not record.injected:
                asked = retry_after(record.headers, time())
                self._busy_until = monotonic() + (1 if asked is None else min(asked, 60))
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

    def shared(self, kind: Callable[["Target"], T]) -> T:
        """The one `kind(target)` of this target, where a protocol keeps what it has made there."""
        if kind not in self._shared:
            self._shared[kind] = kind(self)
        return cast(T, self._shared[kind])

    def at_exit(self, clean_up: Callable[[], Awaitable[None]]) -> None:
        """`clean_up` runs however the work ends, while the target can still be reached."""
        self._exits.push_async_callback(clean_up)
