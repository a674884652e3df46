"""What comes back from the part of a run that another process did."""

from importlib import import_module

from stream_harness.engine.delegation import delegate
from stream_harness.model.settings import Settings
from stream_harness.results.tally import Tally
from stream_harness.traces.redaction import Redactor

PROFILE = """
name: mine
request: {method: GET, path: /feed}
resume: {carrier: {query: bookmark}}
"""
WORK = """
from stream_harness.model.trace import Request
from stream_harness.model.verdict import Violation
from stream_harness.results.trials import Trial
from stream_harness.rules.judge import Judgement


async def find_a_loss(tally):
    lost = Violation(
        rule="delivery", symptom="lost", profile="mine", surface="feed", message="", blame="client"
    )
    resume = Request(1, 0, "GET", "/feed?bookmark=third&other=private")
    tally.add(Trial("case", Judgement([lost]), [resume]))
"""


async def test_a_trace_keeps_the_cursor_of_a_profile_file(tmp_path, monkeypatch):
    (tmp_path / "mine.yaml").write_text(PROFILE)
    (tmp_path / "delegated.py").write_text(WORK)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    settings, tally = Settings(profile=(str(tmp_path / "mine.yaml"),)), Tally(Redactor())
    await delegate(import_module("delegated").find_a_loss, settings, tally)
    [proof] = tally.proofs.values()
    assert [record.url for record in proof.trial.records] == ["/feed?bookmark=third&other=hidden-1"]
