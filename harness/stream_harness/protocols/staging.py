"""Sets the embedded server up for one case of a client."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import TYPE_CHECKING
from uuid import uuid4

from stream_harness.model.scenario import Job, StreamEvent
from stream_harness.peers.embedded.styles import CRLF, Style
from stream_harness.peers.embedded.timer import Timer
from stream_harness.protocols.calls import Arguments, ClientCase

if TYPE_CHECKING:
    from stream_harness.engine.target import Target

# The case from which a sweep learns the bytes that it then cuts at.
_UNCUT_SWEEP = "sweep"


@dataclass(frozen=True)
class Staging:
    """Where one case is set up. With a real target, `job` is what runs there."""

    target: Target
    job: Job | None
    # Closed when the case is over.
    tidy: AsyncExitStack
    # The embedded server plays this case's run by it. With wall time, the machine's load would
    # decide whether a run is over when its client is back.
    timer: Timer = field(default_factory=Timer)

    def new_playback(self) -> str:
        """An id that keeps this case's stream on the embedded server apart from all others."""
        playback = str(uuid4())
        if self.target.embedded:
            self.target.embedded.playback(playback).timer = self.timer
            self.tidy.callback(self.target.embedded.forget, playback)
        return playback

    def write(self, playback: str, stream: Sequence[StreamEvent]) -> None:
        """Hands the embedded server a stream that is written out, to play under this id."""
        assert self.target.embedded
        self.target.embedded.written[playback] = stream
        self.tidy.callback(self.target.embedded.written.pop, playback)

    def keep_plain(self, playback: str, case: ClientCase, own_line_end: bytes) -> Arguments:
        """Has the stream played with its sample's own line ends, and in ASCII.

        So a client that cannot read CRLF, or other characters, fails only the cases about those.
        The result says which of the two this case has, for its findings to be named by.
        """
        service = self.target.embedded
        if service is None or case.call.surface.transport not in ("sse", "ndjson"):
            return {}
        line_end = CRLF if _needs_crlf(case) else own_line_end
        conditions = ["line-ends-crlf"] if line_end != own_line_end else []
        # A stream that a scenario writes out is played as written.
        is_ascii = isinstance(case.stream, str)
        if is_ascii and (text := _awkward_text(case)):
            conditions.append(text)
            is_ascii = False
        service.styles[playback] = Style(line_end, is_ascii)
        self.tidy.callback(service.styles.pop, playback)
        return {"conditions": conditions} if conditions else {}


def _needs_crlf(case: ClientCase) -> bool:
    """A fault's `byte` counts CRLF as two, on every profile that sends events as SSE."""
    is_sse = case.call.surface.transport == "sse"
    counts_bytes = case.title == _UNCUT_SWEEP or any("byte" in f for f in case.faults)
    return bool(is_sse and counts_bytes) or any(f.get("at") == "crlf" for f in case.faults)


def _awkward_text(case: ClientCase) -> str:
    if case.stream == "line-separators":
        return "line-separator"
    asked = case.arguments.get("non_ascii") or case.title == _UNCUT_SWEEP
    for fault in case.faults:
        is_offset_in_body = "byte" in fault and not fault.keys() & {"event", "kind"}
        asked = asked or is_offset_in_body or fault.get("at") == "utf8"
    return "non-ascii" if asked or case.stream == "multibyte" else ""
