"""A shell command that we started, with every process that it has started in turn."""

import os
import subprocess
from collections.abc import Mapping
from contextlib import ExitStack, closing, suppress
from tempfile import TemporaryFile

import psutil

from stream_harness.model.errors import TargetError
from stream_harness.peers.process_group import ProcessGroup

_TAIL_BYTES = 4000


class ProcessTree:
    """It gets our environment and `variables`. Its output is kept, to be shown if it fails."""

    def __init__(self, command: str, variables: Mapping[str, str]) -> None:
        self._known: set[psutil.Process] = set()
        self._is_ours = True
        with ExitStack() as cleanup:
            self._output = cleanup.enter_context(TemporaryFile("a+b"))
            self._group = cleanup.enter_context(closing(ProcessGroup()))
            try:
                self._shell = subprocess.Popen(
                    command,
                    shell=True,
                    env={**os.environ, **variables},
                    stdin=subprocess.DEVNULL,
                    stdout=self._output,
                    stderr=self._output,
                    process_group=self._group.id,
                )
            except (OSError, ValueError) as error:
                raise TargetError(f"cannot start the command: {error}") from None
            self._cleanup = cleanup.pop_all()
        self._groups = {self._group.id}

    def members(self) -> list[psutil.Process]:
        """Those that still run. A process that was found once stays a member, wherever it goes."""
        self._shell.poll()
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                if os.getpgid(process.pid) == self._group.id:
                    self._known.add(process)
        self._known = {each for each in self._known if each.pid != self._group.id and _runs(each)}
        for process in list(self._known):
            with suppress(psutil.Error):
                self._known.update(filter(_runs, process.children(recursive=True)))
        self._guard_other_groups()
        return list(self._known)

    def _guard_other_groups(self) -> None:
        for process in self._known:
            with suppress(OSError):
                if os.getpgid(process.pid) == process.pid and process.pid not in self._groups:
                    self._groups.add(process.pid)
                    self._group.adopt(process.pid)

    @property
    def is_running(self) -> bool:
        """A wrapper script may exit before the server that it started."""
        return self._shell.poll() is None or any(map(_runs, self._known)) or bool(self.members())

    @property
    def exit_status(self) -> int | None:
        return self._shell.poll()

    def send(self, signal: int) -> None:
        # psutil signals nothing whose id has gone to another process.
        for process in self.members():
            with suppress(psutil.Error):
                process.send_signal(signal)

    def ports(self) -> set[int]:
        """Where its processes listen."""
        ports: set[int] = set()
        for process in self.members():
            with suppress(psutil.Error):
                sockets = process.net_connections("tcp")
                ports.update(each.laddr.port for each in sockets if each.status == "LISTEN")
        return ports

    def failure(self, what_happened: str) -> TargetError:
        size = os.fstat(self._output.fileno()).st_size
        tail = os.pread(self._output.fileno(), _TAIL_BYTES, max(0, size - _TAIL_BYTES))
        lines = tail.decode(errors="replace").strip().splitlines()
        if size > _TAIL_BYTES:
            # Half a credential would not be recognised and hidden.
            del lines[:1]
        if not lines:
            return TargetError(f"{what_happened}. It printed nothing")
        shown = "\n".join(f"  {line}" for line in lines)
        return TargetError(f"{what_happened}. Its output ends:\n{shown}")

    def kill(self) -> None:
        members = self.members()
        self._group.kill()
        for process in members:
            with suppress(psutil.Error):
                process.kill()

    def let_go(self) -> None:
        """Once the command has exited: what it left running is not ours to end."""
        self._is_ours = False
        self._group.let_go()

    def close(self) -> None:
        with self._cleanup:
            if self._is_ours:
                self.kill()
            self._shell.wait()


def _runs(process: psutil.Process) -> bool:
    try:
        # The first thread of a process can be a zombie while the others still hold its sockets.
        is_zombie = process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1
        return process.is_running() and not is_zombie
    except psutil.Error:
        return False
