"""Whether what happened on the wire justifies a call that raised, or that ended short."""

from collections.abc import Iterator
from typing import Any

from stream_harness.model.trace import Seen
from stream_harness.model.verdict import Held, Observation, Remark, Unsure, Violation
from stream_harness.protocols.base import Event
from stream_harness.rules.client.application import ViewStory
from stream_harness.rules.client.chains import FAIR_RETRIES, Chain, ending, is_held_open
from stream_harness.rules.client.naming import with_conditions
from stream_harness.rules.exchange import Exchange
from stream_harness.rules.wording import accuse, describe, plural, shorten

_PHRASES = {
    "drop": "a dropped connection",
    "clean-end": "an early clean end between events",
    "clean-end-mid-event": "a clean end inside an event",
    "timeout": "a read timeout",
    "wrong-type": "a response that is no stream",
    "5xx": "a 5xx response",
}
# A client that hangs up on a call sooner than this has cancelled it, and not timed out.
_SHORTEST_TIMEOUT = 0.8


def phrase(how: str) -> str:
    """A connection's `ending`, in words."""
    return _PHRASES.get(how, f"a {how} response")


def _accuse(chain: Chain, rule: str, symptom: str, message: str, **more: Any) -> Violation:
    return accuse(chain.streams[-1], rule, symptom, message, "client", **more)


def check_recovery(chain: Chain) -> Iterator[Observation]:
    if any(ending(lost) for lost, _ in chain.reconnects):
        yield Held("reconnect", chain.surface.profile)


def check_error(story: ViewStory, error: Seen) -> Iterator[Observation]:
    """Raising is right once the run has failed or the stream cannot be had."""
    yield Held("no-silent-end", story.surface.profile)
    if error.view == "uncaught":
        message = "The client threw where no application can catch it, which ends the process."
        yield story.accuse("no-silent-end", "crash", message, seen=shorten(str(error.value)))
    # A client that waits for the server to close may run into its own timeout.
    if _had_cause_to_raise(story) or is_held_open(story.streams[-1]):
        return
    chains, seen = story.all_chains, shorten(str(error.value))
    if broken := [chain for chain in chains if chain.is_broken]:
        if "reconnect" in story.call.abilities and all(chain.owes_a_retry for chain in broken):
            yield gave_up(broken[0], seen=seen)
    elif not any(chain.may_have_a_gap or _lost_a_handshake(chain) for chain in chains):
        message = "The client raised on a stream that was legal and whole."
        yield _accuse(chains[0], "delivery", with_conditions(story, "raised"), message, seen=seen)


def _had_cause_to_raise(story: ViewStory) -> bool:
    """Whether something went wrong that no reconnect would fix."""
    if story.lossy or story.unparsable:
        return True
    for stream in story.all_streams:
        if stream.delivered.refusals or any(map(story.surface.is_failure, stream.delivered.events)):
            return True
    evidence = story.evidence
    side_calls = (call for call in evidence.exchanges if not (call.surface or evidence.role(call)))
    return any(map(_has_failed, side_calls))


def _has_failed(call: Exchange) -> bool:
    if call.fired:
        return True
    if call.response:
        return call.response.status >= 500
    end = call.end
    return end is None or end.by != "client" or end.t - call.request.t >= _SHORTEST_TIMEOUT


def _lost_a_handshake(chain: Chain) -> bool:
    """A failed handshake names no subscription, so what follows may not be its retry."""
    failed = (not stream.accepted and ending(stream) for stream in chain.streams)
    return chain.surface.transport == "websocket" and any(failed)


def gave_up(chain: Chain, **more: Any) -> Violation:
    """The finding for a client that raised where it owed a retry."""
    how = ending(chain.streams[-1])
    cursors = [event.cursor for stream in chain.streams for event in stream.delivered.events[-1:]]
    if cursors and not (cursors[-1] or "").isascii():
        message = "The client cannot resume from an id that is not ASCII."
        return _accuse(chain, "reconnect", "gave-up:odd-id", message, **more)
    if len(chain.streams) > FAIR_RETRIES and set(map(ending, chain.streams)) == {how}:
        message = "The client ran out of retries, though every reconnect brought new events."
        return _accuse(chain, "reconnect", "budget-not-renewed", message, **more)
    message = f"The client gave up after {phrase(how)}, where it could have resumed."
    return _accuse(chain, "reconnect", f"gave-up:{how}", message, **more)


