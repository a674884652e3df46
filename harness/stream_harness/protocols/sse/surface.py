"""Plain server-sent events: the id is the cursor, and it travels in Last-Event-ID."""

import re
from collections.abc import Sequence
from urllib.parse import unquote

from msgspec.structs import replace

from stream_harness.model.trace import Request, Response
from stream_harness.protocols.base import Event, Profile, Subscription, Surface
from stream_harness.wire.sse import Block

EVENT_STREAM = "text/event-stream"
LAST_EVENT_ID = "last-event-id"
# Whatever id these carry, nobody is owed one, or harmed by getting one twice.
PINGS = frozenset({"ping", "heartbeat", "keepalive", "keep-alive"})
_CURSOR_PARAMETER = re.compile(r"last[_-]?event[_-]?id=(.*)", re.IGNORECASE)


def with_query_cursor(asked: Subscription) -> Subscription:
    """A page cannot give a new EventSource the header, so it puts the id in the query."""
    path, _, query = asked.source.partition("?")
    pairs = query.split("&")
    found = next(filter(None, map(_CURSOR_PARAMETER.fullmatch, pairs)), None)
    if found is None:
        return asked
    rest = "&".join(pair for pair in pairs if pair != found[0])
    cursor = asked.cursor or unquote(found[1]) or None
    return replace(asked, source=f"{path}?{rest}" if rest else path, cursor=cursor)


class IdSurface(Surface):
    """What every stream that resumes by its SSE id has in common."""

    def subscription(
        self, request: Request, response: Response | None = None, commands: Sequence[str] = ()
    ) -> Subscription:
        return Subscription(request.url, cursor=request.headers.get(LAST_EVENT_ID) or None)

    def url(self, subscription: Subscription) -> str:
        return subscription.source

    def request(self, subscription: Subscription) -> Request:
        headers = {"accept": EVENT_STREAM}
        if subscription.cursor:
            headers[LAST_EVENT_ID] = subscription.cursor
        return Request(0, 0, "GET", self.url(subscription), headers)

    def without_cursor(self, request: Request) -> Request:
        headers = {name: value for name, value in request.headers.items() if name != LAST_EVENT_ID}
        if self.start_cursor:
            headers[LAST_EVENT_ID] = self.start_cursor
        return replace(request, headers=headers)


class PlainSse(IdSurface):
    name = "stream"
    profile = "sse"
    shared = False
    known_by_url = True
    # The standard fails a connection for good on any status but 200.
    retried_statuses = frozenset()

    def decode(self, block: Block) -> Event | None:
        if (data := block.data) is None:
            return None
        name, id = block.name or "message", block.id
        return Event(name, data, data, id if id and name not in PINGS else None, None, id)

    def as_application_asked(self, subscription: Subscription) -> Subscription:
        return with_query_cursor(subscription)

    def count(self, blocks: list[Block]) -> int:
        return len([block for block in blocks if block.data is not None])

    def claims(self, request: Request) -> bool:
        return EVENT_STREAM in request.headers.get("accept", "") or LAST_EVENT_ID in request.headers


SSE = Profile(
    "sse",
    "Any WHATWG event stream, resumed with Last-Event-ID.",
    [PlainSse()],
    # The standard has a client come back for as long as the server answers 200.
    {"retry-limit": "warning"},
    client="stream_harness.protocols.sse.client:PlainClient",
    server="stream_harness.protocols.sse.server:SseServer",
    routes="stream_harness.protocols.sse.routes:PlainRoutes",
    scripts="stream_harness.protocols.sse.script:SseScripts",
)
