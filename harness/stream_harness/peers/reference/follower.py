"""Follows one subscription across dropped connections, losing and repeating nothing."""

import asyncio
import random
from collections import Counter
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import AbstractAsyncContextManager, aclosing, suppress
from dataclasses import dataclass
from time import monotonic, time
from typing import Any

import aiohttp
from msgspec.structs import replace
from yarl import URL

from stream_harness.model.trace import Request, Response
from stream_harness.protocols.base import Event, Subscription, Surface, View
from stream_harness.wire.formats import EventParser, format_of
from stream_harness.wire.retry_after import retry_after
from stream_harness.wire.sse import Block

_LONGEST_RETRY_AFTER = 60
_NOT_READY_TRIES = 40
_LONGEST_REASON = 64 * 1024


def new_session() -> aiohttp.ClientSession:
    """One connection for each request, so that no retry happens behind our back."""
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, force_close=True),
        timeout=aiohttp.ClientTimeout(),
        cookie_jar=aiohttp.DummyCookieJar(),
    )


class StreamError(Exception):
    """The stream cannot be had whole."""


class Dropped(Exception):
    """Worth another try, after at least `wait` seconds."""

    def __init__(self, reason: object, wait: float = 0, not_acted_on: bool = False) -> None:
        super().__init__(str(reason) or type(reason).__name__)
        self.wait = wait
        # The server is known not to have acted on the request.
        self.not_acted_on = not_acted_on


@dataclass(frozen=True)
class Retries:
    limit: int = 5
    first_wait: float = 0.1
    # Divides every wait.
    speed: float = 1
    reconnects: bool = True
    # Is told of each wait, at its full length.
    on_wait: Callable[[float], None] = lambda seconds: None


@dataclass
class Endpoint:
    session: aiohttp.ClientSession
    url: str
    headers: dict[str, str]


