"""How a call ended, and whether what happened on the wire justifies that."""

from collections.abc import Iterator
from typing import Any

from stream_harness.model.jsonvalue import as_object
from stream_harness.model.trace import Seen
from stream_harness.model.verdict import Held, Observation, Unsure, Violation
from stream_harness.protocols.base import Event
from stream_harness.rules.client.application import ViewStory
from stream_harness.rules.client.chains import Chain, ending, is_stalled
from stream_harness.rules.client.fidelity import under_framing
from stream_harness.rules.exchange import Exchange
from stream_harness.rules.wording import accuse, describe, plural, shorten

_PHRASES = {
    "drop": "a dropped connection",
    "clean-end": "an early clean end between events",
    "clean-end-mid-event": "a clean end inside an event",
    "timeout": "a read time-out",
    "wrong-type": "a response that is no stream",
    "5xx": "a 5xx response",
}


def _phrase(how: str) -> str:
    return _PHRASES.get(how, f"a {how} response")


def _accuse(chain: Chain, rule: str, symptom: str, message: str, **more: Any) -> Violation:
    return accuse(chain.streams[-1], rule, symptom, message, "client", **more)


def is_broken(chain: Chain) -> bool:
    """Whether the subscription's last connection ended before the stream did."""
    last = chain.streams[-1]
    how = ending(last)
    if how == "clean-end" and last.end and last.end.by == "server":
        # A fault may have moved the terminal event, and a client stops at it wherever it is.
        read = last.delivered.events[-1 if chain.surface.stays_open else -8 :]
        terminal = any(map(chain.surface.is_terminal, read))
        return chain.surface.always_terminal and not terminal
    return bool(how)


def check_recovery(chain: Chain) -> Iterator[Observation]:
    if any(ending(lost) for lost, _ in chain.reconnects):
        yield Held("reconnect", chain.surface.profile)


def check_error(story: ViewStory, chains: list[Chain], error: Seen) -> Iterator[Observation]:
    """Raising is right once the run has failed or the stream cannot be had."""
    yield Held("no-silent-end", story.surface.profile)
    streams = [stream for chain in chains for stream in chain.streams]
    delivered = (event for stream in streams for event in stream.delivered.events)
    if story.lossy or any(map(story.surface.is_failure, delivered)):
        return
    if any(one.delivered.refusals for one in streams) or _side_call_failed(story):
        return
    seen = shorten(str(error.value))
    broken = [chain for chain in chains if is_broken(chain)]
    if not broken and not any(map(_may_have_a_gap, chains)) and not any(map(_nameless, streams)):
        message = "The client raised on a stream that was legal and whole."
        yield _accuse(chains[0], "delivery", under_framing(story, "raised"), message, seen=seen)
    elif broken and "reconnect" in story.call.abilities and all(map(_owes_a_retry, broken)):
        yield _gave_up(broken[0], seen=seen)


def _nameless(stream: Exchange) -> bool:
    """A failed handshake names no subscription, so what follows may not be its retry."""
    on_socket = stream.surface is not None and stream.surface.transport == "websocket"
    return on_socket and not stream.accepted and bool(ending(stream))


def _may_have_a_gap(chain: Chain) -> bool:
    """A reconnect with no cursor to give leaves the client unable to vouch for the stream."""
    cursorless = (again.subscription.cursor is None for _, again in chain.reconnects)
    return chain.surface.cursor_kind == "id" and any(cursorless)


def _side_call_failed(story: ViewStory) -> bool:
    return any(
        one.fired or not one.response or one.response.status >= 500
        for one in story.evidence.exchanges
        if not one.surface and not story.evidence.role(one)
    )


def _owes_a_retry(chain: Chain) -> bool:
    surface, last = chain.surface, chain.streams[-1]
    opened = [stream for stream in chain.streams if stream.accepted]
    if not surface.resumable or not opened or chain.fruitless >= 2:
        return False
    # A command with no answer may have started a run, and must not be sent again.
    if len(chain.streams) == 1 and last.commands and not last.arrivals:
        return False
    if last.response and not last.accepted and last.response.status not in surface.retried_statuses:
        return False
    # Where nothing can be resumed from, to raise is as honest as to reconnect.
    cursors = [event.cursor for stream in opened for event in stream.delivered.events]
    cleared = any(block.id == "" for stream in opened for _, block in stream.delivered.bare)
    known = [cursor for cursor in cursors if cursor is not None]
    by_cursor = surface.cursor_kind == "id" or surface.needs_cursor
    return not by_cursor or (bool(known and known[-1]) and not cleared)


