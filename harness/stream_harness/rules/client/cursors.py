"""The cursor that each reconnect carries, against the ones that the delivered bytes allow."""

from collections.abc import Iterator
from heapq import merge

from msgspec import Struct

from stream_harness.model.verdict import Held, Level, Observation, Violation
from stream_harness.rules.client.chains import Chain, asks_a_question, ending, is_prompt
from stream_harness.rules.counters import is_counter
from stream_harness.rules.evidence import Evidence
from stream_harness.rules.exchange import Exchange
from stream_harness.rules.greetings import replaces_history
from stream_harness.rules.wording import accuse

# A scenario has the application add this header to its call. It stands for any credential.
_CALLERS_HEADER = "x-caller"


class Aftermath(Struct, frozen=True):
    """What came of the call for its application."""

    repeated: bool = False
    lost: bool = False
    # The time at which the last event that it showed had arrived.
    read_until: float = -1


def check_cursors(
    evidence: Evidence, chain: Chain, readers: list[Chain], aftermath: Aftermath | None
) -> Iterator[Observation]:
    """`aftermath` is None where no application reported."""
    # The check of the trace's gaps says that such a capture cannot show cursors.
    if not all(stream.knows_request for stream in chain.streams):
        return
    if evidence.call:
        yield from _check_headers(chain)
    for reader in readers:
        if chain.surface.cursor_kind == "id":
            yield from _IdCursor(evidence, reader, aftermath).check()
        elif chain.surface.cursor_kind == "order":
            yield from _check_order_cursor(evidence, chain, reader)


def _check_headers(chain: Chain) -> Iterator[Violation]:
    was_given = _CALLERS_HEADER in chain.streams[0].request.headers
    for _, again in chain.reconnects:
        if was_given and _CALLERS_HEADER not in again.request.headers:
            message = "The reconnect lacks the headers that the caller gave, such as credentials."
            seen = f"no {_CALLERS_HEADER} header"
            yield accuse(again, "cursor-tracks", "headers-dropped", message, "client", seen=seen)


def _wrong_cursor(
    stream: Exchange,
    symptom: str,
    message: str,
    right: str | None,
    level: Level | None = None,
    rule: str = "cursor-tracks",
) -> Violation:
    def named(cursor: str | None) -> str:
        return "no cursor" if cursor is None else f"cursor {cursor!r}"

    expected, seen = named(right), named(stream.subscription.cursor)
    return accuse(
        stream, rule, symptom, message, "client", level=level, expected=expected, seen=seen
    )


def ids_set_by(stream: Exchange) -> Iterator[tuple[int, str]]:
    """Each id that the connection set, with the index of the first event that it holds for."""
    reading = stream.delivered
    # A block that only sets the id comes before the event with the same index.
    alone = ((index, 0, block.id) for index, block in reading.bare if block.id is not None)
    of_events = (
        (index, 1, event.cursor)
        for index, event in enumerate(reading.events)
        if event.cursor is not None
    )
    return ((index, cursor) for index, _, cursor in merge(alone, of_events))


