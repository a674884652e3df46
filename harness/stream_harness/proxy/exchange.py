"""One request and its response, from the client's first byte to the End record."""

import asyncio
import json

from stream_harness.faults.actions import Answer, Close
from stream_harness.faults.aiming import RequestFaults
from stream_harness.model.errors import LimitError
from stream_harness.model.trace import Ending, Missing, Request, Response
from stream_harness.proxy import heads
from stream_harness.proxy.delivery import deliver
from stream_harness.proxy.dialing import dial, ending_for
from stream_harness.proxy.faulted_relays import SocketRelay
from stream_harness.proxy.links import DownstreamLink, UpstreamLink
from stream_harness.proxy.relays import HeldRelay
from stream_harness.proxy.sender import Relay, ResponseSender
from stream_harness.proxy.site import Site
from stream_harness.wire.chunks import LAST_CHUNK, encode_chunk
from stream_harness.wire.http import (
    RequestHead,
    ResponseHead,
    is_chunked,
    transfer_codings,
)
from stream_harness.wire.responses import ResponseParser

# A request up to this size is read whole, so that faults can be aimed by its body.
MAX_HELD_REQUEST_BYTES = 4 << 20
# Well under any server's keep-alive, so that a request never meets a closing socket.
_MAX_SPARE_SECONDS = 1


