"""From a red gate to a green one: the place is named, and only what failed runs again."""

import json
import subprocess
import sys

import pytest

import stream_harness
from drivers.test_public_runtime import example
from stream_harness.engine.last_failed import last_failed, remember_failures
from stream_harness.model.settings import Settings
from stream_harness.model.verdict import CaseResult, Counts, Finding, Minimal, Result

LIBRARY = """\
import types, urllib.request, warnings

def events(url, headers, on_error):
    warnings.warn("use feed()", DeprecationWarning, stacklevel=2)
    event = {}
    for line in urllib.request.urlopen(url):
        name, _, value = line.decode().rstrip("\\r\\n").partition(": ")
        if name:
            event[name] = value
        elif not value and "data" in event:
            yield item(event)
            event = {"id": event.get("id", "")}
    if "data" in event:
        yield item(event)

def item(event):
    name = event.get("event", "message")
    return types.SimpleNamespace(name=name, data=event["data"], id=event.get("id", ""))
"""
DRIVER = f"{sys.executable} -SB driver.py"
CASE = "sse/sse/sync/resume-after-cut[blank-eof]"


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "driver.py").write_text(example("python").replace('"reconnect", ', ""))
    (tmp_path / "acme_feed.py").write_text(LIBRARY)
    return tmp_path


def test_pytests_last_failed_knows_a_case_whose_name_has_brackets(project):
    cache = project / ".pytest_cache/v/cache/lastfailed"
    cache.parent.mkdir(parents=True)
    cache.write_text(json.dumps({f"stream-harness::{CASE}": True}))
    command = [
        sys.executable,
        "-m",
        "pytest",
        f"--stream-client-cmd={DRIVER}",
        "--lf",
        "--co",
        "-q",
    ]
    listed = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    assert [line for line in listed.splitlines() if "::" in line] == [f"stream-harness::{CASE}"]


def test_a_bug_is_placed_and_after_its_fix_only_its_case_runs(project):
    client = {"client_cmd": DRIVER}
    [finding] = stream_harness.run(f"control or {CASE}", **client).findings
    assert finding.id == finding.cause == "phantom-event/sse/sse/unfinished-event"
    assert {"acme_feed.py:13 in events", "acme_feed.py:14 in events"} & set(finding.where)
    assert finding.deprecated == "use feed()"

    (project / "acme_feed.py").write_text(LIBRARY.replace('    if "data" in', '    if "" in'))
    again = stream_harness.run(failed=True, **client).result
    assert (again.verdict, [case.name for case in again.cases]) == ("pass", [finding.minimal.case])
    assert again.not_covered == ["the cases that did not fail last time: leave out --failed"]
    assert not last_failed(Settings(**client))


def failing(*cases, scenario=""):
    minimal = Minimal(case=cases[0], scenario=scenario)
    finding = Finding(
        id="a", rule="r", level="error", blame="client", profile="p", message="", minimal=minimal
    )
    results = [CaseResult(name, "failed", ["a"]) for name in cases]
    return Result(verdict="fail", counts=Counts(), findings=[finding], cases=results)


def test_a_run_of_some_cases_keeps_the_other_failures_and_each_subject_has_its_own(tmp_path):
    settings = Settings(client="one", out=str(tmp_path))
    remember_failures(settings, failing("p/a", "search/p/search-1"), ran_all=True)
    remember_failures(settings, failing("p/b/12"), ran_all=False)
    _, selected = last_failed(settings).narrow(settings, lambda name: True)
    assert list(filter(selected, ["p/a", "p/ab", "p/b", "search"])) == ["p/a", "p/b"]
    assert not last_failed(Settings(client="other", out=str(tmp_path)))


def test_a_finding_of_the_search_runs_from_its_scenario_and_without_that_all_cases_run(tmp_path):
    settings, saved = Settings(out=str(tmp_path)), tmp_path / "lost-at-a-cut.yaml"
    saved.touch()
    remember_failures(settings, failing("search/p/search-1", scenario=str(saved)), ran_all=True)
    narrowed, selected = last_failed(settings).narrow(settings, lambda name: True)
    assert narrowed.scenario == ("builtin", str(saved))
    assert list(filter(selected, ["p/lost-at-a-cut", "search"])) == ["p/lost-at-a-cut"]
    saved.unlink()
    assert not last_failed(settings)
