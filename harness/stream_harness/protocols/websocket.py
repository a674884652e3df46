"""A WebSocket that no profile knows."""

from stream_harness.model.trace import Request
from stream_harness.protocols.unknown import UnknownStream


def is_upgrade(request: Request) -> bool:
    return request.headers.get("upgrade", "").lower() == "websocket"


class PlainWebSocket(UnknownStream):
    name = "websocket"
    profile = "websocket"
    transport = "websocket"

    def claims(self, request: Request) -> bool:
        return is_upgrade(request)
