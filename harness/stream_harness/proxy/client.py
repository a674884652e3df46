"""A client's connection: its requests, one exchange at a time."""

import asyncio
from collections import deque

from stream_harness.faults.actions import Answer
from stream_harness.model.trace import Ending
from stream_harness.proxy.exchange import ProxiedExchange, Site
from stream_harness.proxy.heads import CLOSING, answer_head, encode_response_head
from stream_harness.proxy.links import Link, UpstreamLink
from stream_harness.proxy.upstream import path_and_query
from stream_harness.wire.http import Malformed, RequestEnd, RequestHead, RequestParser, RequestPart


class ClientLink(Link):
    def __init__(self, site: Site) -> None:
        self._site = site
        self._parser = RequestParser()
        self._advancing = False
        # Parts of requests that were sent before their turn.
        self.waiting: deque[RequestPart] = deque()
        # The last exchange's connection to the upstream, if it can carry another.
        self.spare: UpstreamLink | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        if self._site.closed:
            self.transport.abort()
        else:
            self._site.clients.add(self)

    def data_received(self, data: bytes) -> None:
        self.waiting += self._parser.feed(data)
        self.advance()

    def eof_received(self) -> None:
        self._leave("fin")

    def connection_lost(self, exc: Exception | None) -> None:
        self._site.clients.discard(self)
        self._leave("rst" if exc else "fin")

    def shut(self) -> None:
        """Closes both sockets, because the proxy is closing."""
        self.waiting.clear()
        self.transport.abort()
        if self.exchange:
            self.exchange.guard(self.exchange.abandon, "proxy", "open")

    def _leave(self, how: Ending) -> None:
        self.waiting.clear()
        if self.spare:
            self.spare.transport.abort()
            self.spare = None
        if self.exchange:
            self.exchange.abandon("client", how)

    def advance(self) -> None:
        """Hands on the parts that have come, as far as the exchange under way allows."""
        if self._advancing:
            return
        self._advancing = True
        try:
            while self.waiting and not self.transport.is_closing():
                busy = self.exchange is not None and self.exchange.request_complete
                if busy and not isinstance(self.waiting[0], bytes):
                    break
                self._take(self.waiting.popleft())
        finally:
            self._advancing = False
        if self.exchange:
            self.exchange.regulate()
        else:
            self.read(not self.blocked)

    def resume_writing(self) -> None:
        super().resume_writing()
        if not self.exchange:
            self.read(True)

    def _take(self, part: RequestPart) -> None:
        exchange = self.exchange
        if isinstance(part, RequestHead):
            if (url := path_and_query(part.target)) is None:
                self._refuse("the target is not a path")
            else:
                self.exchange = ProxiedExchange(self._site, self, part, url)
        elif isinstance(part, Malformed):
            self._refuse(part.cause)
        elif exchange and isinstance(part, RequestEnd):
            exchange.guard(exchange.request_end)
        elif exchange:
            exchange.guard(exchange.from_client, part)

    def _refuse(self, cause: str) -> None:
        if not (self.exchange and self.exchange.responded):
            answer = Answer(400, {"content-type": "text/plain"}, f"{cause}\n".encode())
            head = answer_head(answer, {})
            self.write(encode_response_head(head, [*head.headers, CLOSING]) + answer.body)
        if self.exchange:
            self.exchange.abandon("client", "error", f"malformed request: {cause}")
        self.transport.close()
