"""Says whether a finding needs more than one replica."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from math import comb

from stream_harness.model.trace import Reader, Record, Request
from stream_harness.rules.evidence import Evidence
from stream_harness.rules.judge import Judge, Judgement

_TOO_UNLIKELY = 0.001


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
        is_proved = hit[id] <= away and _chance_of(hit[id], readers) < _TOO_UNLIKELY
        counts[id] = 2 if is_proved else 0
    for violation in judgement.violations:
        violation.replicas = counts[violation.id]


def _chance_of(hit: set[str], readers: Mapping[str, Reader]) -> float:
    """That a race which can hit any reader of their cases spares all those on the first replica."""
    kinds = {(readers[name].case, readers[name].role) for name in hit}
    alike = [reader for reader in readers.values() if (reader.case, reader.role) in kinds]
    away = sum(reader.replica > 1 for reader in alike)
    return comb(away, len(hit)) / comb(len(alike), len(hit))
