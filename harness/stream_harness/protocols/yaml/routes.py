"""The embedded server's streams for profile files.

A base URL under /play says what to play. Anywhere else, a request that a profile claims gets that
profile's default sample, so a client works with the path that its provider uses.
"""

from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from secrets import token_hex

from aiohttp import web
from msgspec.structs import replace

from stream_harness.model.errors import UsageError, unknown
from stream_harness.model.growth import Growth
from stream_harness.model.jsonvalue import dump, parse
from stream_harness.model.trace import Request
from stream_harness.peers.embedded.log import EventLog
from stream_harness.peers.embedded.playback import Playback
from stream_harness.peers.embedded.routes import Routes, json_reply, request_of
from stream_harness.peers.embedded.service import refuse
from stream_harness.protocols.base import Event, Profile, Subscription
from stream_harness.protocols.calls import DEFAULT_SAMPLE
from stream_harness.protocols.yaml.awkward import with_awkward_text
from stream_harness.protocols.yaml.growing import grown
from stream_harness.protocols.yaml.samples import blocks_of, playable_samples
from stream_harness.protocols.yaml.snapshots import snapshot_of
from stream_harness.protocols.yaml.surface import YamlSurface
from stream_harness.protocols.yaml.templates import STREAM
from stream_harness.wire.sse import Block

# Seconds between events.
_PACE = 0.01


def base_path(profile: str, sample: str, playback: str, pace: float = _PACE) -> str:
    """`playback` keeps this caller's streams apart from everyone else's."""
    return f"/play/{profile}/{sample},{playback},{pace}"


def tagged(sample: str, tag: str | None) -> str:
    """The name of the sample with `tag` all through its text."""
    return f"{sample}~{tag}" if tag else sample


@dataclass(frozen=True)
class _Choice:
    """What a base URL asks for."""

    sample: str = DEFAULT_SAMPLE
    playback: str = ""
    pace: float = _PACE

    @classmethod
    def parse(cls, text: str) -> "_Choice":
        sample, playback, pace = [*text.split(","), "", ""][:3]
        seconds = parse(pace)
        return cls(sample, playback, seconds if isinstance(seconds, int | float) else _PACE)


def yaml_surfaces(profile: Profile | None) -> list[YamlSurface]:
    surfaces = profile.surfaces if profile else ()
    return [surface for surface in surfaces if isinstance(surface, YamlSurface)]


class YamlRoutes(Routes):
    def routes(self) -> list[web.RouteDef]:
        return [web.route("*", "/play/{profile}/{choice}{path:.*}", self._play)]

    def usual_path(self, profile: Profile) -> str:
        return yaml_surfaces(profile)[0].description.serve.base

    async def _play(self, incoming: web.Request) -> web.StreamResponse:
        name = incoming.match_info["profile"]
        choice = _Choice.parse(incoming.match_info["choice"])
        response = await self._answer(
            incoming, yaml_surfaces(self.service.profiles.get(name)), choice
        )
        if response is None:
            raise refuse(web.HTTPNotFound, f"This is no request for a stream of {name}.")
        return response

    async def answer_anywhere(self, incoming: web.Request) -> web.StreamResponse | None:
        surfaces = [
            surface for profile in self.service.profiles for surface in yaml_surfaces(profile)
        ]
        return await self._answer(incoming, surfaces, _Choice())

    async def _answer(
        self, incoming: web.Request, surfaces: list[YamlSurface], choice: _Choice
    ) -> web.StreamResponse | None:
        request = await request_of(incoming)
        for surface in surfaces:
            if surface.claims(request):
                return await self._stream(incoming, request, surface, choice)
        is_at_home = "profile" in incoming.match_info
        for surface in surfaces:
            if (is_at_home or _is_at_usual_path(surface, request)) and (
                reply := surface.reply_to(request)
            ):
                response = json_reply(reply.status, reply.body)
                response.headers.update(reply.headers)
                return response
        return None

    async def _stream(
        self, incoming: web.Request, request: Request, surface: YamlSurface, choice: _Choice
    ) -> web.StreamResponse:
        playback = self.service.playback(choice.playback or f"{surface.profile}/{choice.sample}")
        asked, headers = surface.subscription(request), {}
        if asked.starts_run or (surface.is_feed and not playback.logs):
            blocks = _fresh(surface, self._sample(surface, choice.sample), request)
            name = surface.name_asked_for(request) or _name_in(surface, blocks) or token_hex(8)
            log = playback.start(_events(surface, blocks), choice.pace, name)
            headers = _naming_headers(surface, name)
        else:
            log = _log_for(playback, surface, request, asked)
            if surface.has_snapshots and surface.replays_from_start:
                return await self._from_snapshot(incoming, request, surface, log)
        position = self.service.start_of(log, asked.cursor)
        return await self.service.stream(incoming, surface, log, position, headers=headers)

    async def _from_snapshot(
        self, incoming: web.Request, request: Request, surface: YamlSurface, log: EventLog
    ) -> web.StreamResponse:
        own = Playback(self.service.buffer)
        try:
            summed_up = own.start(_summed_up(surface, log, request))
            return await self.service.stream(incoming, surface, summed_up, 0)
        finally:
            own.close()

    def _sample(self, surface: YamlSurface, name: str) -> Sequence[Block]:
        if name in self.service.written:
            return blocks_of(self.service.written[name])
        name, _, tag = name.partition("~")
        try:
            samples = playable_samples(surface)
        except UsageError as error:
            raise refuse(web.HTTPNotFound, str(error)) from None
        if growth := Growth.named(name):
            return grown(surface, samples[DEFAULT_SAMPLE], growth.pieces())
        if name not in samples:
            raise refuse(web.HTTPNotFound, unknown("stream", name, samples))
        return with_awkward_text(surface, samples[name], tag) if tag else samples[name]


