"""The documented Playwright test, in a real Chromium."""

import pytest

from live.live_kit import EXAMPLES, TOP, example_server, harness, ids_in, result_in

pytestmark = pytest.mark.peers


def check(folder, page):
    test = (TOP / ".peers/browser/bin/python", EXAMPLES / "check_page.py", page)
    with example_server() as url:
        options = ("--upstream", url, "--control", "127.0.0.1:0", "--json", "result.json")
        return harness(folder, "proxy", *options, "--", *test)


def test_it_catches_the_page_that_doubles_its_text(tmp_path):
    done = check(tmp_path, "doubling.html")
    assert done.returncode == 1 and "AssertionError: ['After a reconnect" in done.stderr
    assert "dedup/sse/stream/text-doubled" in ids_in(result_in(tmp_path))
    assert "A stream may A stream may break" in done.stdout


def test_it_passes_the_mended_page(tmp_path):
    done = check(tmp_path, "mended.html")
    assert done.returncode == 0, done.stdout + done.stderr
    result = result_in(tmp_path)
    assert result["findings"] == [] and result["counts"]["resumes"] == 1
