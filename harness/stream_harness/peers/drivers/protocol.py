"""What the harness knows of a client under test. docs/drivers.md gives the form on the wire."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self

from msgspec import Struct

from stream_harness.model.errors import DriverError

PROTOCOL = 1

Report = Callable[[str, str, Any], None]
"""Called as `report(what, view, value)`.

For "item", `view` names the view and `value` is what the application saw. For "warning", "hook",
"error" and "broken", `view` is empty and `value` is the message. For "end" they are empty and None.
"error", "end" and "broken" are final: a case has one of them, unless it is cancelled first.
For "wait", `value` is the seconds that the client asked to sleep, and the `time.time()` at which it
asked. "idle" says that the case has nothing left to run. For "where", `value` is a `Trail`.
"""

FINAL_REPORTS = ("error", "end", "broken")


class CallOffer(Struct, frozen=True):
    """One way of calling the client."""

    call: str
    profiles: tuple[str, ...]
    variant: str = ""
    abilities: tuple[str, ...] = ()
    views: tuple[str, ...] = ()


class Hello(Struct, frozen=True, tag="hello"):
    """A driver's first message. `missing` says why a call or a view is not offered."""

    protocol: int
    name: str
    version: str
    calls: tuple[CallOffer, ...]
    missing: dict[str, str] = {}
    answers_pings: bool = False
    holds: bool = False
    traces: bool = False


class Driver(ABC):
    """Runs cases on one client, many at once. `hello` is known once the context is entered."""

    hello: Hello
    failure: DriverError | None = None
    """Set when the driver has died. Its open cases, and any started later, are "broken"."""
    crash: str = ""
    """How its process ended or froze, if that was the failure. The client may be to blame."""

    @abstractmethod
    async def __aenter__(self) -> Self: ...

    @abstractmethod
    async def __aexit__(self, *exception: object) -> None: ...

    @abstractmethod
    def start(self, arguments: dict[str, Any], report: Report) -> Callable[[], None]:
        """Starts a case and returns what cancels it. A cancelled case reports nothing more.

        `arguments` is the start message without `type` and `case`.
        """

    async def ping(self) -> None:
        """Returns once the client has had its turn to run, or the driver has failed."""
        await asyncio.sleep(0)

    def release(self) -> None:  # noqa: B027 - a driver need not hold
        """Lets each application that was told to `hold` read on."""

    def ask_where(self, report: Report) -> None:  # noqa: B027 - a driver need not trace
        """Has the open case that was started with `report` and `trace` report its trail."""

    def wants_a_core(self) -> bool:
        """Whether any thread of the client is running just now, or waiting for its turn to."""
        return False

    def cpu_seconds(self) -> float | None:
        """The CPU time that the client has used, if it can be told from ours."""
        return None

    def another(self) -> "Driver":
        """A driver of the same client, yet to be entered, with a process of its own."""
        raise NotImplementedError
