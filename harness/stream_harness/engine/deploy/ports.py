"""Ports for listeners that start later, or that go away and come back."""

import socket
import weakref
from random import SystemRandom

from stream_harness.model.errors import TargetError

LOOPBACK = "127.0.0.1"
# Below the ports of outgoing connections, which could take one while its listener is away.
_LASTING_PORTS = range(15_000, 32_000)
_TRIES = 100


def reserve_port(holder: object) -> int:
    """A free TCP port that no other caller gets, in any process, for as long as `holder` lives."""
    for port in SystemRandom().sample(_LASTING_PORTS, _TRIES):
        # Holding the UDP port of that number marks it as taken, and leaves the TCP port free.
        mark = socket.socket(type=socket.SOCK_DGRAM)
        try:
            mark.bind((LOOPBACK, port))
            socket.create_server((LOOPBACK, port)).close()
        except OSError:
            mark.close()
        else:
            weakref.finalize(holder, mark.close)
            return port
    raise TargetError("found no free port on loopback")
