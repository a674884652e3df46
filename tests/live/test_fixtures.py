"""The fixture and the context manager."""

import json
import re
import sys
from pathlib import Path

import pytest

from live.live_kit import EXAMPLES, TEXT, connection, connections, harness, text
from stream_harness import ChaosProxy, HarnessError, StreamWarning
from stream_harness.model.trace import Fired, Seen
from stream_harness.traces.files import read_trace

KEY = "sk-planted-0123456789abcdef"


def test_a_failure_prints_the_finding_and_keeps_a_redacted_trace(stream_proxy, origin):
    proxy = stream_proxy(origin, faults=["cut:event=3"])
    shown = text(*connections(f"{proxy.url}/?api_key={KEY}", resumes=False))
    with pytest.raises(AssertionError, match="dedup/sse/stream/text-doubled") as failure:
        proxy.assert_conforms(text=shown)
    trace = Path(re.search(r"trace +(\S+)", str(failure.value))[1])
    assert re.search(r"smallest +cut:event=3\n", str(failure.value))
    assert {Fired, Seen} <= set(map(type, read_trace(trace)))
    assert KEY not in trace.read_text() + str(failure.value)


def test_a_fault_that_never_fired_is_no_pass(stream_proxy, origin):
    proxy = stream_proxy(origin, faults=["cut:event=99"])
    with pytest.raises(AssertionError, match="cut:event=99 never fired") as failure:
        proxy.assert_conforms(text=text(*connections(proxy.url)))
    assert Path(str(failure.value).split()[-1]).is_file()


def test_no_traffic_and_a_stream_left_broken_are_no_pass(stream_proxy, origin):
    proxy = stream_proxy(origin)
    assert "No event stream" in str(proxy.verdict())
    proxy.arm("cut:event=2")
    connection(proxy.url)
    with pytest.raises(AssertionError, match="was not resumed"):
        proxy.assert_conforms()


def test_a_warning_is_issued_and_strict_fails_on_it(stream_proxy, origin):
    proxy = stream_proxy(origin, faults="duplicate:event=2")
    with pytest.warns(StreamWarning, match="shown-twice"):
        proxy.assert_conforms(text=text(*connections(proxy.url)))
    proxy = stream_proxy(origin, faults="duplicate:event=2", strict=True)
    with pytest.raises(AssertionError, match="shown-twice"):
        proxy.assert_conforms(text=text(*connections(proxy.url)))


async def test_blocking_the_tests_own_loop_does_not_block_the_proxy(origin):
    async with ChaosProxy(origin, faults=[{"fault": "cut", "event": 2}]) as proxy:
        shown = text(*connections(proxy.url))
    assert connection(proxy.url) == []
    assert proxy.assert_conforms(text=shown).result.counts.resumes == 1


def test_chaos_is_survivable_and_repeats_with_its_seed(origin):
    def faults(seed, habit):
        with ChaosProxy(f"{origin}/{habit}", chaos=0.9, seed=seed) as proxy:
            for number in range(8):
                assert text(*connections(f"{proxy.url}/{number}")) == TEXT
                proxy.showed(text=TEXT)
            proxy.assert_conforms()
            proxy.save("trace.jsonl")
        return [one.fault for one in read_trace(Path("trace.jsonl")) if type(one) is Fired]

    first = faults(1, "ids")
    assert first == faults(1, "ids")
    assert '"cut"' in json.dumps(first)
    assert '"cut"' not in json.dumps(faults(1, "no-ids"))


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda start: start(faults=["cutt"]), "did you mean 'cut'"),
        (lambda start: start(strikt=True), "did you mean 'strict'"),
        (lambda start: start(chaos=2), "at most 1"),
        (lambda start: start().showed(), "give the 'text'"),
        (lambda start: start().showed(text=["a"]), "'text' must be a string"),
        (lambda start: start().showed(text="a", expected=["a"]), "must be a string"),
        (lambda start: start().showed(events=[object()]), "an event's data"),
        (lambda start: ChaosProxy().url, "`with` block"),
    ],
)
def test_misuse_is_named(stream_proxy, misuse, message):
    with pytest.raises(HarnessError, match=message):
        misuse(stream_proxy)


@pytest.mark.parametrize(
    ("options", "passed"), [((), 3), (("-p", "no:asyncio", "-k", "not refusal"), 2)]
)
def test_the_documented_tests_pass_with_pytest_asyncio_or_without(tmp_path, options, passed):
    for name in ("test_chat.py", "chat.py", "server.py"):
        (tmp_path / name).write_bytes((EXAMPLES / name).read_bytes())
    done = harness(tmp_path, "-q", *options, program=[sys.executable, "-m", "pytest"])
    assert f"{passed} passed" in done.stdout and done.returncode == 0, done.stdout
