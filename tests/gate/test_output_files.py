"""No output replaces an input, none is half written, and none outlives a run that failed."""

import json
import os
import resource
import signal
import socket
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

import stream_harness
from stream_harness.cli.main import cli
from stream_harness.model.errors import HarnessError, InputError, UsageError

SOUND = "id: 1\ndata: a\n\nid: 2\ndata: b\n\n"
REPEATING = SOUND + "id: 2\ndata: b\n\nid: 3\ndata: c\n\n"
REPORTS = {"json": "r.json", "junit": "r.xml", "markdown": "r.md", "html": "r.html"}
REPORT_OPTIONS = [f"--{option}={name}" for option, name in REPORTS.items()]
COMMAND = [sys.executable, "-m", "stream_harness"]
PROXY = ["proxy", "--upstream=http://127.0.0.1:9"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("sound.sse").write_text(SOUND)
    Path("repeating.sse").write_text(REPEATING)


def invoke(*words):
    return CliRunner().invoke(cli, words)


def contents():
    return {path.name: path.read_bytes() for path in Path().iterdir() if path.is_file()}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("check sound.sse --json ./sound.sse", "one of the inputs"),
        ("check sound.sse --junit soft.xml", "one of the inputs"),
        ("check sound.sse --html hard.html", "one of the inputs"),
        ("check sound.sse --golden pasted.txt --markdown pasted.txt", "one of the inputs"),
        ("check --html sound.sse repeating.sse", "is not an HTML report"),
        ("check --json pasted.txt repeating.sse", "is not a JSON result"),
        ("check sound.sse --markdown README.md", "is not a Markdown report"),
        ("check sound.sse --json input.json", "is not a JSON result"),
        ("check sound.sse --junit Makefile", "is not a JUnit report"),
        ("check sound.sse --json r --html sub/../r", "would both write"),
        ("check sound.sse --json - --junit -", "would both write"),
        ("check sound.sse --json k --write-known k", "would both write"),
        ("run --assistant a --input @input.json --json input.json", "one of the inputs"),
        ("convert -o sound.sse repeating.sse", "is not a trace"),
        ("replay --client reference --save pasted.txt sound.sse", "is not a scenario"),
        ("replay --client reference --save jobs.yaml sound.sse", "is not a scenario"),
        ("convert sound.sse -o -", "needs the name of a file"),
        ("replay --client reference --save a.yaml a.trace.jsonl", "one of the inputs"),
        (f"{' '.join(PROXY)} --record t --json t", "would both write"),
    ],
)
def test_an_output_never_replaces_an_input_or_another_output(line, cause):
    Path("soft.xml").symlink_to("sound.sse")
    Path("hard.html").hardlink_to("sound.sse")
    Path("pasted.txt").write_text(SOUND)
    Path("a.trace.jsonl").write_text(SOUND)
    Path("input.json").write_text("{}")
    Path("README.md").write_text("## My project")
    Path("Makefile").write_text("all:")
    Path("jobs.yaml").write_text("runs: [{assistant: agent}]")
    before = contents()
    error = invoke(*line.split()).exception
    assert isinstance(error, UsageError) and cause in str(error)
    assert contents() == before


@pytest.mark.parametrize("text", ["known: a fact\n", "services: {}\n", "# A title\nSome prose.\n"])
def test_known_failures_replace_no_other_file(text):
    Path("mine.yaml").write_text(text)
    error = invoke("check", "repeating.sse", "--write-known", "mine.yaml").exception
    assert isinstance(error, InputError)
    assert Path("mine.yaml").read_text() == text


def test_the_python_api_and_pytest_refuse_it_too():
    with pytest.raises(UsageError, match="one of the inputs"):
        stream_harness.check("sound.sse", json=Path("sound.sse").absolute())
    words = ["--stream-gate", "--stream-junit=r.xml", "--junitxml=r.xml"]
    done = subprocess.run([sys.executable, "-m", "pytest", *words], capture_output=True, timeout=60)
    assert done.returncode == 2 and b"would both write" in done.stdout + done.stderr


def test_compare_never_removes_or_replaces_a_result():
    stream_harness.check("sound.sse", json="old.json")
    stream_harness.check("sound.sse", json="new.json")
    before = contents()
    for line in ("old.json new.json --json new.json", "--json old.json new.json"):
        assert invoke("compare", *line.split()).exit_code
    assert contents() == before
    for _ in range(2):
        assert invoke("compare", "old.json", "new.json", "--json=c.json").exit_code == 0


@pytest.mark.parametrize(
    "line", ["check absent.sse", "check", "check sound.sse --jsno", "run --target-url="]
)
def test_after_bad_usage_or_input_no_earlier_report_is_left(line):
    before = contents()
    assert invoke("check", "sound.sse", *REPORT_OPTIONS).exit_code == 0
    assert contents().keys() == {*before, *REPORTS.values()}
    done = invoke(*line.split(), *REPORT_OPTIONS)
    assert done.exit_code == 2 or isinstance(done.exception, HarnessError)
    assert contents() == before


@pytest.mark.parametrize("mistake", ["--stream-sede=1", "--stream-seed=one"])
def test_no_earlier_report_is_left_when_pytest_rejects_an_option(mistake):
    stream_harness.check("sound.sse", json="r.json")
    words = ["--stream-gate", "--stream-json", "r.json", mistake]
    done = subprocess.run([sys.executable, "-m", "pytest", *words], capture_output=True, timeout=60)
    assert done.returncode == pytest.ExitCode.USAGE_ERROR
    assert not Path("r.json").exists()


