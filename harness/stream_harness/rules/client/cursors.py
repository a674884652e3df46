"""The cursor that each reconnect carries, against the ones that the delivered bytes allow."""

from collections.abc import Iterator
from heapq import merge

from msgspec import Struct

from stream_harness.model.verdict import Held, Observation, Violation
from stream_harness.rules.client.chains import Chain, ending, is_prompt
from stream_harness.rules.evidence import Evidence
from stream_harness.rules.exchange import Exchange
from stream_harness.rules.greetings import replaces_history
from stream_harness.rules.wording import accuse


class Harm(Struct, frozen=True):
    """What the application is known to have suffered. None where no application reported."""

    repeated: bool | None = None
    lost: bool | None = None
    # The time at which the last event that it showed had arrived.
    read_until: float = -1


def check_cursors(
    evidence: Evidence, chain: Chain, readers: list[Chain], harm: Harm
) -> Iterator[Observation]:
    if not all(stream.knows_request for stream in chain.streams):
        return
    for reader in readers:
        if chain.surface.cursor_kind == "id":
            yield from _ids(evidence, reader, harm)
        elif chain.surface.cursor_kind == "order":
            yield from _orders(evidence, chain, reader)


def _wrong(stream: Exchange, symptom: str, message: str, right: object, **more: str) -> Violation:
    sent = stream.subscription.cursor
    seen = "no cursor" if sent is None else f"cursor {sent!r}"
    expected = "no cursor" if right is None else f"cursor {right!r}"
    rule = more.pop("rule", "cursor-tracks")
    return accuse(stream, rule, symptom, message, "client", expected=expected, seen=seen, **more)


def _settings(stream: Exchange) -> Iterator[tuple[int, str]]:
    """Each id that the connection set, with the number of events before the one that shows it."""
    reading = stream.delivered
    of_events = ((at, 1, e.cursor) for at, e in enumerate(reading.events) if e.cursor is not None)
    alone = ((at, 0, block.id) for at, block in reading.bare if block.id is not None)
    return ((at, cursor) for at, _, cursor in merge(alone, of_events))


def _ids(evidence: Evidence, chain: Chain, harm: Harm) -> Iterator[Observation]:
    surface, reconnects = chain.surface, {again: lost for lost, again in chain.reconnects}
    own = right = chain.streams[0].subscription.cursor
    allowed = {own, surface.start_cursor}
    cleared_knowingly = False
    whole = True
    last_read = chain.streams[0]
    for stream in chain.streams:
        sent, lost = stream.subscription.cursor, reconnects.get(stream)
        if lost and whole and not stream.subscription.starts_run and _judged(evidence, lost):
            yield Held("cursor-tracks", surface.profile)
            if evidence.call or (stream.is_resume and ending(lost)):
                yield from _subscription_kept(chain, stream)
            if right is None and cleared_knowingly:
                yield Held("cursor-reset", surface.profile)
                if sent is not None:
                    whose = "own" if sent == own else "old"
                    message = (
                        f"An empty id cleared the cursor, but the client sent its {whose} one."
                    )
                    yield _wrong(stream, f"{whose}-cursor-kept", message, None, rule="cursor-reset")
            elif sent is None and right is not None and right.isascii():
                yield from _dropped(stream, lost, last_read, right, harm)
                if not evidence.call and _may_be_new_reader(stream, lost):
                    right = None
            elif sent is not None and sent != right and (right or "").isascii():
                yield from _other_id(stream, lost, right, sent in allowed, harm)
            if sent is None and right is None and evidence.call:
                yield from _cursorless(evidence, chain, stream)
        whole &= not stream.missing.keys() & {"body", "tail", "framing"}
        last_read = stream if stream.delivered.fingerprints else last_read
        events = stream.delivered.events if stream is not chain.streams[-1] else ()
        for at, cursor in _settings(stream) if stream is not chain.streams[-1] else ():
            # HTTP drops the spaces around a header's value.
            right = cursor.strip(" \t") or None
            allowed.add(right)
            # A reset can discard bytes that the client has not read yet.
            shown = at < len(events) and events[at].t <= harm.read_until
            read = shown or ending(stream).startswith("clean") or not evidence.call
            # A client may leave a connection at data that it cannot parse.
            read &= "garbles" not in stream.effects
            cleared_knowingly = right is None and (read or cleared_knowingly)


def _judged(evidence: Evidence, lost: Exchange) -> bool:
    """With no application to ask, a connection that ran to its end may be followed by any other."""
    return bool(evidence.call) or ending(lost) not in ("clean-end", "204") or bool(lost.fired)


def _dropped(
    stream: Exchange, lost: Exchange, last_read: Exchange, right: str, harm: Harm
) -> Iterator[Violation]:
    if harm.repeated or harm.lost or harm.lost is None:
        message = "The client had an id to resume from, but reconnected without it."
        excused = harm.lost is None and (
            _may_be_new_reader(stream, lost) or _may_be_harmless(stream, last_read, right)
        )
        symptom, level = ("cursor-absent", "warning") if excused else ("cursor-dropped", "error")
        yield _wrong(stream, symptom, message, right, level=level)


