"""The built-in drivers around the real clients."""

import asyncio
import json
from pathlib import Path
from uuid import uuid4

import pytest
from aiohttp import web

from drivers.driving import DEADLINE, Case, forever, run_case, serving, stream
from drivers.thread_server import COMPLETING, INTERRUPTING, STATE, USAGE, ThreadServer
from stream_harness.model.errors import DriverError
from stream_harness.peers.drivers.builtin import builtin_driver

pytestmark = pytest.mark.peers

PEERS = Path(__file__).parents[2] / ".peers"
HOMES = {"langgraph-py": "langgraph-sdk-0.4.17", "httpx-sse": "httpx-sse"}
sdks = pytest.mark.parametrize("client", ["langgraph-py", "langgraph-js"])
# Divides an SDK's seconds into milliseconds.
FAST = 1000
RAW_VIEWS = ["events", "subscribe"]


def installed(client, home=None):
    python = PEERS / (home or HOMES.get(client, "")) / "bin" / "python"
    return builtin_driver(client, python, PEERS / "node")


async def run_offers(driver, call, **arguments):
    """Runs `call` once for each variant and profile."""
    offers = [offer for offer in driver.hello.calls if offer.call == call]
    assert offers
    return [
        await run_case(
            driver, call=call, variant=offer.variant, profile=offer.profiles[0], **arguments
        )
        for offer in offers
    ]


@pytest.mark.parametrize("client", ["eventsource", "httpx-sse", "langgraph-py"])
async def test_sse(client):
    async def handler(request):
        name = json.dumps(request.headers["X-Name"])
        await stream(request, f"id: 1\ndata: {name}\n\nevent: error\nid: 2\ndata: 2\n\ndata: 3\n\n")
        await forever()

    async with serving(handler) as url, installed(client) as driver:
        cases = await run_offers(driver, "sse", url=url, stop_at="error", headers={"X-Name": "a"})
    key, first, second = ("json", "a", 2) if client == "langgraph-py" else ("data", '"a"', "2")
    for case in cases:
        assert case.reports == [
            ("item", "events", {"event": "message", key: first, "id": "1"}),
            ("item", "events", {"event": "error", key: second, "id": "2"}),
            ("end", "", None),
        ]


@pytest.mark.parametrize(("version", "parts"), [("0.4.10", 2), ("0.4.11", 1)])
async def test_the_decoder_shows_what_a_heartbeat_makes(version, parts):
    async def handler(request):
        return await stream(request, "id: 1\ndata: 1\n\n: heartbeat\n\n")

    home = f"langgraph-sdk-{version}"
    async with serving(handler) as url, installed("langgraph-py", home) as driver:
        (case,) = await run_offers(driver, "sse", url=url)
    assert (driver.hello.version, len(case.items("events"))) == (version, parts)


async def test_eventsource_warns_as_it_reconnects_and_fails_when_closed():
    async def handler(request):
        if "Last-Event-ID" in request.headers:
            return web.Response(status=503)
        return await stream(request, "retry: 100000\nid: 1\ndata: x\n\n")

    async with serving(handler) as url, installed("eventsource") as driver:
        (case,) = await run_offers(driver, "sse", url=url, speed=FAST)
    assert [what for what, _, _ in case.reports] == ["item", "warning", "wait", "error"]
    assert case.waits == [100]
    assert "503" in case.outcome


