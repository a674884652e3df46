"""We stopped waiting for the call. That is a hang only if it had nothing left to wait for."""

from collections.abc import Iterator
from http import HTTPStatus

from stream_harness.model.jsonvalue import as_object, parse_object
from stream_harness.model.trace import Seen
from stream_harness.model.verdict import Held, Observation, Remark, Unsure, Violation
from stream_harness.rules.client.application import ViewStory
from stream_harness.rules.client.chains import (
    FAIR_RETRIES,
    Chain,
    chains_in,
    ending,
    is_held_open,
    is_stalled,
)
from stream_harness.rules.client.naming import with_conditions
from stream_harness.rules.client.outcome import phrase
from stream_harness.rules.client.waits import (
    LONGEST_SLEEP,
    reports_waits,
    speed_of,
    wait_between,
    waits_unseen,
)
from stream_harness.rules.wording import accuse, plural
from stream_harness.wire.retry_after import retry_after

# The longest default read time-out among the clients that we know.
_LONGEST_READ_TIMEOUT = 300
# A wait may be this many times the longest before it: doubled, with room for jitter.
_USUAL_GROWTH = 3
# The first waits may be too short to show a client's pace.
_SHORT_WAIT = 0.1
UNANSWERED = "the server had not answered the client's request"


def check_timeout(story: ViewStory, timeout: Seen) -> Iterator[Observation]:
    idle = as_object(timeout.value).get("idle")
    if not idle:
        yield _still_at_work(story)
    elif _awaits_the_server(story, timeout):
        yield Unsure(UNANSWERED)
    elif any(is_stalled(stream) and not ending(stream) for stream in story.all_streams):
        yield _after_a_stall(story, idle)
    elif broken := [chain for chain in story.all_chains if chain.is_broken]:
        yield _after_a_break(story, broken[0], idle)
    else:
        yield _with_nothing_broken(story, idle)


def _awaits_the_server(story: ViewStory, timeout: Seen) -> bool:
    """Whether a request of the client's was still open with no answer, and no fault withheld it."""
    return any(
        not (exchange.response or exchange.fired or story.evidence.role(exchange))
        and (exchange.end is None or exchange.end.t >= timeout.t)
        for exchange in story.evidence.exchanges
    )


def _hang(story: ViewStory, chain: Chain, symptom: str, cause: str, idle: float) -> Violation:
    message = f"The client hangs. {cause}, and it showed nothing more for {idle:.0f} s."
    seen = f"{plural(len(story.items), 'item')}, then no end and no error"
    return accuse(chain.streams[-1], "no-silent-end", symptom, message, "client", seen=seen)


def _still_at_work(story: ViewStory) -> Observation:
    if any(chain.fruitless >= FAIR_RETRIES for chain in chains_in(story.evidence)):
        # It was retrying to the last, which is no hang. Whether it ever stops is `retry-limit`.
        return Held("reconnect", story.surface.profile)
    return Unsure("the client was still making progress at the deadline")


def _after_a_stall(story: ViewStory, idle: float) -> Observation:
    if is_held_open(story.streams[-1]):
        return _after_the_last_event(story, idle)
    if "timeout" not in story.call.arguments and idle < _LONGEST_READ_TIMEOUT:
        return Unsure("a stalled stream takes longer to notice than the case had", "no-silent-end")
    return _hang(story, story.all_chains[0], "hang-after-stall", "Its stream went silent", idle)


def _after_the_last_event(story: ViewStory, idle: float) -> Observation:
    """To read on until the server closes is fair, unless the last event says only to stop."""
    events = story.streams[-1].delivered.events
    # The one field of such an event, if it has any, is its kind.
    if not (events and story.is_last(events[-1]) and len(parse_object(events[-1].data)) <= 1):
        return Remark("The client waits for the server to close the connection after an answer.")
    cause = "The event that ends the stream arrived on a connection that stays open"
    hang = _hang(story, story.all_chains[0], "hang-after-last-event", cause, idle)
    hang.level = "warning"
    return hang


def _after_a_break(story: ViewStory, chain: Chain, idle: float) -> Observation:
    if idle < _longest_next_wait(story, chain):
        return Unsure(f"after {idle:.0f} s the client may still have been waiting to retry")
    if _resumed_without_cursor(story, chain):
        message = (
            "The client had an id to resume from, but reconnected without it. That asks for the "
            "session's own stream, so the call hangs."
        )
        return accuse(
            chain.streams[-1],
            "cursor-tracks",
            "cursor-dropped",
            message,
            "client",
            seen="no cursor",
        )
    how = ending(chain.streams[-1])
    cause = f"Its last attempt met {phrase(how)}"
    hang = _hang(story, chain, f"hang-after-{how}", cause, idle)
    sleeps = (wait.seconds for wait in story.evidence.waits if wait.t > chain.streams[-1].request.t)
    if (sleep := max(sleeps, default=0)) > LONGEST_SLEEP:
        hang.message = f"The client hangs. {cause}, and it went to sleep for {sleep:,.0f} s."
        hang.remedy = "Cap the wait between attempts, and start it afresh at each new event."
    return hang


def _resumed_without_cursor(story: ViewStory, chain: Chain) -> bool:
    """That looks like a request to listen, but the server had already refused one of those."""
    lost = chain.streams[-1]
    if not (lost.end and lost.accepted and lost.subscription.cursor):
        return False
    refused = [
        exchange
        for exchange in story.evidence.exchanges
        if exchange.status == HTTPStatus.METHOD_NOT_ALLOWED
        if (exchange.request.method, exchange.request.url)
        == (lost.request.method, lost.request.url)
    ]
    return any(again.request.t >= lost.end.t for again in refused[1:])


def _longest_next_wait(story: ViewStory, chain: Chain) -> float:
    """By how the client's waits have grown so far, and by what the server asked for."""
    evidence = story.evidence
    gaps = [
        wait_between(evidence, lost, lost.end.t, again)
        for lost, again in chain.reconnects
        if lost.end
    ]
    # A sleep that the driver reports has been waited out already.
    if reports_waits(evidence) and not waits_unseen(gaps):
        return 0
    waits = [gap.running for gap in gaps]
    growth = waits[-1] / max(waits[-2], _SHORT_WAIT) if len(waits) > 1 else 0
    own = max(waits, default=0) * max(growth, _USUAL_GROWTH)
    response = chain.streams[-1].response
    asked = retry_after(response.headers) if response else None
    told = max(stream.delivered.retry or 0 for stream in chain.streams) / 1000
    return max(own, max(asked or 0, told) / speed_of(evidence))


def _with_nothing_broken(story: ViewStory, idle: float) -> Observation:
    last = story.streams[-1]
    is_waiting = not ending(last) and not story.got_its_end
    # A stream that stays open, rejoined with no cursor, may never show its last event.
    is_live_only = story.surface.stays_open and story.surface.start_cursor is not None
    rejoined_late = is_live_only and last.subscription.cursor is None
    if is_waiting and (story.lossy or rejoined_late):
        return Remark("A client was left waiting on an open stream whose last event it never got.")
    if story.lossy and not ending(last):
        return Unsure("the client may be waiting for an event that a fault changed or lost")
    symptom = with_conditions(story, "hang")
    return _hang(story, story.all_chains[0], symptom, "The whole stream arrived", idle)
