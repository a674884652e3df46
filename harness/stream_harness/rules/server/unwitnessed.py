"""With no witness, what a reader's earlier connections got is the baseline for its later ones.

A *chain* is the connections of one subscription, in order.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress, islice

from stream_harness.model.verdict import Blame, Observation, Violation
from stream_harness.protocols.base import Filter, Passage, Surface
from stream_harness.rules.evidence import Evidence, Source
from stream_harness.rules.exchange import Exchange
from stream_harness.rules.lineage import lineages
from stream_harness.rules.server.alignment import Alignment
from stream_harness.rules.server.baseline import Baseline
from stream_harness.rules.server.completeness import check_completeness, excusing_done
from stream_harness.rules.server.passages import check_passage
from stream_harness.rules.server.replay import ReaderComparison, asked_filter
from stream_harness.rules.server.snapshots import opens_with_snapshot
from stream_harness.rules.wording import accuse, describe, plural

# How many of a connection's first events show whether its ids are its own.
_SAMPLE = 200


def split_into_chains(source: Source, streams: list[Exchange]) -> list[list[Exchange]]:
    shared = source.surface.shared
    streams = [stream for stream in streams if stream.sent.events]
    tells_readers_apart = not shared and all(stream.knows_request for stream in streams)
    chains: list[list[Exchange]] = []
    for lineage in lineages(streams) if tells_readers_apart else [streams]:
        latest: dict[Filter, list[Exchange]] = {}
        for stream in lineage:
            wanted = stream.subscription.filter
            if wanted not in latest or _starts_afresh(stream, shared):
                latest[wanted] = []
                chains.append(latest[wanted])
            latest[wanted].append(stream)
    return chains


def _starts_afresh(stream: Exchange, shared: bool) -> bool:
    if stream.upstream_cursor is not None:
        return False
    # Where readers get different streams, a request with no cursor opens a new one.
    return not shared if stream.knows_request else not any(stream.sent.keys)


@dataclass
class _Stretch:
    """Connections that follow on from each other with no unknown gap."""

    first: Exchange
    # The connection that brought the last event.
    furthest: Exchange
    comparison: ReaderComparison

    @classmethod
    def starting_with(cls, surface: Surface, stream: Exchange) -> "_Stretch":
        return cls(stream, stream, ReaderComparison(Baseline.of(surface, stream), None))


def check_chain(
    evidence: Evidence, source: Source, chain: list[Exchange], compare: bool
) -> Iterator[Observation]:
    """Without `compare`, the connections are only joined up, for the protocol to inspect."""
    surface = source.surface
    first = previous = _longest_from_the_start(chain)
    stretches = [_Stretch.starting_with(surface, first)]
    for stream in chain:
        if stream is first:
            continue
        comparison = stretches[-1].comparison
        is_same_stream = surface.shared and stream.knows_request
        if opens_with_snapshot(surface, stream):
            stretches.append(_Stretch.starting_with(surface, stream))
        elif not is_same_stream and _reuses_ids(comparison.baseline, stream):
            if not surface.shared and surface.resumable:
                yield _ids_reused(stream)
            stretches.append(_Stretch.starting_with(surface, stream))
        elif _continues(comparison.baseline, alignment := comparison.add(stream), previous):
            if not stream.knows_request and not surface.promises_dedup and alignment.matched:
                yield _overlap(alignment)
            comparison.baseline.extend(stream.sent, alignment.beyond)
            if _reaches_the_end(comparison.baseline, alignment):
                stretches[-1].furthest = stream
        else:
            if not stream.knows_request:
                # Nothing shows that it is the same stream at all.
                comparison.alignments.pop()
            stretches.append(_Stretch.starting_with(surface, stream))
        previous = stream
    if surface.shared:
        _add_silent_resumes(source, stretches[-1])
    for stretch in stretches:
        if compare:
            yield from stretch.comparison.judge()
        last = stretch.furthest
        passage = _passage(stretch, last)
        found = check_passage(evidence, source, passage, last)
        yield from excusing_done(found, surface, passage, last)
    if compare and not evidence.call and not evidence.readers:
        yield from check_completeness(surface, _passage(stretches[-1], last), last)


def _add_silent_resumes(source: Source, stretch: _Stretch) -> None:
    """A chain holds no connection that got nothing, though one may have been owed events."""
    for stream in source.accepted():
        is_silent = not (stream.sent.events or stream.ended_cleanly or stream.missing)
        # A socket is owed nothing until it subscribes.
        has_asked = source.surface.transport != "websocket" or bool(stream.commands)
        asks_the_same = stream.subscription.filter == stretch.first.subscription.filter
        if is_silent and has_asked and asks_the_same:
            stretch.comparison.add(stream)


def _longest_from_the_start(chain: list[Exchange]) -> Exchange:
    """Of the connections that began as the first one did, the one that got most."""
    opening = chain[0].sent.fingerprints[0]
    restarts = (
        stream
        for stream in chain[1:]
        if stream.sent.fingerprints[0] == opening and not stream.is_resume
    )
    return max([chain[0], *restarts], key=lambda stream: len(stream.sent.events))


def _passage(stretch: _Stretch, last: Exchange) -> Passage:
    first = stretch.first
    return Passage(
        stretch.comparison.baseline.events,
        first.request,
        asked_filter(first),
        from_start=first.knows_request and first.subscription.starts_run,
        whole=False,
        end=last.end,
    )


def _continues(baseline: Baseline, alignment: Alignment, previous: Exchange) -> bool:
    """Whether the server owed this connection everything that follows the baseline."""
    if alignment.matched or alignment.anchor is not None:
        return True
    stream = alignment.stream
    before, after = baseline.events[-1].order, stream.sent.events[0].order
    adjacent = before is not None and after == before + 1
    return adjacent and not stream.knows_request and "tail" not in previous.missing


def _reaches_the_end(baseline: Baseline, alignment: Alignment) -> bool:
    last_matched = alignment.matched[-1][0] if alignment.matched else None
    return bool(alignment.beyond) or last_matched == len(baseline) - 1


def _reuses_ids(baseline: Baseline, stream: Exchange) -> bool:
    """Whether known ids stand for other events here, as when each connection counts afresh."""
    reading = stream.sent
    known = [index for index, key in enumerate(reading.keys[:_SAMPLE]) if baseline.with_key(key)]
    agreeing = [index for index in known if baseline.with_fingerprint(reading.fingerprints[index])]
    differing = len(known) - len(agreeing)
    if not differing:
        return False
    if not agreeing and differing > 1:
        return True
    first_position = baseline.with_key(reading.keys[known[0]])[0]
    starts_at_first_id = not any(islice(baseline.keys, first_position))
    # Content that recurs can agree by chance.
    times = Counter(reading.events[index].content for index in known)
    truly_agreeing = sum(times[reading.events[index].content] == 1 for index in agreeing)
    return starts_at_first_id and truly_agreeing <= differing


def _ids_reused(stream: Exchange) -> Violation:
    message = (
        "A later connection gave the same ids to other events. If it is the same stream, "
        "its ids are of no use for resuming."
    )
    blame: Blame = "server" if stream.knows_request else "unknown"
    events = describe(compress(stream.sent.events, stream.sent.keys))
    return accuse(stream, "id-unique", "ids-reused", message, blame, level="warning", events=events)


def _overlap(alignment: Alignment) -> Violation:
    stream = alignment.stream
    message = (
        f"A later connection got {plural(len(alignment.matched), 'event')} again. The capture "
        "lacks its request, so it cannot show whether the client sent a cursor."
    )
    events = describe(stream.sent.events[index] for _, index in alignment.matched)
    return accuse(
        stream, "resume-exclusive", "overlap", message, "unknown", level="warning", events=events
    )
