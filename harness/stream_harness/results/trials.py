"""A judged case, and the smallest one that shows a finding."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from stream_harness.model.scenario import Scenario
from stream_harness.model.trace import FaultSpec, Fired, Record, Seen
from stream_harness.model.trail import Trail
from stream_harness.model.verdict import Violation
from stream_harness.results.locations import Location
from stream_harness.rules.judge import Judgement

_MOST_EVENTS_KEPT = 2000
_BEYOND_FRAMING = {"cuts", "refuses", "lossy", "repeating", "fails-run"}


@dataclass
class Trial:
    """One case, run and judged."""

    name: str
    judgement: Judgement
    records: Sequence[Record] = ()
    faults: list[FaultSpec] = field(default_factory=list)
    variant: str = ""
    reproduce: str = ""
    # Runs this case alone. Saved as a file where `reproduce` does not already name the case.
    scenario: Scenario | None = None
    # Picks this case out of all that the scenario would run.
    keyword: str = ""
    # If all of a group's cases are inconclusive, so is the run.
    group: str = ""
    repeated: tuple[int, int] | None = None
    place: str = ""
    # Breaks ties between cases with as many faults.
    size: int = 0
    unfired: bool = False
    # A client's case, as the engine needs it to run that again.
    case: Any = None
    trail: Trail | None = None


@dataclass
class Proof:
    """What one finding rests on: its smallest trial, and what the other cases add to that."""

    violation: Violation
    trial: Trial
    cases: set[str] = field(default_factory=set)
    variants: set[str] = field(default_factory=set)
    places: set[str] = field(default_factory=set)
    # How often a server's race showed in the trial.
    hits: int = 0
    location: Location = field(default_factory=Location)
    # The scripted cases with a fault that showed it, and the events that they quoted.
    titles: set[str] = field(default_factory=set)
    events: set[str] = field(default_factory=set)

    @property
    def faults(self) -> list[FaultSpec]:
        return self.trial.faults if self.violation.faults is None else self.violation.faults

    @property
    def size(self) -> tuple[object, ...]:
        events = [fault.get("event") for fault in self.faults]
        depth = sum(event for event in events if isinstance(event, int))
        settings = sum(map(len, self.faults))
        named = bool(self.trial.reproduce)
        return (
            # A smaller case that only earns a warning must not hide the error.
            self.violation.level != "error",
            # A race is best reproduced by the case that hit it most often.
            -self.hits,
            len(self.faults),
            not named,
            self.trial.size,
            settings,
            depth,
            self.trial.name,
        )

    @property
    def breaks(self) -> int:
        fired = (record for record in self.trial.records if type(record) is Fired)
        return sum("breaking" in fault.effects for fault in fired)

    @property
    def needs(self) -> set[str]:
        """What its smallest client case has besides a legal framing of the usual stream."""
        case = self.trial.case
        if case is None or self.trial.scenario:
            return set()
        fired = (record for record in self.trial.records if type(record) is Fired)
        effects = {effect for fault in fired for effect in fault.effects} & _BEYOND_FRAMING
        return {*effects, *({str(case.stream)} - {case.api_call.default_stream})}

    @property
    def raised(self) -> bool:
        return any(type(record) is Seen and record.what == "error" for record in self.trial.records)

    def absorb(self, other: "Proof") -> None:
        self.cases |= other.cases
        self.variants |= other.variants
        self.places |= other.places
        self.titles |= other.titles
        if len(self.events) < _MOST_EVENTS_KEPT:
            self.events |= other.events
        self.violation.race |= other.violation.race
        counts = filter(None, (self.violation.replicas, other.violation.replicas))
        self.violation.replicas = min(counts, default=0)
