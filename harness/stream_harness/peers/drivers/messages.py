"""The lines that a driver prints after its hello."""

import re
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Struct

from stream_harness.model.trail import Trail
from stream_harness.peers.drivers.protocol import Hello

# An escaped backslash or a whole pair, which are kept, or else half of a pair.
_SURROGATES = re.compile(rb"(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f][0-9a-f]{2}", re.IGNORECASE)


class ItemLine(Struct, tag="item"):
    case: str
    view: str
    value: Any


class WarningLine(Struct, tag="warning"):
    case: str
    message: str


class ErrorLine(WarningLine, tag="error"):
    """An error is `uncaught` if it was thrown where the application could not catch it."""

    uncaught: bool = False


class BrokenLine(WarningLine, tag="broken"):
    pass


class HookLine(WarningLine, tag="hook"):
    pass


class EndLine(Struct, tag="end"):
    case: str


class WaitLine(Struct, tag="wait"):
    """`at` is when the client asked, in seconds since 1970."""

    case: str
    seconds: float
    at: float


class WhereLine(Trail, tag="where", frozen=True, kw_only=True):
    case: str


class PongLine(Struct, tag="pong"):
    """`idle` lists the cases that have nothing left to run."""

    idle: list[str] = []


CaseLine = (
    ItemLine | WarningLine | HookLine | ErrorLine | BrokenLine | EndLine | WaitLine | WhereLine
)

Line = Hello | PongLine | CaseLine

_decode: Callable[[bytes], Line] = msgspec.json.Decoder(Line).decode


def decode_line(line: bytes) -> Line:
    try:
        return _decode(line)
    except ValueError:
        # A client that cuts a string in two can leave half of a pair, which msgspec refuses.
        return _decode(_SURROGATES.sub(lambda found: found[1] or rb"\ufffd", line))


def report_of(message: CaseLine) -> tuple[str, str, Any]:
    """The arguments of the `Report` that passes a line on."""
    what = str(message.__struct_config__.tag)
    if isinstance(message, ItemLine):
        return what, message.view, message.value
    if isinstance(message, WhereLine):
        return what, "", message
    if isinstance(message, WaitLine):
        return what, "", (message.seconds, message.at)
    if isinstance(message, ErrorLine) and message.uncaught:
        return what, "uncaught", message.message
    return what, "", None if isinstance(message, EndLine) else message.message