def check_partial_end(story: ViewStory, lacking: list[Event]) -> Iterator[Observation]:
    """The application finished normally without `lacking`."""
    details: dict[str, Any] = {
        "expected": "the rest of the stream, or an error",
        "seen": f"a normal end, {plural(len(lacking), 'event')} short",
        "events": describe(lacking),
    }
    last_chain = story.chains[-1]
    if broken := [c for c in story.chains if c.is_broken and not _seemed_whole(story, c)]:
        if noticeable := [chain for chain in broken if _could_notice(story, chain)]:
            yield _passed_off_as_whole(noticeable[0], **details)
        else:
            yield Remark(
                "Delivery was incomplete where a stream ended early in a way that looks like its "
                "real end. That is not held against the client."
            )
    elif story.lossy or any(chain.may_have_a_gap for chain in story.chains):
        # The fault lost them, or else the reconnect with no cursor did, which has its own rules.
        if not story.lossy and len(story.lacking(story.delivered)) < len(lacking):
            yield Unsure("a break may have taken events that the client had not read", "delivery")
    elif _skipped_by_cursor(story, lacking):
        message = "The client subscribed from too late a position, and so skipped events."
        yield _accuse(last_chain, "cursor-tracks", "cursor-ahead", message, **details)
    elif story.truth and lacking[-1] is story.truth[-1]:
        message = "The client stopped reading while its stream was still open and had more events."
        yield _accuse(last_chain, "no-silent-end", "quit-early", message, **details)
    elif not story.lacking(story.delivered):
        message = "An event was delivered whole, but never reached the application."
        symptom = with_conditions(story, "misread")
        yield story.accuse("delivery", symptom, message, events=details["events"])
    else:
        lack = plural(len(lacking), "event")
        yield Unsure(f"the client was never sent {lack} of the run, and no fault explains it")


def _seemed_whole(story: ViewStory, chain: Chain) -> bool:
    """Whether a fault lost or moved events, and the last one came before the break."""
    return story.lossy and any(map(story.is_last, chain.streams[-1].delivered.events))


def check_unwitnessed_end(story: ViewStory) -> Iterator[Observation]:
    """The application finished normally, and no witness says what the whole stream was."""
    broken = [chain for chain in story.chains if chain.is_broken and _could_notice(story, chain)]
    if story.got_its_end or not broken:
        yield Held("no-silent-end", story.surface.profile)
    elif story.surface.always_terminal or "stop_at" in story.call.arguments:
        seen = "a normal end before the stream's last event"
        yield _passed_off_as_whole(broken[0], expected="that event, or an error", seen=seen)
    else:
        reason = "the stream broke, and nothing shows whether more was to come"
        yield Unsure(reason, "no-silent-end")


def _passed_off_as_whole(chain: Chain, **details: Any) -> Violation:
    how = ending(chain.streams[-1])
    if how.startswith("clean"):
        cause, words = "clean-end", phrase(how)
    elif chain.fruitless >= FAIR_RETRIES:
        cause, words = "retries", "its retries ran out"
    elif how in ("drop", "timeout"):
        cause, words = how, phrase(how)
    else:
        cause, words = "refusal", "a refused request"
    message = f"After {words}, the client ended as if the stream were complete."
    return _accuse(chain, "no-silent-end", f"partial-after-{cause}", message, **details)


def _skipped_by_cursor(story: ViewStory, lacking: list[Event]) -> bool:
    cursors = [stream.subscription.cursor or "" for stream in story.streams]
    furthest = max((int(cursor) for cursor in cursors if cursor.isdecimal()), default=-1)
    first = lacking[0].order
    return story.surface.cursor_kind == "order" and first is not None and first <= furthest


def _could_notice(story: ViewStory, chain: Chain) -> bool:
    """Whether the client could tell the end of its last connection from the end of the stream."""
    how, surface = ending(chain.streams[-1]), chain.surface
    reconnects = "reconnect" in story.call.abilities
    # A 204 says that there is no more, and a bare parser is not asked to check the content type.
    if how == "204" or (how == "wrong-type" and not reconnects):
        return False
    if not how.startswith("clean") or surface.always_terminal:
        return True
    if not reconnects or not surface.resumable:
        return False
    if how == "clean-end-mid-event":
        return True
    # A resume that ends cleanly with nothing new is how a server says that there is no more.
    return chain.progress[-1] and chain.owes_a_retry


def check_failure_shown(story: ViewStory) -> Iterator[Observation]:
    """A fault sent the protocol's failure event, and the call ended normally."""
    yield Held("no-silent-end", story.surface.profile)
    failures = [event for event in story.delivered if story.surface.is_failure(event)]
    if story.view.project or not any(story.sign(event) in story.shown for event in failures):
        message = "The stream said that the run failed, but the client ended as if it had not."
        expected, events = "an error, or the failure as an item", describe(failures)
        yield story.accuse(
            "no-silent-end", "failure-swallowed", message, expected=expected, events=events
        )


def check_hooked_end(story: ViewStory, hook: Seen) -> Iterator[Observation]:
    """The client told the application's error hook, and then ended normally, short of events."""
    seen = shorten(str(hook.value))
    if story.view.final and story.items:
        message = (
            "The client called its error hook, and then returned a stale value as the run's result."
        )
        yield story.accuse("no-silent-end", "stale-after-hook", message, seen=seen)
    else:
        message = (
            "The client ended as if the stream were complete. Only an application that has "
            "registered its error hook learns otherwise."
        )
        yield story.accuse("no-silent-end", "ended-after-hook", message, level="warning", seen=seen)
