"""A client's verdict depends on neither pauses nor shortened sleeps, and survives its crash."""

import asyncio
import re
import shlex
import sys
import time
from pathlib import Path

import pytest

from flawed.clients import IgnoresRetryAfter, TrustsACleanEnd
from gates import gate, ids
from stream_harness.engine.client import scheduler
from stream_harness.model.errors import DriverError
from stream_harness.peers.reference.follower import Follower, StreamError

ONE_CUT = "runs.stream/resume-after-cut[end-fin]"


def documented_driver(tmp_path, old, new):
    """The manual's driver that answers no pings, with one change."""
    page = (Path(__file__).parents[2] / "docs" / "drivers.md").read_text()
    [source] = [code for code in re.findall(r"```python\n(.*?)```", page, re.DOTALL) if old in code]
    (tmp_path / "driver.py").write_text("import os\n" + source.replace(old, new))
    return shlex.join([sys.executable, str(tmp_path / "driver.py")])


async def test_a_crash_is_the_finding_of_the_case_that_causes_it(tmp_path):
    crashes = "except Exception as error:\n        os._exit(7)"
    command = documented_driver(tmp_path, "except Exception as error:", crashes)
    result = await gate("control or pause or resume-after-cut[end-fin]", client_cmd=command)
    [finding] = result.findings
    assert (finding.id, finding.seen) == ("no-silent-end/sse/sse/crash", "it exited with status 7")
    outcomes = {case.name.rpartition("/")[2]: case.outcome for case in result.cases}
    assert outcomes == {
        "control": "passed",
        "pause": "passed",
        "resume-after-cut[end-fin]": "failed",
    }


async def test_a_driver_that_dies_before_it_calls_the_client_accuses_nobody(tmp_path):
    command = documented_driver(tmp_path, 'case = start["case"]', "os._exit(7)")
    with pytest.raises((DriverError, ExceptionGroup)) as raised:
        await gate("control", client_cmd=command)
    assert "exited with status 7" in repr(raised.value)


async def test_what_shows_only_with_shortened_sleeps_is_no_finding():
    class NeedsItsSleep(Follower):
        def may_retry(self):
            return self.retries.speed == 1

    result = await gate(ONE_CUT, follower=NeedsItsSleep)
    assert (result.verdict, ids(result)) == ("pass", [])


async def test_only_a_new_finding_is_confirmed_in_real_time(tmp_path):
    speeds = []

    class Noting(TrustsACleanEnd):
        def is_over(self):
            speeds.append(self.retries.speed)
            return True

    cases, known = "runs.stream/resume-after-cut[end-eof]", str(tmp_path / "known.yaml")
    new = await gate(cases, follower=Noting, write_known=known)
    assert 1 in speeds
    speeds.clear()
    assert ids(await gate(cases, follower=Noting, known=known)) == ids(new) != []
    assert set(speeds) == {scheduler.SPEED}


async def test_a_wait_is_judged_at_the_length_that_was_asked_for():
    cases = "runs.stream/retry-after and not retry-after-"
    sound, rude = await asyncio.gather(
        gate(cases, follower=Follower), gate(cases, follower=IgnoresRetryAfter)
    )
    assert (ids(sound), sound.evidence["langgraph-runs"]["retry-after"]) == ([], 1)
    assert [finding.rule for finding in rude.findings] == ["retry-after"]


def timing_out(times):
    """A sound client whose own timeout strikes, so many times, while the harness is paused."""
    left = iter(range(times))

    class TimesOut(Follower):
        async def recover(self, dropped):
            if next(left, None) is not None:
                time.sleep(0.5)
                raise StreamError("timed out")
            await super().recover(dropped)

    return TimesOut


async def test_an_error_that_a_pause_explains_is_tried_again_and_else_inconclusive(monkeypatch):
    monkeypatch.setattr(scheduler, "_HARMFUL_PAUSE", 0.4)
    result = await gate(ONE_CUT, follower=timing_out(2))
    assert (result.verdict, ids(result)) == ("pass", [])
    monkeypatch.setattr(scheduler, "_TRIES_WHEN_DISTURBED", 2)
    result = await gate(ONE_CUT, follower=timing_out(2))
    assert (result.verdict, ids(result)) == ("inconclusive", [])
    [reason] = result.inconclusive
    assert ONE_CUT in reason


async def test_a_sweep_that_judged_nothing_does_not_pass():
    class NeverConnects(Follower):
        def _blocks(self):
            raise StreamError("no")

    result = await gate("runs.stream/sweep[eof]", follower=NeverConnects, sweep=True)
    assert result.verdict == "inconclusive" and "sweeps" not in result.details
