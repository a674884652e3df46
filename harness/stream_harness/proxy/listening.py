"""Who can reach a listening port, and the certificate that it shows."""

import ssl
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path

from stream_harness.model.errors import InputError


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host.lower() == "localhost"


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
