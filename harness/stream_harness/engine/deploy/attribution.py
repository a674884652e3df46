"""Says whether a finding needs more than one replica."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from math import comb

from stream_harness.model.trace import Reader, Record, Request
from stream_harness.rules.evidence import Evidence
from stream_harness.rules.judge import Judge, Judgement

_TOO_UNLIKELY = 0.001
# A race that hits fewer of the readers elsewhere may only be rarer on the first replica.
_NEARLY_ALL = 0.75


def count_replicas(
    judgement: Judgement, judge: Judge, records: Sequence[Record], golden: Evidence | None
) -> None:
    """Judges the trace again as the first replica alone saw it. What stays needs no other."""
    if not judgement.violations:
        return
    readers = {each.name: each for each in records if type(each) is Reader}
    away = {name for name, reader in readers.items() if reader.replica > 1}
    conns = {each.conn for each in records if type(each) is Request and each.reader in away}
    at_home = [each for each in records if getattr(each, "conn", None) not in conns]
    remaining = judge.judge(judge.read(at_home, golden), client=False).violations
    counts = {violation.id: 1 for violation in remaining}
    hit: dict[str, set[str]] = defaultdict(set)
    for violation in judgement.violations:
        hit[violation.id].add(violation.reader)
    for id in hit.keys() - counts.keys():
        counts[id] = 2 if hit[id] <= away and _is_no_luck(hit[id], readers) else 0
    for violation in judgement.violations:
        violation.replicas = counts[violation.id]


def _is_no_luck(hit: set[str], readers: Mapping[str, Reader]) -> bool:
    """Whether it is more than chance that the same cases' readers on the first replica escaped."""
    kinds = {(readers[name].case, readers[name].role) for name in hit}
    alike = [reader for reader in readers.values() if (reader.case, reader.role) in kinds]
    away = sum(reader.replica > 1 for reader in alike)
    chance = comb(away, len(hit)) / comb(len(alike), len(hit))
    return chance < _TOO_UNLIKELY and len(hit) >= _NEARLY_ALL * away
