"""mitmproxy as a forward proxy in front of ours, for clients that only know HTTPS_PROXY."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib import import_module
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from stream_harness.faults.base import WEBSOCKET
from stream_harness.faults.breaks import Cut, Stall
from stream_harness.faults.schedule import build_fault
from stream_harness.model.errors import UsageError
from stream_harness.model.trace import FaultSpec
from stream_harness.proxy.listening import is_loopback
from stream_harness.proxy.upstream import Upstream

_ADDONS = {
    "core": "Core",
    "proxyserver": "Proxyserver",
    "next_layer": "NextLayer",
    "tlsconfig": "TlsConfig",
    "disable_h2c": "DisableH2C",
}
_BUNDLE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")


def alteration(spec: FaultSpec) -> str | None:
    """What mitmproxy would do to the fault on its way to the client, if anything."""
    fault = build_fault(spec)
    if fault.transports <= WEBSOCKET:
        return "rewrites a WebSocket's frames and endings"
    if isinstance(fault, Cut | Stall) and fault.at == "chunk-header":
        return "writes chunk headers of its own"
    if isinstance(fault, Cut) and fault.at == "headers":
        return "answers 502 in place of a response that never began"
    if isinstance(fault, Cut) and fault.how == "rst":
        return "turns a reset into a FIN"
    return None


class _Diversion:
    """The addon. It sends the upstream's requests to our proxy, and decrypts no other host's."""

    def __init__(self, upstream: Upstream, relay_url: str) -> None:
        self._address = upstream.host, upstream.port
        self._relay = urlsplit(relay_url)
        self.started = asyncio.Event()

    def _is_upstream(self, host: str, port: int) -> bool:
        return (host.lower(), port) == self._address

    def running(self) -> None:
        self.started.set()

    def tls_clienthello(self, hello: Any) -> None:
        hello.ignore_connection = not self._is_upstream(*hello.context.server.address)

    def requestheaders(self, flow: Any) -> None:
        request = flow.request
        if self._is_upstream(request.host, request.port):
            request.scheme = "http"
            request.host, request.port = self._relay.hostname, self._relay.port

    def responseheaders(self, flow: Any) -> None:
        flow.response.stream = True

    def websocket_message(self, flow: Any) -> None:
        # mitmproxy would keep every message for as long as the socket lasts.
        del flow.websocket.messages[:-1]


@asynccontextmanager
async def mitm_front(
    upstream: Upstream, relay_url: str, host: str, port: int
) -> AsyncIterator[dict[str, str]]:
    """Yields a client's environment. The authority is made for this run, and deleted after it."""
    if not is_loopback(host):
        raise UsageError("--mitm passes other hosts' traffic on, so it listens only on loopback")
    try:
        options = import_module("mitmproxy.options").Options()
    except ImportError:
        raise UsageError("--mitm needs stream-harness[mitm], on Python 3.12 or later") from None
    master = import_module("mitmproxy.master").Master(options)
    diversion = _Diversion(upstream, relay_url)
    from tempfile import TemporaryDirectory

    with TemporaryDirectory(prefix="stream-harness-") as folder:
        options.update(confdir=folder, listen_host=host, listen_port=port)
        for module, name in _ADDONS.items():
            master.addons.add(getattr(import_module(f"mitmproxy.addons.{module}"), name)())
        master.addons.add(diversion)
        options.update(connection_strategy="lazy", upstream_cert=False)
        running = asyncio.create_task(master.run())
        server = master.addons.get("proxyserver")
        try:
            await diversion.started.wait()
            if not (addresses := server.listen_addrs()):
                raise UsageError(f"cannot listen on {host}:{port}")
            yield _environment(Path(folder), *addresses[0][:2])
        finally:
            await server.servers.update([])
            master.shutdown()
            await running


def _environment(folder: Path, host: str, port: int) -> dict[str, str]:
    # These variables replace a program's authorities, which it still needs for other hosts.
    bundle = folder / "authorities.pem"
    public = Path(import_module("certifi").where()).read_bytes()
    bundle.write_bytes((folder / "mitmproxy-ca-cert.pem").read_bytes() + public)
    url = f"http://{f'[{host}]' if ':' in host else host}:{port}"
    proxies = {"HTTPS_PROXY": url, "HTTP_PROXY": url, "NO_PROXY": ""}
    proxies |= {name.lower(): value for name, value in proxies.items()}
    return proxies | dict.fromkeys(_BUNDLE_VARIABLES, str(bundle)) | {"NODE_USE_ENV_PROXY": "1"}
