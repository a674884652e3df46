"""The generated cases of a client: one endless series for each seed."""

from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from functools import cache, partial
from itertools import accumulate, count
from random import Random
from typing import TYPE_CHECKING
from zlib import crc32

from stream_harness.engine.client.calls import ApiCall
from stream_harness.engine.client.cases import Case
from stream_harness.engine.search.drawer import Drawer
from stream_harness.model.jsonvalue import dump
from stream_harness.model.scenario import StreamEvent
from stream_harness.model.trace import FaultSpec
from stream_harness.protocols.clients import StreamWriter

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

SEARCH = "search"
# Two, three or four processes get as many each.
LANES = range(12)
_WEIGHTS = {"streams": 6, "projections": 1, "results": 1}
_FEW_CALLS = 4
_SHARE_OF_GENERATED_STREAMS = 0.5
# These runs are still going when the client comes back.
_SHARE_OF_PACED_RUNS = 0.15
_PACE = 0.01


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


def _schedules(transport: str) -> "SearchStrategy[list[FaultSpec]]":
    # Only the drawer's process calls this, and only it imports Hypothesis.
    from stream_harness.engine.search import strategies

    return strategies.schedules(transport)


async def generated_cases(
    api_calls: Sequence[ApiCall],
    seed: int,
    own_streams: bool,
    lanes: range = LANES,
    length: int | None = None,
) -> AsyncGenerator[Case, None]:
    """Of the series, or of its first `length` cases, the part that lies in `lanes`."""

    @cache
    def schedules(lane: int, transport: str) -> AsyncIterator[list[FaultSpec]]:
        return drawer.draws(partial(_schedules, transport), (seed, lane, transport))

    @cache
    def streams(lane: int, writer: StreamWriter) -> AsyncIterator[list[StreamEvent]]:
        return drawer.draws(writer.generated, (seed, lane))

    random, own_lanes = Random(seed), lanes_of(api_calls)
    weights = list(accumulate(_WEIGHTS[api_call.group] for api_call in api_calls))
    async with Drawer() as drawer:
        for number in count(1) if length is None else range(1, length + 1):
            [api_call] = random.choices(api_calls, cum_weights=weights)
            lane = random.choice(own_lanes[api_call])
            written = random.random() < _SHARE_OF_GENERATED_STREAMS and own_streams
            paced = random.random() < _SHARE_OF_PACED_RUNS and own_streams
            if lane not in lanes:
                continue
            transport = api_call.surface.transport
            faults = await anext(schedules(lane, "bytes" if transport == "json" else transport))
            stream: str | list[StreamEvent] = api_call.default_stream
            writer = api_call.side.writer
            if written and writer and api_call.call.takes_generated_streams:
                stream = await anext(streams(lane, writer))
            arguments = {"pace": _PACE} if paced else {}
            # `compare` and known failures take cases of one name for the same case.
            digest = crc32(dump([faults, stream, arguments]).encode()) & 0xFFFF
            yield Case(api_call, f"{SEARCH}-{number}-{digest:04x}", faults, stream, arguments)
