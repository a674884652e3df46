"""Serves a recorded incident again: the same statuses, bytes, chunk edges and endings."""

import asyncio
import socket
import struct
from collections import defaultdict, deque
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import urlsplit

from aiohttp import web

from stream_harness.model.jsonvalue import dump, parse_object
from stream_harness.model.trace import Data, Message, Record, Request
from stream_harness.peers.embedded.routes import json_reply, request_of
from stream_harness.protocols.base import Event, Filter, Surface
from stream_harness.protocols.clients import client_side
from stream_harness.protocols.registry import Profiles
from stream_harness.protocols.replays import Replay
from stream_harness.protocols.volatile import without_ids_and_times
from stream_harness.rules.client.chains import Chain, chains_in
from stream_harness.rules.evidence import Evidence
from stream_harness.rules.exchange import Exchange
from stream_harness.wire.formats import JSON_LINES

_REPLAYED_HEADERS = ("content-type", "retry-after", "cache-control", "location", "content-location")
_CORS = {
    f"Access-Control-{name}": "*"
    for name in ("Allow-Origin", "Allow-Headers", "Allow-Methods", "Expose-Headers")
}
_PIECES_SENT_ALONE = 1000
_PIECES_IN_A_TURN = 100
_EVENT_ENDS = {"sse": ("\n\n", "\r\n\r\n"), "ndjson": ("\n",)}
# Lets a client read the last bytes before a reset discards them.
_CUT_PAUSE = 0.02


def main_chain(chains: Sequence[Chain]) -> Chain:
    return max(
        chains,
        key=lambda chain: sum(len(stream.delivered.fingerprints) for stream in chain.streams),
    )


def replay_of(chain: Chain, profiles: Profiles) -> Replay:
    profile = profiles.get(chain.surface.profile)
    side = client_side(profile) if profile else None
    return side.replay if side else Replay()


def _as_json_lines(exchange: Exchange) -> list[Data | Message]:
    """JSON Lines that were saved with no headers are read as SSE, since they may be its events."""
    return [
        Data.of(exchange.request.conn, event.t, JSON_LINES.encode(event.data))
        for event in exchange.delivered.events
    ]


