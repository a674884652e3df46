"""Someone's server, and the limits that keep a gate safe on it."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from time import monotonic, time
from typing import Self, TypeVar, cast

from stream_harness.engine import clock
from stream_harness.engine.configuration import API_KEY_VARIABLE, headers_of, other_headers_of
from stream_harness.engine.deploy.fleet import Fleet, Replica
from stream_harness.model.errors import TargetError
from stream_harness.model.settings import Settings
from stream_harness.model.trace import FaultSpec, Record, Recorder, Request, Response
from stream_harness.peers.embedded.server import embedded_server
from stream_harness.peers.embedded.service import Service
from stream_harness.peers.json_api import JsonApi, Refused
from stream_harness.peers.reference.follower import Endpoint, new_session
from stream_harness.protocols.registry import Profiles
from stream_harness.proxy.listening import is_loopback, roomy_loopback
from stream_harness.proxy.server import Proxy
from stream_harness.proxy.upstream import Upstream
from stream_harness.wire.retry_after import retry_after

MAX_CONNECTIONS = 64
# For the calls that are no streams, and for connections that are still closing.
_KEPT_FOR_CALLS = 8
_EMBEDDED_CONNECTIONS = 1000
DEFAULT_RUNS = 20
# What our proxy or a load balancer answers for a server that is not there.
_NOT_READY = (502, 503, 504)
_ANSWER_SECONDS = 5

T = TypeVar("T")


def needs_credentials(status: int) -> str:
    return f"the target answered {status}: give credentials with --header or {API_KEY_VARIABLE}"


class Target:
    """The user's server, or else the embedded one, which needs no limits."""

    fleet: Fleet
    # The first replica, where runs start.
    upstream: Upstream
    api: JsonApi

    def __init__(
        self, settings: Settings, profiles: Profiles, service: Service | None = None
    ) -> None:
        self.settings = settings
        self.profiles = profiles
        self.embedded = None if settings.has_target else service or Service()
        self.headers = headers_of(settings) if settings.has_target else {}
        self.other_headers = other_headers_of(settings) if settings.has_target else {}
        self.max_runs = settings.max_runs or DEFAULT_RUNS
        self.runs_started = 0
        # What we made on the target and could not remove.
        self.leftovers: list[str] = []
        self._shared: dict[object, object] = {}
        self._busy_until = 0.0
        most = _EMBEDDED_CONNECTIONS if self.embedded else MAX_CONNECTIONS - _KEPT_FOR_CALLS
        self._connections = asyncio.Semaphore(most)
        self._exits = AsyncExitStack()

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as exits:
            urls = self.settings.target_urls
            if self.embedded:
                serving = embedded_server(self.embedded, profiles=self.profiles)
                urls = (await exits.enter_async_context(serving),)
            self.session = await exits.enter_async_context(new_session())
            self.fleet = Fleet(self.settings, urls, self._answers)
            self.upstream = self.fleet.replicas[0].upstream
            await exits.enter_async_context(self.fleet)
            unrecorded = self.recorder(lambda record: None)
            self.api = JsonApi(await exits.enter_async_context(self.endpoint(unrecorded)))
            self._exits = exits.pop_all()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._exits.aclose()

    async def _answers(self, replica: Replica) -> bool:
        try:
            await self.ping(replica, _ANSWER_SECONDS, lambda record: None)
        except Refused as refusal:
            return refusal.status not in _NOT_READY
        except (TargetError, TimeoutError):
            return False
        return True

    async def ping(
        self, replica: Replica, seconds: float, sink: Callable[[Record], object]
    ) -> None:
        """Sends OPTIONS, which no server takes for the start of a run."""
        async with (
            self.endpoint(self.recorder(sink), replica=replica.number) as endpoint,
            clock.timeout(seconds),
        ):
            await JsonApi(endpoint).send(Request(0, 0, "OPTIONS", "/"), reads_body=False)

    @property
    def is_local(self) -> bool:
        return all(is_loopback(replica.upstream.host) for replica in self.fleet.replicas)

    @property
    def has_query(self) -> bool:
        return any("?" in url for url in self.settings.target_urls)

    @property
    def runs_left(self) -> int:
        return 1_000_000 if self.embedded else self.max_runs - self.runs_started

    def take_run(self, keep: int = 0) -> bool:
        """Counts a run that is about to start, if the budget has room for it and `keep` more."""
        granted = self.runs_left > min(keep, self.max_runs - 1)
        self.runs_started += granted
        return granted

    @contextmanager
    def keeping_back(self, runs: int) -> Iterator[None]:
        """Meanwhile, so many runs of the budget are not to be had."""
        self.runs_started += runs
        try:
            yield
        finally:
            self.runs_started -= runs

    def recorder(self, sink: Callable[[Record], object]) -> Recorder:
        def add(record: Record) -> None:
            if type(record) is Response and record.status == 429 and not record.injected:
                asked = retry_after(record.headers, time())
                self._busy_until = monotonic() + (1 if asked is None else min(asked, 60))
            sink(record)

        return Recorder(add)

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[None]:
        """A reader's turn to connect. One 429 holds back every reader that has yet to start."""
        async with self._connections:
            while (wait := self._busy_until - monotonic()) > 0:
                await asyncio.sleep(wait)
            yield

    @asynccontextmanager
    async def endpoint(
        self,
        recorder: Recorder,
        reader: str = "",
        faults: Sequence[FaultSpec] = (),
        replica: int = 1,
    ) -> AsyncIterator[Endpoint]:
        """Every request goes through a proxy, which records it and knows only the one origin."""
        upstream = self.fleet.replicas[replica - 1].upstream
        proxy = Proxy(upstream, recorder, faults, reader=reader, profiles=self.profiles)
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
