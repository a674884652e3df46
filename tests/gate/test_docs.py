"""The manual is true: its generated pages are current, its links lead somewhere, its code runs."""

import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import click
import pytest

from stream_harness.cli.main import cli
from stream_harness.engine.scenarios import load_variations

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def anchors_in(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_generated_pages_are_current():
    for path, text in runpy.run_path(ROOT / "docs/generate.py")["pages"]():
        assert path.read_text() == text, "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors_in(target), f"{file}#{anchor}"


def test_every_documented_command_line_parses():
    text = "\n".join(page.read_text() for page in PAGES).replace("\\\n", " ")
    lines = re.findall(r"^(?: {4}|\$ )?stream-harness ([a-z]+ [-a-z].*)", text, re.MULTILINE)
    commands = [shlex.split(line, comments=True) for line in lines if not line.startswith("breaks")]
    assert len(commands) > 15
    for name, *words in commands:
        command = cli.get_command(click.Context(cli), name)
        command.make_parser(click.Context(command)).parse_args(words)


def test_the_example_scenario_loads(tmp_path):
    (tmp_path / "example.yaml").write_text(blocks("scenarios.md", "yaml")[0])
    assert len(load_variations([str(tmp_path)])) == 2


def test_the_api_examples_run(tmp_path):
    own_test, extensions = blocks("search.md", "python")
    (tmp_path / "test_own.py").write_text(own_test)
    (tmp_path / "conftest.py").write_text(extensions)
    (tmp_path / "thrice.yaml").write_text(
        "profiles: [langgraph-events]\nfaults: ['thrice:event=2']"
    )
    gate = ["--stream-gate", "--stream-scenario", "thrice.yaml", "--stream-assistant", "agent"]
    command = [sys.executable, "-m", "pytest", "test_own.py", *gate, "--stream-json", "result.json"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "2 passed" in run.stdout
    assert '"small-events"' in (tmp_path / "result.json").read_text()
