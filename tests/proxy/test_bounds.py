"""No peer can make the proxy hold much."""

import asyncio
import gzip

import pytest

from proxy.rig import LAST, SSE_HEAD, chunks, event, get, post, read_reply, rig, sized, until
from stream_harness.model.trace import Data, End, Missing, Request
from stream_harness.rules.judge import Judge
from stream_harness.wire import inflate, sse

PIECE = event(1, data="x" * 250_000)
# More than the kernel's socket buffers take.
PIECES = 160


async def stuck(writer):
    """Whether the peer stops reading before all that is written has gone."""
    size = -1
    while size != (size := writer.transport.get_write_buffer_size()):
        await asyncio.sleep(0.05)
    return size > 0


@pytest.mark.parametrize("faults", [(), ("drop:event=999",)])
async def test_a_client_that_stops_reading_stops_the_upstream(faults):
    senders = []

    async def flood(reader, writer):
        writer.write(SSE_HEAD + chunks(PIECE) * PIECES + LAST)
        senders.append(writer)
        await reader.read()

    async with rig(flood, *faults) as it:
        reader, _ = await it.connect(get())
        await until(lambda: senders)
        assert await stuck(senders[0])
        assert (await read_reply(reader)).body == PIECE * PIECES
    assert it.ends == [("server", "eof")]


async def test_an_upstream_that_stops_reading_stops_the_client():
    go, body = asyncio.Event(), PIECE * PIECES

    async def slow(reader, writer):
        await go.wait()
        writer.write(sized(b"same" if await reader.readexactly(len(body)) == body else b"other"))

    async with rig(slow) as it:
        reader, writer = await it.connect(post("/x", body))
        await until(lambda: it.requests)
        assert await stuck(writer)
        go.set()
        assert (await read_reply(reader)).wire == b"same"
    assert it.all(Request)[0].body is None
    assert [missing.what for missing in it.all(Missing)] == ["request"]


async def test_a_cut_waits_until_a_slow_client_has_been_sent_its_bytes():
    big = event(1, data="x" * 12_000_000)
    async with rig(SSE_HEAD + chunks(big), "cut:at=blank") as it:
        reader, _ = await it.connect(get())
        await until(lambda: it.fired)
        await asyncio.sleep(0.05)
        assert (await read_reply(reader)).body == it.body("delivered") == big[:-2]
    assert it.ends == [("proxy", "fin")]


async def test_an_endless_line_passes_untouched_but_is_not_held_for_a_fault(monkeypatch):
    monkeypatch.setattr(sse, "MAX_EVENT_BYTES", 1 << 20)
    line = b"x" * (2 << 20)
    async with rig(SSE_HEAD + chunks(line) + LAST) as it:
        assert (await it.fetch()).body == line
        it.proxy.arm({"fault": "drop"})
        assert (await it.fetch()).body == b""
    assert it.ends == [("server", "eof"), ("proxy", "error")]
    assert "limit" in it.all(End)[1].detail


async def test_a_gzip_bomb_is_relayed_but_not_expanded(monkeypatch):
    monkeypatch.setattr(inflate, "MAX_EVENT_BYTES", 1 << 20)
    bomb = gzip.compress(b"x" * (16 << 20))
    async with rig(sized(bomb, "Content-Encoding: gzip")) as it:
        assert (await it.fetch()).wire == bomb
        assert len(it.body("both")) < 5 << 20
        assert max(len(data.data) for data in it.all(Data)) <= inflate.PIECE_BYTES
        it.proxy.arm({"fault": "latency", "seconds": 0})
        assert len((await it.fetch()).body) < 5 << 20
    assert [missing.what for missing in it.all(Missing)] == ["tail"]
    assert it.ends == [("server", "eof"), ("proxy", "error")]


async def test_an_oversized_event_leaves_the_other_connections_to_be_judged(monkeypatch):
    monkeypatch.setattr(sse, "MAX_EVENT_BYTES", 1 << 10)

    async def script(reader, writer):
        writer.write(SSE_HEAD + chunks(b"x" * 2000 if len(it.requests) == 1 else event(1)) + LAST)

    async with rig(script) as it:
        await it.fetch(get("/big"))
        await it.fetch()
    evidence = Judge().read(it.records)
    assert [len(stream.delivered.events) for stream in evidence.streams] == [0, 1]
    (doubt,) = [doubt for doubt in Judge().judge(evidence).unsure if doubt.fatal]
    assert "over the limit" in doubt.reason
