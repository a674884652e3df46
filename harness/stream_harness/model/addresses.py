"""HOST:PORT, as options give it."""

import socket

from stream_harness.model.errors import UsageError

_HIGHEST_PORT = 65535


def host_and_port(text: str) -> tuple[str, int]:
    """With no host, it is loopback."""
    host, _, port = text.rpartition(":")
    if not port.isdecimal() or int(port) > _HIGHEST_PORT:
        raise UsageError(f"expected HOST:PORT, such as 127.0.0.1:8000, and not {text!r}")
    return host.strip("[]") or "127.0.0.1", int(port)


def listener_on(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise UsageError(f"cannot listen on {host}:{port}: {error}") from None
