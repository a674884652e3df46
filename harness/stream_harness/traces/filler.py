"""What stands in for a secret: as many bytes, as many characters, and JSON stays valid."""

import re
from typing import Any

# One filler for each width of UTF-8. They share a continuation byte, so a byte's filler does not
# depend on its neighbours, and a character may be cut anywhere.
_FILLERS = "*¤⤤𤤤"
# JSON writes these as a backslash and one more character, which no filler could imitate.
_KEPT = b'"\\/\b\f\n\r\t'
_TABLE = (
    bytes(byte if byte in _KEPT else ord("*") for byte in range(0x80))
    + b"\xa4" * 0x40
    + b"\xc2" * 0x20
    + b"\xe2" * 0x10
    + b"\xf0" * 0x10
)
_ESCAPE = re.compile(rb"(\\(?:u[0-9a-fA-F]{0,4}|[bfnrt]))")


def fill(secret: bytes) -> bytes:
    """Filling an escaped secret and then decoding it is the same as filling the decoded one."""
    parts = _ESCAPE.split(secret)
    parts[::2] = [part.translate(_TABLE) for part in parts[::2]]
    parts[1::2] = [_fill_escape(part) for part in parts[1::2]]
    return b"".join(parts)


def _fill_escape(escape: bytes) -> bytes:
    if escape[1:2] != b"u":
        return escape
    code = int(escape[2:].ljust(4, b"0"), 16)
    if 0xD800 <= code < 0xE000:
        code = 0xD852 if code < 0xDC00 else 0xDD24
    else:
        code = ord(chr(code).encode().translate(_TABLE).decode())
    return (b"\\u%04x" % code)[: len(escape)]


def agree(one: Any, other: Any) -> bool:
    """Whether two JSON values are equal, where filler stands for any character.

    A key that a model spells out over several deltas is hidden only in the finished text.
    """
    if one == other:
        return True
    if isinstance(one, str) and isinstance(other, str):
        return len(one) == len(other) and all(
            a == b or a in _FILLERS or b in _FILLERS for a, b in zip(one, other, strict=True)
        )
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(agree, one, other))
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(agree(one[key], other[key]) for key in one)
    return False
