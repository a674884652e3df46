"""What faults ask the proxy to do."""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct

from stream_harness.model.effects import Effect
from stream_harness.model.trace import Ending, FaultSpec
from stream_harness.wire.websocket import Packet

# Long enough for a client to read the last bytes before it learns of the drop.
CLOSE_PAUSE = 0.02


class Send(Struct, gc=False):
    """Write `wire`, of which `body` is what remains without the framing."""

    wire: bytes
    body: bytes = b""
    # The WebSocket message that this write completes.
    packet: Packet | None = None
    # Whether it must be a write of its own.
    alone: bool = False
    # Whether it stops inside a chunk or a frame.
    partial: bool = False


class Wait(Struct, frozen=True):
    """Send nothing for `seconds`, counted from now or from when the upstream's bytes came."""

    seconds: float
    since_arrival: bool = False


class Fire(Struct, frozen=True):
    """Record that a fault has reached the wire, and call `confirm`."""

    index: int
    spec: FaultSpec
    detail: str
    effects: tuple[Effect, ...]
    seconds: float | None
    confirm: Callable[[], None]


class Close(Struct, frozen=True):
    """End the response. For `close`, the WebSocket close frame has been sent."""

    how: Ending
    by: Literal["server", "proxy"] = "proxy"
    code: int | None = None
    detail: str = ""
    pause: float = CLOSE_PAUSE


class Answer(Struct, frozen=True):
    """A whole response, given in the upstream's place."""

    status: int
    headers: dict[str, str]
    body: bytes


Action = Send | Wait | Fire | Close