def _is_at_usual_path(surface: YamlSurface, request: Request) -> bool:
    base = surface.description.serve.base
    return bool(base) and request.url.startswith(base)


def _log_for(
    playback: Playback, surface: YamlSurface, request: Request, asked: Subscription
) -> EventLog:
    if surface.is_feed:
        log = playback.latest
    elif surface.is_named:
        log = playback.logs.get(surface.name_asked_for(request) or "")
    else:
        logs = reversed(playback.logs.values())
        log = next((log for log in logs if log.position_after(asked.cursor or "")), None)
    if log is None:
        raise refuse(web.HTTPNotFound, "No stream has this name or gave out this cursor.")
    return log


async def _summed_up(surface: YamlSurface, log: EventLog, request: Request) -> AsyncIterator[Event]:
    """A snapshot of the run so far, short of its last event, and then the rest as it comes."""
    past = list(takewhile(lambda block: not _ends(surface, block), map(_block_of, log.events)))
    snapshot = snapshot_of(surface, past)
    data = _echoed(surface, snapshot.data or b"", request)
    yield Event(snapshot.name, data, data)
    async for batch in log.follow(len(past)):
        for event in batch:
            yield replace(event, data=_echoed(surface, event.data, request))


def _block_of(event: Event) -> Block:
    return Block(b"", event.data, event.kind, event.key)


def _ends(surface: YamlSurface, block: Block) -> bool:
    event = surface.decode(block)
    return event is not None and surface.is_terminal(event)


def _echoed(surface: YamlSurface, data: bytes, request: Request) -> bytes:
    if surface.description.serve.echo and isinstance(value := parse(data), dict):
        return dump(surface.echoing(value, request)).encode()
    return data


def _name_in(surface: YamlSurface, blocks: Sequence[Block]) -> str:
    if not surface.is_named_by_events:
        return ""
    events = filter(None, map(surface.decode, blocks))
    return next(filter(None, map(surface.name_in, events)), "")


def _naming_headers(surface: YamlSurface, name: str) -> dict[str, str]:
    """The response header that names a new stream, where the profile has one."""
    resume = surface.resume
    if not (resume and resume.stream.startswith("header.")):
        return {}
    header = resume.stream.removeprefix("header.").lower()
    is_url = header.endswith("location") and STREAM in (resume.path or "")
    return {header: (resume.path or "").replace(STREAM, name) if is_url else name}


def _fresh(surface: YamlSurface, blocks: Sequence[Block], request: Request) -> list[Block]:
    """The sample under a name and ids of its own, answering this request."""
    token, name, fresh = token_hex(4), _name_in(surface, blocks), []
    old_name, new_name = dump(name).encode(), dump(name + token).encode()
    own_ids = surface.cursor_in_id and surface.description.events.order != "id"
    for number, block in enumerate(blocks):
        data = block.data or b""
        if name:
            data = data.replace(old_name, new_name)
        data = _echoed(surface, data, request)
        fresh.append(Block(b"", data, block.name, f"{token}-{number}" if own_ids else block.id))
    return fresh


def _events(surface: YamlSurface, blocks: Sequence[Block]) -> Iterator[Event]:
    has_cursor_in_data = surface.carrier is not None and not surface.cursor_in_id
    for block in blocks:
        data, cursor = block.data or b"", block.id
        if has_cursor_in_data and (event := surface.decode(block)):
            cursor = event.cursor
        yield Event(block.name, data, data, key=block.id, cursor=cursor)
