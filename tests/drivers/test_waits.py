"""What the Python runtime tells the harness about a client's time."""

import sys

import pytest

from drivers.driving import Case, run_case
from stream_harness.peers.drivers.process import ProcessDriver

CLIENT = """
import asyncio, threading, time
import stream_harness_driver as runtime

async def application(case):
    if case.arguments["call"] == "retry":
        deadline = time.monotonic() + 600
        while time.monotonic() < deadline:
            await runtime.settled((time if case.threaded else asyncio).sleep(250))
    elif case.threaded:
        threading.Event().wait(case.arguments.get("seconds"))
    else:
        await asyncio.wait_for(asyncio.Event().wait(), case.arguments.get("seconds"))
"""
DRIVER = "from stream_harness_driver import *; serve(load('made_up').application, [])"
pytestmark = pytest.mark.parametrize("variant", ["async", "sync"])


@pytest.fixture
async def driver(tmp_path):
    (tmp_path / "made_up.py").write_text(CLIENT)
    async with ProcessDriver([sys.executable, "-c", DRIVER], tmp_path) as driver:
        yield driver


async def test_a_client_that_retries_until_a_deadline_sees_the_time_it_slept(driver, variant):
    case = await run_case(driver, call="retry", variant=variant, speed=10_000)
    assert case.waits == [250, 250, 250]


async def test_a_case_is_idle_unless_a_timer_will_soon_wake_it(driver, variant):
    stuck = Case(driver, call="wait", variant=variant, speed=2)
    waiting = Case(driver, call="wait", variant=variant, speed=2, seconds=9)
    # By the time that a later case has ended, both have begun to wait.
    await run_case(driver, call="retry", variant=variant, speed=5000)
    await driver.ping()
    assert (stuck.reports, waiting.reports) == ([("idle", "", None)], [])
