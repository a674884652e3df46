"""The clock that leaves out the time in which our loop did not run."""

import asyncio
import time

import pytest

from stream_harness.engine import clock
from stream_harness.model.trace import Paused, Recorder
from stream_harness.protocols.registry import Profiles
from stream_harness.rules.evidence import Evidence


async def test_a_pause_does_not_use_up_a_wait():
    answers = []

    async def peer():
        time.sleep(0.6)
        await asyncio.sleep(0.05)
        answers.append("here")

    async with asyncio.TaskGroup() as group, clock.timeout(0.5):
        group.create_task(peer())
        assert await clock.wait_until(lambda: answers, 0.5)


async def test_waits_still_end():
    assert not await clock.wait_until(lambda: False, 0.05)
    with pytest.raises(TimeoutError):
        async with clock.timeout(0.05):
            await asyncio.Future()


async def test_a_pause_is_recorded_even_before_the_next_tick():
    clock.now()
    recorder = Recorder(print)
    time.sleep(0.2)
    evidence = Evidence(clock.pauses(recorder), Profiles())
    assert evidence.paused_between(0, recorder.now()) >= 0.15


def test_pauses_that_overlap_count_once():
    evidence = Evidence([Paused(2, 3, "client"), Paused(1, 2), Paused(9, 5)], Profiles())
    assert evidence.running_time(0, 10) == 5
