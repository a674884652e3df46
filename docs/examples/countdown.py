"""A small protocol, added from outside the package. docs/protocols.md explains each part.

`POST /countdowns` answers with a stream of `tick` events and then `liftoff`. Its Location header
says where the stream is resumed, with `?after=N`.
"""

import json
import re
from urllib.parse import parse_qs, urlsplit
from uuid import uuid4

from aiohttp import web

from stream_harness import (
    ClientCall,
    ClientSide,
    Conversation,
    Event,
    Opening,
    Profile,
    Request,
    Routes,
    RunPlan,
    ServerSupport,
    StreamAddress,
    Subscription,
    Surface,
    register_profile,
)

START = Request(0, 0, "POST", "/countdowns", {"accept": "text/event-stream"})


class Countdown(Surface):
    name = "stream"
    profile = "countdown"
    always_terminal = True
    cursor_kind = "order"
    cursor_in_id = False

    def claims(self, request):
        return bool(re.fullmatch(r"/countdowns(/[\w-]+)?", urlsplit(request.url).path))

    def subscription(self, request, response=None, commands=()):
        if request.method == "POST":
            location = response.headers.get("location", "") if response else ""
            return Subscription(location, starts_run=True)
        url = urlsplit(request.url)
        return Subscription(url.path, cursor=parse_qs(url.query).get("after", [None])[0])

    def request(self, subscription):
        query = f"?after={subscription.cursor}" if subscription.cursor else ""
        return Request(0, 0, "GET", subscription.source + query, START.headers)

    def without_cursor(self, request):
        return (
            self.request(Subscription(urlsplit(request.url).path))
            if "?" in request.url
            else request
        )

    def decode(self, block):
        if block.data is None:
            return None
        event = Event(block.name, block.data, block.data)
        try:
            event.order = json.loads(block.data)["n"]
            event.key = event.cursor = str(event.order)
        except (ValueError, KeyError):
            event.flaw = "unreadable"
        return event

    def is_terminal(self, event):
        return event.kind == "liftoff"


COUNTDOWN = Countdown()


class CountdownRoutes(Routes):
    def routes(self):
        return [web.post("/countdowns", self.start), web.get("/countdowns/{id}", self.resume)]

    async def start(self, request):
        id = str(uuid4())
        log = self.service.playback(id).start(self.events(id), pace=0.005)
        headers = {"location": f"/countdowns/{id}"}
        return await self.service.stream(request, COUNTDOWN, log, 0, headers=headers)

    async def resume(self, request):
        log = self.service.playback(request.match_info["id"]).latest
        if log is None:
            raise web.HTTPNotFound
        position = self.service.start_of(log, request.query.get("after"))
        return await self.service.stream(request, COUNTDOWN, log, position)

    def events(self, id):
        for number, kind in enumerate(["tick"] * 10 + ["liftoff"], 1):
            data = json.dumps({"id": id, "n": number, "say": "é 🚀"}, ensure_ascii=False).encode()
            yield Event(kind, data, data, cursor=str(number))


class CountdownClient(ClientSide):
    def calls(self):
        return [ClientCall("countdown.start", COUNTDOWN)]

    async def prepare(self, case, arguments, staging):
        return {}

    async def open(self, call, arguments, endpoint):
        return Opening(request=START)


class CountdownRun(Conversation):
    async def start(self):
        return StreamAddress(COUNTDOWN, request=START)


class CountdownServer(ServerSupport):
    def plans(self, profiles, jobs):
        return [RunPlan(CountdownRun, [COUNTDOWN], "watch", job) for job in jobs]


register_profile(
    Profile(
        "countdown",
        "Counts down, and is resumed at its Location.",
        [COUNTDOWN],
        server=CountdownServer,
        client=CountdownClient,
        routes=CountdownRoutes,
    )
)
