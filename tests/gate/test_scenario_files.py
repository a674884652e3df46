import pytest

from gates import gate
from stream_harness.engine.scenarios import load_variations
from stream_harness.engine.selection import selection
from stream_harness.model.errors import InputError, UsageError
from stream_harness.peers.reference.follower import Follower

CLEAN = 'calls: [runs.stream]\nfaults: ["cut:event={n}"]\nvary:\n  n: [2, 3]\n'
ALIAS_BOMB = "a: &a [x, x]\n" + "".join(
    f"{chr(98 + n)}: &{chr(98 + n)} [{', '.join([f'*{chr(97 + n)}'] * 9)}]\n" for n in range(12)
)


def saved(tmp_path, content):
    path = tmp_path / "mine.yaml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return str(path)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        "# A title\n\n" + CLEAN,
        CLEAN.encode("utf-16"),
    ],
)
def test_a_file_is_read_however_it_was_saved(tmp_path, content):
    variations = load_variations([saved(tmp_path, content)])
    assert [(one.name, one.faults) for one in variations] == [
        (f"mine[{n}]", [{"fault": "cut", "event": n}]) for n in (2, 3)
    ]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "empty"),
        ("faults: [cut\nname: x", "line 2"),
        ("fautls: []", "did you mean 'faults'"),
        ("faults: [cut]\nfaults: [drop]", "line 2: the key 'faults' is given twice"),
        ("faults: ['cut:evnt=2']", "did you mean 'event'"),
        ("faults: [{fault: cutt}]", "did you mean 'cut'"),
        ("calls: [runs.strem]", "did you mean 'runs.stream'"),
        ("stream: agnet", "did you mean 'agent'"),
        ("needs: [reconect]", "did you mean 'reconnect'"),
        ("arguments: {pace: fast}", "Expected `float`, got `str` - at `arguments.pace`"),
        ("arguments: {join: nope}", "'nope' - at `arguments.join`"),
        ("faults: ['{f}']\nvary: {f: [3]}", "got `int` - at `faults[0]`"),
        ("stream: '{s}'\nvary: {s: [[1]]}", "got `int` - at `stream[0]`"),
        ("format: 9", "newer"),
        ("trace: ../elsewhere.har", "own folder"),
        (b"\x00\xff\x00", "not YAML text"),
        ("a: " + "[" * 500 + "]" * 500, "limit"),
        (ALIAS_BOMB, "limit"),
    ],
    ids=lambda value: str(value)[:20],
)
async def test_a_bad_file_is_refused_by_name_and_cause(tmp_path, content, words):
    with pytest.raises(InputError, match=r"mine\.yaml") as refusal:
        await gate(client="reference", scenario=(saved(tmp_path, content),))
    assert words in str(refusal.value)


def test_every_variation_has_a_name_of_its_own_that_k_can_choose(tmp_path):
    content = "name: odd (very)\narguments: {x: '{x}'}\nvary: {x: [':', ';', a]}"
    names = [one.name for one in load_variations([saved(tmp_path, content)])]
    assert [list(filter(selection(name), names)) for name in names] == [[name] for name in names]


async def test_a_fault_that_never_fires_is_inconclusive(tmp_path):
    scenario = saved(tmp_path, "calls: [runs.stream]\nfaults: ['cut:event=999']")
    result = await gate(client="reference", scenario=(scenario,))
    assert (result.verdict, result.exit_status) == ("inconclusive", 3)
    assert result.inconclusive == ["mine: cut:event=999 never fired"]


async def test_a_loss_that_no_client_could_notice_is_told_but_not_held_against_it():
    result = await gate("runs.stream/last-event-lost", client="reference")
    [case] = result.cases
    assert (result.verdict, case.run_succeeded, case.delivered) == ("pass", True, False)
    assert result.notes[0].startswith("Run succeeded, delivery incomplete")


@pytest.mark.parametrize(
    ("expression", "chosen"),
    [
        ("a/x", ["a/x"]),
        ("x and not b", ["a/x"]),
        ("(A or b) and y[1]", ["b/y[1]"]),
        ("not not b/x", ["b/x"]),
    ],
)
def test_cases_are_chosen_by_expression(expression, chosen):
    assert list(filter(selection(expression), ["a/x", "b/x", "b/y[1]"])) == chosen


@pytest.mark.parametrize("expression", ["a b", "(a", "a and", ")", "(" * 2000])
def test_a_bad_expression_is_refused(expression):
    with pytest.raises(UsageError):
        selection(expression)


async def test_retry_after_may_be_a_date(tmp_path):
    path = tmp_path / "dated.yaml"
    refusal = "{fault: status, retry_after: 'Mon, 01 Jan 2001 00:00:00 GMT', reconnect: true}"
    path.write_text(f"profiles: [mcp]\ncalls: [stream]\nfaults: ['cut:event=2', {refusal}]\n")
    result = await gate(follower=Follower, scenario=[str(path)])
    assert (result.verdict, result.counts.passed) == ("pass", 2)
