"""Runs gates inside a test's own event loop, so that many can wait side by side."""

import asyncio

from stream_harness.engine.conclusion import Concluder
from stream_harness.engine.context import StandIns
from stream_harness.engine.gate import run_gate
from stream_harness.engine.search.explore import explore
from stream_harness.engine.selection import selection
from stream_harness.model.settings import Settings
from stream_harness.peers.reference.driver import ReferenceDriver
from stream_harness.results.tally import Tally


async def gate(cases=None, *, service=None, follower=None, seconds=None, drawn=None, **options):
    """With `seconds`, it explores, for at most `drawn` cases. Files are written only to `out`."""
    settings = Settings(**options)
    concluder = Concluder(settings, keeps_files="out" in options)
    tally = Tally(concluder.redactor)
    driver = getattr(follower, "driver", ReferenceDriver)
    stand_ins = StandIns(service, follower and driver(follower=follower))
    if seconds:
        await explore(settings, seconds, selection(cases), tally, stand_ins, cases=drawn)
    else:
        await run_gate(settings, selection(cases), tally, stand_ins)
    return concluder.conclude(tally).result


def together(gates):
    """The result of each coroutine, by its key."""

    async def all_of_them():
        return dict(zip(gates, await asyncio.gather(*gates.values()), strict=True))

    return asyncio.run(all_of_them())


def ids(result):
    return [finding.id for finding in result.findings]
