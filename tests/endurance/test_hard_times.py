"""What is left when a process is killed or starved, and who else a bad peer harms."""

import asyncio
import json
import os
import resource
import signal
import socket
import subprocess
import time
from contextlib import ExitStack, suppress

import pytest

from live.live_kit import HARNESS, WORDS, RunningProxy, connection, harness, result_in, serving
from proxy.rig import E1, E2, LAST, SSE_HEAD, chunks, get, read_reply, reset, rig, until
from stream_harness.model.trace import Data
from stream_harness.traces.files import read_trace


@pytest.mark.parametrize("faults", [(), ("fragment:size=9",)])
async def test_bad_upstreams_harm_only_their_own_connections(faults):
    go = asyncio.Event()

    async def upstream(reader, writer):
        path = it.requests[-1].split()[1]
        if path == b"/malformed":
            writer.write(b"HTTP/1.1 twenty\r\n\0\r\n")
        elif path != b"/silent":
            writer.write(SSE_HEAD + chunks(E1) + b"zz\r\n" * (path == b"/bad-chunk"))
        if path == b"/dies":
            reset(writer)
        elif path == b"/sound":
            await go.wait()
            writer.write(chunks(E2) + LAST)
        await reader.read()

    async with rig(upstream, *faults) as it:
        sound, _ = await it.connect(get("/sound"))
        await it.connect(get("/silent"))
        await until(lambda: len(it.requests) == 2)
        for path in ("/malformed", "/bad-chunk", "/dies"):
            reply = await it.fetch(get(path))
            assert not reply.wire.endswith(LAST)
        go.set()
        assert (await read_reply(sound)).body == E1 + E2
        assert [by for by, _ in it.ends] == ["server"] * 4


@pytest.mark.parametrize(("descriptors", "accept"), [(40, "text/event-stream"), (41, "*/*")])
def test_running_out_of_descriptors_is_said_and_blames_nobody(tmp_path, descriptors, accept):
    """A stream takes two, so one limit runs out at a client's socket and one at an upstream's."""

    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (descriptors, descriptors))

    with serving() as origin, ExitStack() as held:
        options = ("--upstream", origin, "--json", "result.json")
        proxy = held.enter_context(RunningProxy(tmp_path, *options, preexec_fn=limit))
        port = int(proxy.next_word().rpartition(":")[2])
        for number in range(25):
            client = held.enter_context(socket.create_connection(("127.0.0.1", port), 10))
            with suppress(ConnectionError):
                client.sendall(get(f"/idle/{number}", accept=accept))
                client.recv(1)
        assert proxy.stop() == 3
    assert "ulimit -n" in proxy.out
    assert not result_in(tmp_path)["findings"]


def test_a_killed_proxy_leaves_a_trace_that_can_be_checked(tmp_path):
    trace = tmp_path / "trace.jsonl"
    with serving() as origin, RunningProxy(tmp_path, "--upstream", origin, "--record", trace) as it:
        connection(it.next_word())
        for _ in range(3000):
            if b"[DONE]" in trace.read_bytes():
                break
            time.sleep(0.02)
        assert it.stop(signal.SIGKILL) == -signal.SIGKILL
    assert b"[DONE]" in b"".join(one.data for one in read_trace(trace) if type(one) is Data)
    assert harness(tmp_path, "check", trace, "--json", "result.json").returncode == 0
    assert result_in(tmp_path)["counts"]["events"] > len(WORDS)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_gate_leaves_no_driver_and_is_marked_incomplete(tmp_path, number):
    hello = {"type": "hello", "protocol": 1, "name": "deaf", "version": "1"}
    hello["calls"] = [{"call": "sse", "profiles": ["sse"]}]
    driver = tmp_path / "driver.sh"
    driver.write_text(
        f"trap '' INT TERM; echo '{json.dumps(hello)}'; read start;"
        " echo $$ >new; mv new pid; exec sleep 60"
    )
    command = [*HARNESS, "run", "--client-cmd", f"sh {driver}", "--json", "result.json"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as gate:
        while gate.poll() is None and not (tmp_path / "pid").exists():
            time.sleep(0.02)
        gate.send_signal(number)
        gate.communicate(timeout=30)
    assert gate.returncode == 128 + number
    assert result_in(tmp_path)["complete"] is False
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)


def test_a_full_disk_is_no_pass_for_a_gate(tmp_path):
    done = harness(tmp_path, "run", "--client", "reference", "-k", "control", "--json", "/dev/full")
    assert done.returncode == 2
    assert "/dev/full: cannot write it: No space left" in done.stderr