def _may_be_new_reader(stream: Exchange, lost: Exchange) -> bool:
    """A reload, or the same question asked again, looks just like a reconnect with no cursor."""
    assert stream.surface
    asks = not stream.surface.shared and stream.request.method == "POST"
    # Its failed attempt shows that the old reader did know to send its cursor.
    gave_up = lost.is_resume and not lost.accepted
    return not ending(lost) or (not lost.fired and (asks or gave_up or not is_prompt(lost, stream)))


def _may_be_harmless(stream: Exchange, last_read: Exchange, right: str) -> bool:
    """The wire cannot show dedup, and ids that go straight on show that nothing was missed."""
    reading = stream.delivered
    if not reading.fingerprints:
        return not stream.accepted
    first, earlier = reading.events[0].cursor or "", last_read.delivered
    goes_on = right.isdecimal() and len(right) < 20 and first == str(int(right) + 1)
    return (
        goes_on
        or replaces_history(reading)
        or not set(reading.fingerprints).isdisjoint(earlier.fingerprints)
    )


def _was_unfinished(lost: Exchange, cursor: str) -> bool:
    assert lost.surface
    pending = lost.delivered.parser.pending
    if not lost.surface.cursor_in_id:
        return cursor.encode() in pending
    ids = (line[3:].strip() for line in pending.splitlines() if line.startswith(b"id:"))
    return cursor.encode() in ids


def _other_id(
    stream: Exchange, lost: Exchange, right: str | None, allowed: bool, harm: Harm
) -> Iterator[Violation]:
    if allowed:
        if harm.repeated:
            message = "The client resumed from an earlier id than the last that it had passed on."
            yield _wrong(stream, "cursor-behind", message, right)
    elif _was_unfinished(lost, stream.subscription.cursor or ""):
        message = "The client resumed from the id of an event that it never got whole."
        yield _wrong(stream, "cursor-ahead", message, right)
    elif harm.lost is not None:
        yield _wrong(
            stream, "cursor-garbled", "The client sent an id that it was never given.", right
        )


def _subscription_kept(chain: Chain, stream: Exchange) -> Iterator[Violation]:
    first, again = chain.streams[0].subscription, stream.subscription
    if not first.starts_run and first.filter != again.filter:
        yield accuse(
            stream,
            "cursor-tracks",
            "subscription-changed",
            "The reconnect asks for other events than the first request did.",
            "client",
            expected=chain.streams[0].request.url,
            seen=stream.request.url,
        )


def _cursorless(evidence: Evidence, chain: Chain, stream: Exchange) -> Iterator[Observation]:
    # A stream that replays from its start has lost nothing if nothing had arrived.
    earlier = chain.streams[: chain.streams.index(stream)]
    at_stake = chain.surface.start_cursor or any(one.delivered.fingerprints for one in earlier)
    if at_stake and any(one.accepted for one in earlier):
        yield Held("cursorless-warning", chain.surface.profile)
        if not any(one.what in ("warning", "error") for one in evidence.seen):
            message = "The client reconnected with no cursor, and did not tell the application."
            yield accuse(stream, "cursorless-warning", "silent", message, "client")


def _orders(evidence: Evidence, chain: Chain, reader: Chain) -> Iterator[Observation]:
    for lost, again in reader.reconnects:
        cursor, reading = again.subscription.cursor, lost.delivered
        yield Held("cursor-tracks", chain.surface.profile)
        last = reading.last_order
        if cursor is None or not cursor.isdecimal() or last is None or int(cursor) <= last:
            continue
        if any("renumbers" in stream.effects for stream in chain.streams):
            message = "The server began its numbers again, but the client resumed from an old one."
            yield _wrong(again, "stale-after-renumber", message, str(last), level="warning")
        elif not evidence.call and _skips(chain, lost, last, int(cursor)):
            message = "The client resumed from beyond the last event that it got whole."
            if is_prompt(lost, again):
                yield _wrong(again, "cursor-ahead", message, str(last))
            else:
                # By now it may have been told where a new run begins.
                yield _wrong(again, "cursor-jumped", message, str(last), level="warning")


def _skips(chain: Chain, lost: Exchange, last: int, cursor: int) -> bool:
    """Under a filter the numbers in between may be of events that it never wanted."""
    if lost.missing or any(
        (one.delivered.last_order or 0) >= cursor
        for one in chain.streams[: chain.streams.index(lost)]
    ):
        return False
    unread = (event.order or 0 for event in lost.sent.events[len(lost.delivered.fingerprints) :])
    unfiltered = not lost.subscription.filter.channels and not lost.subscription.filter.namespaces
    return unfiltered or any(last < order <= cursor for order in unread)
