"""Whether a finding of a gate with no fault is said to need several replicas."""

import pytest
from msgspec.structs import replace

from rules.server_kit import DURING, EVENTS, Trace, run, steps, without
from stream_harness.engine.deploy.attribution import count_replicas
from stream_harness.model.trace import Reader
from stream_harness.rules.judge import Judge

RUN = run(*steps(6))
READERS = 60
ELSEWHERE = range(0, READERS, 2)


@pytest.mark.parametrize(
    ("losers", "replicas"), [(ELSEWHERE, 2), (ELSEWHERE[:15], 0), ([0, 2], 0), ([0, 1], 1)]
)
def test_a_race_that_hit_a_few_readers_elsewhere_proves_nothing(losers, replicas):
    trace = Trace(EVENTS).witness(RUN)
    for number in range(READERS):
        at = len(trace.records)
        trace.reader(without(RUN, 3)[1:] if number in losers else RUN[1:], cursor="1", at=DURING)
        assert isinstance(trace.records[at], Reader)
        trace.records[at] = replace(trace.records[at], replica=2 if number in ELSEWHERE else 1)
    judgement = trace.judged()
    count_replicas(judgement, Judge(), trace.records, None)
    assert {violation.replicas for violation in judgement.violations} == {replicas}
