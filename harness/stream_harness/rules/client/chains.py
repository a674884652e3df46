"""A client's connections, strung together by subscription."""

from array import array
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from math import inf

from stream_harness.model.trace import Fired
from stream_harness.protocols.base import Filter, Surface
from stream_harness.rules.evidence import Evidence
from stream_harness.rules.exchange import Exchange
from stream_harness.rules.hashes import Index
from stream_harness.rules.lineage import lineages

_PROMPT_SECONDS = 10
_NORMAL_CLOSE_CODES = (1000, 1001)
# A fault may have moved the terminal event this far from the end of its stream.
_TERMINAL_REACH = 8
# The timer that ends a stall counts in milliseconds, and may fire a little early.
_TIMER_SLACK = 0.005
# A client that has tried this often and got nothing new may give up.
FAIR_RETRIES = 2


def stall_seconds(stall: Fired) -> float:
    return inf if stall.seconds is None else stall.seconds


def is_stalled(stream: Exchange) -> bool:
    """Whether a stall was still in force when the connection ended, or the trace did.

    One that is too short for the client's timeout only parts two reads, and excuses nothing.
    """
    ended = stream.end.t if stream.end else inf
    return any(
        stall_seconds(stall) >= stream.shortest_timeout
        and stall.t + stall_seconds(stall) - _TIMER_SLACK >= ended
        for stall in stream.fired
        if "stalls" in stall.effects
    )


def is_held_open(stream: Exchange) -> bool:
    """Whether the connection was stalled only once its last event had been delivered."""
    stalls = [fired.fault for fired in stream.fired if "stalls" in fired.effects]
    return is_stalled(stream) and all(
        stall.get("event") == "last" and stall.get("at", "end") == "end" for stall in stalls
    )


def ending(stream: Exchange) -> str:
    """How a connection ended for its client, in a symptom's words.

    Empty if it is still open, or if the client closed it for reasons of its own.
    """
    status, end = stream.status, stream.end
    if status >= 500:
        return "5xx"
    if status >= 300 or status == 204:
        return str(status)
    if stream.response and stream.response.injected:
        return "wrong-type"
    if end is None or end.how == "open":
        return ""
    if end.by == "client":
        return "timeout" if is_stalled(stream) else ""
    if end.how == "eof" or (end.how == "close" and end.code in _NORMAL_CLOSE_CODES):
        return "clean-end-mid-event" if stream.delivered.stops_mid_event else "clean-end"
    return "drop"


def is_prompt(lost: Exchange, again: Exchange) -> bool:
    """Whether a request came soon enough after a loss to be a program's doing, not a person's."""
    ended = lost.end.t if lost.end else lost.request.t
    return again.request.t - ended <= _PROMPT_SECONDS + (lost.delivered.retry or 0) / 1000


def asks_a_question(stream: Exchange) -> bool:
    """Whether the request makes a stream of its own, which no other reader shares."""
    assert stream.surface
    return not stream.surface.shared and stream.request.method == "POST"


def only_listens(stream: Exchange) -> bool:
    """Whether this is a session's side stream, on which no answer is due."""
    return stream.request.method == "GET" and _is_side_stream(stream)


def _is_side_stream(stream: Exchange) -> bool:
    """Whether it answers another request of the session than the one that starts a run."""
    surface, request = stream.surface, stream.request
    assert surface
    return surface.is_side(request) and not surface.claims(request)


def _starts_afresh(evidence: Evidence, earlier: Exchange, later: Exchange) -> bool:
    if later.is_resume:
        return False
    was_answered = earlier.accepted and ending(earlier) in ("", "clean-end") and not earlier.fired
    if asks_a_question(later) and was_answered:
        return True
    # A page is asked for just before the old one's connections are closed.
    ended = earlier.end.t if earlier.end else inf
    return evidence.page_loaded(max(earlier.request.t, ended - _PROMPT_SECONDS), later.request.t)


