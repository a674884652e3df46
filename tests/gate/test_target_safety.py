"""What a gate may and may not do on someone's server."""

import asyncio
import shlex
import signal
import sys
from contextlib import asynccontextmanager

import pytest
from aiohttp import web

from gates import gate, ids
from stream_harness import Rig
from stream_harness.engine.server.scripts import SCRIPTS, RunScript
from stream_harness.engine.target import MAX_CONNECTIONS, Target
from stream_harness.model.errors import InputError, TargetError, UsageError
from stream_harness.peers.embedded.server import listening
from stream_harness.peers.embedded.service import Service
from stream_harness.protocols.langgraph.embedded.event_routes import EventRoutes
from stream_harness.protocols.langgraph.embedded.run_routes import RunRoutes
from stream_harness.protocols.langgraph.embedded.threads import EmbeddedThreads

KEY = "planted-0123456789-credential"


class Deployment:
    """The embedded server behind a doorman who notes every request."""

    def __init__(self, refuse=lambda request: None, **options):
        self.service, self.refuse = Service(**options), refuse
        self.service.shared(EmbeddedThreads).thread("someone-elses")
        self.requests, self.open, self.most_open = [], 0, 0

    def guarded(self, route):
        async def handle(request):
            self.requests.append(
                (request.method, request.path, await request.text(), request.headers)
            )
            if (refusal := self.refuse(request)) is not None:
                return refusal
            self.open += 1
            self.most_open = max(self.most_open, self.open)
            try:
                return await route.handler(request)
            finally:
                self.open -= 1

        return web.route(route.method, route.path, handle)

    @asynccontextmanager
    async def running(self):
        routes = EventRoutes(self.service).routes() + RunRoutes(self.service).routes()
        async with listening(map(self.guarded, routes)) as url:
            yield url

    @property
    def runs(self):
        return [
            body
            for method, path, body, _ in self.requests
            if method == "POST"
            and path.endswith(("/commands", "/runs/stream", "/runs/wait", "/runs"))
        ]


def workload(tmp_path, *assistants):
    path = tmp_path / "workload.yaml"
    path.write_text(
        "runs:\n" + "".join(f"- {{assistant: {one}, input: {{}}}}\n" for one in assistants)
    )
    return str(path)


async def test_the_budget_of_runs_and_connections_holds_and_only_our_threads_go(tmp_path):
    deployment = Deployment()
    jobs = workload(tmp_path, "long", "tools", "nested", "custom", "agent", "failure")
    async with deployment.running() as url:
        result = await gate(target_url=url, workload=jobs, max_runs=7)
    assert (result.verdict, ids(result)) == ("pass", [])
    assert len(deployment.runs) == result.counts.runs == 7
    assert 10 < deployment.most_open <= MAX_CONNECTIONS
    assert not any(
        thread.runs for thread in deployment.service.shared(EmbeddedThreads).by_id.values()
    )
    assert "someone-elses" in deployment.service.shared(EmbeddedThreads).by_id
    assert any("--max-runs" in gap for gap in result.not_covered)


@pytest.mark.parametrize(("respond", "answers"), [(None, 0), ("true", 1)])
async def test_an_interrupt_is_answered_only_when_we_are_told_how(respond, answers):
    deployment = Deployment()
    async with deployment.running() as url:
        cases = "langgraph-events/ and (uncut or second-run)"
        await gate(cases, target_url=url, assistant="approval", respond=respond)
    assert sum("input.respond" in body for body in deployment.runs) == answers
    # A second input on a paused thread would be taken for the answer.
    assert sum("run.start" in body for body in deployment.runs) == 1 + answers


async def test_a_429_is_waited_out():
    turns = iter([True, False] * 3)

    def busy(request):
        if request.method == "POST" and next(turns, False):
            return web.Response(status=429, headers={"Retry-After": "0"})
        return None

    async with Deployment(busy).running() as url:
        result = await gate("langgraph-runs/agent/uncut", target_url=url)
    assert (result.verdict, result.counts.passed) == ("pass", 1)


async def test_eviction_with_a_signal_is_no_finding():
    async with Deployment(buffer=6).running() as url:
        result = await gate("resume-after-run and not subgraphs and not cancel", target_url=url)
    assert (result.verdict, ids(result)) == ("pass", [])
    assert result.evidence["langgraph-ws"]["bad-cursor"]


async def test_a_key_goes_to_the_target_and_into_no_file(tmp_path, monkeypatch):
    class Echoing(Service):
        def select(self, surface, wanted, events, replayed):
            for event in events:
                event.data = event.data.replace(b"bye", KEY.encode())
            return events + events[-1:]

    monkeypatch.setenv("STREAM_HARNESS_API_KEY", KEY)
    deployment = Deployment()
    deployment.service = Echoing()
    async with deployment.running() as url:
        result = await gate("langgraph-runs/agent/uncut", target_url=url, out=str(tmp_path))
    assert {headers["x-api-key"] for *_, headers in deployment.requests} == {KEY}
    saved = [path.read_text() for path in tmp_path.rglob("*.jsonl")]
    assert result.verdict == "fail"
    assert saved
    assert KEY not in "".join(saved) + repr(result)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"assistant": "agnet"}, UsageError, "did you mean 'agent'"),
        ({"input": "{oops"}, UsageError, "--input is not JSON"),
        ({"input": r'"\ud800"'}, UsageError, "--input is not JSON"),
        ({"header": ("no colon",)}, UsageError, "NAME: VALUE"),
        ({"profile": ("langgraph-event",)}, UsageError, "did you mean 'langgraph-events'"),
    ],
)
async def test_a_mistake_stops_the_gate_before_any_run(options, error, words):
    deployment = Deployment()
    async with deployment.running() as url:
        with pytest.raises(error, match=words):
            await gate(target_url=url, **options)
    assert deployment.runs == []


