"""Many cases' violations become one finding for each cause."""

from itertools import permutations

import pytest

from report.report_kit import violation
from stream_harness.results.tally import Tally, Trial
from stream_harness.rules.judge import Judgement
from stream_harness.traces.redaction import Redactor


@pytest.mark.parametrize("cases", [*permutations([("warning", 1), ("error", 2), ("error", 3)])])
def test_the_smallest_error_stands_for_a_cause_though_a_warning_is_smaller(cases):
    tally = Tally(Redactor())
    for level, faults in cases:
        judgement = Judgement([violation(level=level)])
        tally.add(Trial(f"case-{faults}", judgement, faults=[{"fault": "cut"}] * faults))
    [cause] = tally.causes.values()
    assert (cause.violation.level, cause.trial.name) == ("error", "case-2")