def test_a_configured_report_goes_too_but_not_for_a_dry_run():
    stream_harness.check("sound.sse", json="r.json")
    Path("pyproject.toml").write_text('[tool.stream-harness]\njson = "r.json"\nsede = 1\n')
    assert invoke("run", "--dry-run").exit_code and Path("r.json").exists()
    assert invoke("run").exit_code and not Path("r.json").exists()


def test_a_full_disk_leaves_known_failures_whole_and_the_findings_shown():
    Path("known.yaml").write_text(before := "format: 1\nknown: []\n")
    done = subprocess.run(
        [*COMMAND, "check", "repeating.sse", "--write-known=known.yaml", "--json=r.json"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (40, 40)),
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
        capture_output=True,
        timeout=60,
    )
    assert done.returncode == 2 and b"FAIL" in done.stdout
    assert contents().keys() == {"sound.sse", "repeating.sse", "known.yaml"}
    assert Path("known.yaml").read_text() == before


def test_findings_outlive_a_folder_that_cannot_be_written():
    done = invoke("demo", "--out=sound.sse/runs")
    assert "phantom-event" in done.output and "was not saved" in done.output


def test_a_closed_pipe_leaves_the_verdict_and_the_reports():
    reader, writer = os.pipe()
    os.close(reader)
    words = [*COMMAND, "check", "sound.sse", "--json=r.json"]
    done = subprocess.run(words, stdout=writer, stderr=writer, timeout=60)
    os.close(writer)
    assert done.returncode == 0
    assert json.loads(Path("r.json").read_text())["verdict"] == "pass"


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize(("options", "status"), [([], 0), (["--json=-"], 2)])
def test_what_standard_output_has_no_room_for_goes_to_standard_error(options, status):
    with open("/dev/full", "w") as full:
        words = [*COMMAND, "check", "sound.sse", *options]
        done = subprocess.run(words, stdout=full, stderr=subprocess.PIPE, timeout=60)
    assert done.returncode == status and b"PASS" in done.stderr


def test_a_proxy_that_cannot_start_leaves_the_earlier_trace():
    invoke("convert", "sound.sse", "-o", "t.jsonl")
    before = contents()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        listen = f"--listen=127.0.0.1:{taken.getsockname()[1]}"
        for words in ([listen], ["--fault=nonsense"], ["--", "./absent"]):
            done = invoke(*PROXY, "--record=t.jsonl", *words)
            assert isinstance(done.exception, HarnessError)
            assert contents() == before
    invoke(*PROXY, "--record=t.jsonl", "--", "true")
    assert contents().keys() == before.keys() and b'"proxy"' in contents()["t.jsonl"]


def test_a_hang_up_cleans_up_and_writes_the_report(tmp_path):
    (temporary := tmp_path / "temporary").mkdir()
    with subprocess.Popen(
        [*COMMAND, *PROXY, "--json=r.json"],
        stdout=subprocess.PIPE,
        env=os.environ | {"TMPDIR": str(temporary)},
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
    ) as proxy:
        assert proxy.stdout.readline().startswith(b"Listening")
        assert list(temporary.iterdir())
        proxy.send_signal(signal.SIGHUP)
        proxy.communicate(timeout=60)
    assert Path("r.json").exists() and not list(temporary.iterdir())


def test_junit_has_only_the_attributes_that_jenkins_allows():
    counts = {"name", "tests", "failures", "errors", "time"}
    mark = {"type", "message"}
    allowed = {
        "testsuites": counts,
        "testsuite": counts | {"skipped"},
        "properties": set(),
        "property": {"name", "value"},
        "testcase": {"name", "classname", "time"},
        "system-out": set(),
    } | dict.fromkeys(("failure", "error", "skipped"), mark)
    stream_harness.check("repeating.sse", junit="r.xml")
    root = ElementTree.parse("r.xml").getroot()
    for element in root.iter():
        assert element.attrib.keys() <= allowed[element.tag]
    assert root.find("testsuite").attrib.keys() >= counts
    assert len(root.get("time").partition(".")[2]) <= 3


@pytest.mark.parametrize(
    "line",
    [
        "run --target-url --dry-run",
        "run --dry-run --target-url",
        "check sound.sse --json --strict",
        "check sound.sse --known",
    ],
)
def test_an_option_whose_value_was_forgotten_is_refused(line):
    before = contents()
    assert invoke(*line.split()).exit_code == 2
    assert contents() == before


def test_a_full_disk_leaves_the_input_that_a_reproduce_line_names():
    program = """
import resource
from stream_harness.engine.conclusion import Concluder
from stream_harness.model.settings import Settings
concluder = Concluder(Settings(out="runs"))
concluder._save_private("input.json", '{"prompt": "Hello"}')
resource.setrlimit(resource.RLIMIT_FSIZE, (5, 5))
concluder._save_private("input.json", '{"prompt": "Hello"}')
"""
    done = subprocess.run([sys.executable, "-B", "-c", program], capture_output=True, timeout=60)
    assert b"cannot write it" in done.stderr
    (saved,) = Path("runs").glob("*/*")
    assert (saved.read_text(), saved.stat().st_mode & 0o777) == ('{"prompt": "Hello"}', 0o600)