class ProxiedExchange(ResponseSender):
    """The half that talks to the upstream."""

    def __init__(self, site: Site, client: DownstreamLink, head: RequestHead, url: str) -> None:
        super().__init__(client, head)
        self.request_complete = False
        self.site = site
        self._url = url
        self._plan: RequestFaults | None = None
        self._parser = ResponseParser(head.method)
        self._link: UpstreamLink | None = None
        self._connecting: asyncio.Task[None] | None = None
        # What the upstream is still to be sent.
        self._unsent = bytearray()
        # What a WebSocket's client sent before the handshake was answered.
        self._early = b""
        if head.fields.get("expect", "").lower() == "100-continue" and head.reads_chunks:
            client.write(b"HTTP/1.1 100 Continue\r\n\r\n")

    def from_client(self, data: bytes) -> None:
        if not self.begun:
            self._unsent += data
            if len(self._unsent) > MAX_HELD_REQUEST_BYTES:
                self._begin()
        elif not self.request_complete:
            self._send_body(data)
        elif isinstance(self.relay, SocketRelay):
            if self._link:
                self._link.write(data)
            self.relay.from_client(data)
        else:
            self._early += data

    def request_end(self) -> None:
        self.request_complete = True
        if not self.begun:
            self._begin()
        elif is_chunked(self.head.fields):
            self._send(LAST_CHUNK)

    def _begin(self) -> None:
        """Records the request, and sends it on as its faults leave it, unless one answers it."""
        head, body = self.head, bytes(self._unsent)
        if hand_over := self.site.hand_over:
            text = body.decode(errors="replace")
            owner = hand_over(Request(0, 0, head.method, self._url, head.fields, text))
            self.site = owner or self.site
        site, journal = self.site, self.begin(self.site.recorder)
        self._unsent.clear()
        asked = request = self._record_request(body)
        schedule = site.schedule_for(request, head.websocket)
        if schedule.armed:
            self._plan = RequestFaults(schedule, request, site.profiles)
            if answered := self._plan.answer():
                fire, answer = answered
                journal.fired(fire)
                self.answer(answer, Close("eof"))
                return
            fires, request = self._plan.rewrite()
            for fire in fires:
                journal.fired(fire)
        if request.body is not None and request.body != asked.body:
            body = request.body.encode()
        # A body with a transfer coding of its own can only go in chunks.
        if self.request_complete and not transfer_codings(head.fields):
            self._send(heads.request_head(head, request, site.upstream, len(body)) + body)
        else:
            self._send(heads.request_head(head, request, site.upstream, None))
            self._send_body(body)
            if self.request_complete:
                self._send(LAST_CHUNK)
        self._find_link()

    def _record_request(self, body: bytes) -> Request:
        journal, head = self.journal, self.head
        text = body.decode(errors="replace") if self.request_complete else None
        request = Request(
            journal.conn,
            journal.now(),
            head.method,
            self._url,
            head.fields,
            text,
            self.site.reader,
        )
        journal.add(request)
        if text is None:
            cause = f"the request's body is over {MAX_HELD_REQUEST_BYTES >> 20} MiB"
            journal.add(Missing(journal.conn, "request", cause))
        return request

    def _send_body(self, data: bytes) -> None:
        if data:
            self._send(encode_chunk(data) if is_chunked(self.head.fields) else data)

    def _send(self, data: bytes) -> None:
        if self._link:
            self._link.write(data)
        elif not self._parser.stopped:
            self._unsent += data

    def _find_link(self) -> None:
        spare, self.client.spare = self.client.spare, None
        if spare and not spare.transport.is_closing():
            is_fresh = self.loop.time() - spare.idle_since < _MAX_SPARE_SECONDS
            needs_tunnel = self.head.websocket and self.site.upstream.via
            if is_fresh and not needs_tunnel:
                self.connected(spare)
                return
            spare.transport.abort()
        self._connecting = self.loop.create_task(self._connect())

    async def _connect(self) -> None:
        upstream = self.site.upstream
        try:
            await dial(upstream, lambda: UpstreamLink(self), self.head.websocket)
        except OSError as error:
            self._connecting = None
            self.guard(self._fail, ending_for(error, upstream))

    def connected(self, link: UpstreamLink) -> None:
        self._connecting = None
        if self.closing:
            link.transport.abort()
            return
        self._link, link.exchange = link, self
        link.write(bytes(self._unsent))
        self._unsent.clear()
        self.regulate()

    def from_upstream(self, data: bytes) -> None:
        parser = self._parser
        body = parser.feed(data)
        if self.relay is None:
            self._pass_on_interim()
            if parser.head:
                self._on_head(parser.head)
        if body and self.relay and not self.closing:
            self.relay.feed(body)
        if parser.stopped and not self.closing:
            if parser.error:
                self._upstream_ended(
                    Close("fin", "server", detail=f"malformed HTTP: {parser.error}")
                )
            else:
                self._keep_link()
                self._upstream_ended(Close("eof", "server"))

    def _pass_on_interim(self) -> None:
        for head in self._parser.interim:
            # We have sent our own 100, and HTTP/1.0 has no interim responses.
            if head.status != 100 and self.head.reads_chunks:
                headers = heads.response_headers(head, self._url, self.site.upstream)
                self.client.write(heads.encode_response_head(head, headers))
        self._parser.interim.clear()

    def upstream_lost(self, error: Exception | None) -> None:
        closed: Ending = "eof" if self._parser.ends_at_close else "fin"
        self._upstream_ended(Close("rst" if error else closed, "server"))

    def _upstream_ended(self, close: Close) -> None:
        self._parser.stopped = True
        self.drop_upstream()
        if self.closing:
            return
        if self.relay:
            self.relay.finish(close)
        else:
            detail = close.detail or "the upstream closed the connection unanswered"
            self._fail(Close("error", "server", detail=detail))

    def _keep_link(self) -> None:
        link = self._link
        if link and self._parser.keep_alive and self.request_complete and self.head.keep_alive:
            self._link = link.exchange = None
            link.idle_since = self.loop.time()
            link.read(True)
            self.client.spare = link

    def drop_upstream(self) -> None:
        if self._connecting:
            self._connecting.cancel()
            self._connecting = None
        if link := self._link:
            self._link = link.exchange = None
            if self.head.websocket and not link.blocked:
                # The client's close frame may still be unwritten.
                link.transport.close()
            else:
                link.transport.abort()

    def _on_head(self, head: ResponseHead) -> None:
        if head.status == 101 and not self.head.websocket:
            detail = "malformed HTTP: an upgrade that was not asked for"
            self._fail(Close("error", "server", detail=detail))
            return
        if self._plan:
            response = Response(self.journal.conn, self.journal.now(), head.status, head.fields)
            if actions := self._plan.before_head(response):
                self.relay = HeldRelay(self, actions, lambda: self._open(head))
                self.resume()
                return
        self._open(head)

    def _open(self, head: ResponseHead) -> Relay:
        headers = heads.response_headers(head, self._url, self.site.upstream)
        relay = deliver(self, head, headers, self._plan, has_body=self._parser.has_body)
        self.relay = relay
        self.resume()
        if self._early and isinstance(relay, SocketRelay):
            early, self._early = self._early, b""
            self.from_client(early)
            self.regulate()
        return relay

    def regulate(self) -> None:
        """Reads from each side only while the other keeps up."""
        if not self.is_current:
            return
        link = self._link
        if link:
            link.read(not (self.client.blocked or (self.relay and self.relay.full)))
            backlog = link.blocked
        else:
            backlog = self.begun and len(self._unsent) > MAX_HELD_REQUEST_BYTES
        self.client.read(not (backlog or self.client.waiting or self._early))

    def release(self) -> None:
        if self._plan:
            self._plan.release()

    def _fail(self, close: Close) -> None:
        if not self.closing:
            body = json.dumps({"detail": f"stream-harness: {close.detail}"}).encode()
            self.answer(Answer(502, {"content-type": "application/json"}, body), close)

    def crash(self, error: Exception) -> None:
        """Our own failure ends this exchange alone, and is never laid on a peer."""
        detail = str(error)
        if not isinstance(error, LimitError):
            detail = f"internal error: {error!r}"
            self.loop.call_exception_handler({"message": "proxy failure", "exception": error})
        try:
            self.abandon("proxy", "error", detail)
        finally:
            self.client.transport.abort()
