"""Reads what our mitmproxy addon saved with a response."""

from collections.abc import Iterable, Iterator
from io import BytesIO
from pathlib import Path
from typing import Literal

import msgspec

from stream_harness.captures.exchange import CapturedEnd, CapturedExchange, Chunk, pieces
from stream_harness.model.trace import Ending

ADDON_PATH = Path(__file__).with_name("mitm_addon.py")
USE_ADDON = "run mitmproxy with `-s mitm_addon.py`, the addon in stream_harness/captures"
# The addon stands alone and cannot be imported without mitmproxy, so it repeats this name.
_HEADER = "x-stream-harness-capture"


class AddonNotes(msgspec.Struct):
    """Times are seconds after the request. A chunk is its time and its size."""

    ended: float
    by: Literal["server", "client", "unknown"]
    how: Ending
    code: int | None = None
    detail: str = ""
    chunks: list[tuple[float, int]] = []

    def rechunk(self, started: float, body: Iterable[Chunk]) -> Iterator[Chunk]:
        whole = BytesIO()
        whole.writelines(piece for _, piece in body)
        whole.seek(0)
        for t, size in self.chunks:
            yield started + t, whole.read(min(size, 1 << 31))
        yield from pieces(started + self.ended, whole.read())


def take_notes(exchange: CapturedExchange) -> AddonNotes | None:
    """Removes the addon's header, and applies the ending that it gives."""
    try:
        notes = msgspec.json.decode(exchange.headers.pop(_HEADER), type=AddonNotes)
    except (KeyError, msgspec.DecodeError):
        return None
    exchange.ended = exchange.started + notes.ended
    exchange.outcome = CapturedEnd(notes.by, notes.how, notes.code, notes.detail)
    return notes
