"""Each fault puts exactly the intended bytes and ending on the wire."""

import asyncio
import gzip
import re

import pytest

from proxy.rig import E1, E2, E3, LAST, SSE_HEAD, chunks, event, get, read_reply, rig, sized, until
from stream_harness.model.trace import Data, Fired, Response

DATA2 = 'data: {"n":2,"s":"é"}\r\n'.encode()
SIZE = b"%x\r\n" % len(E2)
INSIDE = {
    "event": b"event: ti",
    "after-event": b"event: tick\r\n",
    "data": b'event: tick\r\ndata: {"n":2,"',
    "utf8": b'event: tick\r\ndata: {"n":2,"s":"\xc3',
    "after-data": b"event: tick\r\n" + DATA2,
    "id": b"event: tick\r\n" + DATA2 + b"id: 10",
    "after-id": b"event: tick\r\n" + DATA2 + b"id: 102\r\n",
    "blank": E2[:-2],
    "crlf": E2[:-1],
}


async def check(faults, wire, ending, end, script=None):
    async with rig(script, *faults.split()) as it:
        reply = await it.fetch()
    assert (reply.wire, reply.ending) == (wire, ending)
    assert b"Connection" not in reply.head
    assert it.body("delivered") == reply.body
    assert it.ends == [end]
    assert it.proxy.unfired == []
    return it


@pytest.mark.parametrize("at", INSIDE)
async def test_a_drop_inside_an_event_breaks_its_chunk(at):
    wire = chunks(E1) + SIZE + INSIDE[at]
    await check(f"cut:event=2,at={at},pause=0", wire, "fin", ("proxy", "fin"))


@pytest.mark.parametrize("at", INSIDE)
async def test_a_clean_end_inside_an_event_keeps_the_chunks_whole(at):
    wire = chunks(E1, INSIDE[at]) + LAST
    await check(f"cut:event=2,at={at},how=eof", wire, "fin", ("proxy", "eof"))


@pytest.mark.parametrize(
    ("faults", "wire"),
    [
        ("cut", chunks(E1)),
        ("cut:at=body", b""),
        ("cut:byte=0", b""),
        ("cut:event=2,at=start", chunks(E1)),
        ("cut:event=2", chunks(E1, E2)),
        ("cut:event=last", chunks(E1, E2, E3)),
        ("cut:event=last,at=start", chunks(E1, E2)),
        ("cut:event=2,at=chunk-header", chunks(E1) + SIZE[:1]),
        ("cut:event=2,byte=3", chunks(E1) + SIZE + b"eve"),
        (f"cut:byte={len(E1) + 3}", chunks(E1) + SIZE + b"eve"),
        (f"cut:byte={len(E1)}", chunks(E1)),
        ("cut:event=2,at=data drop:event=2", chunks(E1)),
        ("cut:event=2 duplicate:event=2", chunks(E1, E2, E2)),
        ("cut:event=2 empty-id:event=2,alone=true", chunks(E1, E2, b"id:\r\n\r\n")),
        ("cut:event=1 reorder:event=1", chunks(E2, E1)),
        ("cut:at=after-id field-order", SIZE + b"id: 101\r\n"),
        ("cut:byte=5 fragment:size=2", chunks(b"ev", b"en") + b"2\r\nt"),
        ("cut:event=2,byte=3 coalesce", chunks(E1 + E2)[: 4 + len(E1) + 3]),
    ],
)
async def test_cuts(faults, wire):
    await check(faults, wire, "fin", ("proxy", "fin"))


async def test_a_reset_comes_after_the_bytes():
    wire = chunks(E1) + SIZE + INSIDE["data"]
    await check("cut:event=2,at=data,how=rst", wire, "rst", ("proxy", "rst"))


def with_id(line):
    return E2.replace(b"id: 102\r\n", line)


def each(change):
    return [change(E1), change(E2), change(E3)]


BEAT = b": heartbeat\r\n\r\n"


