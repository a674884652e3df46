"""What every format must hold, and must never hold."""

import io
import json
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import jsonschema
import pytest
from markdown_it import MarkdownIt

from report.report_kit import (
    CALL,
    HOSTILE,
    Page,
    application,
    conclude,
    connection,
    event,
    hostile_tally,
    large_tally,
    phantom_trace,
    reports,
    tally_of,
    trial,
    violation,
)
from stream_harness.model.settings import Settings
from stream_harness.model.trace import Data
from stream_harness.model.verdict import Unsure
from stream_harness.report.escaping import visible
from stream_harness.report.files import write_reports
from stream_harness.report.junit import junit_xml
from stream_harness.report.markdown import result_markdown
from stream_harness.report.schema import result_schema
from stream_harness.results.trials import Trial
from stream_harness.rules.judge import Judgement

SCHEMA = Path(__file__).parents[2] / "docs" / "result.schema.json"
KEY = "Zq7Xv9Kw2Jm4Pb6Rt8Yn3Hd5"


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    return reports(conclude(hostile_tally()), tmp_path_factory.mktemp("hostile"))


def rendered(markdown):
    return Page(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown))


def test_the_page_tells_the_verdict_the_cause_and_the_evidence(tmp_path):
    text = Page(reports(conclude(tally_of(phantom_trace())), tmp_path)["html"]).text
    parts = [
        "FAIL mini 1.0 against the embedded server",
        "The stream ended inside an event",
        "How to fix it",
        "Connection 2",
        "data: word 2\\r\\n",
        "stream-harness run\n",
        "No evidence:",
        "seq-order",
    ]
    places = [text.find(part) for part in parts]
    assert min(places) > 0 and places == sorted(places)


def test_a_finding_with_no_trace_is_still_told_after_the_story(tmp_path):
    tally = tally_of()
    tally.subject = {"capture": "incident.har"}
    tally.details["story"] = ["The second connection skipped an event."]
    tally.add(trial("incident.har", violation(conn=3)))
    texts = reports(conclude(tally), tmp_path)
    for name in ("terminal", "markdown", "html"):
        assert 0 < texts[name].find("skipped an event") < texts[name].find("An event was lost")


@pytest.mark.parametrize("name", ["terminal", "json", "junit", "markdown", "html"])
def test_no_control_character_reaches_an_output(hostile, name):
    assert "onerror" in hostile[name]
    without_colours = re.sub(r"\x1b\[\d+m", "", hostile[name]) if name == "terminal" else None
    assert not re.search("[\0-\t\v-\x1f\x7f-\x9f\u202e]", without_colours or hostile[name])


def test_markup_stays_text_in_html(hostile):
    page = Page(hostile["html"])
    # Our own data and code.
    assert hostile["html"].count("<script") == hostile["html"].count("</script") == 2
    assert "img" not in page.tags and not page.attributes & {"onerror", "src", "style"}
    for shown in ("event: {}\\x00\\r\\n", "id: {}\\r\\n", "server: {}\\x00"):
        assert shown.format(visible(HOSTILE)) in page.text


def test_markup_stays_text_in_xml_and_json(hostile):
    root = ElementTree.fromstring(hostile["junit"].encode())
    assert root.find(".//error").get("message") == visible(HOSTILE)
    assert not root.findall(".//img")
    assert HOSTILE in json.loads(hostile["json"])["notes"]


def test_markup_stays_text_in_markdown(hostile):
    page = rendered(hostile["markdown"])
    ours = {"h2", "h3", "p", "br", "strong", "code", "pre", "ul", "li", "details", "summary"}
    assert page.tags <= ours
    assert visible(HOSTILE) in page.text


@pytest.mark.parametrize(
    "note",
    [
        *("# a", "- a", "1. a", "> a", "a **b** _c_ ~~d~~", "`<b>``<i>`", "``a` <b>`", "a\\<b>"),
        *("`a`` <b> `@c", "@a` <b> `", "![a](b)", "<https://a.example>", "&lt;", "---", "    a"),
    ],
)
def test_a_note_cannot_format_the_markdown(note):
    tally = tally_of()
    tally.add(trial("a"))
    tally.notes[note] = None
    markdown = result_markdown(conclude(tally).result).partition("### Notes")[2]
    page = rendered(markdown)
    assert page.tags <= {"ul", "li", "code"}
    assert re.sub(r"[`\s]", "", page.text) == re.sub(r"[`\s]", "", note)


def test_mentions_and_addresses_are_code_in_markdown():
    tally = tally_of()
    tally.notes["ask @team at http://a.example about #1"] = None
    assert "`@team` at `http://a.example` about `#1`" in result_markdown(conclude(tally).result)


@pytest.mark.parametrize("word", ["@team", "http://a.example", "#1"])
def test_a_mention_that_touches_a_code_span_is_code_too(word):
    tally = tally_of()
    tally.notes[f"`a b`{word}"] = None
    assert f"`a b` `{word}`" in result_markdown(conclude(tally).result)


