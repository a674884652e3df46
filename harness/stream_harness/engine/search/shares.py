"""Spreads a client's search over the machine's cores, each process taking some ways of calling."""

import asyncio
import os
import sys
from contextlib import suppress
from tempfile import TemporaryFile

import msgspec

from stream_harness.engine import loop
from stream_harness.engine.search.explore import Share, explore
from stream_harness.engine.selection import selection
from stream_harness.model.errors import HarnessError, Stopped
from stream_harness.model.settings import Settings
from stream_harness.results.parts import export, merge
from stream_harness.results.tally import Tally
from stream_harness.traces.redaction import Redactor

# Each has a driver, an embedded server and a proxy for every case in flight.
_MOST_PROCESSES = 4
_WORTH_A_PROCESS_SECONDS = 5


class _Order(msgspec.Struct):
    settings: Settings
    seconds: float
    keyword: str | None
    share: Share


async def explore_on_every_core(
    settings: Settings, seconds: float, keyword: str | None, tally: Tally
) -> None:
    """A real target is left to one process, which can keep its limits."""
    spreads = settings.tests_client and not settings.has_target
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    count = min(cores, _MOST_PROCESSES) if spreads and seconds >= _WORTH_A_PROCESS_SECONDS else 1
    async with asyncio.TaskGroup() as group:
        for number in range(1, count):
            group.create_task(_delegate(_Order(settings, seconds, keyword, (number, count)), tally))
        await explore(settings, seconds, selection(keyword), tally, share=(0, count))


async def _delegate(order: _Order, tally: Tally) -> None:
    pipe, command = asyncio.subprocess.PIPE, (sys.executable, "-m", __name__)
    with TemporaryFile() as output:
        # In a session of its own, it hears of a Ctrl-C once, from us.
        process = await asyncio.create_subprocess_exec(
            *command, stdin=pipe, stdout=output, stderr=pipe, start_new_session=True
        )
        finishing = asyncio.ensure_future(process.communicate(msgspec.json.encode(order)))
        try:
            await asyncio.shield(finishing)
        finally:
            with suppress(ProcessLookupError):
                process.terminate()
            _, complaint = await finishing
            if process.returncode == 0:
                output.seek(0)
                merge(tally, output.read())
    if process.returncode:
        raise HarnessError(complaint.decode(errors="replace").strip())


def _obey() -> None:
    order = msgspec.json.decode(sys.stdin.buffer.read(), type=_Order)
    tally, selected = Tally(Redactor()), selection(order.keyword)
    try:
        with suppress(Stopped):
            loop.run(explore(order.settings, order.seconds, selected, tally, share=order.share))
    except HarnessError as error:
        sys.exit(str(error))
    sys.stdout.buffer.write(export(tally))


if __name__ == "__main__":
    _obey()