@sdks
async def test_run_calls(client):
    async def handler(request):
        body = await request.json() if request.can_read_body else {}
        seen = {"path": request.path, "cursor": request.headers.get("Last-Event-ID")}
        seen |= {"input": body.get("input"), "wait": request.query.get("wait")}
        if not request.path.endswith("/stream"):
            return web.json_response(seen)
        done = 'event: metadata\ndata: {"status":"run_done"}\n\nevent: end\ndata: 1\n\n'
        return await stream(request, f"event: values\ndata: {json.dumps(seen)}\nid: 7\n\n{done}")

    plain = {"cursor": None, "input": None, "wait": None}
    expected = {
        "runs.stream": {"path": "/threads/t/runs/stream", "input": {"n": "\u2028"}},
        "runs.join_stream": {"path": "/threads/t/runs/r/stream", "cursor": "6"},
        "threads.join_stream": {"path": "/threads/t/stream", "cursor": "6"},
        "runs.wait": {"path": "/threads/t/runs/wait", "input": {"n": "\u2028"}},
        "runs.join": {"path": "/threads/t/runs/r/join"},
        "runs.cancel": {"path": "/threads/t/runs/r/cancel", "wait": "1"},
    }
    arguments = {"thread": "t", "run": "r", "assistant": "a", "input": {"n": "\u2028"}}
    async with serving(handler) as url, installed(client) as driver:
        for call, request in expected.items():
            for case in await run_offers(driver, call, url=url, last_event_id="6", **arguments):
                assert case.outcome == "end"
                if call.endswith("stream"):
                    parts = case.items("parts")
                    assert parts[0] == {"event": "values", "json": plain | request, "id": "7"}
                    assert len(parts) == (2 if call == "threads.join_stream" else 3)
                else:
                    assert case.items("result") == [plain | request]


@sdks
async def test_timeout_and_speed_reach_the_client(client):
    """At its own pace the client would take 300 s to notice the stall, and 20 s to give up."""

    async def handler(request):
        if request.method == "GET":
            return web.Response(status=503)
        await stream(request, "event: values\ndata: 1\n\n", Location="/threads/t/runs/r/stream")
        return await forever()

    async with serving(handler) as url, installed(client) as driver:
        arguments = {"thread": "t", "assistant": "a", "timeout": 1, "speed": FAST}
        for case in await run_offers(driver, "runs.stream", url=url, **arguments):
            assert case.items("parts") == [{"event": "values", "json": 1}]
            assert case.outcome.startswith("error: ")
            assert len(case.warnings) == (5 if client == "langgraph-py" else 0)


@sdks
async def test_cancelling_hangs_up(client):
    hung_up = asyncio.Queue()

    async def handler(request):
        await stream(request, "event: values\ndata: 1\n\n")
        try:
            await forever()
        finally:
            hung_up.put_nowait(request)

    async with serving(handler) as url, installed(client) as driver:
        for variant in {offer.variant for offer in driver.hello.calls} - {"decoder"}:
            case = Case(driver, call="runs.stream", variant=variant, url=url, assistant="a")
            (await case.until("item")).cancel()
            assert (await asyncio.wait_for(hung_up.get(), DEADLINE)).path == "/runs/stream"


async def read_views(client, server, views, **arguments):
    """Reads each view alone, on each variant and transport that offers it."""

    def thread_for(view):
        thread = str(uuid4())
        if view in ("subgraphs", "subagents", "messages", "messages-drained"):
            server.awaited[thread].add("messages")
        return thread

    async with serving(server.handle) as url, installed(client) as driver:
        arguments |= {"call": "threads.stream", "url": url, "assistant": "a", "input": {}}
        cases = [
            (view, Case(driver, **arguments, **api_call, views=[view], thread=thread_for(view)))
            for offer in driver.hello.calls
            if offer.call == "threads.stream"
            for api_call in [{"variant": offer.variant, "profile": offer.profiles[0]}]
            for view in views
            if view.partition(":")[0] in offer.views
        ]
        for _, case in cases:
            assert (await case.finished()).outcome == "end"
    assert {view for view, _ in cases} == set(views) - set(driver.hello.missing)
    return [(view, case.items(view)) for view, case in cases]


