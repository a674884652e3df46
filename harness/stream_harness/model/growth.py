"""A stream that is made as long, or an event as large, as a test of a client's limits asks."""

import re
from dataclasses import dataclass
from typing import Self

from stream_harness.model.limits import MAX_EVENT_BYTES

# Finds the pieces again in whatever a client makes of them.
PIECE = re.compile(r"~\d+x*~")
_NAME = re.compile(r"grown-(\d{1,5})-(\d{1,8})")


@dataclass(frozen=True)
class Growth:
    """So many more events, each with a numbered piece of text that is padded to `size` bytes."""

    events: int
    size: int = 0

    def pieces(self) -> list[str]:
        return [f"~{number}".ljust(self.size - 1, "x") + "~" for number in range(self.events)]

    @property
    def name(self) -> str:
        """The name of the sample that has grown so."""
        return f"grown-{self.events}-{self.size}"

    @classmethod
    def named(cls, name: str) -> Self | None:
        if not (found := _NAME.fullmatch(name)):
            return None
        events, size = map(int, found.groups())
        return cls(events, size) if events * size <= MAX_EVENT_BYTES else None