class _IdCursor:
    """Follows one reader's connections as a right client would, and compares at each reconnect."""

    def __init__(self, evidence: Evidence, chain: Chain, aftermath: Aftermath | None) -> None:
        self.evidence, self.chain, self.aftermath = evidence, chain, aftermath
        self.profile = chain.surface.profile
        self.callers_own = chain.streams[0].subscription.cursor
        # What a right client would send now, and all that it has ever been given.
        self.right = self.callers_own
        self.given = {self.callers_own, chain.surface.start_cursor}
        # Whether the client has surely read an empty id, and no id since.
        self.knows_it_is_cleared = False
        self.last_with_events = chain.streams[0]

    def check(self) -> Iterator[Observation]:
        lost_before = {again: lost for lost, again in self.chain.reconnects}
        for stream in self.chain.streams:
            lost = lost_before.get(stream)
            if lost and not stream.subscription.starts_run and self._owed_a_resume(lost):
                yield from self._check_reconnect(lost, stream)
            if stream.missing.keys() & {"body", "tail", "framing"}:
                # The capture may lack an id, so the right cursor is unknown from here on.
                return
            if stream is not self.chain.streams[-1]:
                self._read(stream)

    def _owed_a_resume(self, lost: Exchange) -> bool:
        """With no application to ask, any request may follow a connection that ran to its end."""
        ran_to_its_end = ending(lost) in ("clean-end", "204") and not lost.fired
        return bool(self.evidence.call) or not ran_to_its_end

    def _read(self, stream: Exchange) -> None:
        if stream.delivered.fingerprints:
            self.last_with_events = stream
        for index, cursor in ids_set_by(stream):
            # HTTP drops the spaces around a header's value.
            self.right = cursor.strip(" \t") or None
            self.given.add(self.right)
            if self.right is not None:
                self.knows_it_is_cleared = False
            elif self._surely_read(stream, index):
                self.knows_it_is_cleared = True

    def _surely_read(self, stream: Exchange, index: int) -> bool:
        # A client may leave a connection at data that it cannot parse.
        if "garbles" in stream.effects:
            return False
        if self.aftermath is None or ending(stream).startswith("clean"):
            return True
        # A reset can discard bytes that the client has not read yet.
        events = stream.delivered.events
        return index < len(events) and events[index].t <= self.aftermath.read_until

    def _check_reconnect(self, lost: Exchange, again: Exchange) -> Iterator[Observation]:
        sent = again.subscription.cursor
        yield Held("cursor-tracks", self.profile)
        if self.evidence.call or (again.is_resume and ending(lost)):
            yield from self._check_subscription(again)
        # No standard says how a header carries an id outside ASCII, so any form of it will do.
        is_comparable = self.right is None or self.right.isascii()
        if self.right is None and self.knows_it_is_cleared:
            yield from self._check_cleared(again)
        elif sent is None and self.right is not None:
            yield from self._check_dropped(lost, again, self.right)
        elif sent is not None and sent != self.right and is_comparable:
            yield from self._check_other_id(lost, again, sent)
        if sent is None and self.right is None and self.evidence.call:
            yield from self._check_warned(again)

    def _check_subscription(self, again: Exchange) -> Iterator[Violation]:
        first = self.chain.streams[0]
        if first.subscription.starts_run or first.subscription.filter == again.subscription.filter:
            return
        yield accuse(
            again,
            "cursor-tracks",
            "subscription-changed",
            "The reconnect has different parameters from the first request.",
            "client",
            expected=first.request.url,
            seen=again.request.url,
        )

    def _check_cleared(self, again: Exchange) -> Iterator[Observation]:
        yield Held("cursor-reset", self.profile)
        if (sent := again.subscription.cursor) is not None:
            whose = "own" if sent == self.callers_own else "old"
            message = f"An empty id cleared the cursor, but the client sent its {whose} one."
            yield _wrong_cursor(again, f"{whose}-cursor-kept", message, None, rule="cursor-reset")

    def _check_dropped(self, lost: Exchange, again: Exchange, right: str) -> Iterator[Violation]:
        message = "The client had an id to resume from, but reconnected without it."
        if self.aftermath is not None:
            # A client may ask for a replay and drop the repeats, as its application then shows.
            if self.aftermath.repeated or self.aftermath.lost:
                yield _wrong_cursor(again, "cursor-dropped", message, right, "error")
            return
        may_be_new_reader = _may_be_new_reader(lost, again, self.evidence.header.timed)
        if may_be_new_reader or _may_be_harmless(self.last_with_events, again, right):
            yield _wrong_cursor(again, "cursor-absent", message, right, "warning")
        else:
            yield _wrong_cursor(again, "cursor-dropped", message, right, "error")
        if may_be_new_reader:
            self.right = None

    def _check_other_id(self, lost: Exchange, again: Exchange, sent: str) -> Iterator[Violation]:
        if sent in self.given:
            # The client may not have read the later events, or may drop the repeats.
            if self.aftermath and self.aftermath.repeated:
                message = (
                    "The client resumed from an old id, so it asked for events that it already had."
                )
                yield _wrong_cursor(again, "cursor-behind", message, self.right)
        elif _is_in_unfinished_event(lost, sent):
            message = (
                "The client resumed from the id of an unfinished event, so that event is lost."
            )
            yield _wrong_cursor(again, "cursor-ahead", message, self.right)
        elif self.aftermath is not None:
            # In a capture the id may come from a connection that was not recorded.
            message = "The client sent an id that it was never given."
            yield _wrong_cursor(again, "cursor-garbled", message, self.right)

    def _check_warned(self, again: Exchange) -> Iterator[Observation]:
        earlier = self.chain.streams[: self.chain.streams.index(again)]
        had_events = any(stream.delivered.fingerprints for stream in earlier)
        # A stream that replays from its start has lost nothing if nothing had arrived.
        is_at_risk = had_events or self.chain.surface.start_cursor
        if is_at_risk and any(stream.accepted for stream in earlier):
            yield Held("cursorless-warning", self.profile)
            if not any(seen.what in ("warning", "error") for seen in self.evidence.seen):
                message = "The client reconnected with no cursor, and did not tell the application."
                yield accuse(again, "cursorless-warning", "silent", message, "client")


