"""The streams of profiles that are data, each under a base URL that says what to play."""

import asyncio
from collections.abc import Sequence
from secrets import token_hex

from aiohttp import web

from stream_harness.model.errors import UsageError, unknown
from stream_harness.model.jsonvalue import dump, parse
from stream_harness.model.trace import Request
from stream_harness.peers.embedded.log import EventLog
from stream_harness.peers.embedded.samples import samples_of
from stream_harness.peers.embedded.service import Service, refuse
from stream_harness.peers.embedded.threads import Run, Thread, pace_in
from stream_harness.protocols.base import Event
from stream_harness.protocols.registry import Profiles
from stream_harness.protocols.yaml.schema import Reply
from stream_harness.protocols.yaml.surface import YamlSurface
from stream_harness.wire.sse import Block

_PACE = 0.01


def base_path(profile: str, sample: str, thread: str, pace: float = _PACE) -> str:
    """`thread` keeps this caller's streams apart from everyone else's."""
    return f"/play/{profile}/{sample},{thread},{pace}"


async def request_of(incoming: web.Request) -> Request:
    headers = {name.lower(): value for name, value in incoming.headers.items()}
    body = (await incoming.read()).decode(errors="replace")
    return Request(0, 0, incoming.method, incoming.raw_path, headers, body)


def response_for(reply: Reply) -> web.Response:
    if reply.body is None:
        return web.Response(status=reply.status)
    return web.json_response(reply.body, status=reply.status)


class DeclaredRoutes:
    def __init__(self, service: Service, profiles: Profiles) -> None:
        self.service, self.profiles = service, profiles

    def routes(self) -> list[web.RouteDef]:
        return [web.route("*", "/play/{profile}/{play}{path:.*}", self.answer)]

    async def answer(self, incoming: web.Request) -> web.StreamResponse:
        name, play = incoming.match_info["profile"], incoming.match_info["play"]
        profile, request = self.profiles.get(name), await request_of(incoming)
        surfaces = [s for s in (profile.surfaces if profile else ()) if isinstance(s, YamlSurface)]
        surface = next((one for one in surfaces if one.claims(request)), None)
        if surface is None:
            if surfaces and (reply := surfaces[0].reply_to(request)):
                return response_for(reply)
            raise refuse(web.HTTPNotFound, f"This is no request for a stream of {name}.")
        sample, id, pace = [*play.split(","), "", ""][:3]
        thread, asked = self.service.thread(id or f"{name}/{sample}"), surface.subscription(request)
        if asked.starts_run or (surface.is_feed and not thread.runs):
            blocks = _fresh(surface, _sample(surface, sample), request)
            self._start(thread, surface, blocks, pace_in({"pace": parse(pace)}))
            log = thread.events
        else:
            log = _log_for(thread, surface, asked.source, asked.cursor)
        position = self.service.start_of(log, asked.cursor)
        return await self.service.stream(incoming, surface, log, position)

    def _start(
        self, thread: Thread, surface: YamlSurface, blocks: list[Block], pace: float | None
    ) -> None:
        run = Run(EventLog(self.service.buffer))
        events = filter(None, map(surface.decode, blocks))
        run.id = next(filter(None, map(surface.name_in, events)), run.id)
        run.task = asyncio.create_task(_fill(run, surface, blocks, _PACE if pace is None else pace))
        thread.runs[run.id], thread.events = run, run.log
        thread.tasks.append(run.task)


def _sample(surface: YamlSurface, name: str) -> Sequence[Block]:
    try:
        samples = samples_of(surface)
    except UsageError as error:
        raise refuse(web.HTTPNotFound, str(error)) from None
    if name not in samples:
        raise refuse(web.HTTPNotFound, unknown("stream", name, samples))
    return samples[name]


def _log_for(thread: Thread, surface: YamlSurface, source: str, cursor: str | None) -> EventLog:
    for run in reversed(thread.runs.values()):
        known = cursor is not None and run.log.position_after(cursor) is not None
        if surface.is_feed or (run.id in source if surface.is_named else known):
            return run.log
    raise refuse(web.HTTPNotFound, "No stream has this name or gave out this cursor.")


def _fresh(surface: YamlSurface, blocks: Sequence[Block], request: Request) -> list[Block]:
    """The sample under a name and ids of its own, answering this request."""
    token, fresh = token_hex(4), []
    events = filter(None, map(surface.decode, blocks))
    name = next(filter(None, map(surface.name_in, events)), "")
    own_ids = surface.cursor_in_id and surface.description.events.order != "id"
    for number, block in enumerate(blocks):
        data = block.data or b""
        if name:
            data = data.replace(dump(name).encode(), dump(name + token).encode())
        if surface.description.serve.echo and isinstance(value := parse(data), dict):
            data = dump(surface.echoing(value, request)).encode()
        fresh.append(Block(b"", data, block.name, f"{token}-{number}" if own_ids else block.id))
    return fresh


async def _fill(run: Run, surface: YamlSurface, blocks: list[Block], pace: float) -> None:
    for block in blocks:
        event, data = surface.decode(block), block.data or b""
        cursor = event.cursor if event and not surface.cursor_in_id else block.id
        run.log.append(Event(block.name, data, data, key=block.id, cursor=cursor))
        if pace:
            await asyncio.sleep(pace)
    run.status = "success"
    run.log.close()