@sdks
async def test_views(client):
    python = client == "langgraph-py"
    root = {"id": "root", "text": "root", "reasoning": "", "tool_calls": [], "usage": USAGE}
    child = {"path": ["child:1"], "name": "child", "texts": ["inner"]}
    call = {"id": "c", "name": "add", "input": {"n": 1}, "output": 2}
    last = {
        "messages-drained": root,
        "values": STATE,
        "output": STATE,
        "tool_calls": call | {"deltas": []} if python else call,
        "subgraphs": child | {"status": "completed"} if python else child,
        "extensions:progress": {"name": "progress", "payload": 50} if python else 50,
    }
    # The async Python SDK hangs when deltas are read inside the loop over messages.
    last |= {"subagents": last["subgraphs"]} if python else {"messages": root}
    for view, items in await read_views(client, ThreadServer(COMPLETING), [*last, *RAW_VIEWS]):
        if view in RAW_VIEWS:
            # JavaScript mixes in the events of its own subscriptions, so the order varies.
            events = sorted((i["seq"], i["method"]) for i in items if i["type"] == "event")
            assert events == list(enumerate((method for method, _, _ in COMPLETING), 1))
        else:
            assert items[-1] == last[view]


@sdks
async def test_responding_goes_on_to_the_next_run(client):
    server = ThreadServer(INTERRUPTING, COMPLETING)
    for view, items in await read_views(client, server, ["interrupts", *RAW_VIEWS], respond="yes"):
        if view == "interrupts":
            assert items == [{"id": "i", "value": "sure?"}]
        else:
            assert items[-1]["params"]["data"] == {"event": "completed"}
    answer = {"interrupt_id": "i", "namespace": [], "response": "yes"}
    assert all(commands[1:] == [answer] for commands in server.commands.values())


async def test_giving_up_on_a_thread_calls_a_hook_in_javascript():
    opened = []

    async def handler(request):
        opened.append(request)
        return await stream(request, ": open\n\n") if len(opened) == 1 else web.Response(status=503)

    async with serving(handler) as url, installed("langgraph-js") as driver:
        arguments = {"thread": "t", "assistant": "a", "views": ["values"], "speed": FAST}
        case = await run_case(driver, call="threads.stream", url=url, **arguments)
    hooks = [message for what, _, message in case.reports if what == "hook"]
    assert "Protocol request failed: 503" in hooks[0]
    assert case.outcome == "end"


async def test_a_release_without_a_call_says_so(tmp_path):
    python = tmp_path / "python"
    python.write_text(f"""#!{PEERS / HOMES["langgraph-py"]}/bin/python
import os, runpy, sys
from langgraph_sdk import client
del client.ThreadsClient.stream, client.SyncThreadsClient.stream
sys.argv.pop(0)
sys.path[0] = os.path.dirname(sys.argv[0])
runpy.run_path(sys.argv[0], run_name="__main__")
""")
    python.chmod(0o755)
    async with builtin_driver("langgraph-py", python) as driver:
        offered = {offer.call for offer in driver.hello.calls}
    assert "runs.stream" in offered and "threads.stream" not in offered
    assert list(driver.hello.missing) == ["threads.stream"]


async def test_a_missing_package_says_how_to_install_it(tmp_path):
    with pytest.raises(DriverError, match=r"(?s)is not installed.*npm install eventsource"):
        async with builtin_driver("eventsource", directory=tmp_path):
            pass


async def test_what_a_node_client_prints_or_drops_goes_to_its_case(tmp_path):
    package = tmp_path / "node_modules" / "eventsource"
    package.mkdir(parents=True)
    (package / "package.json").write_text('{"version":"0.1","type":"module","exports":"./a.js"}')
    (package / "a.js").write_text("""
        console.log("noise");
        export class EventSource extends EventTarget {
          constructor(url) {
            super();
            setTimeout(async () => { console.warn("at %s", url); throw new RangeError(url); }, 10);
          }
          close() {}
        }""")
    async with builtin_driver("eventsource", directory=tmp_path) as driver:
        for name, case in [(name, Case(driver, call="sse", url=name)) for name in "abc"]:
            await case.finished()
            assert (case.warnings, case.outcome) == ([f"at {name}"], f"error: RangeError: {name}")
