"""What a protocol tells the proxy, the rules and the reference client."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from stream_harness.model.trace import Request, Response
from stream_harness.wire.sse import Block


class Event(Struct, gc=False):
    """One event, as its protocol understands it."""

    kind: str
    data: bytes
    # What a replay must repeat: `data`, less the fields that may change.
    content: bytes
    # The identity that dedup goes by.
    key: str | None = None
    # The ordering key.
    order: int | None = None
    # What this event sets the client's cursor to. None leaves it, and "" clears it.
    cursor: str | None = None
    scope: tuple[str, ...] = ()


class Filter(Struct, frozen=True):
    """The part of a stream that a subscription asks for. No `channels` means all."""

    channels: tuple[str, ...] = ()
    namespaces: tuple[tuple[str, ...], ...] = ()
    depth: int | None = None


class Subscription(Struct, frozen=True):
    """What one connection asked for. Connections with one `source` read the same events."""

    source: str
    filter: Filter = Filter()
    cursor: str | None = None
    starts_run: bool = False


class Surface(ABC):
    """One kind of stream endpoint. A WebSocket message is a block whose `data` is its payload."""

    name: str
    profile: str
    transport: Literal["sse", "websocket", "json"] = "sse"
    # Whether the server keeps the connection after the last event of a run.
    stays_open = False

    @abstractmethod
    def claims(self, request: Request) -> bool:
        """Whether the request asks for this kind of stream."""

    @abstractmethod
    def subscription(
        self, request: Request, response: Response | None = None, commands: Sequence[str] = ()
    ) -> Subscription:
        """`commands` are the messages that a WebSocket client has sent so far."""

    @abstractmethod
    def decode(self, block: Block) -> Event | None:
        """None for what is no event: a heartbeat, or the reply to a command."""

    def is_terminal(self, event: Event) -> bool:
        return False

    def renumber(self, block: Block, order: int) -> Block:
        """The block's fields with the ordering key set to `order`; `raw` is left stale."""
        return Block(block.raw, block.data, block.name, str(order), block.retry)
