"""Spreads a client's search over the machine's cores, each process taking some ways of calling."""

import asyncio
from functools import partial

from stream_harness.engine.delegation import cores, delegate
from stream_harness.engine.search.explore import Share, explore
from stream_harness.engine.selection import selection
from stream_harness.model.settings import Settings
from stream_harness.results.tally import Tally

# Each has a driver, an embedded server and a proxy for every case in flight.
_MOST_PROCESSES = 4
_WORTH_A_PROCESS_SECONDS = 5


async def explore_on_every_core(
    settings: Settings, seconds: float, keyword: str | None, tally: Tally
) -> None:
    """A real target is left to one process, which can keep its limits."""
    spreads = settings.tests_client and not settings.has_target
    count = min(cores(), _MOST_PROCESSES) if spreads and seconds >= _WORTH_A_PROCESS_SECONDS else 1
    work = partial(_explore_a_share, settings, seconds, keyword)
    async with asyncio.TaskGroup() as group:
        for number in range(1, count):
            group.create_task(delegate(partial(work, (number, count)), settings, tally))
        await work((0, count), tally)


async def _explore_a_share(
    settings: Settings, seconds: float, keyword: str | None, share: Share, tally: Tally
) -> None:
    await explore(settings, seconds, selection(keyword), tally, share=share)
