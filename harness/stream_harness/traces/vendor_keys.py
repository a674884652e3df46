"""Finds the keys of several hundred vendors by their shapes, with Kingfisher's rules.

Only its scanner is used, which never touches the network.
"""

from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

from stream_harness.traces.secrets import Span, serves_as_id

if TYPE_CHECKING:
    from kingfisher_sdk import Scanner

# Loading the rules takes a moment, so it waits until this many letters and digits come in a row.
_LONG_RUN = b"a" * 16
_RUNS = bytes(ord("a" if bytes([byte]).isalnum() else " ") for byte in range(256))
# The rules expect plain text, where a key does not follow the "n" of an escaped line break.
_ESCAPES = {b"\\n": b"  ", b"\\t": b"  ", b'\\"': b' "'}


@cache
def _scanner() -> "Scanner":
    from kingfisher_sdk import Scanner

    return Scanner(base64=False)


def vendor_keys_in(data: bytes, lowered: bytes) -> Iterator[Span]:
    if _LONG_RUN not in data.translate(_RUNS):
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
