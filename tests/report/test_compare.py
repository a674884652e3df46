"""What `compare` calls fixed, and what it calls broken."""

import json

import pytest
from click.testing import CliRunner

from report.report_kit import HOSTILE, Page, conclude, tally_of, trial, violation
from stream_harness.cli.compare import command
from stream_harness.model.errors import InputError
from stream_harness.report.escaping import visible
from stream_harness.report.files import json_text
from stream_harness.results.compare import compare, read_result

LOST = violation()
WARNED = violation(level="warning")
RACE = violation(race=True, blame="server")
OTHER = violation("garbled")
OTHER_WARNED = violation("garbled", level="warning")
CLIENTS_RACE = violation(race=True, blame="client")


def result(complete=True, **cases):
    """Each case is named for its variant, and shows one violation or None."""
    tally = tally_of()
    for variant, found in cases.items():
        tally.add(trial(f"sse/{variant}/cut", *filter(None, [found]), variant=variant))
    return conclude(tally, complete).result


@pytest.mark.parametrize(
    ("old", "new", "kinds", "status", "strict_status"),
    [
        ({"a": LOST}, {"a": None}, ["fixed"], 0, 0),
        ({"a": None}, {"a": LOST}, ["broken"], 1, 1),
        ({"a": LOST}, {"a": LOST}, ["unchanged"], 0, 0),
        ({"a": None}, {"a": WARNED}, ["broken"], 0, 1),
        ({"a": WARNED}, {"a": LOST}, ["broken"], 1, 1),
        ({"a": LOST}, {"a": WARNED}, ["unchanged"], 0, 0),
        ({"a": LOST}, {"b": None}, ["uncovered"], 0, 0),
        ({"a": None}, {"a": None, "b": LOST}, ["found"], 0, 1),
        ({"b": None}, {"a": LOST, "b": LOST}, ["broken"], 1, 1),
        ({"a": RACE}, {"a": None}, ["unseen"], 0, 0),
        ({"a": None}, {"a": CLIENTS_RACE}, ["raced"], 0, 0),
        (dict.fromkeys("abcdef"), dict.fromkeys("abcdef", CLIENTS_RACE), ["broken"], 1, 1),
        ({"a": LOST}, {"a": OTHER}, ["still", "still"], 0, 0),
        ({"a": LOST, "b": None}, {"a": OTHER, "b": OTHER}, ["broken", "still"], 1, 1),
        ({"a": OTHER_WARNED}, {"a": LOST}, ["broken", "still"], 1, 1),
        ({"a": LOST}, {"a": OTHER_WARNED}, ["fixed", "still"], 0, 0),
        ({"a": None}, {"a": RACE}, ["broken"], 1, 1),
        ({"a": LOST, "b": None}, {"a": LOST, "b": LOST}, ["broken"], 1, 1),
        ({"a": LOST}, {"a": LOST, "b": LOST}, ["found"], 0, 1),
        ({"a": LOST, "b": LOST}, {"a": LOST, "b": None}, ["unchanged", "fixed"], 0, 0),
        ({"a": LOST, "b": LOST}, {"a": LOST}, ["unchanged", "uncovered"], 0, 0),
    ],
)
def test_changes(old, new, kinds, status, strict_status):
    comparison = compare(result(**old), result(**new))
    assert [change.kind for change in comparison.changes] == kinds
    assert comparison.exit_status == status
    assert compare(result(**old), result(**new), strict=True).exit_status == strict_status


def test_a_cause_that_was_counted_under_a_simpler_one_is_not_new():
    def framed(*cases):
        tally = tally_of()
        for name, symptoms in zip("ab", cases, strict=True):
            tally.add(trial(name, *map(violation, symptoms)))
        return conclude(tally).result

    old, new = framed(["lost@bom"], ["lost@bom+cr"]), framed([], ["lost@bom+cr"])
    assert len(old.findings) == 1
    assert [change.kind for change in compare(old, new).changes] == ["fixed", "unchanged"]


def test_knowing_a_failure_excuses_only_a_race():
    for found, status in ((LOST, 1), (RACE, 0)):
        new = result(a=found)
        new.findings[0].known = "reported"
        assert compare(result(a=None), new).exit_status == status


def test_captures_are_compared_by_evidence_whatever_their_files_are_named():
    old, new = result(monday=None), result(tuesday=LOST)
    old.subject, new.subject = {"capture": "monday.har"}, {"capture": "tuesday.har"}
    assert compare(old, new).exit_status == 1
    assert [change.kind for change in compare(new, old).changes] == ["fixed"]


def test_results_that_list_no_cases_are_compared_by_their_ids():
    old, new = result(a=None), result(a=LOST)
    old.cases, old.evidence = [], {}
    assert compare(old, new).exit_status == 1


def test_a_stopped_run_does_not_show_that_nothing_broke():
    assert compare(result(a=None), result(complete=False, a=None)).exit_status == 3


def test_the_command_writes_each_format_and_exits_1_on_a_regression(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "old.json").write_text(json_text(result(a=None)), "utf-16")
    broken = result(a=violation(HOSTILE, message=HOSTILE, seen=HOSTILE))
    (tmp_path / "new.json").write_text(json_text(broken), "utf-8-sig")
    outputs = ["--json", "c.json", "--markdown", "c.md", "--html", "c.html"]
    done = CliRunner().invoke(command, ["old.json", "new.json", *outputs])
    assert done.exit_code == 1 and visible(HOSTILE) in done.output
    [change] = json.loads((tmp_path / "c.json").read_text())["changes"]
    assert (change["kind"], change["regression"]) == ("broken", True)
    assert "### Newly broken" in (tmp_path / "c.md").read_text("utf-8")
    page = Page((tmp_path / "c.html").read_text("utf-8"))
    assert "REGRESSION" in page.text and visible(HOSTILE) in page.text and "img" not in page.tags
    done = CliRunner().invoke(command, ["new.json", "old.json"])
    assert done.exit_code == 0 and "Fixed: 1." in done.output
    with pytest.raises(InputError, match="not a result"):
        read_result(tmp_path / "c.json")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "the file is empty"),
        (b'{"format": 1,\n', "line 2: it is not the JSON"),
        (b"\xff\xff\xff", "it is not the JSON"),
        (b"[" * 100_000, "it is not the JSON"),
        (b"[]", "it is not a result"),
        (b'{"format": 2}', "format 2 is newer than 1"),
        (b'{"format": 1, "verdict": "fine"}', "verdict: unknown value"),
        (None, "No such file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, content, cause):
    path = tmp_path / "old.json"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(InputError, match=f"old.json.*{cause}"):
        read_result(path)
