"""Replicas, stores, faults and readers of a deploy case, on one time axis."""

from dataclasses import dataclass, field
from itertools import count

from stream_harness.faults.schedule import format_fault
from stream_harness.model.trace import Fired
from stream_harness.protocols.registry import Profiles
from stream_harness.report.lanes import ending_of
from stream_harness.results.trials import Proof
from stream_harness.rules.evidence import Evidence
from stream_harness.rules.exchange import Exchange
from stream_harness.rules.server.journeys import Journey, journeys_in
from stream_harness.rules.server.recovery import LATE_ROLES, RECOVERY, deploy_faults
from stream_harness.rules.wording import plural
from stream_harness.traces.redaction import Redactor

_THINNEST = 0.3
_MOST_TICKS = 8
_CLOSES = {
    "complete": "ended as if whole",
    "told": "told that it failed",
    "cut-short": "ended early",
    "silent": "hangs",
    "unknown": "",
}


@dataclass
class Bar:
    """`left` and `width` are percentages of the axis."""

    left: float
    width: float
    title: str
    replica: int = 0


@dataclass
class Row:
    name: str
    about: str = ""
    end: str = ""
    # A replica's or a store's time out of order.
    outages: list[Bar] = field(default_factory=list)
    connections: list[Bar] = field(default_factory=list)
    # Where events arrived.
    arrivals: list[float] = field(default_factory=list)
    is_accused: bool = False


@dataclass
class DeployAxis:
    parts: list[Row]
    readers: list[Row]
    # The place and the label of each.
    ticks: list[tuple[float, str]]
    replicas: list[int]


def deploy_axis_of(proof: Proof, redactor: Redactor, profiles: Profiles) -> DeployAxis | None:
    if proof.violation.rule != RECOVERY:
        return None
    evidence = Evidence(redactor.records(proof.trial.records), profiles)
    faults = deploy_faults(evidence)
    return _Drawing(evidence, faults, proof.violation.reader).axis() if faults else None


class _Drawing:
    def __init__(self, evidence: Evidence, faults: list[Fired], accused: str) -> None:
        self.evidence, self.faults, self.accused = evidence, faults, accused
        self.streams = [each for each in evidence.streams if evidence.role(each) != "observer"]
        self.start = min(stream.request.t for stream in self.streams)
        ends = [fault.t + (fault.seconds or 0) for fault in faults]
        self.length = max([*ends, *map(_end_of, self.streams)]) - self.start or 1

    def axis(self) -> DeployAxis:
        surface, fault_time = self.streams[0].surface, self.faults[0].t
        assert surface
        journeys = journeys_in(self.evidence, surface, fault_time)
        readers = [self._reader(f"Reader {n}", each) for n, each in enumerate(journeys, 1)]
        for stream in self.streams:
            if (role := self.evidence.role(stream)) in LATE_ROLES:
                readers.append(self._reader(role.title(), Journey(surface, [stream], fault_time)))
        replicas = sorted({reader.replica for reader in self.evidence.readers.values()})
        names = [f"replica {number}" for number in replicas] + [each.detail for each in self.faults]
        parts = [self._part(name) for name in dict.fromkeys(names)]
        return DeployAxis(parts, readers, self._ticks(), replicas)

    def _place(self, t: float) -> float:
        return round(100 * (t - self.start) / self.length, 1)

    def _span(self, start: float, end: float, title: str, replica: int = 0) -> Bar:
        width = max(_THINNEST, round(self._place(end) - self._place(start), 1))
        return Bar(self._place(start), width, title, replica)

    def _part(self, name: str) -> Row:
        own = [fault for fault in self.faults if fault.detail == name]
        row = Row(name.capitalize(), ", ".join(format_fault(fault.fault) for fault in own))
        for fault in own:
            title = f"{fault.fault['fault']} at {fault.t - self.start:.1f} s"
            row.outages.append(self._span(fault.t, fault.t + (fault.seconds or 0), title))
        away = sum(fault.seconds or 0 for fault in own)
        row.end = f"away for {away:.1f} s" if own else "up throughout"
        return row

    def _reader(self, name: str, journey: Journey) -> Row:
        close = journey.close(journey.last.reader in self.evidence.settled)
        about = f"{plural(len(journey.events), 'event')}, "
        about += plural(len(journey.connections), "connection")
        row = Row(name, about, _CLOSES[close], is_accused=journey.last.reader == self.accused)
        for stream in journey.connections:
            replica = self.evidence.readers[stream.reader].replica
            title = f"replica {replica}: {plural(len(stream.sent.events), 'event')}, "
            span = self._span(stream.request.t, _end_of(stream), title + ending_of(stream), replica)
            row.connections.append(span)
        row.arrivals = sorted({self._place(event.t) for event in journey.events})
        return row

    def _ticks(self) -> list[tuple[float, str]]:
        steps = (size * 10.0**power for power in count(-1) for size in (1, 2, 5))
        step = next(step for step in steps if self.length / step <= _MOST_TICKS)
        seconds = (number * step for number in range(int(self.length / step) + 1))
        return [(self._place(self.start + each), f"{each:g} s") for each in seconds]


def _end_of(stream: Exchange) -> float:
    return stream.end.t if stream.end else max([stream.request.t, *stream.arrivals])
