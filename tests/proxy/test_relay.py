"""HTTP through the proxy, with no fault armed."""

import asyncio
import errno
import gzip
import json
import socket
import ssl

import aiohttp
import pytest
import trustme

from proxy.rig import (
    E1,
    E2,
    LAST,
    SSE_HEAD,
    chunks,
    get,
    post,
    read_reply,
    reset,
    rig,
    sized,
    until,
)
from stream_harness.model.errors import InputError, UsageError
from stream_harness.model.trace import Data, End, Missing, Recorder, Request, Response
from stream_harness.proxy.server import Proxy
from stream_harness.proxy.upstream import Upstream


async def test_an_exchange_is_relayed_and_recorded():
    async with rig(SSE_HEAD + chunks(E1) + LAST) as it:
        reply = await it.fetch(post("/feed?a=1", b"{}", "X-Key: é", "Accept-Encoding: br, gzip"))
    assert reply.head + b"\r\n\r\n" + reply.wire == SSE_HEAD + chunks(E1) + LAST
    assert it.requests[0].decode().split("\r\n") == [
        "POST /feed?a=1 HTTP/1.1",
        f"Host: {it.origin.removeprefix('http://')}",
        "Accept: text/event-stream",
        "X-Key: é",
        "Accept-Encoding: gzip",
        "Content-Length: 2",
        "",
        "{}",
    ]
    request, response, data, end = it.records
    assert (request.method, request.url, request.body) == ("POST", "/feed?a=1", "{}")
    assert request.headers["x-key"] == "é"
    assert (response.status, response.injected) == (200, False)
    assert (data.data, data.side) == (E1, "both")
    assert (end.by, end.how) == ("server", "eof")


async def test_keep_alive_on_both_sides():
    async with rig(sized(b"ok")) as it, aiohttp.ClientSession() as session:
        for _ in range(3):
            async with session.post(it.proxy.url + "/x", data=b"hi") as response:
                assert await response.read() == b"ok"
    assert it.upstream_connections == 1
    assert it.ends == [("server", "eof")] * 3


async def test_pipelined_requests_are_answered_in_turn():
    async with rig(sized(b"ok"), "status:connection=2") as it:
        reply = await it.fetch(get("/a", close=False) + get("/b", close=False) + get("/c"))
    assert [response.status for response in it.all(Response)] == [200, 503, 200]
    assert reply.wire.count(b"HTTP/1.1 ") == 2
    assert [request.split()[1] for request in it.requests] == [b"/a", b"/c"]


async def test_a_chunked_request_after_100_continue():
    async with rig(sized(b"ok")) as it:
        head = get("/x", "Transfer-Encoding: chunked", "Expect: 100-continue")
        reader, writer = await it.connect(head.replace(b"GET", b"PUT"))
        assert await reader.readuntil(b"\r\n\r\n") == b"HTTP/1.1 100 Continue\r\n\r\n"
        writer.write(chunks(b"ab", b"c") + LAST)
        assert (await read_reply(reader)).wire == b"ok"
    assert it.requests[0].endswith(b"Content-Length: 3\r\n\r\nabc")
    assert it.all(Request)[0].body == "abc"


async def test_an_h2c_offer_is_declined_and_keeps_its_body():
    async with rig(sized(b"ok")) as it:
        await it.fetch(post("/x", b"abc", "Upgrade: h2c", "Connection: Upgrade"))
    assert it.requests[0].endswith(b"abc")
    assert b"h2c" not in it.requests[0]


