"""The runtime that the Python drivers share, around a made-up client."""

import asyncio
import sys

import pytest

from drivers.driving import DEADLINE, Case, forever, run_case, serving, stream
from stream_harness.peers.drivers.process import ProcessDriver

CLIENT = """
import asyncio, logging, os, socket, threading, time, warnings
import stream_harness_driver as runtime

def complain(word):
    print("noise")
    os.write(1, b"noise")
    for _ in range(2):
        warnings.warn(word)
    warnings.warn("old", DeprecationWarning)
    logging.getLogger("client").info("chatter")
    logging.getLogger("client").warning("logged %s", word)

async def application(case):
    match case.arguments:
        case {"call": "complain", "word": word}:
            thread = threading.Thread(target=complain, args=[word])
            thread.start()
            thread.join()
        case {"call": "sleep"}:
            await runtime.settled((time if case.threaded else asyncio).sleep(3600))
        case {"call": "read", "port": port}:
            for _ in range(2):
                connection = socket.create_connection(("127.0.0.1", port))
                connection.sendall(b"GET / HTTP/1.1\\r\\nHost: a\\r\\n\\r\\n")
                while connection.recv(1000):
                    case.report("item", view="bytes", value=None)
        case {"call": "raise"}:
            async def fail():
                raise LookupError("no such run")
            async def go_on():
                await case.sleep(0.05)
                await case.item("other", 1)
            await case.together(fail(), go_on())
        case {"call": "misuse"}:
            case.given(["unhashable"])
"""
DRIVER = "from stream_harness_driver import *; serve(load('made_up').application, [])"
both = pytest.mark.parametrize("variant", ["async", "sync"])


@pytest.fixture
async def driver(tmp_path):
    (tmp_path / "made_up.py").write_text(CLIENT)
    async with ProcessDriver([sys.executable, "-c", DRIVER], tmp_path) as driver:
        yield driver
    assert driver.failure is None


@both
async def test_warnings_reach_their_own_case(driver, variant):
    words = [f"word {number}" for number in range(20)]
    cases = [Case(driver, call="complain", variant=variant, word=word) for word in words]
    for word, case in zip(words, cases, strict=True):
        assert (await case.finished()).warnings == [word, word, f"logged {word}"]


@both
async def test_speed_is_for_one_case(driver, variant):
    slow = Case(driver, call="sleep", variant=variant)
    fast = await run_case(driver, call="sleep", variant=variant, speed=36000)
    await slow.until("wait")
    assert (fast.outcome, fast.waits, slow.waits) == ("end", [3600], [3600])
    assert len(slow.reports) == 1


@both
async def test_an_error_waits_for_the_other_views(driver, variant):
    case = await run_case(driver, call="raise", variant=variant)
    assert case.reports == [("item", "other", 1), ("error", "", "LookupError: no such run")]


async def test_the_drivers_own_failure_is_not_the_clients(driver):
    assert (await run_case(driver, call="misuse")).outcome.startswith("broken: TypeError")


async def test_cancelling_frees_a_blocked_thread_for_good(driver):
    requests, hung_up = [], asyncio.Event()

    async def handler(request):
        requests.append(request)
        await stream(request, "data: 1\n\n")
        try:
            await forever()
        finally:
            hung_up.set()

    async with serving(handler) as url:
        case = Case(driver, call="read", variant="sync", port=int(url.rpartition(":")[2]))
        (await case.until("item")).cancel()
        await asyncio.wait_for(hung_up.wait(), DEADLINE)
        await run_case(driver, call="sleep", speed=36000)
    assert len(requests) == 1
