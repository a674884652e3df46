"""Events that are held back, and idle streams that are left to die."""

from collections.abc import Iterator

from stream_harness.model.verdict import Held, Observation
from stream_harness.rules.evidence import Evidence
from stream_harness.rules.exchange import Exchange
from stream_harness.rules.wording import accuse, describe

# Load balancers commonly close a connection after 30 or 60 idle seconds.
IDLE_LIMIT = 20.0
_HELD_SECONDS = 1.5
_BURST_SECONDS = 0.1
_IDLE_EVIDENCE = 1.0


def check_timeliness(evidence: Evidence) -> Iterator[Observation]:
    for source in evidence.sources if evidence.header.timed else ():
        if source.witness:
            yield from _held_back(evidence, source.witness)
        for stream in source.accepted():
            if source.surface.transport == "sse" and not stream.fired and not stream.missing:
                yield from _kept_alive(stream)


def _kept_alive(stream: Exchange) -> Iterator[Observation]:
    assert stream.surface
    silence, events = stream.longest_silence, stream.sent.events
    busy_until = events[-1].t if events else stream.request.t
    if silence >= IDLE_LIMIT:
        message = "An idle stream got no heartbeat, so a proxy or a client may take it for dead."
        waited = {
            "expected": f"a byte every {IDLE_LIMIT:.0f} s",
            "seen": f"none for {silence:.0f} s",
        }
        yield accuse(stream, "timely", "no-heartbeat", message, level="warning", **waited)
    elif stream.arrivals and stream.arrivals[-1] - busy_until > _IDLE_EVIDENCE:
        yield Held("timely", stream.surface.profile, stream.reader)


def _held_back(evidence: Evidence, witness: Exchange) -> Iterator[Observation]:
    """Only spans are compared, so the two clocks need not agree."""
    assert witness.surface
    stamped = [(e.t, e.stamp / 1000, at) for at, e in enumerate(witness.sent.events) if e.stamp]
    if not stamped or stamped[-1][1] - stamped[0][1] < _HELD_SECONDS:
        return
    yield Held("timely", witness.surface.profile, witness.reader)
    start = 0
    for end, (arrived, stamp, _) in enumerate(stamped):
        while arrived - stamped[start][0] > _BURST_SECONDS:
            start += 1
        # A first event can carry the time when its run was queued.
        held = stamp - stamped[min(start + 2, end)][1]
        if held >= _HELD_SECONDS and _responsive(evidence, arrived - held, arrived):
            yield accuse(
                witness,
                "timely",
                "held-back",
                "Events were held back and then delivered at once, as by a buffering proxy.",
                "unknown",
                expected=f"{end - start + 1} events over {held:.1f} s",
                seen=f"all within {_BURST_SECONDS} s",
                events=describe([witness.sent.events[stamped[start][2]]]),
            )
            return


def _responsive(evidence: Evidence, start: float, end: float) -> bool:
    """Other requests were answered meanwhile, so neither machine was merely stalled."""
    answered = [
        other
        for other in evidence.exchanges
        if other.response and not other.surface and start < other.request.t < other.response.t < end
    ]
    return len(answered) >= 3
