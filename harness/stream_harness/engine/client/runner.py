"""Runs one case: a call of the client, through a proxy, and then a witness of the same stream."""

import asyncio
from collections.abc import Callable
from contextlib import AsyncExitStack, aclosing, suppress
from socket import SO_REUSEADDR, SOL_SOCKET, socket
from typing import Any

from msgspec.structs import replace

from stream_harness.engine.client.calls import THREAD_STREAM
from stream_harness.engine.client.cases import Case
from stream_harness.engine.client.vigil import Vigil
from stream_harness.engine.preflight import DEFAULT_INPUT
from stream_harness.engine.server.probes import until
from stream_harness.engine.tally import Trial
from stream_harness.engine.target import Target
from stream_harness.faults.schedule import format_fault
from stream_harness.model.errors import TargetError
from stream_harness.model.scenario import Job
from stream_harness.model.trace import (
    Call,
    Data,
    End,
    Message,
    Reader,
    Record,
    Request,
    Response,
    Seen,
)
from stream_harness.model.verdict import Unsure
from stream_harness.peers.drivers.protocol import Driver
from stream_harness.peers.embedded.declared_routes import base_path
from stream_harness.peers.embedded.plain_routes import LAST_EVENT
from stream_harness.peers.embedded.scripts import written_script
from stream_harness.peers.langgraph_api import STREAM_MODES
from stream_harness.peers.reference.follower import Follower, Retries, StreamError
from stream_harness.profiles.base import Subscription
from stream_harness.profiles.declared.surface import Declared
from stream_harness.proxy.server import Proxy
from stream_harness.proxy.upstream import Upstream
from stream_harness.rules.judge import Judge, Judgement

# The arguments that say how we prepare a case, which the driver is not told.
_OURS = ("pace", "join", "after")
_STARTS_ITS_OWN = ("runs.stream", "runs.wait", THREAD_STREAM)
_WITNESS_SECONDS = 10
_LIVE_PACE = 0.005


