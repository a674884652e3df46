"""Opens a connection to the upstream, and says whose fault it is when that fails."""

import asyncio
import errno
import os
import ssl
from collections.abc import Callable
from functools import cache

from stream_harness.faults.actions import Close
from stream_harness.proxy.upstream import Upstream

_OUR_ERRORS = (errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM, errno.EADDRNOTAVAIL)


@cache
def _any_descriptor() -> int:
    """To copy one costs far less than to open one."""
    return os.open(os.devnull, os.O_RDONLY)


def check_descriptors() -> None:
    """Raises OSError when they are about to run out. After that, the loop drops clients unsaid."""
    spare = os.dup(_any_descriptor())
    try:
        os.close(os.dup(spare))
    finally:
        os.close(spare)


async def dial(upstream: Upstream, link: Callable[[], asyncio.Protocol], websocket: bool) -> None:
    """Raises OSError."""
    check_descriptors()
    connect = asyncio.get_running_loop().create_connection
    name = upstream.host if upstream.ssl else None
    if forwarder := upstream.forwarder(websocket):
        await connect(link, forwarder.host, forwarder.port)
    elif upstream.via:
        tunnel = await upstream.via.tunnel(upstream.host, upstream.port)
        await connect(link, sock=tunnel, ssl=upstream.ssl, server_hostname=name)
    else:
        try:
            transport, _ = await connect(
                link, upstream.address, upstream.port, ssl=upstream.ssl, server_hostname=name
            )
        except OSError:
            upstream.address = upstream.host
            raise
        if upstream.address == upstream.host and (peer := transport.get_extra_info("peername")):
            upstream.address = peer[0]


def ending_for(error: OSError, upstream: Upstream) -> Close:
    """How an exchange ends when one of the two above has raised this."""
    if isinstance(error, ssl.SSLCertVerificationError):
        detail = f"the certificate of {upstream.name} is refused: {error.verify_message}"
        return Close("error", "server", detail=detail)
    if error.errno in _OUR_ERRORS and not isinstance(error, ssl.SSLError):
        advice = "; raise `ulimit -n`" if error.errno == errno.EMFILE else ""
        detail = f"the proxy cannot open a socket: {error.strerror}{advice}"
        return Close("error", "proxy", detail=detail)
    cause = str(error) or type(error).__name__
    if via := upstream.via:
        # Whether the target would have answered is unknown, so it is not blamed.
        way = f"{via.variable} ({via.host}:{via.port})"
        return Close("error", "proxy", detail=f"cannot reach {upstream.name} by {way}: {cause}")
    return Close("error", "server", detail=f"cannot connect to {upstream.name}: {cause}")
