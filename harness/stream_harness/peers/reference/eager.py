"""The demo's flawed client. Its mistake is a common one in real SDKs."""

from stream_harness.peers.reference.follower import Follower
from stream_harness.wire.formats import EventParser
from stream_harness.wire.sse import Block


class EagerFollower(Follower):
    """Passes on an event that the stream ended in the middle of."""

    def at_clean_end(self, parser: EventParser) -> list[Block]:
        return parser.feed(b"\r\n\r\n") if parser.pending else []
