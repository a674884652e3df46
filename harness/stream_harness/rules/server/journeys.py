"""What each reader of a disturbed run saw, across all its connections, and how that ended."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from http import HTTPStatus
from typing import Literal

from stream_harness.model.jsonvalue import dump
from stream_harness.protocols.base import Event, Surface
from stream_harness.rules.evidence import Evidence
from stream_harness.rules.exchange import Exchange
from stream_harness.rules.server.ending import was_broken, was_closed

# "told": a failure event, an error status, or a break that no client takes for an end.
# "cut-short": a clean end with no last event, and no way to resume.
Close = Literal["complete", "told", "cut-short", "silent", "unknown"]


class Journey:
    """`connections` are one reader's, in order. The first fault came at `fault_time`."""

    def __init__(self, surface: Surface, connections: list[Exchange], fault_time: float) -> None:
        self.surface, self.connections, self.fault_time = surface, connections, fault_time
        self.last = connections[-1]

    @cached_property
    def events(self) -> list[Event]:
        """What a right client keeps: each event once."""
        readings = [list(each.sent.events) for each in self.connections if each.accepted]
        if self.surface.replays_from_start and not self.surface.has_snapshots:
            return next(filter(None, reversed(readings)), [])
        seen, events = set(), []
        for event in (event for reading in readings for event in reading):
            identity = event.key if self.surface.promises_dedup else (event.key, event.content)
            if event.key is None or identity not in seen:
                seen.add(identity)
                events.append(event)
                # A control's thread may have gone on to another run.
                if self.surface.stays_open and self.surface.is_terminal(event):
                    return events
        return events

    @cached_property
    def before_fault(self) -> list[Event]:
        return [event for event in self.events if event.t <= self.fault_time]

    @cached_property
    def main_kind(self) -> str:
        """The kind of event that carries the answer's text."""
        kinds = Counter(event.kind for event in self.events)
        return kinds.most_common(1)[0][0] if kinds else ""

    @cached_property
    def gists(self) -> list[str]:
        """What another run of the same job would repeat of each event."""
        return [dump(self.surface.normalised(event)) for event in self.events]

    def gists_of(self, kind: str) -> list[str]:
        pairs = zip(self.events, self.gists, strict=True)
        return [gist for event, gist in pairs if event.kind == kind]

    @cached_property
    def last_events(self) -> list[Event]:
        """Those that say that the run is over."""
        return list(filter(self.surface.is_terminal, self.events))

    @property
    def has_failure_event(self) -> bool:
        return any(map(self.surface.is_failure, self.last_events))

    def close(self, settled: bool) -> Close:
        """`settled` says whether the reader waited until nothing more could be expected."""
        surface, last = self.surface, self.last
        if self.last_events:
            return "told" if self.has_failure_event else "complete"
        if last.response and last.response.injected:
            return "unknown"
        if last.sent.refusals or last.status >= 400:
            return "told"
        if last.status == HTTPStatus.NO_CONTENT and surface.always_terminal:
            # Where a run that is over cannot be resumed, a client knows to load the stored answer.
            return "cut-short" if surface.resumes_after_end else "told"
        if not surface.always_terminal and self._ended_cleanly(settled):
            return "complete"
        if settled:
            return "silent"
        if not surface.resumable and was_closed(last):
            return "cut-short"
        return "told" if was_broken(last) and not surface.resumable else "unknown"

    def _ended_cleanly(self, settled: bool) -> bool:
        """The reader resumes after a clean end, and soon leaves if the run is over."""
        *earlier, last = self.connections
        only_checked = earlier and was_closed(earlier[-1]) and not (settled or last.sent.events)
        return was_closed(last) or bool(only_checked)


def journeys_in(evidence: Evidence, surface: Surface, fault_time: float) -> list[Journey]:
    """The first is that of the reader who was there when the run began."""
    chains: list[list[Exchange]] = []
    ending_with: dict[str, list[Exchange]] = {}
    for exchange in evidence.exchanges:
        if evidence.role(exchange) == "resumer":
            chain = ending_with.get(evidence.readers[exchange.reader].follows)
            if chain is None:
                chains.append(chain := [])
            chain.append(exchange)
            ending_with[exchange.reader] = chain
    return [Journey(surface, chain, fault_time) for chain in chains]


def controls_in(controls: Sequence[Exchange], surface: Surface) -> list[Journey]:
    by_run: dict[str, list[Exchange]] = {}
    for stream in controls:
        by_run.setdefault(stream.reader, []).append(stream)
    return [Journey(surface, connections, 0) for connections in by_run.values()]