@dataclass(slots=True)
class Chain:
    """The connections of one subscription, in the order in which they were opened."""

    surface: Surface
    streams: list[Exchange] = field(default_factory=list)
    _progress: list[bool] | None = field(default=None, init=False, compare=False)

    @property
    def progress(self) -> list[bool]:
        """Whether each connection brought an event that none before it had."""
        if self._progress is None:
            self._progress = self._find_progress()
        return self._progress

    def _find_progress(self) -> list[bool]:
        # An event is known by the hash of its key or, if it has none, by its fingerprint.
        known, gains = array("q"), []
        places_of = Index(known).places
        for stream in self.streams[:-1]:
            reading = stream.delivered
            marks = reading.keys + reading.fingerprints if 0 in reading.keys else reading.keys
            fresh = array("q", (mark for mark in marks if mark and not places_of(mark)))
            known += fresh
            gains.append(bool(fresh))
        last = self.streams[-1].delivered
        pairs = zip(last.keys, last.fingerprints, strict=True)
        return [*gains, any(not places_of(key or fingerprint) for key, fingerprint in pairs)]

    @property
    def fruitless(self) -> int:
        """How many attempts have brought nothing since the last one that did, or the first."""
        gains = [index for index, gained in enumerate(self.progress) if gained]
        return len(self.streams) - 1 - (gains[-1] if gains else 0)

    @property
    def reconnects(self) -> list[tuple[Exchange, Exchange]]:
        """Each connection that follows one that was lost. Overlapping ones are not reconnects."""
        return [
            (lost, again)
            for lost, again in pairwise(self.streams)
            if lost.end
            and (ending(lost) or lost.end.by != "proxy")
            and lost.end.t <= again.request.t
        ]

    @property
    def only_listens(self) -> bool:
        return only_listens(self.streams[0])

    @property
    def is_broken(self) -> bool:
        """Whether the last connection ended before the stream did."""
        last = self.streams[-1]
        how = ending(last)
        if "fails-run" in last.effects:
            return False
        if how == "clean-end" and last.end and last.end.by == "server":
            reach = 1 if self.surface.stays_open else _TERMINAL_REACH
            is_over = any(map(self.surface.is_terminal, last.delivered.events[-reach:]))
            return self.surface.always_terminal and not is_over
        return bool(how)

    @property
    def may_have_a_gap(self) -> bool:
        """A reconnect with no cursor to give leaves the client unable to vouch for the stream."""
        cursorless = (again.subscription.cursor is None for _, again in self.reconnects)
        return self.surface.cursor_kind == "id" and any(cursorless)

    @property
    def owes_a_retry(self) -> bool:
        """Whether a client that reconnects at all should have tried once more."""
        surface, last = self.surface, self.streams[-1]
        opened = [stream for stream in self.streams if stream.accepted]
        if not surface.resumable or not opened or self.fruitless >= FAIR_RETRIES:
            return False
        # A command with no answer may have started a run, and must not be sent again.
        if len(self.streams) == 1 and last.commands and not last.arrivals:
            return False
        refusal = None if last.accepted else last.response
        if refusal and refusal.status not in surface.retried_statuses:
            return False
        # Where nothing can be resumed from, to raise is as honest as to reconnect.
        needs_cursor = surface.cursor_kind == "id" or surface.needs_cursor
        return not needs_cursor or _has_cursor(opened)

    def readers(self, evidence: Evidence) -> list["Chain"]:
        """One call is one reader. A capture can hold several tabs, users, pages and questions."""
        if evidence.call:
            return [self]
        # A redirect is no failed attempt, and the request that follows it is judged.
        streams = [stream for stream in self.streams if not ending(stream).startswith("3")]
        readers = []
        for lineage in lineages(streams):
            readers += Chain(self.surface, lineage).split(partial(_starts_afresh, evidence))
        return readers

    def split(self, between: Callable[[Exchange, Exchange], bool]) -> list["Chain"]:
        parts = [Chain(self.surface, self.streams[:1])]
        for earlier, later in pairwise(self.streams):
            if between(earlier, later):
                parts.append(Chain(self.surface))
            parts[-1].streams.append(later)
        return parts


def _has_cursor(streams: list[Exchange]) -> bool:
    if any(block.id == "" for stream in streams for _, block in stream.delivered.bare):
        return False
    cursors = [event.cursor for stream in streams for event in stream.delivered.events]
    return bool(next((cursor for cursor in reversed(cursors) if cursor is not None), None))


def chains_in(evidence: Evidence) -> list[Chain]:
    chains: list[Chain] = []
    by_subscription: dict[object, Chain] = {}
    # The chain of each request that was turned down, until the same request is made again.
    turned_down: dict[object, Chain] = {}
    side_sources: set[str] = set()
    for stream in evidence.streams:
        surface, request = stream.surface, stream.request
        if surface is None or evidence.role(stream) or not evidence.profiles.get(surface.profile):
            continue
        if _is_side_stream(stream):
            side_sources.add(stream.subscription.source)
        is_the_calls = bool(evidence.call) and stream.subscription.source not in side_sources
        subscription = _subscription_of(stream, is_the_calls)
        same_request = (surface, request.method, request.url, request.body)
        chain = _awaiting_handshake(chains, stream) or by_subscription.get(subscription)
        if chain is None:
            chain = turned_down.pop(same_request, None)
            if chain is None:
                chains.append(chain := Chain(surface))
            by_subscription[subscription] = chain
        chain.streams.append(stream)
        if only_listens(stream):
            # Its resume looks like any other, and is known by the source that its cursor names.
            by_subscription[surface, stream.subscription.source, Filter()] = chain
        if not stream.accepted and stream.subscription.starts_run:
            turned_down[same_request] = chain
    return chains


def _subscription_of(stream: Exchange, is_the_calls: bool) -> object:
    """Equal for the connections of one chain."""
    surface, asked = stream.surface, stream.subscription
    assert surface
    wanted = asked.filter if surface.has_channels else Filter()
    if only_listens(stream):
        return surface, "listening", stream.request.url, surface.cursor_realm(stream.request)
    # One call reads one source, whatever it is named along the way.
    return surface, "" if is_the_calls else asked.source, wanted


def _awaiting_handshake(chains: list[Chain], stream: Exchange) -> Chain | None:
    """A socket that is refused before it says what it wants is the latest lost one's retry."""
    assert stream.surface
    if stream.surface.transport != "websocket" or stream.commands:
        return None
    lost = [c for c in chains if c.surface is stream.surface and ending(c.streams[-1])]
    return max(lost, key=lambda chain: chain.streams[-1].request.t, default=None)
