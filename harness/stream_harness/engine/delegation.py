"""Hands part of a run to another process, so that it has a core and an event loop of its own."""

import asyncio
import os
import pickle
import sys
from contextlib import suppress
from tempfile import TemporaryFile

from stream_harness.engine import loop
from stream_harness.engine.privacy import redactor_for
from stream_harness.engine.session import Work
from stream_harness.model.errors import HarnessError, Stopped
from stream_harness.model.settings import Settings
from stream_harness.results.parts import export, merge
from stream_harness.results.tally import Tally


def cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


async def delegate(work: Work, settings: Settings, tally: Tally) -> None:
    """`work` is pickled. What it has tallied is merged in, even if the run is stopped."""
    pipe, command = asyncio.subprocess.PIPE, (sys.executable, "-P", "-m", __name__)
    with TemporaryFile() as output:
        # In a session of its own, it hears of a Ctrl-C once, from us.
        process = await asyncio.create_subprocess_exec(
            *command, stdin=pipe, stdout=output, stderr=pipe, start_new_session=True
        )
        finishing = asyncio.ensure_future(process.communicate(pickle.dumps((work, settings))))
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
        said = complaint.decode(errors="replace").strip()
        raise HarnessError(said or f"a process of the gate ended with status {process.returncode}")


def _obey() -> None:
    work, settings = pickle.load(sys.stdin.buffer)
    try:
        # Its traces are redacted here, and must keep what the run's own profiles read.
        tally = Tally(redactor_for(settings))
        with suppress(Stopped):
            loop.run(work(tally))
    except HarnessError as error:
        sys.exit(str(error))
    sys.stdout.buffer.write(export(tally))


if __name__ == "__main__":
    _obey()
