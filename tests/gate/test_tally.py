"""Many cases' violations become one finding for each cause."""

from itertools import permutations

import pytest

from report.report_kit import conclude, connection, events, violation
from stream_harness.engine.incidents.check import judge_incident
from stream_harness.model.trace import Header
from stream_harness.model.verdict import Held, Unsure
from stream_harness.report.terminal import result_lines
from stream_harness.report.text import faults_of
from stream_harness.results.known import KnownFailure, is_stale
from stream_harness.results.tally import Tally
from stream_harness.results.trials import Trial
from stream_harness.rules.judge import Judge, Judgement
from stream_harness.traces.redaction import Redactor


@pytest.mark.parametrize("cases", [*permutations([("warning", 1), ("error", 2), ("error", 3)])])
def test_the_smallest_error_stands_for_a_cause_though_a_warning_is_smaller(cases):
    tally = Tally(Redactor())
    for level, faults in cases:
        judgement = Judgement([violation(level=level)])
        tally.add(Trial(f"case-{faults}", judgement, faults=[{"fault": "cut"}] * faults))
    [proof] = tally.proofs.values()
    assert (proof.violation.level, proof.trial.name) == ("error", "case-2")


def test_what_several_rounds_left_uncovered_is_listed_once():
    tally = Tally(Redactor())
    tally.not_covered += ["a second user", "a long run", "a second user"]
    assert conclude(tally).result.not_covered == ["a second user", "a long run"]


def test_a_finding_after_a_cut_names_the_cut_though_its_rule_named_no_fault():
    records = [
        *connection(1, "", rest="data: a\n\n", reader="cut"),
        *connection(2, "data: b\n\n", reader="cut"),
        *connection(3, "data: b\n\n", reader="uncut"),
    ]
    tally = Tally(Redactor())
    found = [violation("a", conn=2, faults=[]), violation("b", conn=3)]
    tally.add(Trial("case", Judgement(found), records))
    assert [faults_of(f) for f in conclude(tally).result.findings] == ["cut", "no fault"]


def test_a_capture_that_breaks_off_names_the_cut():
    records = [
        *connection(1, events(1, 2), how="fin"),
        *connection(2, events(1, 2, 3), cursor="2"),
    ]
    tally = Tally(Redactor())
    tally.add(judge_incident("capture", [Header(1), *records], Judge(), tally))
    assert {faults_of(finding) for finding in conclude(tally).result.findings} == {"cut:event=2"}


def test_a_case_that_could_not_be_judged_is_listed_by_name_and_makes_no_entry_stale():
    tally, held = Tally(Redactor()), {Held("dedup", "sse")}
    tally.add(Trial("whole", Judgement(held=held)))
    tally.add(Trial("lost", Judgement(held=held, unsure=[Unsure("the cut never fired")])))
    tally.add(Trial("in-part", Judgement(held=held, unsure=[Unsure("no time", "backoff")])))
    result = conclude(tally).result
    assert "  lost: the cut never fired" in result_lines(result)
    entries = (KnownFailure("backoff/sse/sse/flat", "", name) for name in tally.cases)
    assert [entry.case for entry in entries if is_stale(entry, result)] == ["whole"]