@pytest.mark.parametrize(
    ("method", "response"),
    [
        ("HEAD", b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\n"),
        ("GET", b"HTTP/1.1 204 No Content\r\n\r\n"),
        ("GET", b"HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 304 Not Modified\r\n\r\n"),
    ],
)
async def test_responses_without_a_body(method, response):
    async with rig(response) as it, aiohttp.ClientSession() as session:
        for _ in range(2):
            async with session.request(method, it.proxy.url) as reply:
                assert await reply.read() == b""
    assert it.ends == [("server", "eof")] * 2
    assert it.upstream_connections == 1


async def test_gzip_is_relayed_as_it_is_and_recorded_decompressed():
    packed = gzip.compress(E1) + gzip.compress(E2)
    async with rig(sized(packed, "Content-Encoding: gzip")) as it:
        assert (await it.fetch()).wire == packed
    assert it.body("both") == E1 + E2


async def test_an_encoding_that_cannot_be_read_is_marked_missing():
    async with rig(sized(b"\x01\x02", "Content-Encoding: compress")) as it:
        assert (await it.fetch()).wire == b"\x01\x02"
    assert [missing.what for missing in it.all(Missing)] == ["body"]


@pytest.mark.parametrize(
    ("base", "asked", "forwarded"),
    [
        ("", "/a/../b?x=1", "/a/../b?x=1"),
        ("/api", "/", "/api"),
        ("/api/", "/?x=1", "/api/?x=1"),
        ("/api/", "/a", "/api/a"),
        ("/api?k=1&j=2", "/a?j=3", "/api/a?k=1&j=3"),
        ("/api", "/../%2e%2e/a", "/api/a"),
        ("/api", "http://other.invalid/a?x=1", "/api/a?x=1"),
        ("", "//other.invalid/a", "//other.invalid/a"),
    ],
)
async def test_the_proxy_stands_for_the_whole_url(base, asked, forwarded):
    async with rig(sized(b""), path=base) as it:
        await it.fetch(get(asked))
    assert it.requests[0].split()[1].decode() == forwarded
    assert it.all(Request)[0].url == asked.removeprefix("http://other.invalid")


@pytest.mark.parametrize(
    ("base", "status", "given", "delivered"),
    [
        ("", 200, "/runs/1?x=1", "/runs/1?x=1"),
        ("", 200, "$ORIGIN/runs/1?x=1", "/runs/1?x=1"),
        ("/api", 200, "$ORIGIN/api/runs/1", "/runs/1"),
        ("/api", 200, "/api/runs/1", "/runs/1"),
        ("/api", 200, "/runs/1", "/runs/1"),
        ("/api", 200, "/apiary", "/apiary"),
        ("/api", 200, "next", "/a/next"),
        ("/api", 307, "/api", "/"),
        ("/api", 307, "/login", "$ORIGIN/login"),
        ("", 307, "$ORIGIN//other.invalid/", "$ORIGIN//other.invalid/"),
        ("/api", 307, "http://other.invalid/api/x", "http://other.invalid/api/x"),
    ],
)
async def test_locations(base, status, given, delivered):
    script = sized(b"", f"Location: {given}", f"Content-Location: {given}", status=f"{status} X")
    async with rig(script, path=base) as it:
        reply = await it.fetch(get("/a/b"))
    delivered = delivered.replace("$ORIGIN", it.origin)
    assert reply.head.count(f"Location: {delivered}\r\n".encode()) == 2
    assert it.all(Response)[0].headers["location"] == delivered


@pytest.fixture(scope="module")
def tls(tmp_path_factory):
    authority = trustme.CA()
    ca_file = tmp_path_factory.mktemp("tls") / "ca.pem"
    authority.cert_pem.write_to_path(ca_file)

    def context(name):
        made = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert(name).configure_cert(made)
        return made

    return context, ca_file


async def test_tls_on_both_sides(tls):
    context, ca_file = tls
    good = context("127.0.0.1")
    async with rig(None, "cut:event=2", ssl=good, ca_file=ca_file, listen_ssl=good) as it:
        reader, _ = await it.connect(get(), ssl=ssl.create_default_context(cafile=ca_file))
        assert (await read_reply(reader)).wire == chunks(E1, E2)
    assert it.proxy.url.startswith("https://")


@pytest.mark.parametrize(("name", "trusted"), [("127.0.0.1", False), ("other.invalid", True)])
async def test_a_bad_certificate_is_refused(tls, name, trusted):
    context, ca_file = tls
    async with rig(ssl=context(name), ca_file=ca_file if trusted else None) as it:
        assert (await it.fetch()).status == 502
    assert it.requests == []
    assert "certificate" in it.all(End)[0].detail


@pytest.mark.parametrize("url", ["localhost:1", "ftp://a", "http://", "http://a:x", "http://u:p@a"])
def test_a_bad_upstream_url(url):
    with pytest.raises(UsageError):
        Upstream(url)


def test_a_bad_ca_file(tmp_path):
    with pytest.raises(InputError, match=r"none\.pem"):
        Upstream("https://127.0.0.1", tmp_path / "none.pem")


async def test_a_port_in_use():
    async with rig() as it:
        with pytest.raises(UsageError, match="cannot listen"):
            port = int(it.proxy.url.rpartition(":")[2])
            await Proxy(Upstream(it.origin), Recorder(print)).start(port=port)


async def test_an_unreachable_upstream():
    records = []
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        upstream = Upstream(f"http://127.0.0.1:{deaf.getsockname()[1]}")
        proxy = Proxy(upstream, Recorder(records.append))
        async with proxy, aiohttp.ClientSession() as session, session.get(proxy.url) as response:
            assert response.status == 502
    assert records[1].injected
    assert (records[-1].by, records[-1].how) == ("server", "error")


async def test_running_out_of_descriptors_is_our_own_failure(monkeypatch):
    async def no_socket(*arguments, **options):
        raise OSError(errno.EMFILE, "Too many open files")

    async with rig() as it:
        reader, writer = await it.connect()
        monkeypatch.setattr(asyncio.get_running_loop(), "create_connection", no_socket)
        writer.write(get())
        assert "ulimit" in json.loads((await read_reply(reader)).wire)["detail"]
    assert it.ends == [("proxy", "error")]


def sends(data, then):
    async def script(reader, writer):
        writer.write(data)
        await asyncio.sleep(0.02)
        then(writer)

    return script


def close(writer):
    writer.close()


@pytest.mark.parametrize(
    "script",
    [
        b"nonsense\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nX: " + b"x" * 600_000,
        b"HTTP/1.1 101 Switching\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n",
        sends(b"", close),
        sends(b"HTTP/1.1 2", reset),
    ],
    ids=["malformed", "endless", "upgrade", "closes", "resets"],
)
async def test_no_usable_response_is_a_502(script):
    async with rig(script) as it:
        assert (await it.fetch()).status == 502
    assert it.ends == [("server", "error")]


@pytest.mark.parametrize("faults", [(), ("drop:event=9",)])
@pytest.mark.parametrize(
    ("script", "ending", "how"),
    [
        (sends(SSE_HEAD + chunks(E1, b"data: x"), close), "fin", "fin"),
        (sends(SSE_HEAD + chunks(E1, b"data: x"), reset), "rst", "rst"),
        (SSE_HEAD + chunks(E1, b"data: x") + b"zz\r\n", "fin", "fin"),
        (sends(SSE_HEAD.replace(b"Transfer-", b"X-") + E1 + b"data: x", close), "fin", "eof"),
    ],
    ids=["fin", "rst", "malformed", "unframed"],
)
async def test_the_client_gets_the_upstreams_ending(faults, script, ending, how):
    async with rig(script, *faults) as it:
        reply = await it.fetch()
    assert (reply.body, reply.ending) == (E1 + b"data: x", ending)
    assert reply.wire.endswith(LAST) == (how == "eof")
    assert it.body("delivered") == it.body("sent") == reply.body
    assert it.ends == [("server", how)]


@pytest.mark.parametrize(("leave", "how"), [(close, "fin"), (reset, "rst")])
async def test_a_client_that_leaves_a_silent_upstream_frees_it(leave, how):
    freed = asyncio.Event()

    async def silent(reader, writer):
        await reader.read()
        freed.set()

    async with rig(silent) as it:
        _, writer = await it.connect(get())
        await until(lambda: it.requests)
        leave(writer)
        await freed.wait()
    assert it.ends == [("client", how)]


@pytest.mark.parametrize(
    "request_",
    [b"nonsense\r\n\r\n", b"CONNECT other.invalid:1 HTTP/1.1\r\n\r\n", get("*")],
)
async def test_a_malformed_request_goes_nowhere(request_):
    async with rig() as it:
        assert (await it.fetch(request_)).status == 400
    assert it.upstream_connections == 0


async def test_closing_the_proxy_ends_what_is_live():
    async with rig(SSE_HEAD + chunks(E1)) as it:
        reader, _ = await it.connect(get())
        await until(lambda: it.all(Data))
        await it.proxy.close()
        assert (await read_reply(reader)).body == E1
        with pytest.raises(ConnectionRefusedError):
            await it.connect()
    assert it.ends == [("proxy", "open")]
