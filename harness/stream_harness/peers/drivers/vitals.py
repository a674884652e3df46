"""What the operating system can tell of a driver's process."""

from functools import cached_property
from pathlib import Path

import psutil

# Linux's letters for the states of a process.
RUNNING, STOPPED, READING_DISK = "R", "T", "D"


class Vitals:
    def __init__(self, pid: int) -> None:
        self._pid = pid

    @property
    def state(self) -> str:
        return _state_of(self._pid)

    def wants_a_core(self) -> bool:
        try:
            threads = [thread.id for process in self._family for thread in process.threads()]
        except psutil.Error:
            return False
        return RUNNING in map(_state_of, threads)

    def cpu_seconds(self) -> float | None:
        try:
            spent = [process.cpu_times() for process in self._family]
        except psutil.Error:
            return None
        return sum(times.user + times.system for times in spent)

    @cached_property
    def _family(self) -> list[psutil.Process]:
        """The command may be a wrapper. Its children are costly to list, so that is done once."""
        driver = psutil.Process(self._pid)
        return [driver, *driver.children(recursive=True)]


def _state_of(pid: int) -> str:
    """Empty on other systems than Linux."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except OSError:
        return ""
