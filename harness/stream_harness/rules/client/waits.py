"""How long a client waited between two attempts, whatever the machine added or a driver saved."""

from typing import NamedTuple

from stream_harness.rules.evidence import Evidence
from stream_harness.rules.exchange import Exchange

BLURRED = "a pause of the harness or the client hid how long the client waits"
# A client that asks to sleep for longer has hung, as far as its user can tell.
LONGEST_SLEEP = 300
# A timer may fire this much early.
_EARLY = 0.005
# Noticing a loss and connecting again takes less running time than this.
_LONGEST_OVERHEAD = 0.2
_STARVED_SHARE = 0.1


class RetryWait(NamedTuple):
    """`asked` is what the client slept, at its full length. `rest` is what else the gap took.

    Of `rest`, `running` is the part in which the harness and the client were both running.
    """

    asked: float
    rest: float
    running: float


def reports_waits(evidence: Evidence) -> bool:
    return evidence.call is not None and "waits" in evidence.call.abilities


def speed_of(evidence: Evidence) -> float:
    return float(evidence.call.arguments.get("speed", 1)) if evidence.call else 1


def wait_between(evidence: Evidence, lost: Exchange, lost_at: float, again: Exchange) -> RetryWait:
    """A client may hold several streams, so a sleep counts only if it ended within this gap."""
    speed, retried_at = speed_of(evidence), again.request.t
    asked = sum(
        wait.seconds
        for wait in evidence.waits
        if lost.request.t < wait.t <= retried_at
        and lost_at - _EARLY <= wait.t + wait.seconds / speed <= retried_at + _EARLY
    )
    rest = max(0.0, retried_at - lost_at - asked / speed)
    return RetryWait(asked, rest, max(0.0, rest - evidence.paused_between(lost_at, retried_at)))


def waits_unseen(waits: list[RetryWait]) -> bool:
    """Whether the client also waits in some way that its driver does not see."""
    later = [wait.running for wait in waits[len(waits) // 2 :]]
    return min(later, default=0) >= _LONGEST_OVERHEAD


def may_be_overhead(evidence: Evidence, waits: list[RetryWait]) -> bool:
    """Whether waits that the driver did not report may be only a starved machine's doing."""
    if reports_waits(evidence) and not waits_unseen(waits):
        return False
    if not reports_waits(evidence) and max(wait.running for wait in waits) >= _LONGEST_OVERHEAD:
        return False
    paused = sum(wait.rest - wait.running for wait in waits)
    return paused > _STARVED_SHARE * sum(wait.rest for wait in waits)


def lengths_of(evidence: Evidence, waits: list[RetryWait]) -> tuple[list[float], list[float]]:
    """The seconds of each wait: with any pauses, and without them."""
    if reports_waits(evidence) and not waits_unseen(waits):
        asked = [wait.asked for wait in waits]
        return asked, asked
    return [wait.asked + wait.rest for wait in waits], [wait.asked + wait.running for wait in waits]
