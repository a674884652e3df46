"""What a capture's connections say about each other, where none is known to be a witness."""

from collections import Counter
from collections.abc import Hashable, Iterator
from functools import cache
from itertools import compress, count, islice, pairwise

from stream_harness.model.verdict import Blame, Held, Observation, Violation
from stream_harness.protocols.base import Filter, Surface
from stream_harness.rules.exchange import Exchange, Reading
from stream_harness.rules.greetings import replaces_history
from stream_harness.rules.lineage import audience, is_anonymised
from stream_harness.rules.server.alignment import align
from stream_harness.rules.server.baseline import Baseline
from stream_harness.rules.server.replay import ReaderComparison
from stream_harness.rules.wording import accuse, describe, label, plural

# How many of a connection's first events show whether its ids are its own.
_SAMPLE = 200
_COUNTED = 3


def reuses_ids(baseline: Baseline, stream: Exchange) -> bool:
    """Whether known ids stand for other events here, as when each connection counts afresh."""
    reading = stream.sent
    pairs = [
        (places[0], index)
        for index, key in enumerate(reading.keys[:_SAMPLE])
        if (places := baseline.with_key(key))
    ]
    same = [index for _, index in pairs if baseline.with_fingerprint(reading.fingerprints[index])]
    if len(same) == len(pairs):
        return False
    if not same and len(pairs) > 1:
        return True
    # Content that recurs can agree by chance.
    times = Counter(reading.events[index].content for _, index in pairs)
    telling = sum(times[reading.events[index].content] == 1 for index in same)
    return not any(islice(baseline.keys, pairs[0][0])) and telling <= len(pairs) - len(same)


def ids_reused(stream: Exchange) -> Violation:
    message = (
        "A later connection gave the same ids to other events. If it is the same stream, "
        "its ids are of no use for resuming."
    )
    blame: Blame = "server" if stream.knows_request else "unknown"
    events = describe(compress(stream.sent.events, stream.sent.keys))
    return accuse(stream, "id-unique", "ids-reused", message, blame, level="warning", events=events)


def check_across(surface: Surface, chains: list[list[Exchange]]) -> Iterator[Observation]:
    """Holds each resume of a feed to what another reader got, or else to the ids' own count."""
    # A resume that opens its chain stands in for the connection before it.
    resumes = [
        pair for chain in chains for pair in pairwise([chain[0], *chain]) if pair[1].is_resume
    ]
    references = _references(chains, resumes) if resumes and len(chains) > 1 else {}
    baseline_of = cache(lambda stream: Baseline(surface, stream.sent))
    for before, stream in resumes:
        baselines = map(baseline_of, references.get(stream, ()))
        if baseline := next((one for one in baselines if _is_same_feed(one, before, stream)), None):
            yield from _losses(baseline, stream)
        elif before is not stream:
            yield from _skipped_numbers(before, stream)


def _references(
    chains: list[list[Exchange]], resumes: list[tuple[Exchange, Exchange]]
) -> dict[Exchange, list[Exchange]]:
    """For each resume, the other readers that reach furthest into its gap from either edge."""
    edges = {
        stream: ((_first_fingerprint(stream.sent, 1), 1), (_first_fingerprint(before.sent, -1), -1))
        for before, stream in resumes
    }
    wanted = {print for pair in edges.values() for print, _ in pair}
    chain_of = {one: chain for chain in chains for one in chain}
    best: dict[tuple[Hashable, int, int], tuple[int, Exchange]] = {}
    for stream in chain_of:
        who, fingerprints = audience(stream), stream.sent.fingerprints
        for at in compress(count(), map(wanted.__contains__, fingerprints)):
            for step, reach in ((1, at), (-1, len(fingerprints) - 1 - at)):
                if reach > best.get((who, fingerprints[at], step), (0,))[0]:
                    best[who, fingerprints[at], step] = reach, stream
    found: dict[Exchange, list[Exchange]] = {}
    for stream, pair in edges.items():
        holders = filter(None, (best.get((audience(stream), *edge)) for edge in pair))
        found[stream] = [one for _, one in holders if chain_of[one] is not chain_of[stream]]
    return found


def _first_fingerprint(reading: Reading, step: int) -> int:
    return next(compress(reading.fingerprints[::step], reading.keys[::step]), 0)


def _is_same_feed(baseline: Baseline, before: Exchange, stream: Exchange) -> bool:
    """Two users' feeds can share some events. One feed agrees on all that both readers cover."""
    one = align(baseline, before, Filter(), [], False)
    if one.missing_within or one.extra or one.altered or one.rekeyed:
        return False
    goes_on = before is not stream and baseline.with_fingerprint(_first_fingerprint(stream.sent, 1))
    return len(one.matched) + bool(goes_on) > 1


def _losses(baseline: Baseline, stream: Exchange) -> Iterator[Observation]:
    comparison = ReaderComparison(baseline, None)
    comparison.add(stream)
    for one in comparison.judge():
        if isinstance(one, Held | Violation) and one.rule == "resume-complete":
            if isinstance(one, Violation) and one.level != "warning" and is_anonymised(stream):
                one.symptom, one.level = "lost-or-private", "warning"
                one.message += " Credentials are hidden, so they may be two users."
            yield one


def _skipped_numbers(before: Exchange, stream: Exchange) -> Iterator[Violation]:
    cursor, events = stream.upstream_cursor or "", stream.sent.events
    latest = [one.cursor for one in before.sent.events[-_SAMPLE:] if one.cursor]
    first = next((one for one in events[:_SAMPLE] if one.cursor and one.cursor != cursor), None)
    if first is None or len(latest) < _COUNTED or replaces_history(stream.sent):
        return
    ids = [*latest, cursor, first.cursor or ""]
    if not all(one.isdecimal() and len(one) < 20 for one in ids):
        return
    *earlier, last, following = map(int, ids)
    counted = all(later - one in (0, 1) for one, later in pairwise(earlier))
    if counted and earlier[0] < earlier[-1] == last < following - 1:
        message = (
            f"Ids had risen by one, but a resume skipped {plural(following - last - 1, 'id')}. "
            "Those events are lost, unless the feed is only meant to be read live."
        )
        seen = {"expected": f"id {last + 1}", "seen": label(first)}
        yield accuse(stream, "resume-complete", "ids-skipped", message, level="warning", **seen)
