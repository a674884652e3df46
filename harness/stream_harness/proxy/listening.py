"""Who can reach a listening port, and the certificate that it shows."""

import ssl
import sys
from contextlib import suppress
from functools import lru_cache
from ipaddress import ip_address
from itertools import count
from pathlib import Path
from urllib.parse import urlsplit

from stream_harness.model.errors import InputError

_LISTENERS_ON_AN_ADDRESS = 1000
_listeners = count()
# Nobody can register a name under these.
_RESERVED_DOMAINS = (".localhost", ".localdomain", ".internal", ".test", ".example", ".invalid")


def roomy_loopback() -> str:
    """A closed port stays taken for a minute, so a long search would use up one address's."""
    if sys.platform != "linux":
        return "127.0.0.1"
    return f"127.0.0.{1 + next(_listeners) // _LISTENERS_ON_AN_ADDRESS % 250}"


@lru_cache
def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host.lower() == "localhost"


@lru_cache
def could_be_rebound(host_header: str, upstream_host: str) -> bool:
    """Whether a stranger's page could have got here, by pointing its own name at loopback."""
    try:
        name = urlsplit(f"//{host_header}").hostname or ""
    except ValueError:
        return True
    with suppress(ValueError):
        ip_address(name)
        return False
    name = name.removesuffix(".")
    return "." in name and not name.endswith(_RESERVED_DOMAINS) and name != upstream_host


def server_context(certificate: Path, key: Path | None) -> ssl.SSLContext:
    """With no `key`, the certificate's file holds it too."""
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.set_alpn_protocols(["http/1.1"])
    try:
        # Without a password, OpenSSL would ask for one on the terminal.
        context.load_cert_chain(certificate, key, password=b"")
    except OSError as error:
        unusable = isinstance(error, ssl.SSLError)
        cause = "expected a PEM certificate and its unencrypted key" if unusable else error.strerror
        raise InputError(f"{certificate} and {key}" if key else certificate, str(cause)) from None
    return context
