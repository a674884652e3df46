"""Runs processes, reads their costs from Linux, and words the results."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from secrets import token_hex
from statistics import median

from stream_harness.engine.deploy.ports import reserve_port

TOP = Path(__file__).parents[1]
PEERS = TOP / ".peers"
SCRIPTS = Path(__file__).parent / "scripts"
HARNESS = [sys.executable, "-m", "stream_harness"]
# An installed program starts from compiled modules, so ours must be allowed to keep them.
_ENVIRONMENT = {key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
CONTROL_TOKEN = _ENVIRONMENT["STREAM_HARNESS_CONTROL_TOKEN"] = token_hex()

Command = Sequence[object]
Figures = dict[str, float]


@dataclass(frozen=True)
class Row:
    """Less is better. The target holds if `ours` is at most `limit` times `theirs`."""

    work: str
    unit: str
    ours: float
    peer: str
    theirs: float
    limit: float | None = None

    def __str__(self) -> str:
        ratio = self.ours / self.theirs
        verdict = "met" if self.limit and ratio <= self.limit else "**not met**"
        target = f"{self.limit:.2g}, {verdict}" if self.limit else ""
        ours, theirs = self._worded(self.ours), self._worded(self.theirs)
        return f"| {self.work} | {ours} | {self.peer} {theirs} | {ratio:.2f} | {target} |"

    def _worded(self, figure: float) -> str:
        """A figure with no unit is a count."""
        return f"{float(f'{figure:.3g}'):,g} {self.unit}" if self.unit else f"{figure:,.0f}"


def medians(trials: Mapping[str, Callable[[], Figures]], rounds: int) -> dict[str, Figures]:
    """The trials take turns, so that a busy moment of the machine falls on all alike."""
    taken = [{name: trial() for name, trial in trials.items()} for _ in range(rounds)]
    return {
        name: {key: median(one[name][key] for one in taken) for key in taken[0][name]}
        for name in trials
    }


def growth(work: str, cost: Callable[[int], Figures], size: int) -> Iterator[Row]:
    """Ten times the input may take twelve times the CPU and the memory."""
    small, large = cost(size // 10), cost(size)
    yield Row(work, "s", large["cpu"], "a tenth of it", small["cpu"], 12)
    yield Row("The same: memory", "MB", large["mb"], "a tenth of it", small["mb"], 12)


def run(command: Command, folder: Path, statuses: Sequence[int] = (0,)) -> Figures:
    """The seconds and peak megabytes of a command. Its output is left in `folder / "output"`."""
    costs = folder / "costs"
    with (folder / "output").open("w") as output:
        words = [sys.executable, "-IS", SCRIPTS / "costs.py", costs, *command]
        status = spawn(words, folder, stdout=output, stderr=output).wait()
    if status not in statuses:
        raise RuntimeError(f"{command} gave {status}:\n{(folder / 'output').read_text()[-2000:]}")
    return dict(zip(("wall", "cpu", "mb"), map(float, costs.read_text().split()), strict=True))


def spawn(command: Command, folder: Path, **more: object) -> subprocess.Popen[str]:
    return subprocess.Popen(list(map(str, command)), cwd=folder, env=_ENVIRONMENT, **more)


@contextmanager
def listening(command: Command, port: int, folder: Path) -> Iterator[subprocess.Popen[str]]:
    with (folder / f"{port}.log").open("w") as log:
        process = spawn(command, folder, stdout=log, stderr=log)
    try:
        deadline = time.monotonic() + 30
        while not _accepts(port):
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{command} never listened")
            time.sleep(0.002)
        yield process
    finally:
        if process.poll() is not None:
            print(f"{command} ended early:", Path(log.name).read_text()[-2000:], file=sys.stderr)
        process.kill()
        process.wait()


def _accepts(port: int) -> bool:
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


def free_ports(count: int) -> list[int]:
    return [reserve_port(holder=free_ports) for _ in range(count)]


def cpu_seconds(pid: int) -> float:
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(one.read_text().split()[0]) for one in threads) / 1e9


def megabytes(pid: int, which: str = "VmHWM") -> float:
    """`VmHWM` is the peak of resident memory, and `VmRSS` is its present size."""
    return int(Path(f"/proc/{pid}/status").read_text().partition(f"{which}:")[2].split()[0]) / 1024
