"""A client that retries until a timer stops it has a limit, though its sleeps are shortened."""

import shlex
import sys

import pytest

from gates import gate, ids, together

CLIENT = """
import asyncio
import socket
import threading
import aiohttp
import anyio

SECONDS = 60


async def retry(attempt, may_go_on=lambda: True):
    while may_go_on():
        try:
            return await attempt()
        except aiohttp.ClientError:
            await asyncio.sleep(10)
    raise TimeoutError


async def timeout(attempt):
    async with asyncio.timeout(SECONDS):
        await retry(attempt)


async def wait_for(attempt):
    await asyncio.wait_for(retry(attempt), SECONDS)


async def fail_after(attempt):
    with anyio.fail_after(SECONDS):
        await retry(attempt)


async def loop_time(attempt):
    loop = asyncio.get_running_loop()
    deadline = loop.time() + SECONDS
    await retry(attempt, lambda: loop.time() < deadline)


async def thread_timer(attempt):
    expired = threading.Event()
    timer = threading.Timer(SECONDS, expired.set)
    timer.daemon = True
    timer.start()
    await retry(attempt, lambda: not expired.is_set())


async def timer_of_another_task(attempt):
    other = asyncio.create_task(asyncio.wait_for(asyncio.Event().wait(), 10 * SECONDS))
    await asyncio.wait([other, asyncio.create_task(retry(attempt))], return_when="FIRST_COMPLETED")


async def sleeps_in_the_background(attempt):
    async def keep_alive():
        near, far = socket.socketpair()
        with near, far:
            while True:
                near.send(b"ping")
                await asyncio.sleep(SECONDS / 3)

    async with asyncio.timeout(SECONDS):
        background = asyncio.create_task(keep_alive())
        try:
            await attempt()
        finally:
            background.cancel()
"""
DRIVER = """
import sys
import aiohttp
from stream_harness_driver import load, offer, serve

client = load("retrying")


async def application(case):
    headers = {}

    async def attempt():
        url = case.arguments["url"]
        async with aiohttp.request("GET", url, headers=headers, raise_for_status=True) as response:
            while block := (await response.content.readuntil(b"\\n\\n")).decode():
                fields = dict(line.split(": ", 1) for line in block.strip().split("\\n"))
                headers["Last-Event-ID"] = fields["id"]
                await case.item("events", fields)
                if fields["event"] == case.arguments.get("stop_at"):
                    return

    await getattr(client, sys.argv[1])(attempt)


serve(application, [offer("sse", "sse", "reconnect")])
"""
BOUNDED = ["timeout", "wait_for", "fail_after", "loop_time", "thread_timer"]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("client")
    (folder / "retrying.py").write_text(CLIENT)
    (folder / "driver.py").write_text(DRIVER)
    command = shlex.join([sys.executable, str(folder / "driver.py")])
    cases = dict.fromkeys([*BOUNDED, "timer_of_another_task"], "backoff-under-errors[503]")
    cases["sleeps_in_the_background"] = "split-token[colon]"
    return together({way: gate(cases[way], client_cmd=f"{command} {way}") for way in cases})


@pytest.mark.parametrize("way", BOUNDED)
def test_a_timer_around_the_retries_is_a_limit(results, way):
    assert ids(results[way]) == []
    assert results[way].evidence["sse"]["retry-limit"] == 1


def test_a_timer_elsewhere_keeps_to_real_time(results):
    assert ids(results["timer_of_another_task"]) == ["retry-limit/sse/sse/endless-when-refused"]


def test_sleeps_beside_an_open_stream_do_not_use_up_the_deadline(results):
    result = results["sleeps_in_the_background"]
    assert (result.verdict, ids(result)) == ("pass", [])
