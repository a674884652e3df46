"""Findings that one patch would mend are told together, and the worst come first."""

from pathlib import Path

import pytest
from click import unstyle
from click.testing import CliRunner

from report.report_kit import conclude, violation
from stream_harness.cli.main import cli
from stream_harness.report.markdown import result_markdown
from stream_harness.report.terminal import result_lines
from stream_harness.results.causes import causes_of
from stream_harness.results.compare import read_result
from stream_harness.results.locations import Location
from stream_harness.results.tally import Tally
from stream_harness.results.trials import Trial
from stream_harness.rules.judge import Judgement
from stream_harness.traces.redaction import Redactor

CUT, BOM = {"fault": "cut", "event": 1}, {"fault": "bom"}


def shown(name, *, on="read", case=None, faults=(CUT,), code="", deprecated="", **more):
    """One finding, as "rule/symptom" on a call. Each letter of `code` is a function that it ran."""
    rule, symptom = name.split("/")
    found = violation(symptom, rule, **more)
    found.surface = on
    trial = Trial(f"{on}/{case or symptom}", Judgement([found]), faults=list(faults))
    return trial, Location(functions=set(code), deprecated=deprecated)


def result_of(*findings):
    tally = Tally(Redactor())
    for trial, location in findings:
        tally.add(trial)
        tally.proofs[trial.judgement.violations[0].id].location = location
    return conclude(tally).result


def told(*findings):
    causes = causes_of(result_of(*findings).findings)
    return [[f"{f.surface}/{f.id.rpartition('/')[2]}" for f in cause] for cause in causes]


def test_symptoms_with_one_remedy_are_one_cause_only_where_they_run_the_same_code():
    assert told(
        shown("reconnect/gave-up:clean-end", on="join", code="abcj"),
        shown("no-silent-end/partial-after-clean-end", on="wait", code="abcw"),
        shown("no-silent-end/partial-after-clean-end", on="watch", code="axyz"),
        shown("phantom-event/empty-event", on="wait", code="abcw"),
    ) == [
        ["wait/partial-after-clean-end", "join/gave-up:clean-end"],
        ["watch/partial-after-clean-end"],
        ["wait/empty-event"],
    ]


def test_symptoms_that_fail_in_the_same_cases_are_one_cause():
    assert told(
        shown("cursor-tracks/cursor-behind", case="many-cuts"),
        shown("reconnect/budget-not-renewed", case="many-cuts"),
        shown("retry-after/ignored"),
    ) == [["read/cursor-behind", "read/budget-not-renewed"], ["read/ignored"]]


def test_a_call_that_never_reconnects_has_that_one_bug():
    assert told(
        shown("no-silent-end/partial-after-clean-end", on="join", code="abc"),
        shown("reconnect/gave-up:drop", on="join", code="abc"),
        shown("no-silent-end/partial-after-clean-end", on="stream", code="abc"),
    ) == [["join/partial-after-clean-end", "join/gave-up:drop"], ["stream/partial-after-clean-end"]]


@pytest.mark.parametrize(("error", "causes"), [("ReadError", 1), ("UnicodeEncodeError", 2)])
def test_an_odd_id_is_not_blamed_for_the_error_that_any_drop_raises(error, causes):
    drop, odd_id = result_of(
        shown("reconnect/gave-up:drop", seen="ReadError"),
        shown("reconnect/gave-up:odd-id", seen=error),
    ).findings
    assert len({drop.cause, odd_id.cause}) == causes
    assert ("UTF-8" in odd_id.advice) == (causes == 2)


def test_a_servers_findings_about_the_same_events_are_one_cause():
    assert told(
        shown("replay-stable/content-changed", blame="server", events=["a", "b"]),
        shown("replay-stable/id-changed", blame="server", events=["b"]),
        shown("no-repeat/repeated", blame="server", events=["c"]),
    ) == [["read/repeated"], ["read/content-changed", "read/id-changed"]]


def test_a_resume_that_loses_events_is_one_cause_whenever_it_comes_and_a_leak_is_another():
    assert told(
        shown("resume-complete/lost-after-run", blame="server", events=["a"]),
        shown("disconnect/lost-while-away", blame="server"),
        shown("access/other-user", blame="server", events=["a"]),
    ) == [["read/other-user"], ["read/lost-while-away", "read/lost-after-run"]]


def test_the_order_is_by_harm_then_by_how_ordinary_the_fault_is_and_a_deprecated_api_is_later():
    order = [
        shown("no-silent-end/partial-after-drop"),
        shown("no-silent-end/quit-early", faults=[BOM]),
        shown("phantom-event/empty-event"),
        shown("no-silent-end/hang"),
        shown("retry-limit/endless-on-repeats"),
        shown("reconnect/gave-up:odd-id"),
        shown("no-silent-end/failure-swallowed", on="old", deprecated="Use read."),
        shown("cursorless-warning/silent", level="warning"),
    ]
    result = result_of(*reversed(order))
    ids = [trial.judgement.violations[0].id for trial, _ in order]
    for text in (unstyle("\n".join(result_lines(result))), result_markdown(result)):
        assert sorted(ids, key=text.index) == ids
        assert text.count("deprecated API") == 1


@pytest.mark.parametrize(
    ("name", "word"),
    [
        ("reconnect/gave-up:timeout", "timeout"),
        ("delivery/misread@line-ends-cr", "CRLF"),
        ("delivery/misread@bom+field-order", "byte order mark"),
        ("delivery/view-differs", "view"),
    ],
)
def test_the_advice_fits_the_symptom(name, word):
    assert word in result_of(shown(name)).findings[0].advice


def test_many_causes_fit_a_screen_and_verbose_has_them_all():
    result = result_of(*(shown(f"delivery/symptom-{number}.") for number in range(30)))
    lines = list(map(unstyle, result_lines(result)))
    assert len(lines) <= 50
    assert all(sum(finding.id in line for line in lines) == 1 for finding in result.findings)
    assert sum("smallest" in line for line in lines) == 1
    assert sum("smallest" in line for line in result_lines(result, verbose=True)) == 30


def test_a_finished_run_is_shown_again_from_its_result(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("repeating.sse").write_text("id: 1\ndata: a\n\nid: 2\ndata: b\n\nid: 2\ndata: b\n\n")
    checked = CliRunner().invoke(cli, ["check", "repeating.sse", "--verbose", "--json", "r.json"])
    again = CliRunner().invoke(cli, ["show", "r.json"])
    assert (checked.exit_code, again.exit_code, again.output) == (1, 0, checked.output)


def test_the_terminal_says_why_there_is_no_script():
    result = result_of(shown("delivery/misread"))
    result.findings[0].no_script = "the stream is too large"
    assert "    script    none: the stream is too large" in map(unstyle, result_lines(result))


def test_a_fault_that_does_nothing_is_not_named():
    result = result_of(shown("delivery/misread", faults=[{"fault": "latency", "seconds": 0}]))
    assert "    smallest  no fault" in map(unstyle, result_lines(result))


def test_a_result_that_names_no_causes_is_still_told():
    result = read_result(Path(__file__).parents[2] / "fixtures/format-1/result.json")
    assert sum(map(len, causes_of(result.findings))) == len(result.findings) > 0
