"""One request and its response, from the client's first byte to the End record."""

import asyncio
import errno
import json
import os
import ssl
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from stream_harness.faults.actions import Answer, Close
from stream_harness.faults.aiming import RequestFaults, Schedule
from stream_harness.faults.frames import Transport
from stream_harness.faults.pipeline import Pipeline
from stream_harness.faults.schedule import build_fault
from stream_harness.model.errors import LimitError
from stream_harness.model.trace import Ending, FaultSpec, Missing, Recorder, Request, Response
from stream_harness.protocols.registry import Profiles
from stream_harness.proxy import heads
from stream_harness.proxy.delivery import ResponseSender
from stream_harness.proxy.links import UpstreamLink
from stream_harness.proxy.relays import EncodedRelay, FaultedRelay, HeldRelay, Relay, SocketRelay
from stream_harness.proxy.upstream import Upstream
from stream_harness.wire.http import (
    LAST_CHUNK,
    RequestHead,
    ResponseHead,
    ResponseParser,
    encode_chunk,
    is_chunked,
)

if TYPE_CHECKING:
    from stream_harness.proxy.client import ClientLink

# A request up to this size is read whole, so that faults can be aimed by its body.
MAX_HELD_REQUEST_BYTES = 4 << 20
# Well under any server's keep-alive, so that a request never meets a closing socket.
_MAX_SPARE_SECONDS = 1
_OUR_ERRORS = (errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM, errno.EADDRNOTAVAIL)


ExtraFaults = Callable[[Request], Sequence[FaultSpec]]


class Site(Struct):
    """What the exchanges of one proxy share."""

    upstream: Upstream
    recorder: Recorder
    schedule: Schedule
    profiles: Profiles
    reader: str
    clients: "set[ClientLink]"
    extra_faults: ExtraFaults | None = None
    breaks_sockets: bool = True
    closed: bool = False

    def schedule_for(self, request: Request, websocket: bool) -> Schedule:
        if websocket and not self.breaks_sockets:
            return Schedule()
        if not (self.extra_faults and (specs := self.extra_faults(request))):
            return self.schedule
        # These last only as long as their request, so hours of them take no memory.
        schedule = Schedule()
        extra = [self.schedule.number(spec, build_fault(spec)) for spec in specs]
        schedule.armed = self.schedule.armed + extra
        return schedule


