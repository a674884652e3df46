"""What stands in for a secret: as many bytes, as many characters, and JSON stays valid.

Filler ends in a number, so that two different secrets still differ: `******1` and `******2`.
"""

import re
from collections import defaultdict
from contextlib import suppress
from typing import Any

import msgspec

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
_NUMBERED = re.compile(rf"[{_FILLERS}][{_FILLERS}\d/]*")
_NUMBER = re.compile(rb"\d+(?:\.\d+)?")
_STAR = ord("*")


class Fillers:
    """Numbers the secrets of one file in the order that they turn up, which tells nothing."""

    def __init__(self) -> None:
        # Secrets of different lengths differ anyway, so each length has numbers of its own.
        self._numbers: defaultdict[int, dict[int, int]] = defaultdict(dict)

    def numbered(self, secret: bytes) -> bytes:
        filler = bytearray(fill(secret))
        numbers = self._numbers[filler.count(_STAR)]
        number = numbers.setdefault(hash(_unescaped(secret)), len(numbers) + 1)
        end = len(filler)
        for digit in reversed(b"%d" % number):
            if (end := filler.rfind(_STAR, 0, end)) < 0:
                break
            filler[end] = digit
        return bytes(filler)


def _unescaped(secret: bytes) -> bytes:
    """A server and a client may spell one string with different escapes."""
    with suppress(msgspec.DecodeError, UnicodeError):
        if b"\\" in secret:
            return msgspec.json.decode(b'"%s"' % secret, type=str).encode()
    return secret


def fill(secret: bytes) -> bytes:
    """Filling an escaped secret and then decoding it is the same as filling the decoded one."""
    parts = _ESCAPE.split(secret)
    parts[::2] = [part.translate(_TABLE) for part in parts[::2]]
    parts[1::2] = [_fill_escape(part) for part in parts[1::2]]
    return b"".join(parts)


def fill_keeping_json(secret: bytes) -> bytes:
    """For a value that may stand outside quotes. A number stays a number."""
    return re.sub(rb"\d", b"1", secret) if _NUMBER.fullmatch(secret) else fill(secret)


def _fill_escape(escape: bytes) -> bytes:
    if escape[1:2] != b"u":
        return escape
    code = int(escape[2:].ljust(4, b"0"), 16)
    if 0xD800 <= code < 0xE000:
        code = 0xD852 if code < 0xDC00 else 0xDD24
    else:
        code = ord(chr(code).encode().translate(_TABLE).decode())
    return (b"\\u%04x" % code)[: len(escape)]


def agree(first: Any, second: Any) -> bool:
    """Whether two JSON values are equal, where filler stands for any character.

    A key that a model spells out over several deltas is hidden only in the finished text.
    """
    if first == second:
        return True
    if isinstance(first, str) and isinstance(second, str):
        return len(first) == len(second) and _texts_agree(first, second)
    if isinstance(first, list) and isinstance(second, list):
        return len(first) == len(second) and all(map(agree, first, second))
    if isinstance(first, dict) and isinstance(second, dict):
        same_keys = first.keys() == second.keys()
        return same_keys and all(agree(first[key], second[key]) for key in first)
    return False


def _texts_agree(first: str, second: str) -> bool:
    """A filler's number stands for any character too, but not for another filler's number."""
    in_first, in_second = _hidden_places(first), _hidden_places(second)
    return all(
        a == b or a in _FILLERS or b in _FILLERS or (at in in_first) != (at in in_second)
        for at, (a, b) in enumerate(zip(first, second, strict=True))
    )


def _hidden_places(text: str) -> set[int]:
    return {at for filler in _NUMBERED.finditer(text) for at in range(*filler.span())}