class Follower:
    """`opening` is the first request, where that is not the one that resumes."""

    def __init__(
        self,
        endpoint: Endpoint,
        surface: Surface,
        subscription: Subscription,
        opening: Request | None = None,
        retries: Retries = Retries(),
        read_timeout: float | None = None,
        warn: Callable[[str], None] = lambda message: None,
    ) -> None:
        self.endpoint, self.surface, self.subscription = endpoint, surface, subscription
        self.opening, self.retries, self.read_timeout = opening, retries, read_timeout
        self.warn = warn
        self.cursor = subscription.cursor
        self.connected = asyncio.Event()
        self.failures = 0
        self._seen: set[object] = set()
        # How often each event with no key has come: on the best connection, and on this one.
        self._most_copies: Counter[bytes] = Counter()
        self._copies: Counter[bytes] = Counter()
        self._snapshot = b""
        self._answered = 0
        self._told_to_stop = False
        self.last_byte = 0.0
        self.cursors_given: list[str] = []
        # Whether it has got the event that ends the stream.
        self.ended = False
        # Some servers follow a failure with a last event, which a gate's readers wait for.
        self.reads_past_failure = False
        # With a timeout here, it stays until the server closes, so that a proxy records the rest.
        self.linger: Callable[[], AbstractAsyncContextManager[None]] | None = None
        # The same for the body of a refusal.
        self.reason_timeout: Callable[[], AbstractAsyncContextManager[None]] | None = None
        # Whether the present connection has brought any part of an event.
        self._brought_data = False

    async def events(self) -> AsyncGenerator[Event, None]:
        while True:
            self._brought_data = False
            self._copies.clear()
            try:
                async with aclosing(self._blocks()) as blocks:
                    async for block in blocks:
                        if (event := self._take(block)) is not None:
                            is_last = self._is_last(event)
                            yield event
                            if is_last:
                                await self._stay_for(blocks)
                                return
                if self.ended or self._told_to_stop or self.is_over():
                    return
                raise Dropped("the stream ended early")
            except (aiohttp.ClientError, TimeoutError) as error:
                if self.ended:
                    return
                await self.recover(Dropped(error))
            except Dropped as dropped:
                await self.recover(dropped)

    async def _stay_for(self, rest: AsyncGenerator[Block, None]) -> None:
        if self.linger:
            async with self.linger():
                async for _ in rest:
                    pass

    async def _stay_for_reason(self, refusal: aiohttp.ClientResponse) -> None:
        """The body says why the request was refused, and can come later than the head."""
        if self.reason_timeout:
            with suppress(TimeoutError, asyncio.IncompleteReadError, aiohttp.ClientError):
                async with self.reason_timeout():
                    await refusal.content.readexactly(_LONGEST_REASON)

    def _is_last(self, event: Event) -> bool:
        if self.surface.stays_open or not self.surface.is_terminal(event):
            return False
        self.ended = True
        return not (self.reads_past_failure and self.surface.is_failure(event))

    def _take(self, block: Block) -> Event | None:
        event = self.surface.decode(block)
        if event is None:
            if refusal := self.surface.refusal(block):
                raise StreamError(f"the server refused the subscription: {refusal}")
            if (
                block.id is not None
                and self.surface.cursor_kind == "id"
                and self.surface.cursor_in_id
            ):
                self.move_cursor(block.id)
            return None
        self._brought_data = True
        self.subscription = self.surface.named(self.subscription, event)
        if event.cursor is not None:
            self.move_cursor(event.cursor)
        return event if self.is_new(event) else None

    def move_cursor(self, cursor: str) -> None:
        self.cursor = cursor or None
        self.cursors_given.append(cursor)

    def is_new(self, event: Event) -> bool:
        if self.surface.is_snapshot(event):
            # It takes the place of all before it, so whatever follows it counts.
            self._seen.clear()
            self._copies.clear()
            if event.content == self._snapshot:
                return True
            self._most_copies.clear()
            self._snapshot = event.content
        elif event.key is not None:
            identity = event.key if self.surface.promises_dedup else (event.key, event.content)
            if identity in self._seen:
                return False
            self._seen.add(identity)
        elif self.surface.replays_from_start:
            # Equal events can be real, such as a token said twice, so they are counted.
            self._copies[event.content] += 1
            if self._copies[event.content] <= self._most_copies[event.content]:
                # After a snapshot it has to be applied again, though it is no progress.
                return bool(self._snapshot)
            self._most_copies[event.content] += 1
        self.note_progress()
        return True

    def note_progress(self) -> None:
        self.failures = 0

    def is_over(self) -> bool:
        """A clean end can be a proxy's time-out. Only a resume that brings nothing proves it."""
        if self.surface.always_terminal:
            return False
        if not (self.surface.resumable and self.retries.reconnects):
            return True
        return self._answered > 1 and not self._brought_data

    async def recover(self, dropped: Dropped) -> None:
        if not (dropped.not_acted_on or self.may_retry()):
            raise StreamError(f"the stream broke and cannot be resumed: {dropped}")
        self.failures += 1
        if self.failures > self.retries.limit:
            raise StreamError(f"gave up after {self.retries.limit} retries: {dropped}")
        if self.cursor is None and self.surface.cursor_kind == "id" and self._answered:
            self.warn("Reconnecting without a Last-Event-ID: events may be lost or repeated.")
        seconds = self.wait(dropped)
        self.retries.on_wait(seconds)
        await asyncio.sleep(seconds / self.retries.speed)

    def may_retry(self) -> bool:
        """A request that may have started a run is never sent again."""
        resumable = self.surface.can_resume(replace(self.subscription, cursor=self.cursor))
        return self.retries.reconnects and resumable and self.opening is None

    def wait(self, dropped: Dropped) -> float:
        backoff: float = self.retries.first_wait * 2 ** (self.failures - 1)
        return max(dropped.wait, backoff * random.uniform(1, 1.25))

    def project(self, view: View, events: list[Event]) -> list[Any]:
        return view.project(events) if view.project else []

    def _blocks(self) -> AsyncGenerator[Block, None]:
        subscription = replace(self.subscription, cursor=self.cursor)
        request = self.opening or self.surface.request(subscription)
        if self.surface.transport == "websocket":
            return self._messages(request, self.surface.command(subscription))
        return self._body(request)

    def _check(self, status: int, headers: Mapping[str, str]) -> None:
        if status in self.surface.retried_statuses:
            wait = retry_after(headers, time()) or 0
            raise Dropped(f"HTTP {status}", min(wait, _LONGEST_RETRY_AFTER), status == 429)
        if status >= 300:
            raise StreamError(f"HTTP {status}")

    async def _body(self, request: Request) -> AsyncGenerator[Block, None]:
        async with self.endpoint.session.request(
            request.method,
            URL(self.endpoint.url + request.url, encoded=True),
            headers=self.endpoint.headers | request.headers,
            data=request.body.encode() if request.body else None,
            allow_redirects=False,
            timeout=aiohttp.ClientTimeout(sock_read=self.read_timeout),
        ) as response:
            if response.status >= 400:
                await self._stay_for_reason(response)
            self._check(response.status, response.headers)
            self._answered += 1
            if response.status == 204:
                self._told_to_stop = not self.surface.always_terminal
                return
            if self.opening:
                headers = {name.lower(): value for name, value in response.headers.items()}
                head = Response(0, 0, response.status, headers)
                self.subscription, self.opening = self.surface.subscription(request, head), None
            self.connected.set()
            if self.surface.transport == "json":
                body = await response.read()
                yield Block(body, body)
                return
            # Many servers label JSON Lines as plain JSON or text.
            is_sse = self.surface.transport == "sse"
            if is_sse and format_of(response.content_type) is not self.surface.format:
                raise StreamError(f"the response is {response.content_type}, not an event stream")
            parser = self.surface.format.parser()
            async for chunk in response.content.iter_any():
                self.last_byte = monotonic()
                for block in parser.feed(chunk):
                    yield block
            for block in (*parser.finish(), *self.at_clean_end(parser)):
                yield block

    def at_clean_end(self, parser: EventParser) -> list[Block]:
        """An unfinished event is discarded, and shows that there was more to come."""
        self._brought_data |= bool(parser.pending)
        return []

    async def _messages(self, request: Request, command: str) -> AsyncGenerator[Block, None]:
        try:
            socket = await self.endpoint.session.ws_connect(
                self.endpoint.url + request.url,
                headers=self.endpoint.headers,
                max_msg_size=0,
                timeout=aiohttp.ClientWSTimeout(ws_receive=self.read_timeout, ws_close=0.2),
            )
        except aiohttp.WSServerHandshakeError as error:
            self._check(error.status, error.headers or {})
            raise StreamError("the server did not accept a WebSocket") from None
        async with socket:
            await socket.send_str(command)
            tries = 0
            async for message in socket:
                if message.type is not aiohttp.WSMsgType.TEXT:
                    continue
                block = Block(b"", message.data.encode())
                if self.surface.asks_for_patience(block) and tries < _NOT_READY_TRIES:
                    tries += 1
                    await asyncio.sleep(0.05)
                    await socket.send_str(command)
                    continue
                self.connected.set()
                yield block
