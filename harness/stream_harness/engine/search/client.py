"""Searches a client with generated cases, and reports each distinct cause once, shrunk."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import accumulate, count
from random import Random
from time import monotonic
from zlib import crc32

from stream_harness.engine.client.calls import ApiCall
from stream_harness.engine.client.cases import Case
from stream_harness.engine.client.gate import SPEED, Scheduler
from stream_harness.engine.search.shrinking import cause_of, shows, shrink
from stream_harness.model.jsonvalue import dump
from stream_harness.model.scenario import StreamEvent
from stream_harness.model.trace import FaultSpec
from stream_harness.protocols.clients import StreamWriter
from stream_harness.results.tally import Tally, Trial
from stream_harness.rules.judge import Judgement

SEARCH = "search"
_WEIGHTS = {"streams": 6, "projections": 1, "results": 1}
# Two, three or four processes get as many each.
LANES = range(12)
_FEW_CALLS = 4
_IN_FLIGHT = 96
_CONFIRMATIONS = 3
_SHRINKING_AT_ONCE = 8


def lanes_of(api_calls: Sequence[ApiCall]) -> dict[ApiCall, range]:
    """Processes share the lanes out. A call keeps to one if it can, so that it is shrunk once."""
    calls = sorted({(api_call.group, api_call.profile, api_call.api) for api_call in api_calls})
    if len(calls) < _FEW_CALLS:
        return dict.fromkeys(api_calls, LANES)
    places = {call: at % len(LANES) for at, call in enumerate(calls)}
    return {
        api_call: LANES[places[api_call.group, api_call.profile, api_call.api] :][:1]
        for api_call in api_calls
    }


def generated_cases(
    api_calls: Sequence[ApiCall], seed: int, own_streams: bool, lanes: range = LANES
) -> Iterator[Case]:
    """The part of one endless series that lies in `lanes`. Nothing is drawn for the rest."""
    from stream_harness.engine.search import strategies
    from stream_harness.engine.search.drawing import draws

    @cache
    def schedules(lane: int, transport: str) -> Iterator[list[FaultSpec]]:
        return draws(strategies.schedules(transport), (seed, lane, transport))

    @cache
    def streams(lane: int, writer: StreamWriter) -> Iterator[list[StreamEvent]]:
        return draws(writer.generated(), (seed, lane))

    random, own_lanes = Random(seed), lanes_of(api_calls)
    weights = list(accumulate(_WEIGHTS[api_call.group] for api_call in api_calls))
    for number in count(1):
        [api_call] = random.choices(api_calls, cum_weights=weights)
        # Some runs are still going when the client comes back.
        lane, writes, paced = random.choice(own_lanes[api_call]), random.random(), random.random()
        if lane in lanes:
            written = own_streams and api_call.call.takes_generated_streams and writes < 0.5
            writer = api_call.side.writer if written else None
            transport = (
                "bytes" if api_call.surface.transport == "json" else api_call.surface.transport
            )
            faults = next(schedules(lane, transport))
            stream = next(streams(lane, writer)) if writer else api_call.default_stream
            arguments = {"pace": 0.01} if own_streams and paced < 0.15 else {}
            # `compare` and known failures take cases of one name for the same case.
            digest = crc32(dump([faults, stream, arguments]).encode()) & 0xFFFF
            yield Case(api_call, f"{SEARCH}-{number}-{digest:04x}", faults, stream, arguments)


class Search:
    """`leaves` names the rules whose findings are left to scripted cases."""

    def __init__(self, scheduler: Scheduler, tally: Tally, leaves: Sequence[str] = ()) -> None:
        self.leaves = leaves
        self.scheduler, self.tally = scheduler, tally
        self.runner = scheduler.runner
        # The failing cases of each cause, and the smallest of them.
        self._hits: dict[str, list[tuple[Case, Trial]]] = {}
        self._shrinking = asyncio.Semaphore(_SHRINKING_AT_ONCE)

    async def _hurried(self, case: Case) -> Trial:
        hurry = {"speed": SPEED} if "speed" in case.api_call.offer.abilities else {}
        return await self._attempt(case, **hurry)

    async def _attempt(self, case: Case, **more: object) -> Trial:
        if self.runner.needs_a_run(case) and not self.runner.target.take_run():
            return Trial(case.name, Judgement())
        return await self.scheduler.launch(case, **more)

    async def run(self, cases: Iterable[Case], seconds: float) -> None:
        deadline, remaining = monotonic() + seconds, iter(cases)

        async def work(group: asyncio.TaskGroup) -> None:
            while monotonic() < deadline and (case := next(remaining, None)):
                if self.runner.needs_a_run(case) and not self.runner.target.runs_left:
                    await asyncio.sleep(0)
                    continue
                trial = await self._hurried(case)
                trial.name = f"{SEARCH}/{case.name}"
                causes = set(map(cause_of, trial.judgement.violations))
                for cause in causes:
                    if cause not in self._hits and cause.partition("/")[0] not in self.leaves:
                        group.create_task(self._pursue(cause))
                    hits = self._hits.setdefault(cause, [])
                    hits.append((case, trial if len(hits) < 20 else replace(trial, records=())))
                # Until it is confirmed, a failure is only a lead. A fault may well never fire.
                unsure = [one for one in trial.judgement.unsure if one.fatal]
                self.tally.add(
                    replace(trial, judgement=replace(trial.judgement, violations=[], unsure=unsure))
                )

        async with asyncio.TaskGroup() as group:
            for _ in range(_IN_FLIGHT):
                group.create_task(work(group))
        for cause, hits in self._hits.items():
            self.tally.attach(cause, [trial.name for _, trial in hits])

    async def _pursue(self, cause: str) -> None:
        if any(cause_of(known.violation) == cause for known in self.tally.causes.values()):
            return
        async with self._shrinking:
            case, first = min(self._hits[cause][:20], key=lambda hit: len(hit[0].faults))
            again = await asyncio.gather(*(self._hurried(case) for _ in range(_CONFIRMATIONS)))
            repeats = sum(shows(trial, cause) for trial in again)
            smallest = case
            if repeats:
                tries = 1 if repeats == _CONFIRMATIONS else 4
                smallest = await shrink(case, cause, self._hurried, tries, not self.runner.job)
        for candidate in (smallest, case):
            if await self.confirm(candidate, cause, first.name):
                return
        self._unconfirmed(case, first, cause)

    async def confirm(self, case: Case, cause: str, name: str) -> bool:
        """Reports the case if it fails in real time."""
        trials = await asyncio.gather(*(self._attempt(case) for _ in range(_CONFIRMATIONS)))
        failed = [trial for trial in trials if shows(trial, cause)]
        if failed:
            self._report(case, failed[0], cause, name, (len(failed), len(trials)))
        return bool(failed)

    def _report(
        self, case: Case, trial: Trial, cause: str, name: str, repeated: tuple[int, int]
    ) -> None:
        own = [one for one in trial.judgement.violations if cause_of(one) == cause]
        judgement = replace(trial.judgement, violations=own, unsure=[], events=0)
        scenario = replace(case, faults=trial.faults).as_scenario()
        self.tally.add(
            replace(trial, name=name, judgement=judgement, scenario=scenario, repeated=repeated)
        )

    def _unconfirmed(self, case: Case, trial: Trial, cause: str) -> None:
        """Shortened waits or a busy machine can fake a hang or a flood, but not wrong data."""
        if "/hang" in cause or cause.startswith(("retry-", "backoff")):
            return
        if "speed" in case.api_call.offer.abilities:
            self.tally.notes[f"{cause} showed in the search, but never again in real time."] = None
        else:
            self._report(case, trial, cause, trial.name, (1, 1 + 2 * _CONFIRMATIONS))
