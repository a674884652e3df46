"""Where a case went in the client's own code, as its driver reports that."""

from pathlib import PureWindowsPath

from msgspec import Struct


class Place(Struct, frozen=True):
    file: str
    line: int
    function: str = ""

    def __str__(self) -> str:
        # A driver is asked for paths within the package. Any other would name a user's folders.
        path = PureWindowsPath(self.file)
        file = path.name if path.root or ":" in self.file else self.file
        return f"{file}:{self.line}" + (f" in {self.function}" if self.function else "")


class Step(Place, frozen=True):
    """From `line` to `next`, which is 0 if the function was left."""

    next: int = 0
    times: int = 1


class Trail(Struct, frozen=True):
    """`stack` is where the client raised or was stuck. `ran` is in the order of first running."""

    stack: list[Place] = []
    ran: list[Step] = []
    deprecated: str = ""
