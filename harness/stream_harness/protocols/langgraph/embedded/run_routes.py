"""LangGraph's threads and runs: their records, their streams, and waiting for them."""

import asyncio
from contextlib import suppress
from typing import Any
from uuid import uuid4

from aiohttp import web

from stream_harness.model.jsonvalue import parse_object
from stream_harness.model.trace import Request
from stream_harness.peers.embedded.log import HEARTBEAT_SECONDS
from stream_harness.peers.embedded.service import Service, refuse
from stream_harness.protocols.langgraph.embedded.threads import EmbeddedThreads, Run, Thread
from stream_harness.protocols.langgraph.runs import RUNS

_RUN_STREAM, _THREAD_STREAM, _ = RUNS.surfaces


def _record(thread: Thread, run: Run) -> dict[str, Any]:
    return {"run_id": run.id, "thread_id": thread.id, "status": run.status}


def _locations(request: web.Request, thread: Thread, run: Run, action: str) -> dict[str, str]:
    owner = f"/threads/{thread.id}" if "thread" in request.match_info else ""
    path = f"{owner}/runs/{run.id}"
    return {"Location": f"{path}/{action}", "Content-Location": path}


class RunRoutes:
    def __init__(self, service: Service) -> None:
        self.service = service
        self.threads = service.shared(EmbeddedThreads)
        self._stateless: dict[str, Thread] = {}

    def routes(self) -> list[web.RouteDef]:
        routes = [
            web.get("/ok", self.info),
            web.get("/info", self.info),
            web.post("/assistants/search", self.assistants),
            web.post("/threads", self.create_thread),
            web.get("/threads/{thread}", self.get_thread),
            web.delete("/threads/{thread}", self.delete_thread),
            web.get("/threads/{thread}/state", self.state),
            web.post("/threads/{thread}/history", self.history),
            web.get("/threads/{thread}/stream", self.thread_stream),
            web.get("/threads/{thread}/runs", self.list_runs),
        ]
        for runs in ("/threads/{thread}/runs", "/runs"):
            routes += [
                web.post(runs, self.create_run),
                web.post(runs + "/stream", self.stream_new_run),
                web.post(runs + "/wait", self.wait),
                web.get(runs + "/{run}", self.get_run),
                web.get(runs + "/{run}/stream", self.join_stream),
                web.get(runs + "/{run}/join", self.join),
                web.post(runs + "/{run}/cancel", self.cancel),
            ]
        return routes

    def _thread(self, request: web.Request) -> Thread:
        if thread := self.threads.by_id.get(request.match_info["thread"]):
            return thread
        raise refuse(web.HTTPNotFound, "Thread not found")

    def _run(self, request: web.Request) -> tuple[Thread, Run]:
        id = request.match_info["run"]
        stateless = "thread" not in request.match_info
        thread = self._stateless.get(id) if stateless else self._thread(request)
        if thread is None or id not in thread.runs:
            raise refuse(web.HTTPNotFound, "Run not found")
        return thread, thread.runs[id]

    async def _start(self, request: web.Request) -> tuple[Thread, Run]:
        asked = parse_object(await request.read())
        script = self.threads.script(asked.get("assistant_id"))
        if not isinstance(asked.get("stream_mode"), str | list | None):
            raise refuse(web.HTTPUnprocessableEntity, "stream_mode must be a name or a list")
        thread = self.threads.thread(request.match_info.get("thread") or str(uuid4()))
        run = thread.start_parts(script, asked)
        if "thread" not in request.match_info:
            self._stateless[run.id] = thread
        return thread, run

    async def info(self, request: web.Request) -> web.Response:
        return web.json_response({"ok": True, "version": "embedded"})

    async def assistants(self, request: web.Request) -> web.Response:
        asked = parse_object(await request.read())
        names = [n for n in self.threads.assistants if asked.get("graph_id") in (None, n)]
        return web.json_response([{"assistant_id": name, "graph_id": name} for name in names])

    async def create_thread(self, request: web.Request) -> web.Response:
        id = parse_object(await request.read()).get("thread_id") or uuid4()
        return web.json_response({"thread_id": self.threads.thread(str(id)).id, "status": "idle"})

    async def get_thread(self, request: web.Request) -> web.Response:
        thread = self._thread(request)
        return web.json_response({"thread_id": thread.id, "status": thread.status})

    async def delete_thread(self, request: web.Request) -> web.Response:
        self.threads.delete(self._thread(request).id)
        return web.Response(status=204)

    async def state(self, request: web.Request) -> web.Response:
        return web.json_response(body=self._thread(request).state)

    async def history(self, request: web.Request) -> web.Response:
        return web.json_response(body=b"[%b]" % self._thread(request).state)

    async def list_runs(self, request: web.Request) -> web.Response:
        thread = self._thread(request)
        return web.json_response([_record(thread, run) for run in reversed(thread.runs.values())])

    async def create_run(self, request: web.Request) -> web.Response:
        return web.json_response(_record(*await self._start(request)))

    async def get_run(self, request: web.Request) -> web.Response:
        return web.json_response(_record(*self._run(request)))

    async def stream_new_run(self, request: web.Request) -> web.StreamResponse:
        thread, run = await self._start(request)
        headers = _locations(request, thread, run, "stream")
        stops_with_reader = parse_object(await request.read()).get("on_disconnect") == "cancel"
        try:
            return await self.service.stream(request, _RUN_STREAM, run.log, 0, headers=headers)
        finally:
            if stops_with_reader:
                run.task.cancel()

    async def join_stream(self, request: web.Request) -> web.StreamResponse:
        thread, run = self._run(request)
        cursor = request.headers.get("Last-Event-ID")
        position = self.service.start_of(run.log, cursor) if cursor else len(run.log.events)
        wanted = _RUN_STREAM.subscription(Request(0, 0, "GET", request.path_qs)).filter
        headers = _locations(request, thread, run, "stream")
        return await self.service.stream(request, _RUN_STREAM, run.log, position, wanted, headers)

    async def thread_stream(self, request: web.Request) -> web.StreamResponse:
        log = self._thread(request).parts
        cursor = request.headers.get("Last-Event-ID")
        position = self.service.start_of(log, cursor) if cursor else len(log.events)
        return await self.service.stream(request, _THREAD_STREAM, log, position)

    async def wait(self, request: web.Request) -> web.StreamResponse:
        return await self._result(request, *await self._start(request))

    async def join(self, request: web.Request) -> web.StreamResponse:
        return await self._result(request, *self._run(request))

    async def cancel(self, request: web.Request) -> web.StreamResponse:
        thread, run = self._run(request)
        run.task.cancel()
        if request.query.get("wait", "").lower() in ("1", "true"):
            return await self._result(request, thread, run)
        return web.Response(status=202)

    async def _result(self, request: web.Request, thread: Thread, run: Run) -> web.StreamResponse:
        response = web.StreamResponse(headers=_locations(request, thread, run, "join"))
        response.content_type = "application/json"
        with suppress(ConnectionError):
            await response.prepare(request)
            while not run.log.closed:
                await response.write(b"\n")
                await asyncio.wait([run.task], timeout=HEARTBEAT_SECONDS)
            await response.write(thread.result(run))
        return response
