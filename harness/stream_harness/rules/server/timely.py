"""Events that are held back, and idle streams that are left to die."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from stream_harness.model.verdict import Held, Observation, Remark, Unsure
from stream_harness.rules.evidence import Evidence
from stream_harness.rules.exchange import Exchange
from stream_harness.rules.wording import accuse, describe

# Load balancers commonly close a connection after 30 or 60 idle seconds.
IDLE_LIMIT = 20.0
_HELD_SECONDS = 1.5
_BURST_SECONDS = 0.1
# A byte that comes so long after the last event is a heartbeat.
_IDLE_EVIDENCE = 1.0
# A run's first events can carry the time when it was queued.
_QUEUED_EVENTS = 2
_ANSWERS_MEANWHILE = 3


class _Stamped(NamedTuple):
    arrived: float
    happened: float
    place: int


def check_timeliness(evidence: Evidence) -> Iterator[Observation]:
    if not evidence.header.timed:
        return
    for source in evidence.sources:
        if source.witness:
            yield from _held_back(evidence, source.witness)
        for stream in source.accepted():
            if source.surface.transport == "sse" and not stream.fired and not stream.missing:
                yield from _kept_alive(evidence, stream)


def _kept_alive(evidence: Evidence, stream: Exchange) -> Iterator[Observation]:
    assert stream.surface
    silence, events = _longest_silence(evidence, stream), stream.sent.events
    busy_until = events[-1].t if events else stream.request.t
    if silence >= IDLE_LIMIT:
        yield accuse(
            stream,
            "timely",
            "no-heartbeat",
            "An idle stream got no heartbeat, so a proxy or a client may take it for dead.",
            level="warning",
            expected=f"a byte every {IDLE_LIMIT:.0f} s",
            seen=f"none for {silence:.0f} s",
        )
    elif stream.arrivals and stream.arrivals[-1] - busy_until > _IDLE_EVIDENCE:
        yield Held("timely", stream.surface.profile, stream.reader)


def _longest_silence(evidence: Evidence, stream: Exchange) -> float:
    """Only the time counts in which we were listening."""
    if not evidence.pauses:
        return stream.longest_silence
    assert stream.response
    times = [stream.response.t, *stream.arrivals, *([stream.end.t] if stream.end else [])]
    long_gaps = (gap for gap in pairwise(times) if gap[1] - gap[0] >= IDLE_LIMIT)
    return max((evidence.running_time(*gap) for gap in long_gaps), default=0)


def _held_back(evidence: Evidence, witness: Exchange) -> Iterator[Observation]:
    """Only spans are compared, so the server's clock and ours need not agree."""
    assert witness.surface
    stamped = [
        _Stamped(event.t, event.stamp / 1000, place)
        for place, event in enumerate(witness.sent.events)
        if event.stamp
    ]
    if not stamped or stamped[-1].happened - stamped[0].happened < _HELD_SECONDS:
        return
    is_unexplained = was_paused = False
    burst_start = 0
    for burst_end, last in enumerate(stamped):
        while not _is_one_burst(evidence, stamped[burst_start].arrived, last.arrived):
            burst_start += 1
        held = last.happened - stamped[min(burst_start + _QUEUED_EVENTS, burst_end)].happened
        since = last.arrived - held
        if held < _HELD_SECONDS:
            continue
        # Events pile up while we are paused, through no fault of the server.
        before_burst = stamped[burst_start].arrived
        if evidence.running_time(since, before_burst) < _HELD_SECONDS:
            was_paused = True
            continue
        if _was_responsive(evidence, since, before_burst):
            yield accuse(
                witness,
                "timely",
                "held-back",
                "Events were held back and then delivered at once, as by a buffering proxy.",
                "unknown",
                expected=f"{burst_end - burst_start + 1} events over {held:.1f} s",
                seen=f"all within {_BURST_SECONDS} s",
                events=describe([witness.sent.events[stamped[burst_start].place]]),
            )
            return
        is_unexplained = True
    if is_unexplained:
        reason = "events came late and at once, but the whole server may have been stalled"
        yield Unsure(reason, "timely", witness.reader)
    elif was_paused:
        yield Remark("The harness was paused during a run, so its events' timing was not judged.")
    else:
        yield Held("timely", witness.surface.profile, witness.reader)


def _is_one_burst(evidence: Evidence, first: float, last: float) -> bool:
    """A pause of ours can fall between two reads of the same bytes."""
    return last - first <= _BURST_SECONDS or evidence.running_time(first, last) <= _BURST_SECONDS


def _was_responsive(evidence: Evidence, start: float, end: float) -> bool:
    """Other requests were answered meanwhile, so neither machine was merely stalled."""
    answered = [
        other
        for other in evidence.exchanges
        if other.response and not other.surface and start < other.request.t < other.response.t < end
    ]
    return len(answered) >= _ANSWERS_MEANWHILE
