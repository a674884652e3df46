"""Runs the user's program, and leaves none of its processes behind."""

import asyncio
import os
import signal
from collections.abc import Mapping, Sequence
from contextlib import suppress
from subprocess import PIPE, Popen, TimeoutExpired

from stream_harness.model.errors import UsageError

_GRACE_SECONDS = 3
# Its input closes when we end, even by SIGKILL.
_GUARD = 'read _; kill -s KILL -- "-$0" 2>/dev/null'


async def run_command(words: Sequence[str], environment: Mapping[str, str]) -> int:
    """Returns its exit status. It shares our standard streams."""
    try:
        child = Popen(words, env={**os.environ, **environment}, start_new_session=True)
    except OSError as error:
        raise UsageError(f"cannot run {words[0]}: {error.strerror}") from None
    with child, Popen(["/bin/sh", "-c", _GUARD, str(child.pid)], stdin=PIPE, process_group=0):
        try:
            return await asyncio.to_thread(child.wait)
        finally:
            with suppress(ProcessLookupError, PermissionError, TimeoutExpired):
                os.killpg(child.pid, signal.SIGTERM)
                await asyncio.to_thread(child.wait, _GRACE_SECONDS)
