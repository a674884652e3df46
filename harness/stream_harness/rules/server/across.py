"""Holds each resume of a captured feed to what another reader got, or else to the ids' count."""

from collections.abc import Hashable, Iterator
from functools import cache
from itertools import compress, islice, pairwise
from math import inf
from typing import NamedTuple

from stream_harness.model.verdict import Held, Observation, Violation
from stream_harness.protocols.base import Filter, Surface
from stream_harness.rules.counters import is_counter
from stream_harness.rules.exchange import Exchange
from stream_harness.rules.greetings import replaces_history
from stream_harness.rules.hashes import NOTHING
from stream_harness.rules.lineage import is_anonymised, requester
from stream_harness.rules.server.alignment import Alignment, align
from stream_harness.rules.server.baseline import Baseline
from stream_harness.rules.server.replay import ReaderComparison
from stream_harness.rules.wording import accuse, label, plural

# How many events on each side of a resume show how the ids are counted, and the fewest that do.
_SAMPLE = 200
_FEWEST_IDS = 3


class _Resume(NamedTuple):
    """A resume that opens its chain stands in for the connection before it."""

    before: Exchange
    stream: Exchange


def check_across(surface: Surface, chains: list[list[Exchange]]) -> Iterator[Observation]:
    resumes = [
        _Resume(before, stream)
        for chain in chains
        for before, stream in pairwise([chain[0], *chain])
        if stream.is_resume
    ]
    others = _other_readers(chains, resumes) if resumes and len(chains) > 1 else {}
    baseline_of = cache(lambda stream: Baseline.of(surface, stream))
    compared: list[tuple[ReaderComparison, Alignment]] = []
    for resume in resumes:
        baselines = map(baseline_of, others.get(resume, ()))
        baseline = next((known for known in baselines if _is_same_feed(known, resume)), None)
        if baseline is not None:
            comparison = ReaderComparison(baseline, None)
            compared.append((comparison, comparison.add(resume.stream)))
        elif resume.before is not resume.stream:
            yield from _skipped_ids(resume)
    replays = any(alignment.missing for _, alignment in compared) and _shows_a_replay(chains)
    for comparison, alignment in compared:
        comparison.is_known_to_replay = replays
        yield from _losses(comparison, alignment.stream)


def _other_readers(
    chains: list[list[Exchange]], resumes: list[_Resume]
) -> dict[_Resume, list[Exchange]]:
    """For each resume, the connections of others that reach furthest into its gap.

    One got most before the resume's first event, and one got most after the last before the gap.
    """
    edges = {_first_with_id(resume.stream) for resume in resumes}
    edges |= {_last_with_id(resume.before) for resume in resumes}
    chain_of = {stream: chain for chain in chains for stream in chain}
    # By requester and fingerprint: how many events a connection has on that side, and which one.
    most_before: dict[Hashable, tuple[int, Exchange]] = {}
    most_after: dict[Hashable, tuple[int, Exchange]] = {}
    for stream in chain_of:
        who, fingerprints = requester(stream), stream.sent.fingerprints
        for index, fingerprint in enumerate(fingerprints):
            if fingerprint in edges:
                following = len(fingerprints) - 1 - index
                for best, reach in ((most_before, index), (most_after, following)):
                    if reach > best.get((who, fingerprint), (0, None))[0]:
                        best[who, fingerprint] = reach, stream
    found = {}
    for resume in resumes:
        who, own_chain = requester(resume.stream), chain_of[resume.stream]
        candidates = (
            most_before.get((who, _first_with_id(resume.stream))),
            most_after.get((who, _last_with_id(resume.before))),
        )
        others = (stream for _, stream in filter(None, candidates))
        found[resume] = [stream for stream in others if chain_of[stream] is not own_chain]
    return found


def _shows_a_replay(chains: list[list[Exchange]]) -> bool:
    """Whether a connection got events that another had before it opened.

    Its second event tells, since the first may be the feed's current state.
    """
    streams = [stream for chain in chains for stream in chain]
    latest_asked: dict[int, float] = {}
    for stream in streams:
        for second in islice(compress(stream.sent.fingerprints, stream.sent.keys), 1, 2):
            latest_asked[second] = max(stream.request.t, latest_asked.get(second, -inf))
    for stream in streams:
        ended = stream.end.t if stream.end else inf
        for index, fingerprint in enumerate(stream.sent.fingerprints):
            if fingerprint in latest_asked:
                known_since = stream.sent.events[index].t if stream.is_timed else ended
                if known_since < latest_asked[fingerprint]:
                    return True
    return False


def _first_with_id(stream: Exchange) -> int:
    return next(compress(stream.sent.fingerprints, stream.sent.keys), NOTHING)


def _last_with_id(stream: Exchange) -> int:
    return next(compress(reversed(stream.sent.fingerprints), reversed(stream.sent.keys)), NOTHING)


def _is_same_feed(baseline: Baseline, resume: _Resume) -> bool:
    """Two users' feeds can share some events. One feed agrees on all that both readers cover."""
    alignment = align(baseline, resume.before, Filter(), start=[], to_end=False)
    if alignment.missing_within or alignment.extra or alignment.altered or alignment.rekeyed:
        return False
    in_common = len(alignment.matched)
    if resume.before is not resume.stream:
        if baseline.with_fingerprint(_first_with_id(resume.stream)):
            in_common += 1
    return in_common > 1


def _losses(comparison: ReaderComparison, stream: Exchange) -> Iterator[Observation]:
    for found in comparison.judge():
        if not isinstance(found, Held | Violation) or found.rule != "resume-complete":
            continue
        if isinstance(found, Violation) and found.level != "warning" and is_anonymised(stream):
            found.symptom, found.level = "lost-or-private", "warning"
            found.message += " Credentials are hidden, so they may be two users."
        yield found


def _skipped_ids(resume: _Resume) -> Iterator[Violation]:
    stream, cursor = resume.stream, resume.stream.upstream_cursor or ""
    earlier_ids = [event.cursor for event in resume.before.sent.events[-_SAMPLE:] if event.cursor]
    news = (
        event for event in stream.sent.events[:_SAMPLE] if event.cursor not in (None, "", cursor)
    )
    first = next(news, None)
    if first is None or len(earlier_ids) < _FEWEST_IDS or replaces_history(stream.sent, cursor):
        return
    ids = [*earlier_ids, cursor, first.cursor or ""]
    if not all(map(is_counter, ids)):
        return
    *earlier, last, following = map(int, ids)
    rose_by_one = earlier[0] < earlier[-1] and all(b - a in (0, 1) for a, b in pairwise(earlier))
    skipped = following - last - 1
    if rose_by_one and last == earlier[-1] and skipped > 0:
        yield accuse(
            stream,
            "resume-complete",
            "ids-skipped",
            f"Ids had risen by one, but a resume skipped {plural(skipped, 'id')}. "
            "Those events are lost, unless the feed is only meant to be read live.",
            level="warning",
            expected=f"id {last + 1}",
            seen=label(first),
        )
