import pytest

from flawed.clients import Eager, IgnoresRetryAfter, TrustsACleanEnd
from gates import gate, ids
from report.report_kit import conclude, tally_of, trial, violation
from stream_harness.engine.conclusion import Concluder
from stream_harness.model.errors import InputError
from stream_harness.model.settings import Settings
from stream_harness.model.verdict import CaseResult
from stream_harness.peers.reference.follower import Follower
from stream_harness.results.known_writing import write_known

CASES = "runs.stream/resume-after-cut and eof"


@pytest.fixture
async def known(tmp_path):
    path = tmp_path / "known.yaml"
    assert (await gate(CASES, follower=Eager, write_known=str(path))).verdict == "pass"
    return path


async def test_known_cases_still_run_and_do_not_fail_the_gate(known):
    result = await gate(CASES, follower=Eager, known=str(known))
    assert result.verdict == "pass"
    assert result.counts.failed
    assert {finding.known for finding in result.findings} == {""}


async def test_a_new_cause_fails_the_gate(known):
    class Worse(Eager, TrustsACleanEnd):
        pass

    result = await gate(CASES, follower=Worse, known=str(known))
    assert result.verdict == "fail"
    assert {one.rule for one in result.findings if one.known is None} == {"no-silent-end"}


async def test_an_entry_that_no_longer_fails_fails_the_gate(known):
    result = await gate(CASES, follower=Follower, known=str(known))
    assert (result.verdict, ids(result)) == ("fail", [])
    assert result.stale_known[0].startswith("phantom-event/")


async def test_an_entry_that_is_a_race_or_did_not_run_is_not_stale(known):
    other = await gate("runs.stream/control", follower=Follower, known=str(known))
    known.write_text(known.read_text().replace("  case:", "  race: true\n  case:"))
    racy = await gate(CASES, follower=Follower, known=str(known))
    assert (other.verdict, racy.verdict) == ("pass", "pass")


async def test_writing_again_keeps_the_reasons(known):
    known.write_text(known.read_text().replace("reason: ''", "reason: Mended in 2.0"))
    result = await gate(CASES, follower=Eager, write_known=str(known))
    assert {finding.known for finding in result.findings} == {"Mended in 2.0"}
    assert "Mended in 2.0" in known.read_text()


async def test_writing_again_keeps_a_variant_until_it_has_run_without_the_finding(tmp_path):
    path, result = tmp_path / "known.yaml", await gate(CASES, follower=Eager)
    del result.findings[1:]
    result.findings[0].variants = ["async", "sync"]
    write_known(path, result)
    result.findings[0].variants = ["async"]
    assert write_known(path, result)[0].variants == ["async", "sync"]
    result.cases.append(CaseResult("langgraph-runs/runs.stream/sync/control", "passed"))
    assert write_known(path, result)[0].variants == ["async"]


async def test_a_file_to_write_is_refused_before_any_run_unless_it_is_empty(tmp_path):
    (path := tmp_path / "known.yaml").write_text("known: [")
    with pytest.raises(InputError, match=r"known\.yaml"):
        Concluder(Settings(write_known=str(path)))
    path.write_text("")
    assert (await gate(CASES, follower=Eager, write_known=str(path))).verdict == "pass"


@pytest.mark.parametrize(
    ("options", "verdict"),
    [({}, "pass"), ({"strict": True}, "fail"), ({"level": ("retry-after=error",)}, "fail")],
)
async def test_a_warning_fails_the_gate_only_when_asked_to(options, verdict):
    result = await gate("runs.stream/retry-after", follower=IgnoresRetryAfter, **options)
    assert (result.verdict, len(result.findings)) == (verdict, 1)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("format: 2\nknown: []", "newer"),
        ("format: 1\nknown:\n- {id: a, reson: b}", "did you mean 'reason'"),
    ],
)
async def test_a_bad_file_is_refused(tmp_path, text, words):
    (tmp_path / "known.yaml").write_text(text)
    with pytest.raises(InputError, match=words):
        await gate(known=str(tmp_path / "known.yaml"))


def test_only_a_race_is_written_as_one(tmp_path):
    tally = tally_of()
    tally.add(
        trial("case", violation("absent", "backoff"), violation("lost", "delivery", race=True))
    )
    entries = write_known(tmp_path / "known.yaml", conclude(tally).result)
    assert [(entry.id.partition("/")[0], entry.race) for entry in entries] == [
        ("backoff", False),
        ("delivery", True),
    ]
