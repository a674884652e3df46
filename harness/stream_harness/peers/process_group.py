"""A process group that ends when we do, however we die."""

import os
import signal
import subprocess
from contextlib import suppress

# Leads the group, and ends it when its stdin closes, so nothing depends on the good manners of
# the other members. Each line that it reads names a further group to end. The system hangs up on
# a group that is stopped when we die, and a script may send SIGTERM to all of its own.
_GUARD = """
trap '' HUP TERM
while read -r group; do others="$others -$group"; done
kill -s KILL -- $others 0
"""


class ProcessGroup:
    """Start its members with `Popen(..., process_group=group.id)`."""

    def __init__(self) -> None:
        self._guard = subprocess.Popen(
            ("/bin/sh", "-c", _GUARD),
            stdin=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={},
            process_group=0,
            bufsize=0,
        )
        self.id = self._guard.pid

    def adopt(self, other_group: int) -> None:
        """If we die, a group that a member has founded is ended too."""
        assert self._guard.stdin
        with suppress(BrokenPipeError):
            self._guard.stdin.write(b"%d\n" % other_group)

    def kill(self) -> None:
        # Until the guard is reaped, the group's id cannot have been reused.
        if self._guard.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.id, signal.SIGKILL)

    def let_go(self) -> None:
        """Ends the guard alone, so that the members may outlive us."""
        self._guard.kill()
        self._guard.wait()

    def close(self) -> None:
        with self._guard:
            self.kill()
