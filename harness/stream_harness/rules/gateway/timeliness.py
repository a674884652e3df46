"""Whether a gateway passes each piece on as it comes, and what delay it adds."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from statistics import median
from typing import NamedTuple

from stream_harness.model.verdict import Observation, Remark, Unsure
from stream_harness.protocols.base import Event, Surface
from stream_harness.rules.client.waits import BLURRED
from stream_harness.rules.gateway.crossing import Crossing

# A piece that waits this long for what follows it was held back.
_HELD_SECONDS = 1.0
# For this much of that time, both we and the gateway must have been running.
_HELD_WHILE_RUNNING = 0.5
# A stream that is over sooner than this cannot show it.
_SHORTEST_STREAM = 1.5
# Each piece is placed by adding up all before it.
_MOST_EVENTS = 200


class _TimedPiece(NamedTuple):
    """When a piece of the answer went in, and when it had all come out."""

    given: float
    shown: float


class _Wait(NamedTuple):
    """From when all before a piece was out, to the last event that went in before it came out."""

    first_in_line: float
    until: float


def check_timeliness(crossing: Crossing) -> Iterator[Observation]:
    events, end = crossing.given(), crossing.public.end
    if len(crossing.attempts) > 1 or crossing.fate != "whole" or not (events and end):
        return
    if crossing.told in ("failure", "nothing") or events[-1].t - events[0].t < _SHORTEST_STREAM:
        return
    if not (pieces := _pieces(crossing, events[:_MOST_EVENTS])):
        return
    late = list(_late_pieces(pieces, [event.t for event in events]))
    holds = [
        crossing.evidence.running_time(*wait)
        for wait in late
        if wait.until - wait.first_in_line >= _HELD_SECONDS
    ]
    if (longest := max(holds, default=0)) >= _HELD_WHILE_RUNNING:
        yield _held_back(crossing, longest)
    elif late:
        yield Unsure(BLURRED)
    else:
        yield crossing.held("timely")
        if crossing.arguments.get("measures") == "delay" and len(pieces) > 1:
            yield _delay(crossing, pieces)


def _late_pieces(pieces: list[_TimedPiece], inputs: list[float]) -> Iterator[_Wait]:
    """The waits of the pieces that came out only after the provider had long sent more."""
    shown_before = pieces[0].given
    for piece in pieces:
        # Once the provider has sent no more, a piece waits only for a slow gateway.
        until = inputs[bisect_right(inputs, piece.shown) - 1]
        if until - piece.given >= _HELD_SECONDS:
            yield _Wait(max(piece.given, shown_before), until)
        shown_before = piece.shown


def _held_back(crossing: Crossing, seconds: float) -> Observation:
    response = crossing.public.response
    seen = f"a piece of the answer waited {seconds:.1f} s for the events after it"
    if response and response.headers.get("content-encoding", "identity") != "identity":
        symptom = "held-back@gzip"
        message = "The gateway compresses the stream, and holds events back while it does."
    else:
        symptom = crossing.under_conditions("held-back")
        message = "The gateway holds events back until more have come."
    return crossing.accuse("timely", symptom, message, expected="each event at once", seen=seen)


def _delay(crossing: Crossing, pieces: list[_TimedPiece]) -> Remark:
    running_time = crossing.evidence.running_time
    first, *rest = (1000 * running_time(*piece) for piece in pieces)
    first += 1000 * running_time(crossing.public.request.t, crossing.last.request.t)
    return Remark(
        f"The gateway adds {first:.0f} ms to the first event, and {median(rest):.0f} ms to the "
        f"rest (the median; {max(rest):.0f} ms at most)."
    )


def _pieces(crossing: Crossing, events: Sequence[Event]) -> list[_TimedPiece]:
    """Chunk edges may move, so a piece is known by how much of the answer it completes."""
    by_text = "text" in crossing.parts
    shown = _progress(crossing.front, crossing.received[: 10 * _MOST_EVENTS], by_text)
    pieces = []
    for length, given in _progress(crossing.back, events, by_text).items():
        times = [t for reached, t in shown.items() if reached >= length]
        if times:
            pieces.append(_TimedPiece(given, max(given, times[0])))
    return pieces


def _progress(surface: Surface, events: Sequence[Event], by_text: bool) -> dict[int, float]:
    """When the answer first had each of its lengths."""
    reached: dict[int, float] = {}
    for count, event in enumerate(events, 1):
        if length := len(surface.model_answer(events[:count]).text) if by_text else count:
            reached.setdefault(length, event.t)
    return reached
