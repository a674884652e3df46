"""What can grow in a client's case, how far it is grown, and how an amount of it is told."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from stream_harness.engine.client.calls import ApiCall
from stream_harness.engine.client.cases import Case, fits
from stream_harness.engine.client.watchdog import BRIEF_TIME_TO_HANG_UP
from stream_harness.model.growth import Growth
from stream_harness.model.trace import FaultSpec
from stream_harness.rules.client.retries import ENDLESS_ATTEMPTS
from stream_harness.rules.wording import plural

KIB, MIB = 1 << 10, 1 << 20
# As much as one TLS record holds, so a client reads a large event as it would from the internet.
_CHUNK_BYTES = 16 * KIB
_LATE_SECONDS = 0.3
# A client that starts over again and again is sent the whole long stream each time.
_REQUESTS_TO_SHOW_A_LOOP = ENDLESS_ATTEMPTS + 12
_REQUESTS_AFTER_A_FAULT = 4


class Dimension(ABC):
    name: str
    # So little that a client that fails with it has some other flaw than a limit.
    least = 4
    bound: int
    # Divides the bound for a call that is not tried in full.
    reduction = 10
    # Whether every gate tries it on projections and results too.
    is_cheap = False
    # Whether the application stops reading at its first item, until the client has all it takes.
    holds = False
    # For a dimension whose time is watched: the symptom of quadratic time, and what it grows with.
    slow_symptom = measure = ""

    def suits(self, api_call: ApiCall) -> bool:
        return api_call.group != "results"

    def growth(self, amount: int) -> Growth:
        return Growth(amount)

    def faults(self, api_call: ApiCall, amount: int) -> list[FaultSpec]:
        return []

    def precision(self, amount: int) -> int:
        """How closely a limit near this amount is narrowed down."""
        return 1

    @abstractmethod
    def tell(self, amount: int) -> str: ...


class UnreadEvents(Dimension):
    name, bound, holds = "unread-events", 25_000, True
    slow_symptom, measure = "quadratic-in-events", "the number of events"

    def tell(self, amount: int) -> str:
        return f"{amount:,} unread events"


class ReplayedEvents(Dimension):
    name, bound = "replayed-events", 25_000

    def suits(self, api_call: ApiCall) -> bool:
        return super().suits(api_call) and _resumes(api_call)

    def growth(self, amount: int) -> Growth:
        return Growth(amount + self.least)

    def faults(self, api_call: ApiCall, amount: int) -> list[FaultSpec]:
        if api_call.surface.transport == "websocket":
            return [{"fault": "replay", "event": amount}]
        return [{"fault": "cut", "event": amount}, {"fault": "rewind", "reconnect": True}]

    def tell(self, amount: int) -> str:
        return f"{amount:,} replayed events"


class Cuts(Dimension):
    name, least, bound = "cuts", 1, 25
    reduction, is_cheap = 1, True

    def suits(self, api_call: ApiCall) -> bool:
        return super().suits(api_call) and _resumes(api_call)

    def growth(self, amount: int) -> Growth:
        return Growth(sum(map(self._events_on, range(1, amount + 2))))

    def faults(self, api_call: ApiCall, amount: int) -> list[FaultSpec]:
        cuts: list[FaultSpec] = [
            {"fault": "cut", "event": self._events_on(connection), "connection": connection}
            for connection in range(1, amount + 1)
        ]
        hurry: list[FaultSpec] = [{"fault": "retry", "ms": 10}]
        needs_it = "speed" not in api_call.offer.abilities and fits(api_call, hurry)
        return hurry + cuts if needs_it else cuts

    def _events_on(self, connection: int) -> int:
        """More each time, so that a client that replays from the start makes progress too."""
        return connection + 2

    def tell(self, amount: int) -> str:
        return plural(amount, "cut")


class EventSize(Dimension):
    name, least, bound = "event-size", KIB, 16 * MIB
    slow_symptom, measure = "quadratic-time", "an event's size"

    def suits(self, api_call: ApiCall) -> bool:
        return True

    def growth(self, amount: int) -> Growth:
        return Growth(1, amount)

    def faults(self, api_call: ApiCall, amount: int) -> list[FaultSpec]:
        return [{"fault": "fragment", "size": _CHUNK_BYTES}]

    def precision(self, amount: int) -> int:
        return amount // 16

    def tell(self, amount: int) -> str:
        size = f"{amount / MIB:.3g} MiB" if amount >= 1000 * KIB else f"{amount / KIB:.3g} KiB"
        return f"an event of {size}"


def _resumes(api_call: ApiCall) -> bool:
    return "reconnect" in api_call.offer.abilities and api_call.surface.resumable


DIMENSIONS = (Cuts(), UnreadEvents(), ReplayedEvents(), EventSize())


@dataclass(frozen=True)
class Ramp:
    """One dimension of one way of calling. If `late`, it subscribes once the run is over."""

    api_call: ApiCall
    dimension: Dimension
    in_full: bool
    late: bool = False

    @property
    def bound(self) -> int:
        dimension = self.dimension
        return dimension.bound if self.in_full else dimension.bound // dimension.reduction

    @property
    def title(self) -> str:
        return f"limit[{self.dimension.name}{'-late' if self.late else ''}]"

    @property
    def name(self) -> str:
        return f"{self.api_call.name}/{self.title}"

    @property
    def can_grow(self) -> bool:
        return bool(self.api_call.side.grown(self.api_call.call, Growth(1)))

    def case(self, amount: int) -> Case:
        api_call, dimension = self.api_call, self.dimension
        stream = api_call.side.grown(api_call.call, dimension.growth(amount))
        assert stream
        faults = dimension.faults(api_call, amount)
        most_requests = _REQUESTS_TO_SHOW_A_LOOP + _REQUESTS_AFTER_A_FAULT * len(faults)
        arguments: dict[str, Any] = {
            "pace": 0,
            "most_requests": most_requests,
            "time_to_hang_up": BRIEF_TIME_TO_HANG_UP,
        }
        if self.late:
            arguments["delay"] = _LATE_SECONDS
        if dimension.holds:
            arguments["hold"] = True
        return Case(api_call, self.title, faults, stream, arguments)


def ramps_of(api_calls: Sequence[ApiCall], all_in_full: bool) -> Iterator[Ramp]:
    """The rest share most of their code with the first call of each kind that reads raw events."""
    firsts: dict[str, ApiCall] = {}
    for api_call in api_calls:
        is_raw = _reads_raw_events(api_call)
        is_first = firsts.setdefault(api_call.api, api_call) is api_call if is_raw else False
        for dimension in DIMENSIONS:
            if not (all_in_full or dimension.is_cheap or api_call.group == "streams"):
                continue
            faults = dimension.faults(api_call, dimension.least)
            if dimension.suits(api_call) and fits(api_call, faults):
                yield Ramp(api_call, dimension, all_in_full or is_first)
                if is_raw and api_call.call.views and (all_in_full or is_first):
                    yield Ramp(api_call, dimension, all_in_full, late=True)


def _reads_raw_events(api_call: ApiCall) -> bool:
    return api_call.group == "streams" and not api_call.surface.view(api_call.call.view, {}).project