class ProxiedExchange(ResponseSender):
    """The half that talks to the upstream, and chooses the relay for its response."""

    def __init__(self, site: Site, client: "ClientLink", head: RequestHead, url: str) -> None:
        super().__init__(client, head)
        self.request_complete = False
        self._site = site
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
            self._send(encode_chunk(data) if is_chunked(self.head.fields) else data)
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
        site, head, whole = self._site, self.head, self.request_complete
        journal = self.begin(site.recorder)
        body = bytes(self._unsent)
        self._unsent.clear()
        text = body.decode(errors="replace") if whole else None
        request = Request(
            journal.conn, journal.now(), head.method, self._url, head.fields, text, site.reader
        )
        journal.add(request)
        if not whole:
            cause = f"the request's body is over {MAX_HELD_REQUEST_BYTES >> 20} MiB"
            journal.add(Missing(journal.conn, "request", cause))
            body = encode_chunk(body) if is_chunked(head.fields) else body
        schedule = site.schedule_for(request, head.websocket)
        if schedule.armed:
            self._plan = RequestFaults(schedule, request, site.profiles)
            if answered := self._plan.answer():
                journal.fired(answered[0])
                self.answer(answered[1], Close("eof"))
                return
            fires, request = self._plan.rewrite()
            for fire in fires:
                journal.fired(fire)
            if request.body is not None and request.body != text:
                body = request.body.encode()
        self._send(heads.request_head(head, request, site.upstream, len(body) if whole else None))
        self._send(body)
        spare, self.client.spare = self.client.spare, None
        if spare and not spare.transport.is_closing():
            if self.loop.time() - spare.idle_since < _MAX_SPARE_SECONDS:
                self.connected(spare)
                return
            spare.transport.abort()
        self._connecting = self.loop.create_task(self._connect())

    def _send(self, data: bytes) -> None:
        if self._link:
            self._link.write(data)
        elif not self._parser.stopped:
            self._unsent += data

    async def _connect(self) -> None:
        upstream = self._site.upstream
        try:
            # With no descriptor to spare after this one, the loop would drop new clients unsaid.
            for spare in os.pipe():
                os.close(spare)
            transport, _ = await self.loop.create_connection(
                lambda: UpstreamLink(self),
                upstream.address,
                upstream.port,
                ssl=upstream.ssl,
                server_hostname=upstream.host if upstream.ssl else None,
            )
        except OSError as error:
            upstream.address = upstream.host
            self._connecting = None
            self.guard(self._unreachable, error)
        else:
            if upstream.address == upstream.host and (peer := transport.get_extra_info("peername")):
                upstream.address = peer[0]

    def _unreachable(self, error: OSError) -> None:
        name = self._site.upstream.name
        if isinstance(error, ssl.SSLCertVerificationError):
            self._fail("server", f"the certificate of {name} is refused: {error.verify_message}")
        elif error.errno in _OUR_ERRORS and not isinstance(error, ssl.SSLError):
            advice = "; raise `ulimit -n`" if error.errno == errno.EMFILE else ""
            self._fail("proxy", f"the proxy cannot open a socket: {error.strerror}{advice}")
        else:
            self._fail("server", f"cannot connect to {name}: {str(error) or type(error).__name__}")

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
        if self.relay is None and parser.head:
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

    def upstream_lost(self, error: Exception | None) -> None:
        how: Ending = "rst" if error else "eof" if self._parser.ends_at_close else "fin"
        self._upstream_ended(Close(how, "server"))

    def _upstream_ended(self, close: Close) -> None:
        self._parser.stopped = True
        self.drop_upstream()
        if self.closing:
            return
        if self.relay:
            self.relay.finish(close)
        else:
            self._fail("server", close.detail or "the upstream closed the connection unanswered")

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
            self._fail("server", "malformed HTTP: an upgrade that was not asked for")
            return
        if self._plan:
            response = Response(self.journal.conn, self.journal.now(), head.status, head.fields)
            if actions := self._plan.before_head(response):
                self.relay = HeldRelay(self, actions, lambda: self._open(head))
                self.resume()
                return
        self._open(head)

    def _open(self, head: ResponseHead) -> Relay:
        """Delivers the head, and starts the relay that the body needs."""
        plan, has_body = self._plan, self._parser.has_body
        encoding = head.fields.get("content-encoding", "identity").lower()
        media_type = head.fields.get("content-type", "").partition(";")[0].strip().lower()
        surface = plan.surface if plan else None
        transport: Transport = "bytes"
        if media_type == "text/event-stream":
            transport = "sse"
        elif surface and surface.transport == "ndjson":
            transport = "ndjson"
        readable = has_body and 200 <= head.status < 300 and encoding in ("identity", "gzip")
        triggers = plan.body_triggers(transport) if plan and readable else []
        without = (b"content-length", b"content-encoding") if triggers else ()
        headers = heads.response_headers(head, self._url, self._site.upstream, without)
        sized = not has_body or ("content-length" in head.fields and not triggers)
        self.respond(head, headers, sized=sized)
        relay: Relay
        if head.status == 101:
            relay = SocketRelay(self, Pipeline(surface, "websocket", "frames"), plan)
        elif triggers:
            pipeline = Pipeline(surface, transport, "chunks" if self.chunked else "none")
            relay = FaultedRelay(self, pipeline, gzip=encoding == "gzip")
            relay.attach(triggers)
        elif has_body and encoding != "identity":
            relay = EncodedRelay(self, encoding)
        else:
            self.relay = Relay(self)
            return self.relay
        self.relay = relay
        self.resume()
        if self._early and head.status == 101:
            early, self._early = self._early, b""
            self.from_client(early)
            self.regulate()
        return relay

    def regulate(self) -> None:
        """Reads from each side only while the other keeps up."""
        if self.client.exchange is not self:
            return
        link = self._link
        if link:
            link.read(not (self.client.blocked or (self.relay and self.relay.full)))
        backlog = (
            link.blocked if link else self.begun and len(self._unsent) > MAX_HELD_REQUEST_BYTES
        )
        self.client.read(not (backlog or self.client.waiting or self._early))

    def release(self) -> None:
        if self._plan:
            self._plan.release()

    def _fail(self, by: Literal["server", "proxy"], detail: str) -> None:
        close = Close("error", by, detail=detail)
        if not self.closing:
            body = json.dumps({"detail": f"stream-harness: {detail}"}).encode()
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
