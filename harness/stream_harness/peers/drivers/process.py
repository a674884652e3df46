"""A driver in another process, spoken to in JSON lines."""

import asyncio
import os
import shlex
import subprocess
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import IO, Any, Self

import msgspec

from stream_harness.model.errors import DriverError
from stream_harness.model.limits import MAX_EVENT_BYTES
from stream_harness.peers.drivers.messages import CaseLine, PongLine, decode_line, report_of
from stream_harness.peers.drivers.pipes import Inlet, Outlet
from stream_harness.peers.drivers.protocol import FINAL_REPORTS, PROTOCOL, Driver, Hello, Report
from stream_harness.peers.drivers.vitals import READING_DISK, RUNNING, STOPPED, Vitals
from stream_harness.peers.process_group import ProcessGroup

# Escaping can make an item several times the size of its event.
MAX_LINE_BYTES = 4 * MAX_EVENT_BYTES
STDERR_TAIL_BYTES = 4000
# What a program needs to start. Keys and proxy settings go by too many names to list instead.
INHERITED = (
    *("PATH", "HOME", "TMPDIR", "LANG", "LC_ALL", "LD_LIBRARY_PATH"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS"),
)
SCRIPTS = Path(__file__).parent / "scripts"
# How a driver finds the shared runtime, in an environment that need not have the harness.
RUNTIMES = {
    "PYTHONPATH": str(SCRIPTS / "python-path"),
    "STREAM_HARNESS_PYTHON_RUNTIME": str(SCRIPTS / "python-path"),
    "STREAM_HARNESS_NODE_RUNTIME": (SCRIPTS / "node_drivers/runtime.mjs").as_uri(),
}
# Patience is counted in turns of our own loop, so that a pause of ours does not use it up.
_TURN = 0.1
_SHARE_WHILE_LOADING = 0.1
_GLANCE = 0.01
# A process that never sleeps is busy, and not only short of CPU.
_GLANCES_AT_A_BUSY_PROCESS = 20


class ProcessDriver(Driver):
    """Runs `command`, which has `patience` seconds to say hello or to read what it is sent.

    `advice` is added to the error if the driver never gets as far as its hello.
    """

    def __init__(
        self,
        command: Sequence[str],
        cwd: Path | None = None,
        *,
        patience: float = 30,
        advice: str = "",
    ) -> None:
        self.command = list(command)
        self.cwd = cwd
        self.patience = patience
        self._advice = advice
        self._cleanup = ExitStack()
        self._greeted = False
        self._greeted_or_failed = asyncio.Event()
        self._pings = 0
        self._answered = asyncio.Event()
        self._answered.set()
        self._open: dict[str, Report] = {}
        self._started: set[str] = set()
        self._stderr_tail = b""
        self._header_values: set[str] = set()

    async def __aenter__(self) -> Self:
        try:
            self._launch()
            await self._greeted_or_failed.wait()
            if self.failure and not self._greeted:
                raise self.failure
        except BaseException:
            self._cleanup.close()
            raise
        return self

    async def __aexit__(self, *exception: object) -> None:
        with self._cleanup:
            self._supervisor.cancel()
            self._open.clear()
            self._stdin.close()
            await self._exit_status(within=1)

    def start(self, arguments: dict[str, Any], report: Report) -> Callable[[], None]:
        if self.failure:
            loop = asyncio.get_running_loop()
            return loop.call_soon(report, "broken", "", str(self.failure)).cancel
        case = str(len(self._started) + 1)
        self._started.add(case)
        self._open[case] = report
        self._header_values.update((arguments.get("headers") or {}).values())
        self._send({**arguments, "type": "start", "case": case})

        def cancel() -> None:
            if self._open.pop(case, None):
                self._send({"type": "cancel", "case": case})

        return cancel

    async def ping(self) -> None:
        if self.failure:
            return
        self._pings += 1
        self._answered.clear()
        if self.hello.answers_pings:
            self._send({"type": "ping"})
            await self._answered.wait()
        else:
            await self._until_asleep()
            self._answered.set()

    async def _until_asleep(self) -> None:
        """A process that sleeps has done all that it could. One that is stopped has not."""
        glances = 0
        while not self.failure and (state := self._vitals.state) in (RUNNING, STOPPED):
            glances += 1
            if state == RUNNING and glances > _GLANCES_AT_A_BUSY_PROCESS:
                return
            await asyncio.sleep(_GLANCE)

    def release(self) -> None:
        if self.hello.holds:
            self._send({"type": "release"})

    def ask_where(self, report: Report) -> None:
        for case in [case for case, its_report in self._open.items() if its_report == report]:
            self._send({"type": "where", "case": case})

    def wants_a_core(self) -> bool:
        return self._vitals.wants_a_core()

    def cpu_seconds(self) -> float | None:
        return self._vitals.cpu_seconds()

    def another(self) -> "ProcessDriver":
        return ProcessDriver(self.command, self.cwd, patience=self.patience, advice=self._advice)

    def _send(self, message: dict[str, Any]) -> None:
        self._stdin.write(msgspec.json.encode(message) + b"\n")

    def _launch(self) -> None:
        # Popen rather than the loop's own call: it cannot be cancelled half way, and uvloop's
        # cannot join a process group.
        pipe = subprocess.PIPE
        self._group = self._cleanup.enter_context(closing(ProcessGroup()))
        self._stdin = self._cleanup.enter_context(closing(Inlet()))
        environment = {name: os.environ[name] for name in INHERITED if name in os.environ}
        try:
            self._process = subprocess.Popen(
                self.command,
                cwd=self.cwd,
                env={**environment, **RUNTIMES, "no_proxy": "*"},
                stdin=self._stdin.child_end,
                stdout=pipe,
                stderr=pipe,
                process_group=self._group.id,
            )
        except OSError as error:
            raise self._error(f"cannot start: {error}") from error
        self._vitals = Vitals(self._process.pid)
        self._cleanup.enter_context(self._process)
        self._cleanup.callback(self._kill)
        stdout, stderr = self._outlet(self._process.stdout), self._outlet(self._process.stderr)
        self._stderr_reader = asyncio.create_task(self._keep_tail(stderr))
        self._supervisor = asyncio.create_task(self._supervise(stdout))
        self._cleanup.callback(self._stderr_reader.cancel)
        self._cleanup.callback(self._supervisor.cancel)

    def _outlet(self, pipe: IO[bytes] | None) -> Outlet:
        assert pipe
        outlet = Outlet(pipe.fileno(), MAX_LINE_BYTES)
        self._cleanup.callback(outlet.stop)
        return outlet

    def _kill(self) -> None:
        self._group.kill()
        self._process.kill()

    async def _keep_tail(self, stderr: asyncio.StreamReader) -> None:
        while chunk := await stderr.read(1 << 16):
            self._stderr_tail = (self._stderr_tail + chunk)[-STDERR_TAIL_BYTES:]

    async def _supervise(self, stdout: asyncio.StreamReader) -> None:
        """Waits for the first thing to go wrong, then ends the driver and its open cases."""
        watchers = [asyncio.create_task(self._listen(stdout)), asyncio.create_task(self._watch())]
        try:
            done, _ = await asyncio.wait(watchers, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for watcher in watchers:
                watcher.cancel()
        first = done.pop()
        bug = first.exception()
        cause = f"was stopped by a bug in the harness: {bug!r}" if bug else first.result()
        self._kill()
        await asyncio.wait([self._stderr_reader], timeout=1)
        self.failure = self._error(cause)
        self._greeted_or_failed.set()
        self._answered.set()
        while self._open:
            _, report = self._open.popitem()
            report("broken", "", str(self.failure))

    async def _listen(self, stdout: asyncio.StreamReader) -> str:
        """Passes messages on. Returns what the driver did wrong."""
        while True:
            try:
                line = await stdout.readline()
            except ValueError:
                return f"printed a line longer than {MAX_LINE_BYTES >> 20} MiB"
            if not line:
                return self._crashed(await self._exit_status(within=1) or "closed its stdout")
            try:
                message = decode_line(line)
            except (ValueError, RecursionError) as error:
                shown = self._redact(line.decode(errors="replace").rstrip())[:200]
                return f"printed a line that is not a driver message ({error}): {shown}"
            breach = self._greet(message) if isinstance(message, Hello) else self._pass_on(message)
            if breach:
                return breach

    def _greet(self, hello: Hello) -> str | None:
        if self._greeted:
            return "said hello twice"
        if hello.protocol != PROTOCOL:
            return f"speaks protocol {hello.protocol}, and this harness speaks {PROTOCOL}"
        self.hello = hello
        self._greeted = True
        self._greeted_or_failed.set()
        return None

    def _pass_on(self, message: CaseLine | PongLine) -> str | None:
        if not self._greeted:
            return "did not begin with a hello message"
        if isinstance(message, PongLine):
            self._answered.set()
            for case in self._open.keys() & message.idle:
                self._open[case]("idle", "", None)
        elif message.case not in self._started:
            return f"reported on case {message.case[:40]!r}, which was never started"
        # A driver may say more before it has read our cancel.
        elif report := self._open.get(message.case):
            what, view, value = report_of(message)
            if what in FINAL_REPORTS:
                del self._open[message.case]
            report(what, view, value)
        return None

    async def _watch(self) -> str:
        """Returns when the driver has hung, or has died while a child holds its stdout open."""
        consumed, unread, unanswered, pings = 0, 0.0, 0.0, 0
        used: float | None = None
        while not (status := await self._exit_status(within=_TURN)):
            before, consumed = consumed, self._stdin.consumed()
            reads = self._greeted and (consumed > before or consumed == self._stdin.sent)
            answers = self._answered.is_set() or self._pings > pings
            pings = self._pings
            used_before, used = used, None if reads and answers else self._cpu_seconds_if_greeted()
            turn = _TURN
            if used and used_before and self._vitals.state == RUNNING:
                # A client that computes is held to the time in which it had a core.
                turn = min(turn, used - used_before)
            unread = 0 if reads else unread + turn * self._share_that_counts()
            unanswered = 0 if answers else unanswered + turn
            if unread > self.patience:
                failed_to = "read its stdin for" if self._greeted else "say hello within"
                return self._crashed(f"did not {failed_to} {self.patience:g} s")
            if unanswered > self.patience:
                return self._crashed(f"did not answer for {self.patience:g} s")
        # Its last words may still be in the pipe.
        await asyncio.sleep(1)
        return self._crashed(status)

    def _cpu_seconds_if_greeted(self) -> float | None:
        """Before its hello, a driver may not have started all its children."""
        return self.cpu_seconds() if self._greeted else None

    def _share_that_counts(self) -> float:
        """A driver that is still loading its client, on whatever CPU it gets, has not hung."""
        is_loading = not self._greeted and self._vitals.state in (RUNNING, READING_DISK, STOPPED)
        return _SHARE_WHILE_LOADING if is_loading else 1

    async def _exit_status(self, within: float) -> str | None:
        for _ in range(round(within / _TURN)):
            if self._process.poll() is not None:
                break
            await asyncio.sleep(_TURN)
        if (code := self._process.poll()) is None:
            return None
        return f"exited with status {code}" if code >= 0 else f"was killed by signal {-code}"

    def _crashed(self, cause: str) -> str:
        self.crash = cause
        return cause

    def _error(self, cause: str) -> DriverError:
        lines = [f"the driver `{shlex.join(self.command)}` {cause}"]
        if tail := self._redact(self._stderr_tail.decode(errors="replace")).strip():
            lines += ["Its stderr ends:", *(f"  {line}" for line in tail.splitlines())]
        if self._advice and not self._greeted:
            lines.append(self._advice)
        return DriverError("\n".join(map(_printable, lines)))

    def _redact(self, text: str) -> str:
        """A crashing driver may quote its start message, headers and all."""
        for value in self._header_values:
            # Shorter values are no credentials, and would match all over a traceback.
            if len(value) >= 8:
                text = text.replace(value, "[redacted]")
        return text


def _printable(line: str) -> str:
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in line)
