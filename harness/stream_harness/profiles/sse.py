"""Plain server-sent events: the id is the cursor, and it travels in Last-Event-ID."""

from collections.abc import Sequence

from msgspec.structs import replace

from stream_harness.model.trace import Request, Response
from stream_harness.profiles.base import Event, Profile, Subscription, Surface
from stream_harness.wire.sse import Block

EVENT_STREAM = "text/event-stream"
LAST_EVENT_ID = "last-event-id"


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

    def decode(self, block: Block) -> Event | None:
        if (data := block.data) is None:
            return None
        return Event(block.name or "message", data, data, block.id or None, None, block.id)


class PlainSse(IdSurface):
    name = "stream"
    profile = "sse"
    shared = False
    known_by_url = True
    # The standard fails a connection for good on any status but 200.
    retried_statuses = frozenset()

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
)
