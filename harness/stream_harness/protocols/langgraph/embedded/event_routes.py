"""LangGraph event streaming: commands, and the thread's events over SSE and WebSocket."""

import asyncio
from contextlib import suppress
from typing import Any
from uuid import uuid4

from aiohttp import web

from stream_harness.model.jsonvalue import as_list, as_object, dump, parse_object
from stream_harness.peers.embedded.service import Evicted, Service, refuse
from stream_harness.protocols.base import Event, Filter
from stream_harness.protocols.langgraph.embedded.threads import EmbeddedThreads, Thread
from stream_harness.protocols.langgraph.events import (
    CHANNELS,
    EVENTS,
    RECONNECT,
    SUBSCRIBE,
    filter_from,
)

_SURFACE = EVENTS.surfaces[0]
_BAD_CHANNELS = "channels must be a non-empty list of known channels"


def _has_channels(params: dict[str, Any]) -> bool:
    channels = as_list(params.get("channels"))
    return bool(channels) and all(str(name).partition(":")[0] in CHANNELS for name in channels)


def _since(params: dict[str, Any]) -> str | None:
    return str(params["since"]) if "since" in params else None


def _success(command: dict[str, Any], **result: Any) -> dict[str, Any]:
    return {"type": "success", "id": command.get("id"), "result": result}


def _error(command: dict[str, Any], code: str, message: str) -> dict[str, Any]:
    return {"type": "error", "id": command.get("id"), "error": code, "message": message}


class EventRoutes:
    def __init__(self, service: Service) -> None:
        self.service = service
        self.threads = service.shared(EmbeddedThreads)

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/threads/{thread}/commands", self.command),
            web.post("/threads/{thread}/stream/events", self.sse),
            web.get("/threads/{thread}/stream/events", self.websocket),
        ]

    async def command(self, request: web.Request) -> web.Response:
        thread = self.threads.thread(request.match_info["thread"])
        return web.json_response(self.obey(thread, parse_object(await request.read())))

    def obey(self, thread: Thread, command: dict[str, Any]) -> dict[str, Any]:
        params = as_object(command.get("params"))
        if command.get("method") == "run.start":
            try:
                script = self.threads.script(params.get("assistant_id"))
            except web.HTTPNotFound as error:
                return _error(command, "invalid_argument", parse_object(error.text)["detail"])
            thread.assistant = params["assistant_id"]
            run = thread.start_events(script, params.get("input"), answering=False)
            return _success(command, run_id=run.id)
        if command.get("method") != "input.respond":
            return _error(command, "unknown_command", "There is no such command.")
        asked = [event for event in thread.events.events if event.kind == "input.requested"]
        answer = as_object(next(iter(as_list(params.get("responses"))), params))
        pending = parse_object(asked[-1].content)["interrupt_id"] if asked else None
        if pending is None or answer.get("interrupt_id") != pending:
            return _error(command, "no_such_interrupt", "No such interrupt is pending.")
        thread.start_events(self.threads.script(thread.assistant), None, answering=True)
        return _success(command)

    async def sse(self, request: web.Request) -> web.StreamResponse:
        params = parse_object(await request.read())
        if not _has_channels(params):
            raise refuse(web.HTTPBadRequest, _BAD_CHANNELS)
        thread, wanted = self.threads.thread(request.match_info["thread"]), filter_from(params)
        position = self.service.start_of(thread.events, _since(params))
        thread.note_subscription(wanted)
        return await self.service.stream(request, _SURFACE, thread.events, position, wanted)

    async def websocket(self, request: web.Request) -> web.StreamResponse:
        socket = web.WebSocketResponse(compress=False)
        await socket.prepare(request)
        connection = _Socket(self, self.threads.thread(request.match_info["thread"]), socket)
        pump = asyncio.create_task(connection.pump())
        try:
            with suppress(ConnectionError):
                async for message in socket:
                    if message.type is web.WSMsgType.TEXT:
                        await connection.obey(parse_object(message.data))
        finally:
            pump.cancel()
        return socket


class _Socket:
    """A live event is sent once, however many of the socket's subscriptions match it."""

    def __init__(self, routes: EventRoutes, thread: Thread, socket: web.WebSocketResponse) -> None:
        self.routes, self.service = routes, routes.service
        self.thread, self.log, self.socket = thread, thread.events, socket
        # Each subscription's filter, and the seq up to which it has been served.
        self.subscriptions: dict[str, tuple[Filter, int]] = {}
        self.sending = asyncio.Lock()

    async def pump(self) -> None:
        with suppress(ConnectionError):
            async for batch in self.log.follow(len(self.log.events)):
                async with self.sending:
                    chosen: dict[int | None, Event] = {}
                    for wanted, served in self.subscriptions.values():
                        fresh = [event for event in batch if (event.order or 0) > served]
                        selected = self.service.select(_SURFACE, wanted, fresh, False)
                        chosen |= {event.order: event for event in selected}
                    await self._send(sorted(chosen.values(), key=lambda event: event.order or 0))
            await self.socket.close()

    async def _send(self, events: list[Event]) -> None:
        for event in events:
            await self.socket.send_frame(event.data, web.WSMsgType.TEXT)

    async def obey(self, command: dict[str, Any]) -> None:
        method, params = command.get("method"), as_object(command.get("params"))
        async with self.sending:
            if method in (SUBSCRIBE, RECONNECT):
                reply = await self._subscribe(command, params)
            elif method == "subscription.unsubscribe":
                self.subscriptions.pop(str(params.get("subscription_id")), None)
                reply = _success(command)
            else:
                reply = self.routes.obey(self.thread, command)
            await self.socket.send_str(dump(reply))

    async def _subscribe(self, command: dict[str, Any], params: dict[str, Any]) -> dict[str, Any]:
        if not _has_channels(params):
            return _error(command, "invalid_argument", _BAD_CHANNELS)
        cursor = _since(params) if command["method"] == RECONNECT else None
        try:
            position = self.service.resume_at(self.log, cursor)
        except Evicted:
            reply = _error(command, "resume_gap", "The events after `since` are no longer kept.")
            return reply | {"since": params["since"], "min_available_seq": self.log.oldest + 1}
        id, wanted = str(uuid4()), filter_from(params)
        replay = self.service.select(_SURFACE, wanted, self.log.events[position:], True)
        self.subscriptions[id] = wanted, len(self.log.events)
        self.thread.note_subscription(wanted)
        await self._send(replay)
        return _success(command, subscription_id=id, replayed_events=len(replay))
