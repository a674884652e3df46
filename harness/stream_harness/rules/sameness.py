"""Compares values and events, leaving aside the differences that no application sees."""

import re
from collections.abc import Sequence
from typing import Any

import msgspec

from stream_harness.model.jsonvalue import UNREADABLE, parse
from stream_harness.protocols.base import Event

_encode_sorted = msgspec.json.Encoder(order="sorted").encode
_LF = ord("\n")
# JavaScript cannot tell 1.0 from 1.
_WHOLE_FLOAT = re.compile(rb"\.0(?=[,\]}])")


def canonical(value: Any) -> bytes:
    """The same for values that clients in any language would call equal."""
    encoded = _encode_sorted(value)
    return _WHOLE_FLOAT.sub(b"", encoded) if b".0" in encoded else encoded


def meaning(event: Event) -> bytes:
    """The content, whichever way a fault has spread it over lines."""
    content = event.content
    is_spread = _LF in content and parse(content) is not UNREADABLE
    return content.replace(b"\n", b"") if is_spread else content


def shared_length(first: Sequence[Any], second: Sequence[Any]) -> int:
    """How many items the two have in common before they first differ."""
    for at, (ours, theirs) in enumerate(zip(first, second, strict=False)):
        if ours != theirs:
            return at
    return min(len(first), len(second))
