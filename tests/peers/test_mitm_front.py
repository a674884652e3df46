"""`proxy --mitm`, with curl as a client that knows only HTTPS_PROXY."""

import asyncio
import ssl
import sys

import pytest
import trustme
from aiohttp import web

from live.live_kit import TOP, harness, serving
from stream_harness.model.trace import Data, Fired, Request
from stream_harness.peers.embedded.server import listening
from stream_harness.traces.files import read_trace

pytestmark = pytest.mark.peers

WITH_MITM = [TOP / ".peers/mitm/bin/python", "-m", "stream_harness"]


@pytest.fixture
def servers(tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with serving(tls=context) as upstream, serving(tls=context) as other:
        yield upstream, other


def through_mitm(folder, upstream, script, *faults):
    options = ["--mitm", "--upstream", upstream, "--ca-file", "ca.pem", "--record", "trace.jsonl"]
    options += [word for fault in faults for word in ("--fault", fault)]
    (home := folder / "home").mkdir()
    environment = {"HOME": str(home), "TMPDIR": str(home), "PATH": "/usr/bin:/bin"}
    command = ("--", "sh", "-c", script)
    done = harness(folder, "proxy", *options, *command, program=WITH_MITM, env=environment)
    assert not list(home.iterdir()), "no authority or key may be left behind"
    return done, list(read_trace(folder / "trace.jsonl"))


@pytest.mark.parametrize(("option", "version"), [("--http1.1", "1.1"), ("--http2", "2")])
def test_the_client_gets_just_what_the_trace_says(tmp_path, servers, option, version):
    faults = [
        *("cut:event=3,at=data", "cut:event=5,at=utf8", "cut:at=body", "cut:event=2,how=eof"),
        *("duplicate:event=2", "fragment:size=5", "status:code=429"),
    ]
    aimed = [f"{fault},request=GET /base/{at}" for at, fault in enumerate(faults)]
    script = (
        f"for n in $(seq 0 {len(faults) - 1}); do curl -s {option} -o $n.body"
        ' -w "%{http_version} %{http_code} %{exitcode}\n" "$STREAM_HARNESS_URL/$n"; done >seen'
    )
    done, records = through_mitm(tmp_path, servers[0] + "/base", script, *aimed)
    assert "never fired" not in done.stdout and "Traceback" not in done.stderr
    seen = [line.split() for line in (tmp_path / "seen").read_text().splitlines()]
    assert {one[0] for one in seen} == {version}, done.stderr
    assert [one[1] for one in seen] == ["200"] * 6 + ["429"]
    assert [one[2] != "0" for one in seen] == [True] * 3 + [False] * 4
    for at in range(len(faults)):
        data = (one for one in records if type(one) is Data and one.side != "sent")
        body = tmp_path / f"{at}.body"
        got = body.read_bytes() if body.exists() else b""
        assert got == b"".join(one.data for one in data if one.conn == at + 1), faults[at]


def test_another_host_is_neither_decrypted_nor_recorded(tmp_path, servers):
    upstream, other = servers
    # Only the server's own authority is trusted for the other host, so interception would fail.
    script = f"curl -sf --cacert ca.pem {other}/other >other.body && curl -sf {upstream}/ours"
    done, records = through_mitm(tmp_path, upstream, script)
    assert done.returncode == 0, done.stdout + done.stderr
    assert b"[DONE]" in (tmp_path / "other.body").read_bytes()
    assert [one.url for one in records if type(one) is Request] == ["/ours"]


SOCKET_CLIENT = """
import asyncio, os, aiohttp
async def main():
    async with aiohttp.ClientSession() as session:
        url, proxy = os.environ["STREAM_HARNESS_URL"], os.environ["HTTP_PROXY"]
        async with session.ws_connect(url, proxy=proxy) as socket:
            print("got", [message.data async for message in socket])
asyncio.run(main())
"""


async def test_a_websocket_passes_unbroken_and_its_fault_is_not_claimed(tmp_path, servers):
    async def count(request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        for word in ("one", "two", "three"):
            await socket.send_str(word)
        await socket.close()
        return socket

    (tmp_path / "client.py").write_text(SOCKET_CLIENT)
    async with listening([web.get("/", count)]) as url:
        run = (tmp_path, url, f"{sys.executable} client.py", "cut:event=1")
        done, records = await asyncio.to_thread(through_mitm, *run)
    assert "got ['one', 'two', 'three']" in done.stdout, done.stderr
    assert done.returncode == 3 and "never fired" in done.stdout
    assert Fired not in map(type, records)