class Runner:
    """With a real target, `job` is what runs there, and calls that only join share one run."""

    def __init__(
        self, target: Target, driver: Driver, judge: Judge, job: Job | None = None
    ) -> None:
        self.target, self.driver, self.judge, self.job = target, driver, judge, job
        # A client that we gave up on may still be knocking, so its port is not handed out again.
        self.abandoned = AsyncExitStack()
        self._shared: dict[bool, asyncio.Task[dict[str, Any]]] = {}

    def needs_a_run(self, case: Case) -> bool:
        call = case.way.offer.call
        joins = call == THREAD_STREAM and case.arguments.get("join")
        return call == "runs.cancel" or (call in _STARTS_ITS_OWN and not joins)

    async def run(
        self, case: Case, on_responsive: Callable[[], None] = lambda: None, **more: Any
    ) -> Trial:
        arguments = case.arguments | more
        waits = sum(f.get("seconds") or f.get("retry_after") or 0 for f in case.faults) + (
            arguments.get("pace") or 0
        )
        grace = waits + (self.target.settings.run_timeout / 10 if self.job else 0)
        vigil = Vigil(self.target.recorder, arguments, case.slow, grace)
        try:
            async with AsyncExitStack() as tidy:
                arguments = await self._prepare(case, arguments, tidy)
                unfired = await self._call(
                    case, arguments, vigil, on_responsive, self.target.upstream
                )
                ended = any(type(one) is Seen and one.what == "end" for one in vigil.records)
                if ended and self.target.embedded:
                    await self._copy_the_log(case, arguments, vigil)
                elif ended:
                    await self._witness(case, arguments, vigil)
        except TargetError as error:
            return self._trial(case, Judgement(unsure=[Unsure(str(error))]), vigil.records)
        finally:
            on_responsive()
        return self._judged(case, vigil, unfired, server=bool(self.job))

    async def play(
        self, case: Case, arguments: dict[str, Any], url: str, silence: float, seconds: float
    ) -> Trial:
        """Calls the client on a recording at `url`, which lasts and falls silent for so long."""
        vigil = Vigil(self.target.recorder, arguments, grace=silence, length=seconds)
        await self._call(case, arguments, vigil, lambda: None, Upstream(url))
        return self._judged(case, vigil, [], server=False)

    def _judged(self, case: Case, vigil: Vigil, unfired: list[int], server: bool) -> Trial:
        if self.driver.failure:
            raise self.driver.failure
        if vigil.broken:
            doubt = Unsure(f"the driver failed: {vigil.broken}", fatal=True)
            return self._trial(case, Judgement(unsure=[doubt]), vigil.records)
        judgement = self.judge.judge(self.judge.read(vigil.records), server=server)
        # A client that sends no cursor has none to be taken away, and gets the replay anyway.
        missed = [case.faults[at] for at in unfired if case.faults[at]["fault"] != "rewind"]
        if missed and not judgement.errors:
            judgement.unsure.append(Unsure(f"{format_fault(missed[0])} never fired"))
        return self._trial(case, judgement, vigil.records, unfired)

    def _trial(
        self,
        case: Case,
        judgement: Judgement,
        records: list[Record],
        unfired: list[int] | None = None,
    ) -> Trial:
        faults = [fault for at, fault in enumerate(case.faults) if at not in (unfired or ())]
        size = len(case.arguments) * 1000 + (
            len(case.stream)
            if isinstance(case.stream, list)
            else 100 * (case.stream != case.way.default_stream)
        )
        return Trial(
            case.name,
            judgement,
            records,
            faults,
            case.way.offer.variant,
            group=case.group,
            size=size,
            unfired=bool(unfired and judgement.unsure),
        )

    async def _prepare(
        self, case: Case, arguments: dict[str, Any], tidy: AsyncExitStack
    ) -> dict[str, Any]:
        way, call = case.way, case.way.offer.call
        arguments = way.arguments | arguments
        if self.job and not self.needs_a_run(case):
            on_events = call == THREAD_STREAM
            if on_events not in self._shared:
                self._shared[on_events] = asyncio.create_task(self._shared_run(on_events))
            return (
                {"last_event_id": way.surface.start_cursor}
                | await self._shared[on_events]
                | arguments
            )
        thread = await self.target.create_thread()
        tidy.push_async_callback(self.target.delete_thread, thread)
        if isinstance(way.surface, Declared):
            sample = case.stream if isinstance(case.stream, str) else way.default_stream
            path = base_path(way.profile, sample, thread, arguments.get("pace", 0))
            input = way.surface.body_for(way.surface.description.serve.input or None)
            return {"thread": thread, "path": path, "input": input} | arguments
        assistant, input = self._job_for(case, thread, arguments, tidy)
        if call == "sse":
            names = self.target.embedded.event_names(assistant) if self.target.embedded else []
            pace = f"&pace={input['pace']}" if "pace" in input else ""
            path = f"/sse/{assistant}?stream={thread}{pace}"
            if after := arguments.get("after"):
                arguments["last_event_id"] = str(after)
            return {
                "thread": thread,
                "path": path,
                "events": [*names, LAST_EVENT],
                "stop_at": LAST_EVENT,
            } | arguments
        known: dict[str, Any] = {"thread": thread, "assistant": assistant}
        if call in _STARTS_ITS_OWN and not arguments.get("join"):
            known["input"] = input
            if call == "runs.stream":
                known |= {"stream_mode": STREAM_MODES, "subgraphs": True, "resumable": True}
            return known | arguments
        if call == "runs.cancel" and not self.job:
            input = input | {"pace": 1}
        known |= await self._start(thread, assistant, input, call == THREAD_STREAM)
        if arguments.get("join") == "finished" or arguments.get("after"):
            await self.target.finish_of_run(self.target.api, thread, 1)
        cursor = way.surface.start_cursor
        if arguments.get("after") and self.target.embedded:
            cursor = self.target.embedded.thread(thread).parts.events[arguments["after"] - 1].cursor
        return {"last_event_id": cursor} | known | arguments

    def _job_for(
        self, case: Case, thread: str, arguments: dict[str, Any], tidy: AsyncExitStack
    ) -> tuple[str, Any]:
        if self.job:
            return self.job.assistant, self.job.input
        input = DEFAULT_INPUT | {"pace": arguments.get("pace", 0)}
        if case.way.channel and not arguments.keys() & {"delay", "join"}:
            # Otherwise the machine's load would decide whether the client reads live or a replay.
            input |= {"await_channel": case.way.channel, "pace": arguments.get("pace", _LIVE_PACE)}
        if isinstance(case.stream, str):
            return case.stream, input
        assert self.target.embedded
        self.target.embedded.written[thread] = written_script(case.stream)
        tidy.callback(self.target.embedded.written.pop, thread)
        return thread, input

    async def _start(
        self, thread: str, assistant: str, input: Any, on_events: bool
    ) -> dict[str, Any]:
        api = self.target.api
        if on_events:
            await api.command(thread, "run.start", assistant_id=assistant, input=input)
            return {}
        return {
            "run": await api.create_run(
                thread, assistant_id=assistant, input=input, stream_subgraphs=True
            )
        }

    async def _shared_run(self, on_events: bool) -> dict[str, Any]:
        assert self.job
        if not self.target.take_run():
            raise TargetError("over --max-runs")
        thread = await self.target.create_thread()
        started = await self._start(thread, self.job.assistant, self.job.input, on_events)
        await self.target.finish_of_run(self.target.api, thread, 1)
        return {"thread": thread, "assistant": self.job.assistant} | started

    async def _call(
        self,
        case: Case,
        arguments: dict[str, Any],
        vigil: Vigil,
        on_responsive: Callable[[], None],
        upstream: Upstream,
    ) -> list[int]:
        way, hello = case.way, self.driver.hello
        told = {k: v for k, v in arguments.items() if k not in (*_OURS, "path") and v is not None}
        vigil.recorder.add(
            Call(
                f"{hello.name} {hello.version}",
                way.offer.call,
                way.profile,
                way.offer.variant,
                list(way.offer.abilities),
                told,
            )
        )
        proxy = Proxy(upstream, vigil.recorder, case.aimed_faults, profiles=self.target.profiles)
        await proxy.start()
        start = told | {
            "call": way.offer.call,
            "variant": way.offer.variant,
            "profile": way.profile,
        }
        start |= {"url": proxy.url + arguments.get("path", ""), "headers": self.target.headers}
        cancel = self.driver.start(start, vigil.report)
        signal = asyncio.create_task(vigil.responsive.wait())
        signal.add_done_callback(lambda task: on_responsive())
        try:
            await vigil.wait()
            if "timeout" in arguments:
                # A client may report its time-out before its hanging up has reached the proxy.
                await until(lambda: _all_ended(vigil.records), 0.5)
        finally:
            cancel()
            signal.cancel()
            await proxy.close()
        if any(type(one) is Seen and one.what == "timeout" for one in vigil.records):
            await self._hold_port(proxy)
        return proxy.unfired

    async def _hold_port(self, proxy: Proxy) -> None:
        holder = self.abandoned.enter_context(socket())
        holder.setsockopt(SOL_SOCKET, SO_REUSEADDR, 1)
        with suppress(OSError):
            holder.bind(("127.0.0.1", int(proxy.url.rpartition(":")[2])))

    async def _copy_the_log(self, case: Case, arguments: dict[str, Any], vigil: Vigil) -> None:
        """The embedded server's own log is the witness, which saves reading it over a socket."""
        assert self.target.embedded
        surface, recorder = case.way.surface, vigil.recorder
        body = await self.target.embedded.whole(surface, arguments["thread"], _WITNESS_SECONDS)
        conn, now = recorder.next_conn(), recorder.now()
        if isinstance(surface, Declared):
            request = surface.opening(arguments["path"], arguments["input"])
        else:
            request = surface.request(_whole_stream(case, arguments, vigil))
        on_socket = surface.transport == "websocket"
        headers = request.headers | ({"upgrade": "websocket"} if on_socket else {})
        for record in (
            Reader("witness", "witness"),
            replace(request, conn=conn, t=now, headers=headers, reader="witness"),
            Response(conn, now, 101 if on_socket else 200),
            *(
                Message(conn, now, one.decode()) if on_socket else Data.of(conn, now, one)
                for one in body
            ),
            End(conn, now, "server", "eof"),
        ):
            recorder.add(record)

    async def _witness(self, case: Case, arguments: dict[str, Any], vigil: Vigil) -> None:
        """Reads the same stream uncut, so that the rules know what the client may have missed."""
        surface, recorder = case.way.surface, vigil.recorder
        recorder.add(Reader("witness", "witness"))
        runs = 2 if "respond" in arguments else 1
        async with self.target.endpoint(recorder, "witness") as endpoint:
            whole = _whole_stream(case, arguments, vigil)
            follower = Follower(endpoint, surface, whole, retries=Retries(reconnects=False))
            with suppress(StreamError, TimeoutError):
                async with asyncio.timeout(_WITNESS_SECONDS), aclosing(follower.events()) as events:
                    async for event in events:
                        runs -= surface.is_terminal(event)
                        if not runs:
                            break


def _all_ended(records: list[Record]) -> bool:
    return sum((type(one) is Request) - (type(one) is End) for one in records) <= 0


def _whole_stream(case: Case, arguments: dict[str, Any], vigil: Vigil) -> Subscription:
    surface = case.way.surface
    requests = {one.conn: one for one in vigil.records if type(one) is Request}
    sources = (
        surface.subscription(requests[one.conn], one).source
        for one in vigil.records
        if type(one) is Response and not one.injected and surface.claims(requests[one.conn])
    )
    thread = f"/threads/{arguments['thread']}"
    fallback = thread if surface.stays_open else f"{thread}/runs/{arguments.get('run', 'unknown')}"
    return Subscription(next(sources, arguments.get("path", fallback)), cursor=surface.start_cursor)
