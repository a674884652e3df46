"""What someone who was sent only the HTML report can do with it, in a real Chromium."""

import json
import subprocess
from pathlib import Path

import pytest
from msgspec.structs import replace

from report import report_kit as kit
from stream_harness.engine.conclusion import Concluder
from stream_harness.model.settings import Settings
from stream_harness.model.trace import Data, Reader, Settled
from stream_harness.protocols.registry import Profiles
from stream_harness.report.escaping import visible
from stream_harness.report.html import comparison_page, result_page
from stream_harness.results.compare import compare

pytestmark = pytest.mark.peers

TOP = Path(__file__).parents[2]
PHANTOM = "phantom-event/sse/sse/unfinished-event"


def lost_at_a_rejoin():
    """Of 100 events, one a second, a reader that rejoins at the 55th is not sent 51 to 53."""
    live = [Data(90, number, kit.event(number)) for number in range(1, 101)]
    request, response, _, end = kit.connection(90, "", reader="witness", t=0)
    first = kit.events(*range(1, 51))
    return [
        *(Reader("witness", "witness"), request, response, *live, replace(end, t=101)),
        Settled("witness", 101),
        Reader("twin", "twin"),
        *kit.connection(91, kit.events(*range(1, 101)), reader="twin", t=0),
        Reader("reader", "reader"),
        *kit.connection(1, first, how="fin", reader="reader", t=50.25, rest=kit.event(51)),
        *kit.connection(2, kit.events(*range(54, 101)), "50", reader="reader", t=55.5),
        Settled("reader", 101),
    ]


def mixed_tally():
    phantom = [replace(kit.CALL, client="httpx-sse 0.4"), *kit.phantom_trace()[1:]]
    tally = kit.tally_of(phantom, lost_at_a_rejoin())
    trial = tally.proofs[PHANTOM].trial
    trial.reproduce = "stream-harness run --client-python /mine/python -k 'a b'"
    words = {"expected": "t9 t10 t11 t12 t13", "seen": "t9 t10 t12 t13", "surface": "other"}
    tally.add(kit.trial("sse/words", kit.violation("differs", "dedup", "warning", **words)))
    tally.add(kit.trial("sse/sound"))
    sweep = {"way": "sse", "text": "data: abc\n\n", "endings": ["eof"], "ranges": []}
    tally.details["sweeps"] = [sweep | {"unjudged": [["eof", 8]]}]
    return tally


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("jobs")


@pytest.fixture(scope="module")
def seen(folder):
    runs = {
        "mixed": Concluder(Settings(out=str(folder))).conclude(mixed_tally()),
        "hostile": kit.conclude(kit.hostile_tally()),
        "large": kit.conclude(kit.large_tally(3000)),
    }
    texts = {name: result_page(run, Profiles()) for name, run in runs.items()}
    texts["comparison"] = comparison_page(compare(runs["hostile"].result, runs["mixed"].result))
    for name, text in texts.items():
        (folder / f"{name}.html").write_text(text, "utf-8")
    command = [TOP / ".peers/browser/bin/python", TOP / "tests/report/browser_jobs.py", folder]
    done = subprocess.run(command, stdout=subprocess.PIPE, timeout=180, check=True)
    return json.loads(done.stdout)


def test_the_bugs_are_counted_and_the_worst_comes_first(seen):
    assert (
        seen["filtering"]["heading"] == "3 bugs, worst first 2 at level error, 1 at level warning"
    )
    assert seen["filtering"]["all"] == ["resume-complete", "phantom-event", "dedup"]


def test_they_can_be_filtered(seen):
    shown = [seen["filtering"][by] for by in ("api", "rule", "level", "word", "count")]
    assert shown == [["dedup"], ["phantom-event"], ["dedup"], ["dedup"], "1 of 3 shown"]


def test_a_link_opens_its_finding_even_under_a_filter(seen):
    assert seen["linking"] == [PHANTOM]


def test_a_finding_leads_to_its_cases_and_their_events(seen):
    cases = seen["reading_a_case"]
    assert (len(cases["all"]), cases["of_finding"]) == (4, ["sse/case-1"])
    for words in ("Connection 2 · cursor 2", "token, id 4", "unfinished", '"data":"wo"'):
        assert words in cases["events"]


def test_the_script_and_a_command_with_no_path_of_ours_can_be_copied(seen, folder):
    [script] = folder.glob("*/bug-*-phantom-event.py")
    assert seen["copying"]["script"] == seen["copying"]["saved"] == script.read_text()
    assert seen["copying"]["command"] == "stream-harness run -k 'a b'"


def test_the_lost_word_is_marked(seen):
    assert "t11" in [words.strip() for words in seen["seeing_the_loss"]["marked"]]


def test_the_timeline_shows_the_place_and_the_moment_of_a_loss(seen):
    loss = seen["seeing_the_loss"]
    assert {"50", "51", "53", "55", "…"} <= set(loss["numbers"])
    assert loss["notes"][0] == (
        "Connection 2 opened 5.250 s after connection 1 ended, while the run was at event 55, "
        "asking for what follows event 50."
    )
    assert loss["notes"][1].startswith("Connection 2 lost events 51 to 53.")


def test_a_cut_that_was_not_judged_is_marked(seen):
    assert seen["seeing_the_loss"]["unjudged"] == ["?b"]


def test_a_comparisons_counts_match_its_cards(seen):
    assert seen["comparing"] and all(int(count) == cards for count, cards in seen["comparing"])


def test_thousands_of_cases_are_shown_a_few_at_a_time(seen, folder):
    assert seen["paging"] == ["50 of 3000 shown", "200 of 3000 shown", "1 of 1 shown"]
    assert (folder / "large.html").stat().st_size < 1_500_000


def test_what_the_script_shows_stays_text(seen):
    opened = seen["opening_everything"]
    assert visible(kit.HOSTILE) in opened["text"]
    assert (opened["foreign"], seen["errors"]) == (0, [])