class ReplayServer:
    """Each subscription's connections are played in order, whatever cursor the client sends.

    `speed` divides the recorded waits, and 0 leaves them out.
    """

    def __init__(self, evidence: Evidence, records: Sequence[Record], speed: float) -> None:
        self.profiles, self.speed = evidence.profiles, speed
        self.chains = chains_in(evidence)
        self._replays = {chain.surface: replay_of(chain, self.profiles) for chain in self.chains}
        self._main = main_chain(self.chains)
        self._replay = self._replays[self._main.surface]
        profile = self.profiles.get(self._main.surface.profile)
        self._path_root = profile.path_root if profile else ""
        self._queues = [deque(chain.streams) for chain in self.chains]
        self._pieces: dict[int, list[Data | Message]] = defaultdict(list)
        for record in records:
            if isinstance(record, Data | Message) and record.side in ("both", "delivered"):
                self._pieces[record.conn].append(record)
        # The answers to requests that are no stream, by their route.
        self._side_calls: dict[str, deque[Exchange]] = defaultdict(deque)
        for exchange in evidence.exchanges:
            if not exchange.surface and exchange.response and not evidence.role(exchange):
                self._side_calls[self._route(exchange.request)].append(exchange)

    @property
    def left(self) -> int:
        return sum(map(len, self._queues))

    def _without_prefix(self, path: str) -> str:
        """The path less whatever the captured deployment put before the protocol's own part."""
        return path[max(0, path.find(self._path_root)) :]

    def _route(self, request: Request) -> str:
        path = self._without_prefix(request.url.partition("?")[0])
        return f"{request.method} {without_ids_and_times(path)}"

    def routes(self) -> list[web.RouteDef]:
        return [web.route("*", "/{path:.*}", self.answer)]

    async def answer(self, incoming: web.Request) -> web.StreamResponse:
        if incoming.method == "OPTIONS":
            return web.Response(status=204, headers=_CORS)
        request = await request_of(incoming)
        surface, chain = self.profiles.surface_for(request), self._main
        if surface is None:
            if self._replay.asks_for_the_stream(request, chain):
                surface = chain.surface
            elif reply := self._replay.reply_to(request, chain.surface):
                return json_reply(*reply)
        if surface is None and (
            self._side_calls[self._route(request)] or self.profiles.is_side_request(request)
        ):
            return self._side_answer(request)
        # A client that is new to the incident may ask for it at any URL.
        if surface not in self._replays:
            surface = chain.surface
        assert surface
        if surface.transport == "websocket":
            return await self._socket(incoming, request, surface)
        wanted = surface.subscription(request).filter
        if queue := self._queue_for(surface, wanted):
            return await self._play(incoming, queue.popleft())
        return await self._after_the_end(incoming, surface, wanted)

    def _queue_for(self, surface: Surface, wanted: Filter | None) -> deque[Exchange]:
        """The connections that are left to play to such a subscription."""
        own = [at for at, chain in enumerate(self.chains) if chain.surface is surface]
        replay = self._replays[surface]
        if replay.plays_main_stream_only:
            own = [self.chains.index(main_chain([self.chains[at] for at in own]))]
        if surface.has_channels and wanted is not None:
            main = main_chain([self.chains[at] for at in own])
            same = [at for at in own if self.chains[at].streams[0].subscription.filter == wanted]
            own = same or ([self.chains.index(main)] if replay.wants_content(wanted) else [])
        return next((self._queues[at] for at in own if self._queues[at]), deque())

    def _side_answer(self, request: Request) -> web.Response:
        if recorded := self._side_calls[self._route(request)]:
            exchange = recorded.popleft() if len(recorded) > 1 else recorded[0]
            assert exchange.response
            body = bytes(exchange.body)
            if "id" in (command := parse_object(request.body)) and parse_object(body):
                body = dump(parse_object(body) | {"id": command["id"]}).encode()
            headers = _CORS | self._headers(exchange)
            return web.Response(status=exchange.response.status or 200, body=body, headers=headers)
        # The capture lacks it, so the answer is the one that lets the recording go on.
        return web.json_response(self._made_up(parse_object(request.body)), headers=_CORS)

    def _made_up(self, command: dict[str, object]) -> dict[str, object]:
        return self._replay.made_up_reply(command, is_running=bool(self.left))

    def _headers(self, exchange: Exchange) -> dict[str, str]:
        recorded = exchange.response.headers if exchange.response else {}
        headers = {name: recorded[name] for name in _REPLAYED_HEADERS if name in recorded}
        for name in headers.keys() & {"location", "content-location"}:
            # The client must come back here, and never to the host of the capture.
            path = self._without_prefix(urlsplit(headers[name]).path)
            headers[name] = "/" + path.lstrip("/\\")
        return headers

    async def _wait(self, seconds: float) -> None:
        await asyncio.sleep(seconds / self.speed if self.speed and seconds > 0 else 0)

    def _is_sent_alone(self, number: int, is_whole_event: bool) -> bool:
        """At full speed, the whole events of a long stream share a turn of the loop."""
        is_paced = bool(self.speed) or number < _PIECES_SENT_ALONE
        return is_paced or number % _PIECES_IN_A_TURN == 0 or not is_whole_event

    async def _play(self, incoming: web.Request, exchange: Exchange) -> web.StreamResponse:
        head, surface = exchange.response, exchange.surface
        assert surface
        response = web.StreamResponse(
            status=(head and head.status) or 200, headers=_CORS | self._headers(exchange)
        )
        response.headers.setdefault("content-type", surface.format.media_type)
        pieces = self._pieces[exchange.request.conn] if head else []
        if not exchange.request.method:
            if surface.format is JSON_LINES and exchange.format is not JSON_LINES:
                response.headers["content-type"] = JSON_LINES.media_type
                pieces = _as_json_lines(exchange)
            for name, value in self._replays[surface].missing_headers(surface).items():
                response.headers.setdefault(name, value)
        with suppress(ConnectionError):
            now = head.t if head else exchange.request.t
            if head:
                await self._wait(now - exchange.request.t)
                await response.prepare(incoming)
            event_ends = _EVENT_ENDS[surface.format.name]
            for number, piece in enumerate(pieces):
                if self._is_sent_alone(number, piece.text.endswith(event_ends)):
                    await self._wait(piece.t - now)
                await response.write(piece.binary or piece.text.encode())
                now = piece.t
            await self._end(incoming, exchange, now)
        return response

    async def _end(self, incoming: web.Request, exchange: Exchange, now: float) -> str:
        """A client that hung up, or a capture that stopped, and then went on, counts as a cut."""
        end, surface = exchange.end, exchange.surface
        how = end.how if end and end.by != "client" else "open"
        if end and how != "open":
            await self._wait(end.t - now)
        elif exchange.response and not exchange.accepted:
            how = "eof"
        elif all(exchange is not chain.streams[-1] for chain in self.chains):
            how = "fin"
        elif surface and surface.stays_open:
            await asyncio.Event().wait()
        if how in ("fin", "rst", "error") and incoming.transport:
            await asyncio.sleep(_CUT_PAUSE)
            if how == "rst" and incoming.transport:
                linger = struct.pack("ii", 1, 0)
                incoming.transport.get_extra_info("socket").setsockopt(
                    socket.SOL_SOCKET, socket.SO_LINGER, linger
                )
            if incoming.transport:
                incoming.transport.close()
        return how

    def _recorded_events(self, surface: Surface, wanted: Filter) -> list[Event]:
        streams = [
            stream for chain in self.chains if chain.surface is surface for stream in chain.streams
        ]
        events = {event.key: event for stream in streams for event in stream.delivered.events}
        return [event for event in events.values() if surface.matches(wanted, event)]

    async def _after_the_end(
        self, incoming: web.Request, surface: Surface, wanted: Filter
    ) -> web.StreamResponse:
        if not surface.stays_open and not surface.start_cursor:
            return web.Response(status=204, headers=_CORS)
        response = web.StreamResponse(headers=_CORS | {"content-type": surface.format.media_type})
        with suppress(ConnectionError):
            await response.prepare(incoming)
            if surface.has_channels:
                await self._until_played()
                for event in self._recorded_events(surface, wanted):
                    await response.write(
                        surface.format.encode(event.data, event.kind, event.cursor)
                    )
            if surface.stays_open:
                await asyncio.Event().wait()
        return response

    async def _until_played(self) -> None:
        """A subscription that the capture lacks must not tell of the end before the others do."""
        while self._queues[self.chains.index(self._main)]:
            await asyncio.sleep(0.05)

    async def _socket(
        self, incoming: web.Request, request: Request, surface: Surface
    ) -> web.StreamResponse:
        queue = self._queue_for(surface, None)
        if queue and not queue[0].accepted:
            return await self._play(incoming, queue.popleft())
        connection = web.WebSocketResponse(compress=False)
        playing: asyncio.Task[None] | None = None
        with suppress(ConnectionError):
            await connection.prepare(incoming)
            try:
                async for message in connection:
                    command = parse_object(message.data) if isinstance(message.data, str) else {}
                    await connection.send_str(dump(self._made_up(command)))
                    if not playing and self._replays[surface].subscribes(command):
                        wanted = surface.subscription(request, None, [message.data]).filter
                        playing = asyncio.create_task(
                            self._send(incoming, connection, surface, wanted)
                        )
            finally:
                if playing:
                    playing.cancel()
        return connection

    async def _send(
        self,
        incoming: web.Request,
        connection: web.WebSocketResponse,
        surface: Surface,
        wanted: Filter,
    ) -> None:
        queue = self._queue_for(surface, wanted)
        exchange = queue.popleft() if queue else None
        if exchange is None:
            await self._until_played()
        events = exchange.delivered.events if exchange else self._recorded_events(surface, wanted)
        now = events[0].t if events else 0
        with suppress(ConnectionError):
            for event in events:
                await self._wait(event.t - now)
                await connection.send_frame(event.data, web.WSMsgType.TEXT)
                now = event.t
            if exchange and await self._end(incoming, exchange, now) == "close":
                await connection.close(code=(exchange.end and exchange.end.code) or 1000)
