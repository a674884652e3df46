"""Plain feeds that are unlike the embedded server's, sound and flawed."""

import asyncio
from contextlib import suppress
from itertools import count
from time import monotonic
from uuid import uuid4

import pytest
from aiohttp import web

from gates import gate, together
from stream_harness.peers.embedded.server import listening

LAST = 12
TICK = 0.1


def event(number, data=None, name="item", numbered=True):
    return f"id: {number}\n" * numbered + f"event: {name}\ndata: {data or number}\n\n"


def plain(after, connection):
    return [event(number) for number in range(after + 1, LAST + 1)]


FEEDS = {
    "plain": (plain, []),
    "greets with the cursor": (
        lambda after, n: [event(after, f"reader {n}", "hello"), *plain(after, n)],
        [],
    ),
    "pings with the last id": (
        lambda after, n: [
            one + event(after + at, "{}", "ping") * (at % 3 == n % 3)
            for at, one in enumerate(plain(after, n), 1)
        ],
        [],
    ),
    "pages": (lambda after, n: plain(after, n)[:5], []),
    "refuses with 500": (lambda after, n: 500 if after else plain(after, n), ["refused"]),
    "ends with 204": (lambda after, n: 204 if after else plain(after, n), ["ended-early"]),
    "ignores the cursor": (lambda after, n: plain(0, n), ["covered-resent"]),
    "replays only what has an id": (
        lambda after, n: [
            event(at, numbered=not at % 3)
            for at in range(after + 1, LAST + 1)
            if not (after and at % 3)
        ],
        ["unnumbered-lost"],
    ),
}


def lossy(after, connection):
    return [one for one in plain(after, connection) if one != event(3 + connection % 7)]


def fresh(after, connection):
    return [event(number, uuid4().hex) for number in range(after + 1, LAST + 1)]


def ticking(keeps_state):
    """A feed that keeps no history. With `keeps_state`, a reader first gets the latest event."""
    began = monotonic()

    async def serve(request):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        latest = 1 + int((monotonic() - began) / TICK)
        with suppress(ConnectionError):
            for number in count(latest if keeps_state else latest + 1):
                await asyncio.sleep(began + (number - 1) * TICK - monotonic())
                await response.write(event(number).encode())
        return response

    return serve


async def gate_on_handler(serve):
    async with listening([web.get("/feed", serve)]) as url:
        return await gate("not search", target_url=f"{url}/feed")


async def gate_on(feed):
    connections = count()

    async def serve(request):
        cursor = request.headers.get("Last-Event-ID", "")
        answer = feed(int(cursor) if cursor.isdecimal() else 0, next(connections))
        if isinstance(answer, int):
            return web.Response(status=answer)
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        for one in answer:
            await response.write(one.encode())
            await asyncio.sleep(0.005)
        return response

    return await gate_on_handler(serve)


@pytest.fixture(scope="module")
def results():
    feeds = {name: feed for name, (feed, _) in FEEDS.items()} | {"lossy": lossy, "fresh": fresh}
    gates = {name: gate_on(feed) for name, feed in feeds.items()}
    gates["live"] = gate_on_handler(ticking(keeps_state=False))
    gates["state"] = gate_on_handler(ticking(keeps_state=True))
    return together(gates)


@pytest.mark.parametrize("name", FEEDS)
def test_a_feed_gets_its_findings_and_no_others(results, name):
    assert [one.id.rpartition("/")[2] for one in results[name].findings] == FEEDS[name][1]
    assert results[name].inconclusive == []


@pytest.mark.parametrize("name", ["live", "state"])
def test_a_feed_that_keeps_no_history_gets_a_warning_and_no_error(results, name):
    findings = results[name].findings
    assert "resume-complete/sse/stream/live-only" in [finding.id for finding in findings]
    assert {finding.level for finding in findings} == {"warning"}


def test_a_feed_that_loses_events_uncut_fails(results):
    assert "resume-complete" in {one.rule for one in results["lossy"].findings}


def test_resuming_a_new_stream_for_each_reader_is_not_covered(results):
    passed = [case.name for case in results["fresh"].cases if case.outcome == "passed"]
    assert (results["fresh"].findings, passed) == ([], ["sse/stream/uncut"])
