"""How a gateway treats its provider: it backs off, and lets go when its reader has left."""

from collections.abc import Iterator
from itertools import pairwise
from statistics import median

from stream_harness.model.verdict import Observation, Unsure
from stream_harness.rules.client.retries import FLOOD_ATTEMPTS, WAITS_TO_JUDGE, shape_of
from stream_harness.rules.client.waits import BLURRED
from stream_harness.rules.gateway.crossing import Crossing

# How long a gateway has to close the provider's request, once its reader has left.
TIME_TO_RELEASE = 5.0
_QUOTED_WAITS = 8
# A wait shorter than this may be only the time that it takes to ask again.
_LONGEST_OVERHEAD = 0.15
_GROWTH = 1.5
# Waits that double are past the overhead by now, even from a millisecond.
_MOST_BRIEF_WAITS = 12


def check_retries(crossing: Crossing) -> Iterator[Observation]:
    attempts = crossing.attempts
    if len(attempts) > FLOOD_ATTEMPTS:
        message = "The gateway never gives up on a provider that keeps failing."
        yield crossing.accuse("retry-limit", "endless", message, seen=f"{len(attempts)} attempts")
    elif len(attempts) > 1 and crossing.told == "failure":
        yield crossing.held("retry-limit")
    gaps = [
        (lost.end.t, again.request.t)
        for lost, again in pairwise(attempts)
        if lost.end and lost.end.t <= again.request.t
    ]
    # Among many other cases, a gateway that does not wait at all is slow enough to seem to.
    if len(gaps) < WAITS_TO_JUDGE or not crossing.arguments.get("measures"):
        return
    waits = [end - start for start, end in gaps]
    running = [crossing.evidence.running_time(*gap) for gap in gaps]
    shape = _shape_of(waits)
    seen = "waits of " + ", ".join(f"{wait:.2f}" for wait in waits[:_QUOTED_WAITS]) + " s"
    # A pause can only lengthen a wait, so a short one is proof and a long one is not.
    if shape == "absent":
        message = "After a failure, the gateway keeps retrying with no backoff."
        yield crossing.accuse("backoff", "absent", message, seen=seen)
    elif shape != _shape_of(running):
        yield Unsure(BLURRED)
    elif shape == "flat":
        message = "The gateway's waits between attempts do not grow."
        yield crossing.accuse("backoff", "flat", message, level="warning", seen=seen)
    else:
        yield crossing.held("backoff")


def _shape_of(waits: list[float]) -> str:
    """As for a client, but a gateway does not report its waits, so each includes its overhead."""
    later = waits[len(waits) // 2 :]
    if median(later) >= _LONGEST_OVERHEAD:
        return shape_of(waits)
    grows = min(later) >= _GROWTH * min(waits[:2])
    return shape_of(waits) if grows and len(waits) < _MOST_BRIEF_WAITS else "absent"


def check_release(crossing: Crossing) -> Iterator[Observation]:
    left, end = crossing.public.end, crossing.last.end
    if not (crossing.reader_left and left and end):
        return
    kept = crossing.evidence.running_time(left.t, end.t)
    if end.by == "client" and end.t >= left.t:
        yield crossing.held("release")
    elif kept >= TIME_TO_RELEASE / 2 and end.how == "open":
        moment, when = _moment_of_leaving(crossing)
        yield crossing.accuse(
            "release",
            f"kept-{moment}",
            f"The reader left {when}, and the gateway kept the provider's request open.",
            # Many servers learn that a reader has left only once their response has begun.
            level="warning" if moment == "before-answer" else None,
            expected=f"closed within {TIME_TO_RELEASE:.0f} s",
            seen=f"still open after {kept:.0f} s",
        )
    elif end.how == "open" or _was_mostly_paused(crossing, end.t):
        yield Unsure(BLURRED)
    else:
        yield Unsure("the provider's stream was over before the gateway had to close it", "release")


def _was_mostly_paused(crossing: Crossing, until: float) -> bool:
    evidence, began = crossing.evidence, crossing.last.request.t
    return evidence.paused_between(began, until) > evidence.running_time(began, until)


def _moment_of_leaving(crossing: Crossing) -> tuple[str, str]:
    if not crossing.last.delivered.events:
        return "before-answer", "before the answer began"
    if "stalls" in crossing.last.effects:
        return "while-silent", "while the provider was silent"
    return "while-flowing", "in the middle of the answer"
