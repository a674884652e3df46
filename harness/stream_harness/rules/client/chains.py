"""A client's connections, strung together by subscription."""

from array import array
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import pairwise
from math import inf

from stream_harness.model.trace import Fired
from stream_harness.protocols.base import Filter, Surface
from stream_harness.rules.evidence import Evidence
from stream_harness.rules.exchange import Exchange
from stream_harness.rules.hashes import Index
from stream_harness.rules.lineage import lineages

_PROMPT_SECONDS = 10


def stall_seconds(stall: Fired) -> float:
    return inf if stall.seconds is None else stall.seconds


def is_stalled(stream: Exchange) -> bool:
    """Whether a stall was still in force when the connection ended, or the trace did."""
    ended = stream.end.t if stream.end else inf
    stalls = (fired for fired in stream.fired if "stalls" in fired.effects)
    return any(stall.t + stall_seconds(stall) >= ended for stall in stalls)


def ending(stream: Exchange) -> str:
    """How a connection ended for its client, in a symptom's words. Empty if it did not."""
    status, end = stream.response.status if stream.response else 0, stream.end
    if status >= 300 or status == 204:
        return "5xx" if status >= 500 else str(status)
    if stream.response and stream.response.injected:
        return "wrong-type"
    if end is None or end.how == "open":
        return ""
    if end.by == "client":
        return "timeout" if is_stalled(stream) else ""
    if end.how == "eof" or (end.how == "close" and end.code in (1000, 1001)):
        return "clean-end-mid-event" if stream.delivered.parser.pending.strip() else "clean-end"
    return "drop"


def is_prompt(lost: Exchange, again: Exchange) -> bool:
    """Whether a request came soon enough after a loss to be a program's doing, not a person's."""
    ended = lost.end.t if lost.end else lost.request.t
    return again.request.t - ended <= _PROMPT_SECONDS + (lost.delivered.retry or 0) / 1000


def _starts_afresh(evidence: Evidence, earlier: Exchange, later: Exchange) -> bool:
    if later.is_resume:
        return False
    assert later.surface
    asks = not later.surface.shared and later.request.method == "POST"
    if asks and earlier.accepted and ending(earlier) in ("", "clean-end") and not earlier.fired:
        return True
    # A page is asked for just before the old one's connections are closed.
    ended = earlier.end.t if earlier.end else inf
    return evidence.page_loaded(max(earlier.request.t, ended - _PROMPT_SECONDS), later.request.t)


@dataclass
class Chain:
    surface: Surface
    streams: list[Exchange] = field(default_factory=list)

    @cached_property
    def progress(self) -> list[bool]:
        """Whether each connection brought an event that none before it had."""
        seen, gains = array("q"), []
        places = Index(seen).places
        for reading in (stream.delivered for stream in self.streams[:-1]):
            marks = reading.keys + reading.fingerprints if 0 in reading.keys else reading.keys
            fresh = array("q", (mark for mark in marks if mark and not places(mark)))
            seen += fresh
            gains.append(bool(fresh))
        last = self.streams[-1].delivered
        news = (key or print for key, print in zip(last.keys, last.fingerprints, strict=True))
        return [*gains, not all(map(places, news))]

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

    def readers(self, evidence: Evidence) -> list["Chain"]:
        """One call is one reader. A capture can hold several tabs, users, pages and questions."""
        if evidence.call:
            return [self]
        # A redirect is no failed attempt, and the request that follows it is judged.
        streams = [one for one in self.streams if not ending(one).startswith("3")]
        lines = (Chain(self.surface, lineage) for lineage in lineages(streams))
        return [one for line in lines for one in line.split(partial(_starts_afresh, evidence))]

    def split(self, between: Callable[[Exchange, Exchange], bool]) -> list["Chain"]:
        parts = [Chain(self.surface, self.streams[:1])]
        for earlier, later in pairwise(self.streams):
            if between(earlier, later):
                parts.append(Chain(self.surface))
            parts[-1].streams.append(later)
        return parts

    @property
    def fruitless(self) -> int:
        """How many attempts have brought nothing since the last one that did, or the first."""
        gains = [at for at, gained in enumerate(self.progress) if gained]
        return len(self.streams) - 1 - (gains[-1] if gains else 0)


def chains_in(evidence: Evidence) -> list[Chain]:
    chains: dict[object, Chain] = {}
    for stream in evidence.streams:
        surface = stream.surface
        if surface is None or evidence.role(stream) or not evidence.profiles.get(surface.profile):
            continue
        asked = stream.subscription
        # One call reads one source, whatever it is named along the way.
        source = "" if evidence.call else asked.source
        wanted = asked.filter if surface.has_channels else Filter()
        if surface.transport == "websocket" and not stream.commands and chains:
            # It was refused before it could say what it wanted, so it is the latest one's retry.
            waiting = [c for c in chains.values() if c.surface is surface and ending(c.streams[-1])]
            if waiting:
                max(waiting, key=lambda chain: chain.streams[-1].request.t).streams.append(stream)
                continue
        chains.setdefault((surface, source, wanted), Chain(surface)).streams.append(stream)
    return list(chains.values())
