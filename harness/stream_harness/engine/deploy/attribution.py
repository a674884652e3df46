"""Says whether a finding needs more than one replica."""

from collections.abc import Sequence

from stream_harness.model.trace import Reader, Record, Request
from stream_harness.rules.evidence import Evidence
from stream_harness.rules.judge import Judge, Judgement


def count_replicas(
    judgement: Judgement, judge: Judge, records: Sequence[Record], golden: Evidence | None
) -> None:
    """Judges the trace again as the first replica alone saw it. What goes away needed another."""
    if not judgement.violations:
        return
    away = {each.name for each in records if type(each) is Reader and each.replica > 1}
    conns = {each.conn for each in records if type(each) is Request and each.reader in away}
    at_home = [each for each in records if getattr(each, "conn", None) not in conns]
    remaining = judge.judge(judge.read(at_home, golden), client=False).violations
    ids = {violation.id for violation in remaining}
    for violation in judgement.violations:
        violation.replicas = 1 if violation.id in ids else 2
