"""The forward proxy here is on loopback, and takes every name to a server of the test's own."""

import asyncio
import ssl
from contextlib import asynccontextmanager, suppress

import pytest
import trustme

from proxy.rig import E1, E2, E3, Rig, get, rig
from stream_harness.model.errors import UsageError
from stream_harness.model.trace import End, Recorder
from stream_harness.proxy.server import Proxy
from stream_harness.proxy.upstream import Upstream


@pytest.fixture(autouse=True)
def no_settings(monkeypatch):
    for name in ("http_proxy", "https_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


async def pipe(reader, writer):
    with suppress(ConnectionError):
        while data := await reader.read(1 << 16):
            writer.write(data)
    writer.close()


@asynccontextmanager
async def forward_proxy(origin, answer=b"200 Connection established"):
    """Yields its address, and the heads that it got."""
    heads = []

    async def serve(reader, writer):
        heads.append(head := await reader.readuntil(b"\r\n\r\n"))
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", origin.split(":")[2])
        if head.startswith(b"CONNECT"):
            writer.write(b"HTTP/1.1 %b\r\n\r\n" % answer)
        else:
            far_writer.write(head)
        await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer))

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}", heads


async def fetch(url, ca_file=None):
    front = Rig()
    front.proxy = Proxy(Upstream(url, ca_file), Recorder(front.records.append))
    async with front.proxy:
        reply = await front.fetch(get())
    front.writers[0].close()
    return reply, front.all(End)[0]


async def test_https_goes_through_a_tunnel(monkeypatch, tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("target.test").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    async with rig(ssl=context) as it, forward_proxy(it.origin) as (address, heads):
        monkeypatch.setenv("HTTPS_PROXY", f"http://me:p%40ss@{address}")
        reply, _ = await fetch("https://target.test", tmp_path / "ca.pem")
    assert reply.body == E1 + E2 + E3
    assert heads[0].startswith(b"CONNECT target.test:443 HTTP/1.1\r\n")
    assert b"Proxy-Authorization: Basic bWU6cEBzcw==" in heads[0]
    assert b"Proxy-Authorization" not in it.requests[0]


async def test_plain_http_is_asked_for_by_its_whole_url(monkeypatch):
    async with rig() as it, forward_proxy(it.origin) as (address, heads):
        monkeypatch.setenv("http_proxy", address)
        reply, _ = await fetch("http://target.test:81/base")
    assert reply.body == E1 + E2 + E3
    assert heads[0].startswith(b"GET http://target.test:81/base/feed HTTP/1.1\r\n")


async def test_a_refused_tunnel_is_not_laid_on_the_target(monkeypatch):
    async with rig() as it, forward_proxy(it.origin, b"407 Who") as (address, _):
        monkeypatch.setenv("HTTPS_PROXY", f"http://me:planted@{address}")
        reply, end = await fetch("https://target.test")
    assert (reply.status, end.by) == (502, "proxy")
    assert "HTTPS_PROXY" in end.detail and "407" in end.detail and "planted" not in end.detail


@pytest.mark.parametrize(
    ("host", "direct"),
    [
        ("127.0.0.2", True),
        ("localhost", True),
        ("[::1]", True),
        ("a.inner.test", True),
        ("ports.test:8443", True),
        ("192.0.2.7", True),
        ("ports.test", False),
        ("winner.test", False),
    ],
)
def test_who_goes_direct(monkeypatch, host, direct):
    monkeypatch.setenv("HTTPS_PROXY", "127.0.0.1:3128")
    monkeypatch.setenv("NO_PROXY", "inner.test, ports.test:8443,192.0.2.0/24")
    assert (Upstream(f"https://{host}").via is None) == direct


def test_another_kind_of_proxy_is_refused_by_name(monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "socks5://me:planted@127.0.0.1:1080")
    with pytest.raises(UsageError, match=r"^HTTPS_PROXY must be a URL") as raised:
        Upstream("https://target.test")
    assert "planted" not in str(raised.value)