def _may_be_new_reader(lost: Exchange, again: Exchange, is_timed: bool) -> bool:
    """A reload, or the same question asked again, looks just like a reconnect with no cursor."""
    if not ending(lost):
        return True
    if lost.fired:
        return False
    # Its failed attempt shows that the old reader did know to send its cursor.
    gave_up = lost.is_resume and not lost.accepted
    came_at_once = is_timed and "timing" not in again.missing and is_prompt(lost, again)
    return asks_a_question(again) or gave_up or not came_at_once


def _may_be_harmless(earlier: Exchange, again: Exchange, right: str) -> bool:
    """The wire cannot show dedup, and ids that go straight on show that nothing was missed."""
    reading = again.delivered
    if not reading.fingerprints:
        return not again.accepted
    if is_counter(right) and reading.events[0].cursor == str(int(right) + 1):
        return True
    replays = not set(reading.fingerprints).isdisjoint(earlier.delivered.fingerprints)
    return replays or replaces_history(reading, again.upstream_cursor)


def _is_in_unfinished_event(lost: Exchange, cursor: str) -> bool:
    assert lost.surface
    pending = lost.delivered.pending
    if not lost.surface.cursor_in_id:
        return cursor.encode() in pending
    id_lines = (line for line in pending.splitlines() if line.startswith(b"id:"))
    return cursor.encode() in (line.removeprefix(b"id:").strip() for line in id_lines)


def _check_order_cursor(evidence: Evidence, chain: Chain, reader: Chain) -> Iterator[Observation]:
    """Finds a number that is ahead. One that is behind only brings repeats, which dedup judges."""
    for lost, again in reader.reconnects:
        yield Held("cursor-tracks", chain.surface.profile)
        cursor, last = again.subscription.cursor, lost.delivered.last_order
        if cursor is None or not cursor.isdecimal() or last is None or int(cursor) <= last:
            continue
        if any("renumbers" in stream.effects for stream in chain.streams):
            message = (
                "The server restarted its numbering, but the client resumed from an old number."
            )
            yield _wrong_cursor(again, "stale-after-renumber", message, str(last), "warning")
        # Where an application reports, the events that it lacks show the same.
        elif not evidence.call and _skips_events(chain, lost, last, int(cursor)):
            message = "The client resumed from too late a position, and so skipped events."
            if is_prompt(lost, again):
                yield _wrong_cursor(again, "cursor-ahead", message, str(last))
            else:
                # By now it may have been told where a new run begins.
                yield _wrong_cursor(again, "cursor-jumped", message, str(last), "warning")


def _skips_events(chain: Chain, lost: Exchange, last: int, cursor: int) -> bool:
    earlier = chain.streams[: chain.streams.index(lost)]
    if lost.missing or any((stream.delivered.last_order or 0) >= cursor for stream in earlier):
        return False
    wanted = lost.subscription.filter
    if not wanted.channels and not wanted.namespaces:
        return True
    # Under a filter the numbers in between may be of events that it never wanted.
    undelivered = lost.sent.events[len(lost.delivered.fingerprints) :]
    return any(last < (event.order or 0) <= cursor for event in undelivered)
