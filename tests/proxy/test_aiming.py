"""Which requests a fault hits."""

import asyncio
import json

import pytest

from proxy.rig import E1, E2, E3, LAST, SSE_HEAD, chunks, get, post, rig, sized, until
from stream_harness.model.errors import UsageError
from stream_harness.model.trace import Data, Request, Response


def subscribe(*channels, **more):
    return post("/threads/t/stream/events", json.dumps({"channels": channels, **more}).encode())


FEED, ANY_TYPE, JSON = get(), get(accept="*/*"), get(accept="application/json")
STATE = get("/threads/t/state", accept="*/*")
PREFLIGHT = get(accept="*/*").replace(b"GET", b"OPTIONS")
VALUES, LIFECYCLE = subscribe("values"), subscribe("lifecycle", "input")


@pytest.mark.parametrize(
    ("faults", "requests", "fired"),
    [
        (["drop"], [FEED] * 2, [(1, 0)]),
        (["drop:times=2"], [FEED] * 3, [(1, 0), (2, 0)]),
        (["drop:connection=2"], [FEED] * 3, [(2, 0)]),
        (["drop:connection=2+,times=forever"], [FEED] * 3, [(2, 0), (3, 0)]),
        (["bom"], [FEED] * 2, [(1, 0), (2, 0)]),
        (["status", "drop:connection=2"], [FEED] * 2, [(1, 0), (2, 1)]),
        (["status", "drop:connection=2"], [ANY_TYPE] * 2, [(1, 0), (2, 1)]),
        (["status", "status:code=429"], [FEED] * 3, [(1, 0), (2, 1)]),
        (["cut:event=1", "cut:event=1", "cut:event=3"], [FEED] * 3, [(1, 0), (2, 1), (3, 2)]),
        (["cut:event=1", "drop:event=2"], [FEED] * 2, [(1, 0), (2, 1)]),
        (["status"], [STATE, JSON, PREFLIGHT, ANY_TYPE], [(4, 0)]),
        (["status:request=GET */state"], [FEED, STATE], [(2, 0)]),
        (["drop:request=GET /feed"], [get("/other"), get("/feed?x=1")], [(2, 0)]),
        (["drop"], [JSON], [(1, 0)]),
        (["status:subscription=values"], [LIFECYCLE, VALUES], [(2, 0)]),
        (["status:subscription=!input,connection=2"], [VALUES, LIFECYCLE, VALUES], [(3, 0)]),
        (["status:subscription=events"], [FEED, VALUES], [(2, 0)]),
    ],
)
async def test_aims(faults, requests, fired):
    async with rig(None, *faults) as it:
        for request in requests:
            await it.fetch(request)
    assert it.fired == fired


async def test_concurrent_connections_share_the_times():
    async with rig(None, "cut:times=3") as it:
        await asyncio.gather(*(it.fetch() for _ in range(8)))
    assert it.ends.count(("proxy", "fin")) == len(it.fired) == 3


async def test_an_upstreams_error_is_left_alone():
    async with rig(sized(b"no", status="404 Not Found"), "cut:at=body") as it:
        assert (await it.fetch()).wire == b"no"
    assert it.proxy.unfired == [0]


async def test_an_injected_status_is_not_forwarded_and_a_browser_can_read_it():
    async with rig(None, "status:code=429,retry_after=7", "status:html=true") as it:
        refused = await it.fetch(get("/feed", "Origin: http://page.invalid"))
        page = await it.fetch()
    assert it.upstream_connections == 0
    assert refused.status == 429
    assert {
        b"retry-after: 7",
        b"access-control-allow-origin: http://page.invalid",
        b"access-control-expose-headers: retry-after",
    } <= set(refused.head.split(b"\r\n"))
    assert page.status == 200
    assert b"text/html" in page.head
    assert all(response.injected for response in it.all(Response))
    assert it.body("delivered") == refused.wire + page.wire
    assert it.ends == [("proxy", "eof")] * 2


async def test_rewind_strips_a_cursor_where_there_is_one():
    async with rig(None, "rewind:times=2") as it:
        await it.fetch()
        await it.fetch(get("/feed", "Last-Event-ID: 102"))
        await it.fetch(subscribe("values", since=5))
    assert it.fired == [(2, 0), (3, 0)]
    assert it.requests[1] == it.requests[0]
    assert it.requests[2].endswith(b'Content-Length: 23\r\n\r\n{"channels":["values"]}')
    assert it.all(Request)[1].headers["last-event-id"] == "102"


async def test_an_odd_id_resumes_from_the_real_one():
    async with rig(None, "odd-id:event=2,id=é é") as it:
        await it.fetch()
        await it.fetch(get("/feed", "Last-Event-ID: é é"))
    assert b"last-event-id: 102\r\n" in it.requests[1]


async def test_arming_and_clearing():
    go = asyncio.Event()

    async def script(reader, writer):
        writer.write(SSE_HEAD + chunks(E1))
        await go.wait()
        writer.write(chunks(E2, E3) + LAST)

    async with rig(script, "drop:event=2") as it:
        live = asyncio.create_task(it.fetch())
        await until(lambda: it.all(Data))
        it.proxy.clear()
        go.set()
        assert (await live).body == E1 + E2 + E3
        with pytest.raises(UsageError):
            it.proxy.arm({"fault": "duplicate"}, {"fault": "dorp"})
        it.proxy.arm({"fault": "drop"})
        assert it.proxy.unfired == [1]
        assert (await it.fetch()).body == E2 + E3
    assert it.fired == [(2, 1)]
