"""`stream-harness`, which on SIGUSR1 writes how many tasks and objects it holds to `counts`."""

import asyncio
import gc
import signal
from pathlib import Path

from stream_harness.cli.main import main


def count(*_):
    gc.collect()
    objects = gc.get_objects()
    tasks = sum(isinstance(one, asyncio.Task) for one in objects)
    Path("counts").write_text(f"{tasks} {len(objects)}")


signal.signal(signal.SIGUSR1, count)
main()
