"""WebSocket through the proxy, judged from raw bytes and by a real client."""

import asyncio
import json

import aiohttp
import pytest
from aiohttp import web

from proxy.rig import get, read_reply, rig, until
from stream_harness.faults.schedule import parse_fault
from stream_harness.model.trace import End, Message, Recorder
from stream_harness.proxy.server import Proxy
from stream_harness.proxy.upstream import Upstream

UPGRADE = ("Connection: Upgrade", "Upgrade: websocket")
HANDSHAKE = get("/ws", *UPGRADE, "Sec-WebSocket-Extensions: permessage-deflate", close=False)
ACCEPT = "\r\n".join(["HTTP/1.1 101 Switching Protocols", *UPGRADE, "", ""]).encode()
ONE, TWO = b"\x81\x03one", b"\x81\x04tw\xc3\xb6"
PING, CLOSE = b"\x89\x00", b"\x88\x02\x03\xe8"
GOODBYE = b"\x88\x82\0\0\0\0\x03\xe8"


def messages(it, *sides):
    return [message.text for message in it.all(Message) if message.side in sides]


async def converse(it):
    reader, writer = await it.connect(HANDSHAKE)
    reply = asyncio.create_task(read_reply(reader))
    await until(lambda: it.ends)
    if it.ends[0][1] == "close":
        writer.write(GOODBYE)
    return await reply


async def test_frames_pass_as_they_are():
    frames = b"\x01\x01o" + PING + b"\x80\x02ne" + b"\x82\x01\xff" + CLOSE
    async with rig(ACCEPT + frames) as it:
        assert (await converse(it)).wire == frames
    assert b"deflate" not in it.requests[0]
    recorded = [(each.text, each.binary, each.side) for each in it.all(Message)]
    assert recorded == [("one", b"", "both"), ("", b"\xff", "both")]
    assert (*it.ends[0], it.all(End)[0].code) == ("server", "close", 1000)


@pytest.mark.parametrize(
    ("fault", "wire", "how", "delivered"),
    [
        ("cut:at=body", b"", "fin", []),
        ("cut:event=1", ONE, "fin", ["one"]),
        ("cut:event=2,at=frame-header,how=rst", ONE + b"\x81", "rst", ["one"]),
        ("cut:event=2,at=frame", ONE + b"\x81\x04tw", "fin", ["one"]),
        ("cut:at=utf8", ONE + TWO[:-1], "fin", ["one"]),
        ("cut:event=1,how=eof", ONE + CLOSE, "close", ["one"]),
        ("cut:event=1,how=close", ONE + b"\x88\x02\x03\xf3", "close", ["one"]),
        ("cut:at=data,how=close,code=4000", b"\x01\x02on\x88\x02\x0f\xa0", "close", []),
    ],
)
async def test_cuts(fault, wire, how, delivered):
    async with rig(ACCEPT + ONE + TWO, fault) as it:
        reply = await converse(it)
    assert (reply.wire, reply.ending) == (wire, "rst" if how == "rst" else "fin")
    assert it.ends == [("proxy", how)]
    assert messages(it, "both", "delivered") == delivered
    assert it.fired == [(1, 0)]


@pytest.mark.parametrize(
    ("fault", "wire", "delivered"),
    [
        ("drop:event=last", ONE, "one"),
        ("duplicate", ONE + ONE + TWO, "one one twö"),
        ("replay:event=2", ONE + TWO + ONE + TWO, "one twö one twö"),
        ("reorder", TWO + ONE, "twö one"),
        ("corrupt", b"\x81\x03#ne" + TWO, "#ne twö"),
        ("heartbeat:event=2", ONE + PING + TWO, "one twö"),
        ("heartbeat:at=inside", b"\x01\x02on" + PING + b"\x80\x01e" + TWO, "one twö"),
        ("fragment:size=3", ONE + b"\x01\x03tw\xc3\x80\x01\xb6", "one twö"),
        ("coalesce", ONE + TWO, "one twö"),
        ("throttle:rate=500", ONE + TWO, "one twö"),
        ("stall:at=frame,seconds=0.01", ONE + TWO, "one twö"),
    ],
)
async def test_other_faults(fault, wire, delivered):
    async with rig(ACCEPT + ONE + TWO + CLOSE, fault) as it:
        assert (await converse(it)).wire == wire + CLOSE
    assert messages(it, "both", "delivered") == delivered.split()
    assert messages(it, "both", "sent") == ["one", "twö"]
    assert it.ends == [("server", "close")]
    assert it.fired == [(1, 0)]


async def test_faults_for_sse_never_fire():
    async with rig(ACCEPT + ONE + CLOSE, "empty-id", "bom", "cut:at=id") as it:
        assert (await converse(it)).wire == ONE + CLOSE
    assert it.proxy.unfired == [0, 1, 2]


async def test_an_upgrade_can_be_refused():
    async with rig(ACCEPT, "status:code=401") as it:
        assert (await it.fetch(HANDSHAKE)).status == 401
    assert it.requests == []


async def test_a_malformed_frame_is_the_servers_error():
    async with rig(ACCEPT + ONE + b"\x80\x01x") as it:
        await converse(it)
    assert messages(it, "both") == ["one"]
    assert it.ends == [("server", "error")]


async def test_real_peers_with_a_fault_aimed_by_the_first_message():
    def envelope(seq):
        return {"type": "event", "method": "values", "seq": seq, "params": {"data": 1}}

    closed_with = []

    async def handle(request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        async for _ in socket:
            for message in ({"type": "success"}, envelope(7), envelope(8)):
                await socket.send_json(message)
        closed_with.append(socket.close_code)
        return socket

    app = web.Application()
    app.router.add_get("/threads/t/stream/events", handle)
    runner = web.AppRunner(app)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    records, seen = [], []
    faults = [parse_fault("renumber:subscription=values,event=2"), parse_fault("fragment:size=5")]
    upstream = Upstream(f"http://127.0.0.1:{runner.addresses[0][1]}")
    async with Proxy(upstream, Recorder(records.append), faults) as proxy:
        url = proxy.url + "/threads/t/stream/events"
        for channel in ("lifecycle", "values"):
            command = {"method": "subscription.subscribe", "params": {"channels": [channel]}}
            async with aiohttp.ClientSession() as http, http.ws_connect(url, compress=15) as socket:
                await socket.send_json(command)
                seen.append([(await socket.receive_json()).get("seq") for _ in range(3)])
                await socket.close(code=4001)
    await runner.cleanup()
    assert seen == [[None, 7, 8], [None, 7, 1]]
    assert closed_with == [4001, 4001]
    said = [each for each in records if isinstance(each, Message) and each.side == "client"]
    assert json.loads(said[1].text) == command
    ends = [(end.by, end.how, end.code) for end in records if isinstance(end, End)]
    assert ends == [("client", "close", 4001)] * 2
