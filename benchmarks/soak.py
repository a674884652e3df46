"""Random chaos through one proxy: `python -m benchmarks.soak [MINUTES]`. Fails if it leaks."""

import asyncio
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import uvloop

from benchmarks.load import Load, origin, read
from benchmarks.measure import SCRIPTS, Figures, free_ports, listening, megabytes

_SAMPLES = 10
_READERS = 8
# How far each figure may rise after the second sample, by when the caches are warm.
_SLACK = {"MB": 3, "descriptors": 0, "threads": 0, "tasks": 0, "objects": 1000}


async def _churn(port: int, seconds: float, random: Random) -> int:
    now, streams = asyncio.get_running_loop().time, 0
    until = now() + seconds
    while now() < until:
        streams += 1
        load = Load(1, random.choice((4, 12, 40)), random.choice((1, 4)), 0.02)
        # Some readers walk away in the middle.
        with suppress(OSError):
            await read(port, streams, load, patience=random.choice((0.05, 3, 3, 3)))
        await asyncio.sleep(0.02)
    return streams


async def _at_rest(pid: int, folder: Path) -> Figures:
    await asyncio.sleep(2)
    os.kill(pid, signal.SIGUSR1)
    counts = folder / "counts"
    async with asyncio.timeout(60):
        while not (counts.exists() and counts.read_text()):
            await asyncio.sleep(0.1)
    tasks, objects = map(int, counts.read_text().split())
    counts.unlink()
    descriptors, threads = (len(os.listdir(f"/proc/{pid}/{name}")) for name in ("fd", "task"))
    figures = round(megabytes(pid, "VmRSS"), 1), descriptors, threads, tasks, objects
    return dict(zip(_SLACK, figures, strict=True))


async def _soak(port: int, pid: int, folder: Path, minutes: float) -> list[str]:
    random, samples, streams = Random(1), [], 0
    for _ in range(_SAMPLES):
        churns = (_churn(port, minutes * 60 / _SAMPLES, random) for _ in range(_READERS))
        streams += sum(await asyncio.gather(*churns))
        samples.append(await _at_rest(pid, folder))
        print(f"{streams:,} streams:", samples[-1], flush=True)
    return [name for name, slack in _SLACK.items() if samples[-1][name] > samples[1][name] + slack]


def main(minutes: float = 20) -> None:
    with TemporaryDirectory() as name, origin(folder := Path(name)) as upstream:
        [port] = free_ports(1)
        command = [sys.executable, SCRIPTS / "counted.py", "proxy", "--upstream", upstream]
        command += ["--listen", f"127.0.0.1:{port}", "--record", "trace.jsonl"]
        with listening([*command, "--chaos", 0.7, "--harsh"], port, folder) as proxy:
            grown = uvloop.run(_soak(port, proxy.pid, folder, minutes))
        with (folder / "trace.jsonl").open() as trace:
            faults = sum(line.startswith('{"type":"fault"') for line in trace)
    print(f"{faults:,} faults fired. " + (f"Grew: {', '.join(grown)}." if grown else "All flat."))
    sys.exit(bool(grown) or not faults)


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
