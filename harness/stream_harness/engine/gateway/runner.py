"""Runs one case: a request through the gateway, with its faults at the provider behind it."""

import asyncio
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec

from stream_harness.engine.client.cases import Case
from stream_harness.engine.client.client_clock import ClientClock
from stream_harness.engine.client.processes import ClientProcess
from stream_harness.engine.client.runner import NEVER_FIRED, Runner
from stream_harness.engine.gateway.driver import GATEWAY, GatewayDriver
from stream_harness.engine.gateway.marks import marked, new_mark
from stream_harness.engine.gateway.provider import OneStream, Provider
from stream_harness.engine.gateway.reader import reading
from stream_harness.engine.gateway.watch import GatewayWatch
from stream_harness.engine.target import Target
from stream_harness.faults.breaks import Cut
from stream_harness.faults.schedule import build_fault, format_fault
from stream_harness.model.trace import Call, FaultSpec, Reader, Record, Recorder, Request, Seen
from stream_harness.model.verdict import Unsure
from stream_harness.protocols.staging import Staging
from stream_harness.proxy.server import Proxy
from stream_harness.proxy.upstream import Upstream
from stream_harness.results.trials import Trial
from stream_harness.rules.gateway.crossing import PROVIDER, READER, tag_of
from stream_harness.rules.judge import Judge

# The arguments of a case that the rules read.
_RECORDED = ("readers", "measures", "leave")
_EVENTS_SIDE_BY_SIDE = 12
_PAUSE_BEFORE_A_CUT = 0.4


@dataclass
class _Trace:
    """One case's records. Each goes also to the watch of the request that it belongs to."""

    records: list[Record] = field(default_factory=list)
    conditions: set[str] = field(default_factory=set)
    watches: dict[str, GatewayWatch] = field(default_factory=dict)
    _by_conn: dict[int, GatewayWatch] = field(default_factory=dict)

    def add(self, record: Record) -> None:
        self.records.append(record)
        if isinstance(record, Request):
            self._by_conn[record.conn] = self.watches[record.reader]
        if watch := self._by_conn.get(getattr(record, "conn", 0)):
            watch.note(record)


class GatewayRunner(Runner):
    driver: GatewayDriver

    def __init__(self, target: Target, driver: GatewayDriver, judge: Judge) -> None:
        super().__init__(target, driver, judge)
        assert target.embedded
        # A provider asks the path for no favours.
        target.embedded.asks_not_to_buffer = False
        self.provider = Provider(target, driver.back.surfaces[0])

    async def run(
        self,
        case: Case,
        on_responsive: Callable[[], None] = lambda: None,
        process: ClientProcess | None = None,
        **more: Any,
    ) -> Trial:
        trace = _Trace()
        recorder = Recorder(trace.add)
        numbers = range(1, case.arguments.get("readers", 1) + 1)
        async with self.processes.main.place() as clock:
            crossings = (self._cross(case, number, trace, recorder, clock) for number in numbers)
            unfired = set.intersection(*await asyncio.gather(*crossings))
            on_responsive()
            records = [self._call_record(case, trace), *trace.records, Seen(recorder.now(), "end")]
            records += clock.pauses(recorder)
        judgement = self.judge.judge(self.judge.read(records))
        if unfired and not (judgement.errors or judgement.unsure or self._is_excused(case)):
            fault = format_fault(case.faults[min(unfired)])
            judgement.unsure.append(Unsure(f"{fault} {NEVER_FIRED}"))
        # A gateway has one way of being called, which findings need not name.
        return replace(self._trial(case, judgement, records, sorted(unfired)), variant="")

    def _is_excused(self, case: Case) -> bool:
        """A gateway need not try again, so a fault for a later attempt need not fire."""
        return any(fault.keys() & {"reconnect", "connection"} for fault in case.faults)

    def _call_record(self, case: Case, trace: _Trace) -> Call:
        arguments = {name: case.arguments[name] for name in _RECORDED if name in case.arguments}
        arguments |= {"reads": self.driver.front.name, "conditions": sorted(trace.conditions)}
        offer = case.api_call.offer
        return Call(GATEWAY, offer.call, self.driver.back.name, offer.variant, [], arguments)

    async def _cross(
        self, case: Case, number: int, trace: _Trace, recorder: Recorder, clock: ClientClock
    ) -> set[int]:
        """Sends one request through. Returns the places of the faults that never fired."""
        driver, profiles, mark = self.driver, self.target.profiles, new_mark()
        reader, provider = f"{READER}/{number}", f"{PROVIDER}/{number}"
        trace.watches[reader] = trace.watches[provider] = watch = GatewayWatch(
            clock, reader, case.slow
        )
        trace.records += [Reader(reader, "observer"), Reader(provider, "observer")]
        async with AsyncExitStack() as tidy:
            upstream = await self._staged(case, number, trace, tidy)
            faults = list(map(_unhurried, case.faults))
            behind = Proxy(upstream, recorder, faults, reader=provider, profiles=profiles)
            in_front = Proxy(driver.upstream, recorder, reader=reader, profiles=profiles)
            request = marked(self._request(case), mark)
            task = await tidy.enter_async_context(reading(driver.session, in_front, request))
            # This ends first, or the gateway would take the end of the case for a reader leaving.
            await tidy.enter_async_context(self.provider.serving(mark, behind))
            if (after := case.arguments.get("leave")) is not None:
                await watch.leave(task, after)
            else:
                await watch.until_over(task)
        return set(behind.unfired)

    def _request(self, case: Case) -> Request:
        request = self.driver.request
        headers = request.headers | {"accept-encoding": "identity"} | self.driver.headers
        headers |= case.arguments.get("headers") or {}
        return msgspec.structs.replace(request, headers=headers)

    async def _staged(
        self, case: Case, number: int, trace: _Trace, tidy: AsyncExitStack
    ) -> Upstream:
        """Where the embedded server plays this request's stream."""
        side, arguments = case.api_call.side, case.arguments
        if arguments.get("readers", 1) > 1:
            arguments = arguments | {"tag": tag_of(number)}
            if writer := side.writer:
                data = ({"tag": tag_of(number), "n": n} for n in range(_EVENTS_SIDE_BY_SIDE))
                case = replace(case, stream=list(map(writer.event, data)))
        prepared = await side.prepare(case, arguments, Staging(self.target, None, tidy))
        trace.conditions.update(prepared.get("conditions", ()))
        kind = OneStream if case.api_call.surface.known_by_url else Upstream
        return kind(self.target.upstream.url + prepared["path"])


def _unhurried(fault: FaultSpec) -> FaultSpec:
    """A gateway that learns of a cut before it has read the events fails with none sent on."""
    is_cut = isinstance(build_fault(fault), Cut)
    return {"pause": _PAUSE_BEFORE_A_CUT} | fault if is_cut else fault
