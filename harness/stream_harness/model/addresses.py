"""HOST:PORT, as options give it."""

from stream_harness.model.errors import UsageError

_HIGHEST_PORT = 65535


def host_and_port(text: str) -> tuple[str, int]:
    """With no host, it is loopback."""
    host, _, port = text.rpartition(":")
    if not port.isdecimal() or int(port) > _HIGHEST_PORT:
        raise UsageError(f"expected HOST:PORT, such as 127.0.0.1:8000, and not {text!r}")
    return host.strip("[]") or "127.0.0.1", int(port)
