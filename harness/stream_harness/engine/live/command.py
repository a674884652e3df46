"""Runs the user's program, and leaves none of its processes behind."""

import asyncio
import os
import signal
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from subprocess import PIPE, Popen, TimeoutExpired

from stream_harness.model.errors import UsageError

URL_VARIABLE = "STREAM_HARNESS_URL"
CONTROL_VARIABLE = "STREAM_HARNESS_CONTROL"
_GRACE_SECONDS = 3
# It is told the command's process group. Its input closes when we end, even by SIGKILL.
_GUARD = 'read group && { read _; kill -s KILL -- "-$group" 2>/dev/null; }'


async def run_command(
    words: Sequence[str],
    environment: Mapping[str, str],
    on_start: Callable[[], object] = lambda: None,
) -> int:
    """Returns its exit status. It shares our standard streams."""
    guard = Popen(["/bin/sh", "-c", _GUARD], stdin=PIPE, process_group=0)
    with guard, _start(words, environment, guard) as child:
        try:
            on_start()
            return await asyncio.to_thread(child.wait)
        finally:
            with suppress(ProcessLookupError, PermissionError, TimeoutExpired):
                os.killpg(child.pid, signal.SIGTERM)
                await asyncio.to_thread(child.wait, _GRACE_SECONDS)
            guard.communicate()


def _start(
    words: Sequence[str], environment: Mapping[str, str], guard: Popen[bytes]
) -> Popen[bytes]:
    """The child tells the guard of itself, so that it is never running unguarded."""
    assert guard.stdin
    told = guard.stdin.fileno()
    try:
        return Popen(
            words,
            env={**os.environ, **environment},
            start_new_session=True,
            preexec_fn=lambda: os.write(told, b"%d\n" % os.getpid()),
        )
    except OSError as error:
        raise UsageError(f"cannot run {words[0]}: {error.strerror}") from None
