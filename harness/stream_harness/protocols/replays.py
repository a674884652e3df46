"""What a protocol adds when a captured incident is played to a client again."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from stream_harness.model.trace import Request
from stream_harness.protocols.base import Event, Filter, Surface
from stream_harness.protocols.calls import ClientCall

if TYPE_CHECKING:
    from stream_harness.rules.client.chains import Chain

# A status, and a JSON body or None.
SideReply = tuple[int, Any]


class Replay:
    """The defaults suit a protocol whose client makes one request for one stream."""

    # Whether each request has a stream of its own, so that only the main one is played.
    plays_main_stream_only = False

    def call_for(self, chain: Chain) -> str | None:
        """The call that would make the recording's first request. None is the profile's first."""
        return None

    def arguments(self, call: ClientCall, chain: Chain) -> dict[str, Any]:
        """What a driver needs in order to ask for the recorded stream."""
        return {}

    def is_content(self, event: Event) -> bool:
        """False for an event that the embedded server adds to a written stream by itself."""
        return True

    def asks_for_the_stream(self, request: Request, chain: Chain) -> bool:
        """Whether a request that no surface claims still asks for the recorded stream."""
        return False

    def reply_to(self, request: Request, surface: Surface) -> SideReply | None:
        """The protocol's own answer to a call that is no stream, whatever the capture holds."""
        return None

    def made_up_reply(self, command: dict[str, Any], is_running: bool) -> dict[str, Any]:
        """An answer that lets the recording go on, to a call or a command that it lacks."""
        return {}

    def missing_headers(self, surface: Surface) -> dict[str, str]:
        """The response headers that a client needs, where the capture holds only a body."""
        return {}

    def subscribes(self, command: dict[str, Any]) -> bool:
        """Whether a WebSocket client's message asks for events."""
        return True

    def wants_content(self, wanted: Filter) -> bool:
        """False for a subscription that only watches how the run is doing."""
        return True
