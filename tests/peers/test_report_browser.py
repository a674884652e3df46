"""The HTML report in a real Chromium, and the documented workflow under actionlint."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from report.report_kit import (
    HOSTILE,
    conclude,
    hostile_tally,
    large_tally,
    phantom_trace,
    tally_of,
)
from stream_harness.protocols.registry import Profiles
from stream_harness.report.escaping import visible
from stream_harness.report.html import comparison_page, result_page
from stream_harness.results.compare import compare

pytestmark = pytest.mark.peers

TOP = Path(__file__).parents[2]
every_page = pytest.mark.parametrize("name", ["plain", "hostile", "large", "comparison"])


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    tallies = {"plain": tally_of(phantom_trace()), "hostile": hostile_tally()}
    runs = {name: conclude(one) for name, one in (tallies | {"large": large_tally()}).items()}
    texts = {name: result_page(run, Profiles()) for name, run in runs.items()}
    texts["comparison"] = comparison_page(compare(runs["plain"].result, runs["hostile"].result))
    folder = tmp_path_factory.mktemp("pages")
    paths = [folder / f"{name}.html" for name in texts]
    for path, text in zip(paths, texts.values(), strict=True):
        path.write_text(text, "utf-8")
    command = [TOP / ".peers/browser/bin/python", TOP / "tests/report/browser_probe.py", *paths]
    done = subprocess.run(command, stdout=subprocess.PIPE, timeout=120, check=True)
    return dict(zip(texts, json.loads(done.stdout), strict=True))


@every_page
def test_it_fetches_nothing_and_breaks_no_policy_of_its_own(pages, name):
    [request] = pages[name]["requests"]
    assert request.startswith("file:") and pages[name]["complaints"] == []


@every_page
def test_it_is_light_or_dark_as_the_reader_prefers(pages, name):
    def brightness(colour):
        return sum(map(int, re.findall(r"\d+", colour)[:3])) / 3

    paper, ink = map(brightness, pages[name]["light"])
    assert paper > 200 and ink < 60
    paper, ink = map(brightness, pages[name]["dark"])
    assert paper < 60 and ink > 200


@every_page
def test_a_finding_opens_and_closes_by_keyboard(pages, name):
    first, *rest = pages[name]["open"]
    assert pages[name]["open_after_enter"] == [not first, *rest]


@every_page
def test_it_fits_a_narrow_screen_with_everything_open(pages, name):
    assert pages[name]["narrow_width"] <= 360


@pytest.mark.parametrize("name", ["hostile", "comparison"])
def test_hostile_text_is_shown_as_text(pages, name):
    assert visible(HOSTILE) in pages[name]["text"] and pages[name]["foreign_elements"] == 0


def test_the_documented_workflow_passes_actionlint():
    command = [TOP / ".peers/actionlint/bin/actionlint", TOP / "docs/github-actions.yml"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout) == (0, "")
