"""Finds the keys of several hundred vendors by their shapes, with Kingfisher's rules.

Only its scanner is used, which never touches the network.
"""

from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

from stream_harness.traces.secrets import Span, serves_as_id

if TYPE_CHECKING:
    from kingfisher_sdk import Scanner

# Loading the rules takes a moment, so it waits for a text that could hold a key: letters and digits
# in a long row, or in a shorter one that follows a prefix such as "npm_". A UUID has neither.
_PREFIXED_KEY, _LONG_KEY = b"_" + b"a" * 13, b"a" * 30
_OUTLINE = bytes(
    ord("a" if bytes([byte]).isalnum() else "_" if byte in b"_-." else " ") for byte in range(256)
)
_SCRUBBED = b"x" * 12
# The rules expect plain text, where a key does not follow the "n" of an escaped line break.
_ESCAPES = {b"\\n": b"  ", b"\\t": b"  ", b'\\"': b' "'}


@cache
def _scanner() -> "Scanner":
    from kingfisher_sdk import Scanner

    return Scanner(base64=False)


def _could_hold_key(data: bytes, ignored: bytes = b"") -> bool:
    outline = data.translate(_OUTLINE, ignored)
    # On such repetitive bytes, a search from the end takes a third of the time.
    return outline.rfind(_PREFIXED_KEY) >= 0 or outline.rfind(_LONG_KEY) >= 0


def vendor_keys_in(data: bytes, lowered: bytes) -> Iterator[Span]:
    if not _could_hold_key(data) or (_SCRUBBED in data and not _could_hold_key(data, b"x")):
        return
    plain = data
    for escape, blank in _ESCAPES.items() if b"\\" in data else ():
        plain = plain.replace(escape, blank)
    for finding in _scanner().scan(plain):
        key = finding.secret.encode(errors="replace")
        start = data.find(key, finding.to_dict()["location"]["start_offset"])
        # A match that runs over several fields or events would take their structure with it.
        in_one_string = not any(mark in key for mark in b'"\\\n')
        if finding.visible and start >= 0 and in_one_string and not serves_as_id(lowered, start):
            yield start, start + len(key)
