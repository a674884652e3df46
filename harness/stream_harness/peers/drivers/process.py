"""A driver in another process, spoken to in JSON lines."""

import asyncio
import os
import re
import shlex
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import IO, Any, Self

import msgspec
from msgspec import Struct

from stream_harness.model.errors import DriverError
from stream_harness.model.limits import MAX_EVENT_BYTES
from stream_harness.peers.drivers.pipes import Inlet, Outlet
from stream_harness.peers.drivers.protocol import PROTOCOL, Driver, Hello, Report

# Escaping can make an item several times the size of its event.
MAX_LINE_BYTES = 4 * MAX_EVENT_BYTES
STDERR_TAIL_BYTES = 4000
# What a program needs to start. Keys and proxy settings go by too many names to list instead.
INHERITED = (
    *("PATH", "HOME", "TMPDIR", "LANG", "LC_ALL", "LD_LIBRARY_PATH"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS"),
)
# Leads the driver's process group, and ends the group when its stdin closes. That happens
# however we die, so nothing depends on the driver's good manners.
GUARD = ("/bin/sh", "-c", "read _; kill -s KILL 0")
# An escaped backslash or a whole pair, which are kept, or else half of a pair.
_SURROGATES = re.compile(rb"(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f][0-9a-f]{2}", re.IGNORECASE)


class _Item(Struct, tag="item"):
    case: str
    view: str
    value: Any


class _Warning(Struct, tag="warning"):
    case: str
    message: str


class _Error(_Warning, tag="error"):
    pass


class _Broken(_Warning, tag="broken"):
    pass


class _End(Struct, tag="end"):
    case: str


_Message = _Item | _Warning | _Error | _Broken | _End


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

    def _send(self, message: dict[str, Any]) -> None:
        self._stdin.write(msgspec.json.encode(message) + b"\n")

    def _launch(self) -> None:
        # Popen rather than the loop's own call: it cannot be cancelled half way, and uvloop's
        # cannot join a process group.
        pipe = subprocess.PIPE
        self._guard = self._cleanup.enter_context(
            subprocess.Popen(GUARD, stdin=pipe, env={}, process_group=0)
        )
        self._stdin = self._cleanup.enter_context(closing(Inlet()))
        environment = {name: os.environ[name] for name in INHERITED if name in os.environ}
        try:
            self._process = subprocess.Popen(
                self.command,
                cwd=self.cwd,
                env={**environment, "no_proxy": "*"},
                stdin=self._stdin.child_end,
                stdout=pipe,
                stderr=pipe,
                process_group=self._guard.pid,
            )
        except OSError as error:
            raise self._error(f"cannot start: {error}") from error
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
        # The guard is not reaped before this, so the group's id cannot have been reused.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._guard.pid, signal.SIGKILL)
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
        crash = first.exception()
        cause = f"was stopped by a bug in the harness: {crash!r}" if crash else first.result()
        self._kill()
        await asyncio.wait([self._stderr_reader], timeout=1)
        self.failure = self._error(cause)
        self._greeted_or_failed.set()
        while self._open:
            _, report = self._open.popitem()
            report("broken", "", str(self.failure))

    async def _listen(self, stdout: asyncio.StreamReader) -> str:
        """Passes messages on. Returns what the driver did wrong."""
        decoder = msgspec.json.Decoder(Hello | _Message)
        while True:
            try:
                line = await stdout.readline()
            except ValueError:
                return f"printed a line longer than {MAX_LINE_BYTES >> 20} MiB"
            if not line:
                return await self._exit_status(within=1) or "closed its stdout"
            try:
                message = decoder.decode(_without_lone_surrogates(line))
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

    def _pass_on(self, message: _Message) -> str | None:
        if not self._greeted:
            return "did not begin with a hello message"
        if message.case not in self._started:
            return f"reported on case {message.case[:40]!r}, which was never started"
        # A driver may say more before it has read our cancel.
        if report := self._open.get(message.case):
            what = str(message.__struct_config__.tag)
            if what not in ("item", "warning"):
                del self._open[message.case]
            if isinstance(message, _Item):
                report(what, message.view, message.value)
            else:
                report(what, "", None if isinstance(message, _End) else message.message)
        return None

    async def _watch(self) -> str:
        """Returns when the driver has hung, or has died while a child holds its stdout open."""
        consumed, heard = 0, time.monotonic()
        while not (status := await self._exit_status(within=0.1)):
            if self._greeted:
                before, consumed = consumed, self._stdin.consumed()
                if consumed > before or consumed == self._stdin.sent:
                    heard = time.monotonic()
            if time.monotonic() - heard > self.patience:
                failed_to = "read its stdin for" if self._greeted else "say hello within"
                return f"did not {failed_to} {self.patience:g} s"
        # Its last words may still be in the pipe.
        await asyncio.sleep(1)
        return status

    async def _exit_status(self, within: float) -> str | None:
        deadline = time.monotonic() + within
        while (code := self._process.poll()) is None:
            if time.monotonic() > deadline:
                return None
            await asyncio.sleep(0.02)
        return f"exited with status {code}" if code >= 0 else f"was killed by signal {-code}"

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


def _without_lone_surrogates(line: bytes) -> bytes:
    """A client that cuts a string in two can leave half of a pair, which msgspec refuses."""
    if b"\\ud" not in line and b"\\uD" not in line:
        return line
    return _SURROGATES.sub(lambda found: found[1] or rb"\ufffd", line)


def _printable(line: str) -> str:
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in line)