@pytest.mark.parametrize(
    ("faults", "pieces"),
    [
        ("duplicate:event=2", [E1, E2, E2, E3]),
        ("duplicate:event=1,after=1", [E1, E2, E1, E3]),
        ("duplicate:event=2,after=5", [E1, E2, E3, E2]),
        ("duplicate:every=true", [E1, E1, E2, E2, E3, E3]),
        ("replay:event=2", [E1, E2, E1, E2, E3]),
        ("replay:event=3 drop:event=2", [E1, E3, E1, E3]),
        ("drop:event=2", [E1, E3]),
        ("drop:event=last", [E1, E2]),
        (f"drop:byte={len(E1)}", [E1, E3]),
        ("reorder:event=2", [E1, E3, E2]),
        ("renumber:event=2", [E1, with_id(b"id: 1\r\n"), E3.replace(b"103", b"2")]),
        ("corrupt:event=2", [E1, E2.replace(b"{", b"#"), E3]),
        ("corrupt:event=2,byte=0", [E1, b"#" + E2[1:], E3]),
        ("empty-id:event=2", [E1, with_id(b"id:\r\n"), E3]),
        ("empty-id:event=2,alone=true", [E1, E2, b"id:\r\n\r\n", E3]),
        ("missing-id:event=2", [E1, with_id(b""), E3]),
        ("missing-id:count=2", [E1.replace(b"id: 101\r\n", b""), with_id(b""), E3]),
        ("odd-id:event=2,id=007", [E1, with_id(b"id: 007\r\n"), E3]),
        ("odd-id:event=2,style=nul", [E1, with_id(b"id: 102\0\r\n"), E3]),
        ("odd-id:event=2,style=spaces", [E1, with_id(b"id: an odd  id 102\r\n"), E3]),
        ("extra-id:event=2", [E1, with_id(b"id: overridden\r\nid: 102\r\n"), E3]),
        ("extra-id:event=2,style=nul", [E1, with_id(b"id: 102\r\nid: ignored\0\r\n"), E3]),
        ("retry:ms=70", [b"retry: 70\r\n" + E1, E2, E3]),
        ("heartbeat:event=2", [E1, BEAT, E2, E3]),
        ("heartbeat:event=2,at=end", [E1, E2, BEAT, E3]),
        ("heartbeat:event=2,at=inside", [E1, E2.replace(b"data", b": heartbeat\r\ndata"), E3]),
        ("fragment", [bytes([byte]) for byte in E1 + E2 + E3]),
        ("fragment:event=3,size=40", [E1, E2, E3[:40], E3[40:]]),
        ("coalesce:count=2", [E1 + E2, E3]),
        ("line-ends:style=cr", each(lambda raw: raw.replace(b"\r\n", b"\r"))),
        ("line-ends:style=lf", each(lambda raw: raw.replace(b"\r\n", b"\n"))),
        ("line-ends:style=crlf", [E1, E2, E3]),
        ("field-order", each(lambda raw: raw[-11:-2] + raw[:-11] + b"\r\n")),
        (
            "multiline",
            each(lambda e: e.replace(b"{", b"{\r\ndata: ").replace(b",", b",\r\ndata: ")),
        ),
        ("terse", each(lambda raw: re.sub(rb"(?m)^(event|data|id): ", rb"\1:", raw))),
        ("unknown-field", each(lambda raw: b"datum: ignore me\r\n" + raw)),
        ("bom", [b"\xef\xbb\xbf", E1, E2, E3]),
        ("latency:seconds=0.01", [E1, E2, E3]),
        ("throttle:rate=5000", [E1, E2, E3]),
        ("stall:event=2,at=data,seconds=0.01", [E1, E2, E3]),
        ("stall:at=headers,seconds=0.01", [E1 + E2 + E3]),
    ],
)
async def test_faults_that_let_the_stream_finish(faults, pieces):
    it = await check(faults, chunks(*pieces) + LAST, "fin", ("server", "eof"))
    assert it.body("sent") == E1 + E2 + E3


@pytest.mark.parametrize(("how", "ending"), [("fin", "fin"), ("rst", "rst"), ("eof", "fin")])
async def test_a_cut_before_the_headers_comes_after_the_request_was_forwarded(how, ending):
    async with rig(None, f"cut:at=headers,how={how}") as it:
        reply = await it.fetch()
    assert (reply.head, reply.ending) == (b"", ending)
    assert len(it.requests) == 1
    assert it.all(Response) == it.all(Data) == []
    assert it.ends == [("proxy", ending)]


