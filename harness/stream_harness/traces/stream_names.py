"""Remembers the words with which streams began, since one of them may name its stream.

The path of a resume holds that name. With no profile to say so, it would be taken for a secret,
though the trace shows it anyway, and `init` could not tell how the stream is resumed.
"""

import re
from collections import deque
from collections.abc import Callable

from stream_harness.model.trace import Data, End, Record, Response
from stream_harness.wire.formats import format_of

_OPENING_BYTES = 1024
_UNREAD_OPENINGS = 1024
_WORD = re.compile(rb"[\w.:~-]{8,}")


class StreamNames:
    """`hide` redacts a stream's content. A word that it hides is no name."""

    def __init__(self, hide: Callable[[bytes], bytes]) -> None:
        self._hide = hide
        # What has come so far, on each stream whose first event is not yet whole.
        self.awaited: dict[int, bytes] = {}
        # They are read only when a path needs it, which most never do.
        self._unread: deque[bytes] = deque(maxlen=_UNREAD_OPENINGS)
        self._words: set[int] = set()

    def note(self, record: Record) -> None:
        if type(record) is Response and format_of(record.headers.get("content-type", "")):
            self.awaited[record.conn] = b""
        elif type(record) is Data and record.conn in self.awaited and record.side != "delivered":
            opening = (self.awaited.pop(record.conn) + record.data)[:_OPENING_BYTES]
            has_event = opening.endswith((b"\n", b"\r")) and (b"{" in opening or b"data" in opening)
            if has_event or len(opening) == _OPENING_BYTES:
                self._unread.append(opening)
            else:
                self.awaited[record.conn] = opening
        elif type(record) is End and record.conn in self.awaited:
            self._unread.append(self.awaited.pop(record.conn))

    def __contains__(self, word: object) -> bool:
        while self._unread:
            self._words.update(map(hash, _WORD.findall(self._hide(self._unread.popleft()))))
        return hash(str(word).encode(errors="replace")) in self._words
