"""The forward proxy, named in the environment, through which a remote upstream is reached."""

import asyncio
import os
import socket
from base64 import b64encode
from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.parse import unquote, urlsplit

from msgspec import Struct

from stream_harness.model.errors import UsageError
from stream_harness.proxy.listening import is_loopback
from stream_harness.wire.http import Headers, encode_head
from stream_harness.wire.responses import ResponseParser

_HTTP_PORT = 80
_READ_BYTES = 4096
_TUNNEL_SECONDS = 30


class ForwardProxy(Struct, frozen=True):
    variable: str
    host: str
    port: int
    # Its Proxy-Authorization, if its URL has credentials.
    headers: Headers

    async def tunnel(self, host: str, port: int) -> socket.socket:
        """A socket that leads to that address. Raises OSError."""
        authority = f"[{host}]:{port}" if ":" in host else f"{host.encode('idna').decode()}:{port}"
        headers = [(b"Host", authority.encode()), *self.headers]
        loop, parser = asyncio.get_running_loop(), ResponseParser("HEAD")
        sock = await self._connect()
        try:
            async with asyncio.timeout(_TUNNEL_SECONDS):
                line = f"CONNECT {authority} HTTP/1.1".encode()
                await loop.sock_sendall(sock, encode_head(line, headers))
                while not parser.stopped and (data := await loop.sock_recv(sock, _READ_BYTES)):
                    parser.feed(data)
            if parser.head is None:
                raise OSError("it gave no HTTP answer to CONNECT")
            if not 200 <= parser.head.status < 300:
                raise OSError(f"it answered CONNECT with HTTP {parser.head.status}")
        except BaseException:
            sock.close()
            raise
        return sock

    async def _connect(self) -> socket.socket:
        # The loop tries each of the host's addresses. Only its socket is wanted.
        loop = asyncio.get_running_loop()
        transport, _ = await loop.create_connection(asyncio.Protocol, self.host, self.port)
        try:
            sock = socket.socket(fileno=os.dup(transport.get_extra_info("socket").fileno()))
        finally:
            transport.abort()
        sock.setblocking(False)
        return sock


def forward_proxy_for(scheme: str, host: str, port: int) -> ForwardProxy | None:
    """By HTTPS_PROXY or HTTP_PROXY, and NO_PROXY, in either case. Loopback never has one."""
    if _is_this_machine(host):
        return None
    # Slow to import, and most runs stay on loopback.
    from urllib import request

    settings = request.getproxies_environment()
    if not (url := settings.get(scheme)):
        return None
    is_exempt = request.proxy_bypass_environment  # type: ignore[attr-defined]
    if is_exempt(f"{host}:{port}", settings) or _is_in_a_network(host, settings.get("no", "")):
        return None
    return _parse(f"{scheme.upper()}_PROXY", url)


def _is_this_machine(host: str) -> bool:
    return is_loopback(host) or host.endswith(".localhost") or host in ("0.0.0.0", "::")


def _is_in_a_network(host: str, no_proxy: str) -> bool:
    """urllib does not know entries such as 10.0.0.0/8, which curl and Go do."""
    for entry in no_proxy.split(","):
        with suppress(ValueError):
            if ip_address(host) in ip_network(entry.strip(), strict=False):
                return True
    return False


def _parse(variable: str, url: str) -> ForwardProxy:
    try:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        if parts.scheme != "http" or not parts.hostname:
            raise ValueError
        port = parts.port or _HTTP_PORT
    except ValueError:
        # The value is not shown, since it may hold a password.
        raise UsageError(
            f"{variable} must be a URL such as http://proxy:3128. "
            "To go without it, name the target in NO_PROXY"
        ) from None
    headers: Headers = []
    if parts.username is not None:
        credentials = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
        headers.append((b"Proxy-Authorization", b"Basic " + b64encode(credentials.encode())))
    return ForwardProxy(variable, parts.hostname, port, headers)