async def test_a_stall_keeps_the_socket_open_and_silent():
    async with rig(None, "stall:event=2,at=event", "heartbeat:idle=0.005") as it:
        reader, _ = await it.connect(get())
        await reader.readuntil(chunks(E1) + SIZE + b"event: ti")
        await until(lambda: it.body("sent") == E1 + E2 + E3)
        await asyncio.sleep(0.03)
        assert it.ends == []
        await it.proxy.close()
        assert await reader.read() == b""
    assert it.ends == [("proxy", "open")]
    assert it.body("delivered") == E1 + b"event: ti"


@pytest.mark.parametrize(
    ("fault", "wire"),
    [
        ("heartbeat:idle=0.01", chunks(E1, b": heartbeat\n\n", b": heartbeat\n\n")),
        ("coalesce:count=5", chunks(E1)),
    ],
)
async def test_an_idle_stream(fault, wire):
    async with rig(SSE_HEAD + chunks(E1), fault) as it:
        reader, _ = await it.connect(get())
        await reader.readuntil(b"\r\n\r\n")
        assert await reader.readexactly(len(wire)) == wire


@pytest.mark.parametrize("fault", ["latency:seconds=0.05", "throttle:rate=2000"])
async def test_pacing_waits(fault):
    async with rig(None, fault) as it:
        await it.fetch()
    assert it.records[-1].t - it.all(Response)[0].t > 0.04


async def test_a_cut_waits_for_an_event_that_has_the_place():
    plain = event(1, data="ascii")
    script = SSE_HEAD + chunks(plain, E2) + LAST
    wire = chunks(plain) + SIZE + INSIDE["utf8"]
    await check("cut:event=1,at=utf8", wire, "fin", ("proxy", "fin"), script)


async def test_the_record_of_a_cut():
    async with rig(None, "cut:event=2,at=event") as it:
        await it.fetch()
    whole, fired, part, rest = it.records[2:-1]
    assert (whole.side, whole.data) == ("both", E1)
    assert isinstance(fired, Fired)
    assert fired.fault == {"fault": "cut", "event": 2, "at": "event"}
    assert (part.side, part.data) == ("both", E2[:9])
    assert (rest.side, rest.data) == ("sent", E2[9:] + E3)


async def test_under_a_fault_gzip_is_delivered_decompressed():
    script = sized(
        gzip.compress(E1 + E2 + E3), "Content-Type: text/event-stream", "Content-Encoding: gzip"
    )
    it = await check("drop:event=2", chunks(E1, E3) + LAST, "fin", ("server", "eof"), script)
    assert it.all(Response)[0].headers.keys() == {"content-type", "transfer-encoding"}


async def test_a_plain_body_takes_byte_faults_only():
    async with rig(sized(b'\n\n{"a":1}'), "drop", "corrupt:byte=2", "cut:byte=4") as it:
        reply = await it.fetch(get(accept="*/*"))
    assert reply.wire == b'9\r\n\n\n#"'
    assert it.proxy.unfired == [0]


async def test_to_an_http_1_0_client_a_fin_is_a_clean_end():
    async with rig(None, "cut:event=1") as it:
        reply = await it.fetch(get().replace(b"1.1", b"1.0"))
    assert reply.wire == E1
    assert it.ends == [("proxy", "eof")]


@pytest.mark.parametrize(
    ("how", "tail", "ending"), [("fin", b"", "fin"), ("rst", b"", "rst"), ("eof", LAST, "fin")]
)
async def test_cutting_live_connections(how, tail, ending):
    async with rig(SSE_HEAD + chunks(E1)) as it:
        reader, _ = await it.connect(get())
        await until(lambda: it.all(Data))
        assert it.proxy.cut_live(how) == 1
        reply = await read_reply(reader)
    assert (reply.wire, reply.ending) == (chunks(E1) + tail, ending)
    assert it.fired == [(1, 0)]
    assert it.ends == [("proxy", how)]
