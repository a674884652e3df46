"""Streams that no profile knows: their events can be counted and broken, but not judged."""

from collections.abc import Sequence

from stream_harness.model.trace import Request, Response
from stream_harness.protocols.base import Event, Subscription, Surface
from stream_harness.wire.sse import Block


class UnknownStream(Surface):
    cursor_kind = None
    resumable = False
    shared = False

    def claims(self, request: Request) -> bool:
        return False

    def subscription(
        self, request: Request, response: Response | None = None, commands: Sequence[str] = ()
    ) -> Subscription:
        return Subscription(request.url)

    def request(self, subscription: Subscription) -> Request:
        return Request(0, 0, "GET", subscription.source)

    def without_cursor(self, request: Request) -> Request:
        return request

    def decode(self, block: Block) -> Event | None:
        return None if block.data is None else Event("message", block.data, block.data)


class PlainJsonLines(UnknownStream):
    name = "ndjson"
    profile = "ndjson"
    transport = "ndjson"