async def test_a_401_says_how_to_give_credentials():
    async with Deployment(lambda request: web.Response(status=401)).running() as url:
        with pytest.raises(TargetError, match="STREAM_HARNESS_API_KEY"):
            await gate(target_url=url)


async def test_a_key_that_a_refusal_quotes_is_hidden():
    def quoting(request):
        return web.Response(status=500, text=f"who is {request.headers['x-tenant']}?")

    async with Deployment(quoting).running() as url:
        rig = Rig(target_url=url, header=f"x-tenant: {KEY}")
        with pytest.raises(TargetError, match="who is") as refusal:
            await asyncio.to_thread(rig.__enter__)
    assert KEY not in str(refusal.value)


async def test_a_golden_trace_that_nothing_is_compared_with_is_never_passed_over(tmp_path):
    (tmp_path / "plain.sse").write_text("data: a\n\n")
    async with Deployment().running() as url:
        with pytest.raises(InputError, match="no stream that the target's can be compared with"):
            await gate(target_url=url, golden=str(tmp_path / "plain.sse"))
        result = await gate("langgraph-runs/agent/uncut", target_url=url, golden=str(tmp_path))
    assert f"golden traces that {tmp_path} lacks: agent.jsonl" in result.not_covered


async def test_a_jobs_name_never_breaks_the_command_that_reproduces_it(tmp_path):
    class Repeating(Service):
        def select(self, surface, wanted, events, replayed):
            return events + events[-1:]

    (tmp_path / "jobs.yaml").write_text("runs: [{assistant: agent, name: 'a (short) chat'}]")
    jobs = str(tmp_path / "jobs.yaml")
    result = await gate("langgraph-events/ and uncut", service=Repeating(), workload=jobs)
    keyword = shlex.split(result.findings[0].reproduce)[-1]
    assert (await gate(keyword, service=Repeating(), workload=jobs)).verdict == "fail"


async def test_a_pause_that_the_stream_never_told_of_is_no_crash(monkeypatch):
    class Mute(Service):
        def select(self, surface, wanted, events, replayed):
            return []

    monkeypatch.setattr("stream_harness.engine.server.watching.PATIENCE", 0.1)
    cases = "langgraph-events/approval/uncut"
    result = await gate(cases, service=Mute(), assistant="approval", respond="true")
    assert result.verdict != "pass"
    assert "no input.requested event" in " ".join(result.inconclusive)


async def test_our_crash_on_one_thread_is_inconclusive_and_spares_the_others(monkeypatch):
    async def crash(run):
        raise KeyError("run_id")

    monkeypatch.setitem(SCRIPTS, "wait", RunScript(crash, ["wait"]))
    result = await gate("langgraph-runs/agent/wait or langgraph-runs/agent/uncut")
    assert (result.verdict, result.findings, result.counts.passed) == ("inconclusive", [], 1)
    assert result.inconclusive == ["agent: the harness failed: KeyError('run_id')"]


async def test_a_remote_assistant_needs_both_its_name_and_an_input(monkeypatch):
    monkeypatch.setattr(Target, "is_local", False)
    deployment = Deployment()
    async with deployment.running() as url:
        for options in ({}, {"assistant": "agent"}, {"input": "{}"}):
            with pytest.raises(UsageError, match="--assistant and --input"):
                await gate(target_url=url, **options)
    assert deployment.runs == []


async def harness(tmp_path, *arguments):
    return await asyncio.create_subprocess_exec(
        sys.executable,
        "-m",
        "stream_harness",
        *arguments,
        cwd=tmp_path,
        stdout=asyncio.subprocess.PIPE,
    )


async def test_a_dry_run_lists_its_runs_and_starts_none(tmp_path):
    deployment = Deployment()
    async with deployment.running() as url:
        process = await harness(tmp_path, "run", "--target-url", url, "--dry-run")
        output, _ = await process.communicate()
    assert process.returncode == 0
    assert b'langgraph-events/agent/uncut: agent, with input {"messages"' in output
    assert not [one for one in deployment.requests if one[1] == "/threads"] + deployment.runs


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
async def test_a_signal_deletes_our_threads_and_leaves_an_incomplete_report(tmp_path, number):
    deployment = Deployment()
    async with deployment.running() as url:
        slow = ("--assistant", "long", "--input", '{"pace": 1}', "--json", "result.json")
        process = await harness(tmp_path, "run", "--target-url", url, *slow)
        async with asyncio.timeout(30):
            while not deployment.runs:
                await asyncio.sleep(0.05)
            process.send_signal(number)
            await process.communicate()
    assert process.returncode == 128 + number
    assert not any(
        thread.runs for thread in deployment.service.shared(EmbeddedThreads).by_id.values()
    )
    assert '"complete": false' in (tmp_path / "result.json").read_text()
