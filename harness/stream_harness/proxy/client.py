"""A client's connection: its requests, one exchange at a time."""

import asyncio

from stream_harness.faults.actions import Answer
from stream_harness.model.trace import Ending, Request
from stream_harness.proxy.dialing import check_descriptors, ending_for
from stream_harness.proxy.exchange import ProxiedExchange
from stream_harness.proxy.heads import CLOSING, answer_head, encode_response_head
from stream_harness.proxy.journal import Journal
from stream_harness.proxy.links import DownstreamLink
from stream_harness.proxy.listening import could_be_rebound
from stream_harness.proxy.site import Site
from stream_harness.proxy.upstream import path_and_query
from stream_harness.wire.http import Malformed, RequestEnd, RequestHead, RequestParser, RequestPart

_REBOUND = (
    "stream-harness: on loopback the proxy refuses this Host, which a web page could have pointed "
    "at it. Use the URL that it printed."
)


class ClientLink(DownstreamLink):
    """It is in `clients` for as long as its socket is open."""

    def __init__(self, site: Site, clients: set["ClientLink"]) -> None:
        super().__init__()
        self._site = site
        self._clients = clients
        self._parser = RequestParser()
        self._advancing = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        if self._site.closed:
            self.transport.abort()
        else:
            self._clients.add(self)
            self._note_any_shortage()

    def _note_any_shortage(self) -> None:
        """Idle clients can use up the descriptors, and one that is dropped leaves no record."""
        try:
            check_descriptors()
        except OSError as error:
            journal = Journal(self._site.recorder)
            journal.add(Request(journal.conn, journal.now(), "", "", reader=self._site.reader))
            journal.end("proxy", "error", detail=ending_for(error, self._site.upstream).detail)

    def data_received(self, data: bytes) -> None:
        self.waiting += self._parser.feed(data)
        self.advance()

    def eof_received(self) -> None:
        self._leave("fin")

    def connection_lost(self, exc: Exception | None) -> None:
        self._clients.discard(self)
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
            self._start(part)
        elif isinstance(part, Malformed):
            self._refuse(part.cause)
        elif exchange and isinstance(part, RequestEnd):
            exchange.guard(exchange.request_end)
        elif exchange:
            exchange.guard(exchange.from_client, part)

    def _start(self, head: RequestHead) -> None:
        site = self._site
        if (url := path_and_query(head.target)) is None:
            self._refuse("the target is not a path")
        elif site.checks_host and could_be_rebound(head.fields.get("host", ""), site.upstream.host):
            self._refuse(_REBOUND, status=403)
        else:
            self.exchange = ProxiedExchange(site, self, head, url)

    def _refuse(self, cause: str, status: int = 400) -> None:
        if not (self.exchange and self.exchange.responded):
            answer = Answer(status, {"content-type": "text/plain"}, f"{cause}\n".encode())
            head = answer_head(answer, {})
            self.write(encode_response_head(head, [*head.headers, CLOSING]) + answer.body)
        if self.exchange:
            self.exchange.abandon("client", "error", f"malformed request: {cause}")
        self.transport.close()