def test_a_report_on_standard_output_is_utf8_whatever_the_locale(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written := io.BytesIO(), "cp1252"))
    write_reports(conclude(tally_of(phantom_trace())), Settings(markdown="-"))
    assert written.getvalue().decode().startswith("## ❌ FAIL")


@pytest.mark.parametrize("padding", [0, 60, 400])
def test_a_planted_key_is_in_no_output_not_even_in_part(tmp_path, padding):
    """The stream echoes the key across a chunk edge, a cut, and the fold of a long line."""
    data = f"{'a' * padding} {KEY} {'b' * 400} {KEY}"
    whole = event(1, data) + event(2, data)
    edge, cut = whole.index(KEY) + 12, whole.rindex(KEY) + 12
    stream = connection(1, whole[:edge], how="fin", rest=whole[cut:], headers={"x-api-key": KEY})
    stream.insert(3, Data(1, 1, whole[edge:cut]))
    conclusion = conclude(tally_of([CALL, *stream, *application(data, data[:-12])]))
    texts = reports(conclusion, tmp_path)
    assert "where it ended" in texts["html"]
    fragments = [KEY[at : at + 6] for at in range(len(KEY) - 5)]
    assert [name for name, text in texts.items() if any(one in text for one in fragments)] == []


def test_ten_thousand_cases_make_small_reports(tmp_path):
    texts = reports(conclude(large_tally()), tmp_path)
    assert len(texts["html"].encode()) < 5_000_000 and len(texts["junit"].encode()) < 5_000_000
    assert len(texts["markdown"]) < 65_536
    assert "And 800 more" in texts["html"] and "The rest is left out" in texts["markdown"]
    assert len(ElementTree.fromstring(texts["junit"].encode()).findall(".//testcase")) == 10_000


def marks(conclusion):
    root = ElementTree.fromstring(junit_xml(conclusion.result, conclusion.strict).encode())
    found = {
        test.get("name"): next((one.tag for one in test if one.tag != "system-out"), "passed")
        for test in root.iter("testcase")
    }
    red = int(root.get("failures")) + int(root.get("errors"))
    assert red == sum(tag in ("failure", "error") for tag in found.values())
    assert bool(red) == (conclusion.result.verdict != "pass")
    return found


def mixed_tally():
    tally = tally_of()
    tally.add(trial("sse/sound"))
    tally.add(trial("sse/broken", violation()))
    tally.add(trial("sse/warned", violation("odd", level="warning")))
    tally.add(Trial("sse/unfired", Judgement(unsure=[Unsure("the fault never fired")])))
    return tally


def known(tmp_path, entries):
    path = tmp_path / "known.yaml"
    path.write_text(json.dumps({"format": 1, "known": entries}))
    return str(path)


def test_junit_fails_errors_and_under_strict_warnings():
    outcomes = {"sound": "passed", "broken": "failure", "warned": "passed", "unfired": "skipped"}
    assert marks(conclude(mixed_tally())) == outcomes
    assert marks(conclude(mixed_tally(), strict=True)) == outcomes | {"warned": "failure"}


def test_junit_skips_a_known_failure_and_fails_a_stale_entry(tmp_path):
    entries = [{"id": "delivery/sse/sse/lost", "reason": "reported"}]
    assert marks(conclude(mixed_tally(), known=known(tmp_path, entries)))["broken"] == "skipped"
    entries.append({"id": "delivery/sse/sse/gone", "reason": "", "case": "sse/sound"})
    assert marks(conclude(mixed_tally(), known=known(tmp_path, entries)))["gone"] == "failure"


def test_junit_is_not_green_for_a_run_that_was_stopped_or_judged_nothing():
    tally = tally_of()
    tally.add(trial("sse/sound"))
    assert "error" in marks(conclude(tally, complete=False)).values()
    assert "error" in marks(conclude(tally_of())).values()


def test_the_committed_schema_is_current():
    renew = "python -m stream_harness.report.schema > docs/result.schema.json"
    assert json.loads(SCHEMA.read_text()) == result_schema(), f"run: {renew}"


def test_real_results_validate_and_wrong_ones_do_not(hostile, tmp_path):
    command = [sys.executable, "-m", "stream_harness", "run", "--client", "reference"]
    command += ["--profile", "sse", "-k", "resume-after-cut", "--json", "-"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=60, check=True)
    validator = jsonschema.Draft202012Validator(json.loads(SCHEMA.read_text()))
    validator.validate(json.loads(done.stdout))
    result = json.loads(hostile["json"])
    validator.validate(result)
    assert not validator.is_valid(result | {"verdict": "fine"})
    assert not validator.is_valid(result | {"format": 2})


def test_the_command_line_imports_no_template_engine_unless_asked():
    code = "import sys, stream_harness.cli.compare; sys.exit('jinja2' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], timeout=60).returncode == 0
