"""Every stream of a run reaches its last event. Readers that agree on half of it prove nothing."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from stream_harness.model.verdict import Held, Observation, Violation
from stream_harness.protocols.base import CLOSING_EVENTS, Event, Filter, Profile, Surface
from stream_harness.rules.evidence import Evidence, Source
from stream_harness.rules.exchange import Exchange
from stream_harness.rules.wording import accuse, describe, plural

STREAM_ENDS = "stream-ends"
_UNNAMED = "message"
# A few events may follow the one that ends a run, so that is looked for among this many.
_TERMINAL_REACH = 5


def may_close_early(profile: Profile) -> bool:
    """Whether a server may close a connection at any time, for its client to resume."""
    return profile.levels.get("grammar/left-to-resume") == "off"


def was_broken(stream: Exchange) -> bool:
    return stream.end is not None and stream.end.by == "server" and not was_closed(stream)


def was_closed(stream: Exchange) -> bool:
    """Whether the server ended the response in good order."""
    end = stream.end
    return end is not None and end.by == "server" and end.how in ("eof", "close")


def has_ended(stream: Exchange, since: float = 0) -> bool:
    """Whether a terminal event came, at this time or later."""
    assert stream.surface
    events = stream.sent.events
    for at in range(len(events) - 1, -1, -1):
        if events[at].t < since:
            return False
        if stream.surface.is_terminal(events[at]):
            return True
    return False


def check_endings(evidence: Evidence) -> Iterator[Observation]:
    for source in evidence.sources:
        if source.witness and source.surface.transport != "json" and not evidence.call:
            yield from _Ending(evidence, source, source.witness).check()
        if not (source.surface.stays_open or evidence.call):
            for stream in source.accepted():
                yield from _check_second_ending(source.surface, stream)


def _check_second_ending(surface: Surface, stream: Exchange) -> Iterator[Violation]:
    events = stream.sent.events
    if len(events) < 2 or not surface.is_terminal(last := events[-1]):
        return
    first = next(filter(surface.is_terminal, events[-CLOSING_EVENTS:-1]), None)
    # The usual last event often follows a failure, and `no-repeat` tells of an id said twice.
    if first is None or surface.is_failure(first) or (last.key and last.key == first.key):
        return
    if surface.is_failure(last) or _repeats(first, last):
        text = "The stream ends twice, and clients stop reading at the first ending."
        both = describe([first, last])
        yield accuse(stream, "grammar", "ended-twice", text, level="warning", events=both)


def _repeats(ending: Event, later: Event) -> bool:
    """Unnamed events that differ may each end a part of the answer, such as one of two choices."""
    is_named = ending.kind != _UNNAMED
    return later.kind == ending.kind and (is_named or later.content == ending.content)


class _Ending:
    def __init__(self, evidence: Evidence, source: Source, witness: Exchange) -> None:
        self.evidence, self.source, self.witness = evidence, source, witness
        self.surface = source.surface
        self.may_close = may_close_early(evidence.profiles[self.surface.profile])
        self.statuses = evidence.statuses.get(witness.reader, [])

    def check(self) -> Iterator[Observation]:
        yield from self._check_witness()
        if self.surface.shared:
            for stream in self.source.accepted():
                if stream.reader != self.witness.reader:
                    yield from self._check_reader(stream)

    def _check_witness(self) -> Iterator[Observation]:
        connections = [each for each in self.source.streams if each.reader == self.witness.reader]
        last = connections[-1]
        if not any(connection.sent.fingerprints for connection in connections):
            # It may not be a stream of this protocol at all, which the gate says.
            if not last.settled:
                return
        starts = [status.t for status in self.statuses if status.status == "running"]
        run_began = starts[-1] if starts and self.surface.stays_open else 0
        is_idle_thread = self.surface.stays_open and not starts
        held = Held(STREAM_ENDS, self.surface.profile, last.reader)
        if has_ended(last, run_began):
            yield held
        elif is_idle_thread:
            return
        elif was_broken(last) and (starts or self.surface.always_terminal):
            yield self._accuse(last, "broken", "The server dropped the connection in mid-stream.")
        elif was_closed(last) and not self.may_close:
            if (self.surface.always_terminal and self.surface.resumable) or self._others_got_more():
                text = "The server closed the connection before the stream's last event."
                yield self._accuse(last, "ended-early", text)
            elif not self.surface.always_terminal and self._server_says_over():
                yield held
        elif last.settled and starts:
            text = "The stream hangs: it stayed silent, and its last event never came."
            yield self._accuse(last, "hang", text)

    def _server_says_over(self) -> bool:
        return bool(self.statuses) and self.statuses[-1].status not in ("running", "unknown")

    def _others_got_more(self) -> bool:
        """With no terminal event, only another reader shows that the stream went on."""
        seen = self.witness.sent.fingerprints
        if not self.surface.shared or not seen:
            return False
        known = set(seen)
        for stream in self.source.accepted():
            got = stream.sent.fingerprints
            follows_last = seen[-1] in got or self._start_of(stream) == len(seen)
            if got and got[-1] not in known and follows_last and stream.sent.keys[-1]:
                return True
        return False

    def _check_reader(self, stream: Exchange) -> Iterator[Observation]:
        if stream.subscription.filter != Filter() or stream.sent.refusals:
            return
        is_stalled = "stalls" in stream.effects
        if stream.fired and not is_stalled:
            return
        if not (was_broken(stream) or (was_closed(stream) and not self.may_close)):
            return
        if not self._is_short_of_the_end(stream):
            return
        if was_broken(stream):
            # To drop a reader that does not read is a fair signal.
            if not is_stalled:
                yield self._accuse(stream, "broken", "The server dropped a reader's connection.")
        elif is_stalled:
            if self._others_end_alike(stream):
                return
            text = "A reader stalled, and its stream then ended early as if it were complete."
            yield self._accuse(stream, "stalled-ended-early", text)
        elif stream.sent.fingerprints and self.surface.always_terminal:
            text = "The server closed a reader's connection before the stream's last event."
            yield self._accuse(stream, "ended-early", text)

    def _others_end_alike(self, stream: Exchange) -> bool:
        """Whether a reader that never stalled was closed after the same event."""
        last = stream.sent.fingerprints[-1:]
        return bool(last) and any(
            was_closed(other) and not other.fired and other.sent.fingerprints[-1:] == last
            for other in self.source.accepted()
        )

    def _is_short_of_the_end(self, stream: Exchange) -> bool:
        """Whether the witness got events after this connection's last, in the same run."""
        fingerprints, events = stream.sent.fingerprints, self.witness.sent.events
        reached = self._places.get(fingerprints[-1]) if fingerprints else self._start_of(stream)
        if reached is None or reached >= len(events):
            return False
        if not self.surface.stays_open:
            return not has_ended(stream)
        # Between two runs, a server may let go of an idle reader.
        latest = events[max(0, reached - _TERMINAL_REACH) : reached]
        is_between_runs = reached == 0 or any(map(self.surface.is_terminal, latest))
        return not is_between_runs and any(map(self.surface.is_terminal, events[reached:]))

    @cached_property
    def _places(self) -> dict[int, int]:
        """For each of the witness's events, how many it had with that one."""
        return {each: count for count, each in enumerate(self.witness.sent.fingerprints, 1)}

    @cached_property
    def _cursors(self) -> dict[str | None, int]:
        return {event.cursor: count for count, event in enumerate(self.witness.sent.events, 1)}

    def _start_of(self, stream: Exchange) -> int | None:
        """How many of the witness's events the connection's cursor covers."""
        return self._cursors.get(stream.upstream_cursor) if stream.is_resume else 0

    def _accuse(self, stream: Exchange, symptom: str, message: str) -> Violation:
        events = stream.sent.events
        if stream.sent.stops_mid_event:
            message += " Its last event is unfinished: it lacks the line end that completes it."
        elif events and events[-1].flaw == "unreadable":
            message += (
                " The event that came last is unreadable, so it may be the ending, garbled. Look "
                "for a raw line break in its data, or text that is not UTF-8."
            )
        more: dict[str, Any] = {"events": describe(events[-1:])}
        if not stream.fired:
            more["faults"] = []
        return accuse(
            stream,
            STREAM_ENDS,
            symptom,
            message,
            expected="the event that ends the stream, or one that says the run failed",
            seen=f"{plural(len(events), 'event')}, and then no more",
            **more,
        )
