"""Reads a stream through an intermediary and at its origin, into one trace."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from dataclasses import dataclass
from urllib.parse import urlsplit

from aiohttp import ClientSession, web
from msgspec.structs import replace

from stream_harness.engine import clock
from stream_harness.engine.configuration import headers_of, judge_for
from stream_harness.engine.gateway.marks import mark_in, marked, new_mark, with_header
from stream_harness.engine.gateway.reader import reading
from stream_harness.engine.privacy import add_input
from stream_harness.model.errors import TargetError, UsageError
from stream_harness.model.jsonvalue import parse
from stream_harness.model.settings import Settings
from stream_harness.model.trace import Data, FaultSpec, Reader, Record, Recorder, Request
from stream_harness.peers.embedded.server import listening
from stream_harness.peers.reference.follower import new_session
from stream_harness.proxy.server import Proxy
from stream_harness.proxy.upstream import Upstream
from stream_harness.results.tally import Tally
from stream_harness.results.trials import Trial
from stream_harness.rules.evidence import Evidence
from stream_harness.rules.exchange import Exchange
from stream_harness.rules.gateway.honesty import LEFT_OPEN
from stream_harness.rules.path import CUT, GZIP, IDLE, ORIGIN, PLAIN, PUBLIC, was_paused
from stream_harness.wire.formats import SSE_FORMAT, format_of

_FAULTS: dict[str, list[FaultSpec]] = {
    IDLE: [{"fault": "stall", "event": 1}],
    CUT: [{"fault": "cut", "event": 1, "pause": 0.3}],
}
_TICKS, _TICK_SECONDS = 10, 0.2
# How long the origin's reader goes on after the others, to show that the origin did not end too.
_OUTLAST_SECONDS = 1.5
_SECONDS_TO_SHOW_A_CUT = 2 * LEFT_OPEN
_TRIES = 5
_BYTES_A_READER = 16 << 20

_Reader = asyncio.Task[None]


@dataclass(frozen=True, kw_only=True)
class Route:
    """With `listen`, the path forwards to us there, and we relay to `origin`."""

    public: str
    origin: str
    play_origin: bool
    listen: tuple[str, int] | None
    body: str | None
    seconds: float


async def probe_path(route: Route, settings: Settings, tally: Tally) -> None:
    judge = judge_for(settings, True)
    for url in (route.public, route.origin):
        tally.redactor.add_url(url)
    add_input(tally.redactor, parse(route.body))
    tally.subject = {"server": route.public}
    # A POST may start work that costs money, so it is not repeated. A GET keeps its URL, which
    # may be signed, unless the path turns out to drop our header.
    mark = with_header if route.body is None else marked
    for _ in range(_TRIES if route.body is None else 1):
        probing = _Probing(route, settings, mark)
        await probing.run()
        for record in probing.records:
            tally.redactor.learn(record)
        evidence = judge.read(probing.records)
        if probing.lost_our_marks and mark is with_header:
            mark = marked
        elif not was_paused(evidence):
            break
    _require_streams(evidence, route)
    judgement = judge.judge(evidence)
    tally.not_covered += [doubt.reason for doubt in judgement.unsure if not doubt.fatal]
    tally.add(Trial("path", judgement, probing.records))


class _Probing:
    def __init__(
        self, route: Route, settings: Settings, mark: Callable[[Request, str], Request]
    ) -> None:
        self._mark = mark
        self._route, self._ca_file = route, settings.ca_file
        self._public = Upstream(route.public, self._ca_file)
        self._origin = Upstream(route.origin, self._ca_file)
        self._headers = {"accept": SSE_FORMAT.media_type} | headers_of(settings)
        if route.body is not None:
            self._headers.setdefault("content-type", "application/json")
        self._inside = route.play_origin or route.listen is not None
        probes = (PLAIN, GZIP, IDLE, CUT) if self._inside else (PLAIN, GZIP)
        # Other people's requests may come down the path too. They are neither broken nor kept.
        self._marks = {new_mark(): probe for probe in probes}
        self._room: dict[int, int] = {}
        self._full = asyncio.Event()
        self.records: list[Record] = []
        self._recorder = Recorder(self._keep)

    @property
    def lost_our_marks(self) -> bool:
        """Whether none of our requests could be recognised at the origin."""
        readers = (record.reader for record in self.records if type(record) is Request)
        return not any(reader.startswith(ORIGIN) for reader in readers)

    def _keep(self, record: Record) -> None:
        if type(record) is Request:
            probe = self._marks.get(mark_in(record))
            if not (record.reader or probe):
                return
            record = replace(record, reader=record.reader or f"{ORIGIN}/{probe}")
            self._room[record.conn] = _BYTES_A_READER
            self.records.append(Reader(record.reader, "observer"))
        if getattr(record, "conn", None) in self._room:
            self.records.append(record)
            if type(record) is Data:
                self._room[record.conn] -= len(record.text or record.binary)
                if self._room[record.conn] < 0:
                    self._full.set()

    def _faults_for(self, request: Request) -> list[FaultSpec]:
        return _FAULTS.get(self._marks.get(mark_in(request), ""), [])

    async def run(self) -> None:
        async with AsyncExitStack() as exits:
            if self._inside:
                await self._stand_at_the_origin(exits)
            session = await exits.enter_async_context(new_session())
            began = self._recorder.now() - clock.TICK
            # The first reading starts the clock.
            cut_deadline = clock.now() + min(self._route.seconds, _SECONDS_TO_SHOW_A_CUT)
            async with AsyncExitStack() as timed:
                readers = {}
                for mark, probe in self._marks.items():
                    opened = self._reading(session, self._public, f"{PUBLIC}/{probe}", mark)
                    owner = exits if probe == CUT else timed
                    readers[probe] = await owner.enter_async_context(opened)
                direct = None
                if not self._inside:
                    opened = self._reading(session, self._origin, ORIGIN)
                    direct = await timed.enter_async_context(opened)
                await self._wait_for(readers.values(), direct)
            # A path's timeouts run on the wall clock, so the others have stopped by that. A cut is
            # held against it only for the time in which we ran.
            if CUT in readers and not self._full.is_set():
                await clock.wait_until(readers[CUT].done, cut_deadline - clock.now())
            self.records += (pause for pause in clock.pauses(self._recorder) if pause.t > began)

    def _reading(
        self, session: ClientSession, upstream: Upstream, name: str, mark: str = ""
    ) -> AbstractAsyncContextManager[_Reader]:
        return reading(session, Proxy(upstream, self._recorder, reader=name), self._request(mark))

    async def _wait_for(self, readers: Iterable[_Reader], direct: _Reader | None) -> None:
        """Waits until the readers are done, one has had its fill, or the time is up."""

        async def finish() -> None:
            await asyncio.wait(readers)
            if direct:
                await asyncio.wait([direct], timeout=_OUTLAST_SECONDS)

        waits = [asyncio.create_task(finish()), asyncio.create_task(self._full.wait())]
        try:
            await asyncio.wait(waits, timeout=self._route.seconds, return_when="FIRST_COMPLETED")
        finally:
            for task in waits:
                task.cancel()

    async def _stand_at_the_origin(self, exits: AsyncExitStack) -> None:
        parts = urlsplit(self._route.origin)
        url, address = f"{parts.scheme}://{parts.netloc}", self._route.listen
        if address is None:
            if self._origin.ssl:
                raise UsageError("--play-origin listens without TLS, so ORIGIN_URL must be http://")
            url = await exits.enter_async_context(listening([web.route("*", "/{path:.*}", _ticks)]))
            address = self._origin.host, self._origin.port
        proxy = Proxy(Upstream(url, self._ca_file), self._recorder, extra_faults=self._faults_for)
        await proxy.start(*address, any_host=True)
        await exits.enter_async_context(proxy)

    def _request(self, mark: str) -> Request:
        encoding = "gzip" if self._marks.get(mark) == GZIP else "identity"
        headers, body = self._headers | {"accept-encoding": encoding}, self._route.body
        request = Request(0, 0, "GET" if body is None else "POST", "/", headers, body)
        return self._mark(request, mark) if self._inside else request


async def _ticks(request: web.Request) -> web.StreamResponse:
    """An origin that asks the path for no favours."""
    response = web.StreamResponse(
        headers={"Content-Type": SSE_FORMAT.media_type, "Cache-Control": "no-store"}
    )
    await response.prepare(request)
    for number in range(1, _TICKS + 1):
        await response.write(b"id: %d\ndata: tick %d\n\n" % (number, number))
        await asyncio.sleep(_TICK_SECONDS)
    return response


def _require_streams(evidence: Evidence, route: Route) -> None:
    """A path that holds back even the head, or times out on it, is for the rules to judge."""
    first = {exchange.reader: exchange for exchange in reversed(evidence.exchanges)}
    origin = first.get(ORIGIN) or first.get(f"{ORIGIN}/{PLAIN}")
    public = first.get(f"{PUBLIC}/{PLAIN}")
    if origin and (trouble := _trouble(origin)):
        raise TargetError(f"{route.origin}: {trouble}")
    if public and public.response and public.response.status != 504 and _trouble(public):
        raise TargetError(f"{route.public}: {_trouble(public)}")
    if origin is None:
        raise TargetError(
            f"no request for {route.public} reached us; "
            "point the path at the address where we listen"
        )


def _trouble(stream: Exchange) -> str:
    if stream.response is None:
        return "it gave no answer"
    status, kind = stream.response.status, stream.response.headers.get("content-type", "")
    if stream.response.injected and stream.end:
        return stream.end.detail
    if status != 200:
        return f"it answered {status}, not with a stream"
    if format_of(kind) is not SSE_FORMAT:
        return f"it answered with {kind!r}, not an event stream"
    return ""
