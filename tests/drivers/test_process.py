import asyncio
import re
import subprocess
import sys
from pathlib import Path

import pytest
import uvloop

from drivers.driving import DEADLINE, Case, forever, run_case, serving, stream
from stream_harness.model.errors import DriverError, UsageError
from stream_harness.peers.drivers.builtin import builtin_driver
from stream_harness.peers.drivers.process import ProcessDriver

HELLO = """echo '{"type":"hello","protocol":1,"name":"shell","version":"1","calls":[]}'"""


def shell(script, **options):
    return ProcessDriver(["sh", "-c", script], **options)


async def test_the_documented_driver_without_the_runtime_works():
    page = (Path(__file__).parents[2] / "docs" / "drivers.md").read_text()
    source = re.findall(r"```python\n(.*?)```", page, re.DOTALL)[-1]
    hung_up = asyncio.Event()

    async def handler(request):
        await stream(request, "data: a\ndata: é\n\n: hb\n\nevent: done\ndata: b\n\n")
        try:
            await forever()
        finally:
            hung_up.set()

    async with serving(handler) as url, ProcessDriver([sys.executable, "-c", source]) as driver:
        assert driver.hello.calls[0].profiles == ("sse",)
        endless = await Case(driver, url=url).until("item")
        endless.cancel()
        await asyncio.wait_for(hung_up.wait(), DEADLINE)
        case = await run_case(driver, url=url, stop_at="done")
    assert case.items("events") == [
        {"event": "message", "data": "a\né"},
        {"event": "done", "data": "b"},
    ]
    assert case.outcome == "end"
    assert driver.failure is None


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("echo no module >&2; exit 3", r"exited with status 3\nIts stderr ends:\n  no module"),
        ("exec sleep 60", "did not say hello within 1 s"),
        ("echo Welcome; exec sleep 60", "not a driver message .*: Welcome"),
        (HELLO.replace('"protocol":1', '"protocol":2'), "speaks protocol 2"),
        (HELLO.replace(',"calls":[]', ""), "missing required field `calls`"),
        ("""echo '{"type":"end","case":"1"}'""", "did not begin with a hello"),
        (r"printf '\033[2J\377\n'", r"\): \\x1b\[2J\ufffd"),
    ],
)
async def test_a_driver_that_never_gets_going(script, expected):
    with pytest.raises(DriverError, match=expected) as raised:
        async with shell(
            script, patience=1 if "within" in expected else DEADLINE, advice="Install it."
        ):
            pass
    assert str(raised.value).endswith("Install it.")


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("read _; echo dying >&2; kill -9 $$", r"killed by signal 9\nIts stderr ends:\n  dying"),
        ("read _; sleep 60 & exit 4", "exited with status 4"),
        ("exec sleep 60", "did not read its stdin for 1 s"),
        ("exec sleep 60 <&-", "did not read its stdin for 1 s"),
        ("exec cat", r"not a driver message .*\[redacted\]"),
        ("""read _; echo '{"type":"end","case":"9"}'""", "case '9', which was never started"),
        (f"read _; {HELLO}", "said hello twice"),
    ],
)
async def test_a_failure_breaks_open_and_later_cases(script, expected):
    async with shell(f"{HELLO}; {script}") as driver:
        if "did not read" in expected:
            driver.patience = 1
        first = await run_case(driver, headers={"Authorization": "Bearer secret"})
        later = await run_case(driver)
    assert re.search(expected, str(driver.failure))
    assert first.reports == later.reports == [("broken", "", str(driver.failure))]
    assert "secret" not in first.outcome


async def test_a_cancelled_case_reports_nothing_more():
    ends = "; ".join(f"""echo '{{"type":"end","case":"{case}"}}'""" for case in "12")
    async with shell(f"{HELLO}; read _; read _; read _; {ends}; read _") as driver:
        cancelled = Case(driver)
        cancelled.cancel()
        assert (await run_case(driver)).outcome == "end"
    assert cancelled.reports == []


async def test_half_of_a_surrogate_pair_is_shown_as_garbled_and_kills_nothing():
    line = r'{"type":"error","case":"1","message":"\ud83c, \udf0d, \ud83c\udf0d, \\ud83c"}'
    async with shell(f"{HELLO}; read _; printf '%s\\n' '{line}'; read _") as driver:
        assert (await run_case(driver)).outcome == "error: \ufffd, \ufffd, 🌍, \\ud83c"


def test_one_driver_follows_another_under_uvloop():
    echo = """head -n 1 | sed 's/"start"/"item"/'; echo '{"type":"end","case":"1"}'; read _"""
    larger_than_a_pipe = "x" * 300_000

    async def main():
        for _ in range(3):
            async with shell(f"{HELLO}; {echo}") as driver:
                case = await run_case(driver, view="echo", value=larger_than_a_pipe)
            assert case.items("echo") == [larger_than_a_pipe]

    uvloop.run(main())


async def test_keys_and_proxies_are_not_inherited(monkeypatch):
    monkeypatch.setenv("LANGSMITH_API_KEY", "secret")
    monkeypatch.setenv("HTTP_PROXY", "secret")
    with pytest.raises(DriverError) as raised:
        async with shell("env | grep -e secret -e no_proxy >&2"):
            pass
    assert str(raised.value).endswith("Its stderr ends:\n  no_proxy=*")


@pytest.mark.parametrize("ending", ["leaves", "is cancelled", "is killed"])
async def test_nothing_outlives_the_harness(ending):
    """The driver and its child ignore stdin and share a socket, which closes when both are gone."""
    connected = asyncio.Queue()
    server = await asyncio.start_server(lambda *pair: connected.put_nowait(pair), "127.0.0.1")
    stubborn = f"""
import os, socket, time
held = socket.create_connection({server.sockets[0].getsockname()})
if os.fork() and {ending != "is cancelled"}:
    os.system({HELLO!r})
held.send(b".")
time.sleep(60)
"""
    harness = f"""
import asyncio, sys
from stream_harness.peers.drivers.process import ProcessDriver
async def use():
    async with ProcessDriver([sys.executable, "-c", {stubborn!r}]):
        await asyncio.sleep({0 if ending == "leaves" else 60})
async def main():
    task = asyncio.create_task(use())
    await asyncio.to_thread(input)
    task.cancel()
    await asyncio.sleep(60)
asyncio.run(main())
"""
    with subprocess.Popen([sys.executable, "-c", harness], stdin=subprocess.PIPE) as process:
        try:
            async with asyncio.timeout(DEADLINE):
                reader, writer = await connected.get()
                assert await reader.readexactly(2) == b".."
                if ending == "is killed":
                    process.kill()
                elif ending == "is cancelled":
                    process.stdin.write(b"\n")
                    process.stdin.flush()
                assert await reader.read() == b""
            writer.close()
        finally:
            process.kill()
            server.close()


async def test_a_missing_interpreter_is_named(tmp_path):
    with pytest.raises(DriverError, match=r"(?s)cannot start: .*nowhere.*--client-python"):
        async with builtin_driver("httpx-sse", tmp_path / "nowhere"):
            pass


async def test_a_missing_client_says_how_to_install_it(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path], check=True)
    with pytest.raises(DriverError, match=r"(?s)No module named.*pip install langgraph-sdk"):
        async with builtin_driver("langgraph-py", tmp_path / "bin" / "python"):
            pass


def test_an_unknown_client_gets_a_suggestion():
    with pytest.raises(UsageError, match="did you mean 'eventsource'"):
        builtin_driver("event-source")
