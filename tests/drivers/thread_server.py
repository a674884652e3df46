"""Scripted runs, and just enough of a server for `threads.stream` to read them."""

import asyncio
import json
from collections import defaultdict
from contextlib import ExitStack

from aiohttp import web

from drivers.driving import forever, stream


def message(text, namespace):
    delta = {"type": "text-delta", "text": text}
    return [
        ("messages", namespace, {"event": "message-start", "id": text, "role": "ai"}),
        ("messages", namespace, {"event": "content-block-start", "index": 0, "content": EMPTY}),
        ("messages", namespace, {"event": "content-block-delta", "index": 0, "delta": delta}),
        ("messages", namespace, {"event": "message-finish", "usage": USAGE}),
    ]


EMPTY = {"type": "text", "text": ""}
USAGE = {"input_tokens": 1, "output_tokens": 2, "total_tokens": 3}
STATE = {"messages": [{"type": "human", "id": "m", "content": "hi"}]}
TOOL = {"tool_call_id": "c", "tool_name": "add", "input": {"n": 1}}
COMPLETING = [
    ("lifecycle", [], {"event": "running"}),
    *message("root", []),
    ("tools", [], {"event": "tool-started", **TOOL}),
    ("tools", [], {"event": "tool-finished", "tool_call_id": "c", "output": 2}),
    ("lifecycle", ["child:1"], {"event": "started"}),
    *message("inner", ["child:1"]),
    ("lifecycle", ["child:1"], {"event": "completed"}),
    ("custom", [], {"name": "progress", "payload": 50}),
    ("values", [], STATE),
    ("lifecycle", [], {"event": "completed"}),
]
INTERRUPTING = [
    ("lifecycle", [], {"event": "running"}),
    ("lifecycle", [], {"event": "interrupted"}),
    ("input.requested", [], {"interrupt_id": "i", "payload": "sure?", "value": "sure?"}),
]


class ThreadServer:
    """Each `run.start` or `input.respond` plays the thread's next run, over SSE or WebSocket."""

    def __init__(self, *runs):
        self.runs = runs
        self.commands = defaultdict(list)
        # By thread: the channels that must be read before a run ends, and those that have been.
        self.awaited, self.served = defaultdict(set), defaultdict(set)

    async def handle(self, request):
        thread = request.path.split("/")[2]
        if request.path.endswith("/state"):
            return web.json_response({"values": STATE, "next": ["node"]})
        if request.path.endswith("/commands"):
            return web.json_response(self.obey(thread, await request.json()))
        if request.method == "POST":
            params, response = await request.json(), await stream(request, ": open\n\n")
            async for event in self.events(thread, params):
                await response.write(f"data: {event}\n\n".encode())
            await forever()
        socket = web.WebSocketResponse()
        await socket.prepare(request)

        async def play(params):
            async for event in self.events(thread, params):
                await socket.send_str(event)

        with ExitStack() as players:
            async for frame in socket:
                command = frame.json()
                await socket.send_json(self.obey(thread, command))
                if command["method"] == "subscription.subscribe":
                    players.callback(asyncio.create_task(play(command["params"])).cancel)
        return socket

    def obey(self, thread, command):
        if command["method"] in ("run.start", "input.respond"):
            self.commands[thread].append(command["params"])
        result = {"run_id": "r", "subscription_id": str(command["id"])}
        return {"type": "success", "id": command["id"], "result": result}

    async def events(self, thread, params):
        channels = {channel.partition(":")[0] for channel in params["channels"]}
        numbered = [(number, *event) for number, run in enumerate(self.runs) for event in run]
        for seq, (number, method, namespace, data) in enumerate(numbered, 1):
            while len(self.commands[thread]) <= number:
                await asyncio.sleep(0.01)
            # Several views never end if they begin after their run is over.
            if (method, namespace) == ("lifecycle", []) and data["event"] != "running":
                self.served[thread] |= channels
                while not self.awaited[thread] <= self.served[thread]:
                    await asyncio.sleep(0.01)
                await asyncio.sleep(0.5)
            if method.partition(".")[0] in channels:
                event = {"type": "event", "seq": seq, "event_id": str(seq), "method": method}
                yield json.dumps(event | {"params": {"namespace": namespace, "data": data}})
