"""After a restart or the loss of a store, each reader gets the rest, or is told that it cannot.

No witness survives such a fault. So a reader is compared with the other readers, the replay
afterwards, undisturbed runs of the same job, and the run's own status and stored state.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from stream_harness.model.jsonvalue import UNREADABLE
from stream_harness.model.trace import Fired
from stream_harness.model.verdict import Held, Observation, Unsure, Violation
from stream_harness.protocols.base import Event, Surface
from stream_harness.rules.evidence import Evidence
from stream_harness.rules.server import recovery_gaps as gaps
from stream_harness.rules.server.feeds import why_no_witness
from stream_harness.rules.server.journeys import Journey, controls_in, journeys_in
from stream_harness.rules.server.recovery_ids import reused_ids
from stream_harness.rules.server.state import stored_state
from stream_harness.rules.wording import contrast, describe, plural
from stream_harness.traces.filler import agree

RECOVERY = "recovery"
# The readers that come once the fault is over.
LATE_ROLES = ("replay", "newcomer")
# A run has started over if so many of its last events before the fault come again, in order.
_REPEATED_EVENTS = 5
_FEWEST_REPEATED_EVENTS = 3
# Fewer could be a greeting.
_FEWEST_LIVE_EVENTS = 3
_BAD_NEWS = re.compile(rb"error|fail|abort|cancel|interrupt|incomplete")


def is_deploy_trace(evidence: Evidence) -> bool:
    return any(reader.role == "resumer" for reader in evidence.readers.values())


def deploy_faults(evidence: Evidence) -> list[Fired]:
    fired = (fault for exchange in evidence.exchanges for fault in exchange.fired)
    ours = [fault for fault in fired if "disrupts-server" in fault.effects]
    return sorted(ours, key=lambda fault: fault.t)


def check_recovery(evidence: Evidence) -> Iterator[Observation]:
    resumed = (stream for stream in evidence.streams if evidence.role(stream) == "resumer")
    surface = next((stream.surface for stream in resumed), None)
    if surface and (faults := deploy_faults(evidence)):
        is_feed = any(reader.role == "newcomer" for reader in evidence.readers.values())
        recovery = _Recovery(evidence, surface, faults)
        yield from recovery.check_feed() if is_feed else recovery.check()


class _Recovery:
    def __init__(self, evidence: Evidence, surface: Surface, faults: list[Fired]) -> None:
        self.evidence, self.surface, self.faults = evidence, surface, faults
        self.fault_time = faults[0].t
        self.back_time = max(fault.t + (fault.seconds or 0) for fault in faults)
        self.journeys = journeys_in(evidence, surface, self.fault_time)
        self.first = self.journeys[0]
        replays = (stream for stream in evidence.streams if evidence.role(stream) in LATE_ROLES)
        self.replays = [Journey(surface, [stream], self.fault_time) for stream in replays]
        self.controls = controls_in(evidence.controls, surface)
        statuses = evidence.statuses.get(self.first.connections[0].reader)
        self.status = statuses[-1].status if statuses else "unknown"
        everyone = [*self.journeys, *self.replays]
        self.reused_ids = reused_ids(everyone, self.first.main_kind)
        repeats = any(self._repeats_from(journey) is not None for journey in everyone)
        self.started_over = repeats or bool(self.reused_ids)

    def check(self) -> Iterator[Observation]:
        yield from self._check_ids()
        for journey in self.journeys:
            # One that was turned away before the fault says nothing about it.
            if journey.last.end is None or journey.last.end.t > self.fault_time:
                yield from self._check_reader(journey)

    def check_feed(self) -> Iterator[Observation]:
        """A feed has no end to reach. Its ids count only if two readers agreed on them."""
        first, *others = (journey.connections[0] for journey in self.journeys)
        if others and not why_no_witness(first, others[0]):
            yield from self._check_ids()
        is_alive = any(len(newcomer.events) >= _FEWEST_LIVE_EVENTS for newcomer in self.replays)
        for journey in self.journeys:
            reader = journey.last.reader
            went_on = any(event.key and event.t > self.back_time for event in journey.events)
            if went_on or journey.close(settled=False) == "told":
                yield Held(RECOVERY, self.surface.profile, reader)
            elif is_alive and reader in self.evidence.settled:
                yield self._silence(journey)
            else:
                yield Unsure("the feed sent nothing new after the fault", RECOVERY, reader)

    def _check_reader(self, journey: Journey) -> Iterator[Observation]:
        reader = journey.last.reader
        close = journey.close(reader in self.evidence.settled)
        if close == "unknown":
            yield Unsure("a reader could not go on until its stream ended", RECOVERY, reader)
            return
        yield Held(RECOVERY, self.surface.profile, reader)
        if close == "silent":
            yield self._silence(journey)
        elif close == "cut-short":
            text = "the stream ended cleanly in mid-answer, with no last event and no error."
            seen = f"{plural(len(journey.events), 'event')}, and then a clean end"
            yield self._accuse(journey, "ended-early", text, seen, journey.events[-1:])
        elif close == "complete":
            yield from self._check_complete(journey)
        elif journey.has_failure_event and self.status in ("succeeded", "running"):
            yield self._disagreement(journey, "failed")

    def _silence(self, journey: Journey) -> Violation:
        since = max([self.back_time, *(event.t for event in journey.events[-1:])])
        until = journey.last.end.t if journey.last.end else journey.last.request.t
        seconds = self.evidence.running_time(since, max(since, until))
        seen = f"{plural(len(journey.events), 'event')}, then nothing for {seconds:.0f} s"
        if self.status != "unknown":
            seen += f", and the run's status is {self.status}"
        text = "the stream hangs: the reader gets neither the rest of it nor an error."
        return self._accuse(journey, "hang", text, seen, journey.events[-1:])

    def _check_complete(self, journey: Journey) -> Iterator[Violation]:
        if self._ends_with_bad_news(journey):
            return
        if self.status in ("failed", "cancelled", "running"):
            if self._ends_as_usual(journey):
                yield self._disagreement(journey, "succeeded")
            return
        beside = list(self._gaps_beside(journey))
        if beside and gaps.is_seam_of_a_resume(journey, *beside[0]):
            yield self._ordinary_race(journey, beside[0][1])
        elif gap := (beside[0][1] if beside else self._shared_gap(journey)):
            text = "the reader lost events, and its stream then ended as if it were whole."
            seen = f"{plural(gap.size, 'event')} missing" if gap.size else "events missing"
            yield self._accuse(journey, "gap", text, f"{seen}: {gap.proof}", gap.events)
        elif (pair := self._final_states(journey)) and not agree(*pair):
            text = "the stream's final state differs from the one that the server stored."
            told = contrast(*pair)
            yield self._accuse(journey, "state-differs", text, told["seen"], (), told["expected"])
        start = self._repeats_from(journey)
        if start is not None and not self._has_sign(journey, start):
            text = "the run started over and repeated its text, with no sign of that in the stream."
            seen = "text from before the fault, again, as new events"
            violation = self._accuse(journey, "started-over", text, seen, [journey.events[start]])
            violation.level = "warning"
            yield violation

    def _ends_with_bad_news(self, journey: Journey) -> bool:
        """A last event may say that the run failed, though the profile lists no such failure."""
        usual = [event for control in self.controls for event in control.last_events]
        if not usual or self.status == "succeeded":
            return False
        usual_words = {word for event in usual for word in _bad_news_in(event)}
        return any(_bad_news_in(event) - usual_words for event in journey.last_events)

    def _ends_as_usual(self, journey: Journey) -> bool:
        """A last event that differs from a success's may be how the server says "cancelled"."""
        if not journey.last_events:
            return True
        usual = [self.surface.normalised(each.events[-1]) for each in self.controls if each.events]
        return self.surface.normalised(journey.last_events[-1]) in usual

    def _disagreement(self, journey: Journey, told: str) -> Violation:
        text = "the stream and the run's own status disagree about how the run went."
        seen = f"the stream ends as if the run had {told}, and its status is {self.status}"
        return self._accuse(journey, "status-differs", text, seen, journey.events[-1:])

    def _ordinary_race(self, journey: Journey, gap: gaps.Gap) -> Violation:
        """Any resume could have lost these, so the finding has the id that it has with no fault."""
        lost = plural(gap.size, "event")
        violation = self._accuse(journey, "", "", f"{lost} missing", gap.events)
        message = f"A reader that rejoined a live run never got {lost} that another reader got."
        ordinary = {"rule": "resume-complete", "symptom": "lost-during-run", "race": True}
        return replace(violation, message=message, **ordinary)

    def _gaps_beside(self, journey: Journey) -> Iterator[tuple[Journey, gaps.Gap]]:
        for other in [*self.replays, *self.journeys]:
            if other is not journey:
                if gap := gaps.gap_beside(journey, other, self.started_over):
                    yield other, gap

    def _shared_gap(self, journey: Journey) -> gaps.Gap | None:
        """All readers can lack the same events. What one lost as it joined is not counted."""
        if not (self.controls and (journey.before_fault or journey is self.first)):
            return None
        others = [*self.journeys, *self.replays]
        if any(gaps.lost_some_before_fault(journey, other) for other in others):
            return None
        if control := gaps.fixed_answer(self.controls):
            return gaps.gap_in_fixed_answer(journey, control)
        if self.started_over:
            return None
        in_numbers = gaps.gap_in_numbers(journey, self.controls[0])
        return in_numbers or gaps.gap_in_message(journey, self.controls)

    def _final_states(self, journey: Journey) -> tuple[Any, Any] | None:
        if not journey.events or not journey.last.surface:
            return None
        stored = stored_state(self.evidence, journey.last, journey.events[-1].t)
        return None if stored is UNREADABLE else self.surface.final_state(journey.events, stored)

    def _repeats_from(self, journey: Journey) -> int | None:
        """Where the text from before the fault begins to come again, if it does."""
        kind = self.first.main_kind
        said = self.first.gists_of(kind)[: sum(e.kind == kind for e in self.first.before_fault)]
        tail = said[-_REPEATED_EVENTS:]
        if len(tail) < _FEWEST_REPEATED_EVENTS or self.surface.has_snapshots:
            return None
        usual = max([1, *(len(_places_of(tail, each.gists_of(kind))) for each in self.controls)])
        own = journey.gists_of(kind)
        places = _places_of(tail, own)
        if len(places) <= usual:
            return None
        start, earlier = places[-1], places[-2]
        while earlier and start > places[-2] + len(tail) and own[start - 1] == own[earlier - 1]:
            start, earlier = start - 1, earlier - 1
        return [at for at, event in enumerate(journey.events) if event.kind == kind][start]

    def _has_sign(self, journey: Journey, start: int) -> bool:
        """Whether an event that no undisturbed run has came between the fault and the repeat."""
        kind = self.first.main_kind
        usual = {gist for control in self.controls for gist in control.gists}
        between = range(len(journey.before_fault), start)
        return any(
            journey.events[at].kind != kind and journey.gists[at] not in usual for at in between
        )

    def _check_ids(self) -> Iterator[Violation]:
        for journey, (old, new) in self.reused_ids.items():
            text = "an id now names a different event, so resumes go wrong."
            expected, seen = describe([old, new])
            yield self._accuse(journey, "id-reused", text, seen, [new], expected)

    def _accuse(
        self,
        journey: Journey,
        symptom: str,
        text: str,
        seen: str,
        events: Sequence[Event] = (),
        expected: str = "the rest of the stream, or a failure event or an error status",
    ) -> Violation:
        specs = list({fault.index: fault.fault for fault in self.faults}.values())
        names = sorted({str(spec["fault"]) for spec in specs})
        return Violation(
            rule=RECOVERY,
            symptom=f"{symptom}@{'+'.join(names)}",
            message=f"After the fault {' and '.join(names)}, {text}",
            blame="server",
            profile=self.surface.profile,
            surface=self.surface.name,
            expected=expected,
            seen=seen,
            events=describe(events),
            conn=journey.last.request.conn,
            reader=journey.last.reader,
            faults=specs,
            replicas=self._replicas_for(journey, symptom),
        )

    def _replicas_for(self, journey: Journey, symptom: str) -> int:
        """How many replicas it takes to show this, or 0 where the trace does not say."""
        readers = self.evidence.readers
        hit_home = any(fault.fault.get("replica") != "server" for fault in self.faults)
        if not hit_home or all(reader.replica == 1 for reader in readers.values()):
            return 0
        home = readers[self.first.connections[0].reader].replica
        if all(readers[stream.reader].replica == home for stream in journey.connections):
            return 1
        # The first reader did at home what this one did elsewhere. A gap it may escape by luck.
        first = self.first
        ending = first.close(first.last.reader in self.evidence.settled)
        has_recovered = len(first.connections) > 1 and ending in ("complete", "told")
        return 2 if has_recovered and symptom in ("hang", "ended-early") else 0


def _bad_news_in(event: Event) -> set[bytes]:
    return set(_BAD_NEWS.findall(b"%s %s" % (event.kind.encode(), event.content.lower())))


def _places_of(part: list[str], whole: list[str]) -> list[int]:
    size = len(part)
    return [
        at for at, gist in enumerate(whole) if gist == part[0] and whole[at : at + size] == part
    ]