def _gave_up(chain: Chain, **more: Any) -> Violation:
    how = ending(chain.streams[-1])
    cursors = [event.cursor for one in chain.streams for event in one.delivered.events[-1:]]
    if cursors and not (cursors[-1] or "").isascii():
        message = "The client cannot resume from an id that is not ASCII."
        return _accuse(chain, "reconnect", "gave-up:odd-id", message, **more)
    if len(chain.streams) > 2 and {ending(one) for one in chain.streams} == {how}:
        message = "The client gave up though its connections were still bringing new events."
        return _accuse(chain, "reconnect", "budget-not-renewed", message, **more)
    message = f"The client gave up after {_phrase(how)}, where it could have resumed."
    return _accuse(chain, "reconnect", f"gave-up:{how}", message, **more)


def check_partial_end(story: ViewStory, lacking: list[Event]) -> Iterator[Observation]:
    """The application finished normally without `lacking`."""
    more: dict[str, Any] = {
        "expected": "the rest of the stream, or an error",
        "seen": f"a normal end, {plural(len(lacking), 'event')} short",
        "events": describe(lacking),
    }
    broken = [chain for chain in story.chains if is_broken(chain)]
    for chain in broken:
        if _noticeable(story, chain):
            how = ending(chain.streams[-1])
            failed = (
                "clean-end"
                if how.startswith("clean")
                else how
                if how in ("drop", "timeout")
                else "refusal"
            )
            failed = "retries" if chain.fruitless >= 2 and failed != "clean-end" else failed
            after = {"refusal": "a refused request", "retries": "its retries ran out"}
            message = (
                f"After {after.get(failed) or _phrase(how)}, the client ended as if the stream "
                "were complete."
            )
            yield _accuse(chain, "no-silent-end", f"partial-after-{failed}", message, **more)
            return
    if broken or story.lossy or any(map(_may_have_a_gap, story.chains)):
        return
    chain = story.chains[-1]
    if story.truth and lacking[-1] is story.truth[-1] and not _skipped_by_cursor(story, lacking):
        message = "The client ended while its stream was still open and had more to bring."
        yield _accuse(chain, "no-silent-end", "quit-early", message, **more)
    elif _skipped_by_cursor(story, lacking):
        message = "The client subscribed from a cursor that is past events which it never got."
        yield _accuse(chain, "cursor-tracks", "cursor-ahead", message, **more)


def _skipped_by_cursor(story: ViewStory, lacking: list[Event]) -> bool:
    cursors = [one.subscription.cursor or "" for one in story.streams]
    furthest = max((int(cursor) for cursor in cursors if cursor.isdecimal()), default=-1)
    first = lacking[0].order
    return story.surface.cursor_kind == "order" and first is not None and first <= furthest


def _noticeable(story: ViewStory, chain: Chain) -> bool:
    last, surface = chain.streams[-1], chain.surface
    how = ending(last)
    if how == "204" or (how == "wrong-type" and "reconnect" not in story.call.abilities):
        return False
    if not how.startswith("clean") or surface.always_terminal:
        return True
    if "reconnect" not in story.call.abilities or not surface.resumable:
        return False
    # A resume that ends cleanly with nothing new is how a server says that there is no more.
    if not chain.progress[-1] and how == "clean-end":
        return False
    return _owes_a_retry(chain) or how == "clean-end-mid-event"


def check_timeout(story: ViewStory, chains: list[Chain], timeout: Seen) -> Iterator[Observation]:
    """We stopped waiting. That is a hang only if the client had nothing left to wait for."""
    idle = as_object(timeout.value).get("idle")
    streams = [stream for chain in chains for stream in chain.streams]
    stalled = any(is_stalled(one) and not ending(one) for one in streams)
    broken = [chain for chain in chains if is_broken(chain)]
    if not idle or any(chain.fruitless >= 2 for chain in broken):
        if not any(chain.fruitless >= 2 for chain in chains):
            yield Unsure("the client was still making progress at the deadline", "no-silent-end")
    elif stalled and "timeout" not in story.call.arguments and idle < 300:
        yield Unsure("a stalled stream takes longer to notice than the case had", "no-silent-end")
    elif not story.lossy and not _end_was_missed(story):
        how = "stall" if stalled else ending(broken[0].streams[-1]) if broken else ""
        symptom = f"hang-after-{how}" if how else under_framing(story, "hang")
        when = (
            "After a stall"
            if stalled
            else f"After {_phrase(how)}"
            if how
            else "With its stream whole"
        )
        message = f"{when}, the client neither went on, nor finished, nor raised."
        seen = f"nothing for {idle:.0f} s, after {plural(len(story.items), 'item')}"
        yield _accuse((broken or chains)[0], "no-silent-end", symptom, message, seen=seen)


def _end_was_missed(story: ViewStory) -> bool:
    """A stream that stays open, rejoined with no cursor, may never show its last event."""
    live_only = story.surface.stays_open and story.surface.start_cursor is not None
    last = story.streams[-1]
    return live_only and last.subscription.cursor is None and not ending(last)
