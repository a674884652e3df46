from typing import Literal

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import Struct

from stream_harness.engine.configuration import load_settings
from stream_harness.model.documents import convert, parse_documents, to_yaml
from stream_harness.model.errors import InputError
from stream_harness.results.known import KnownFailure, read_known
from stream_harness.results.known_text import known_text


def parsed(text):
    return parse_documents(text.encode(), "file.yaml")[0]


@pytest.mark.parametrize(
    "word", ["no", "NO", "yes", "on", "off", "00501", "9:45", "1_000", "0b11", "2020-01-02", "="]
)
def test_a_word_that_only_yaml_1_1_converts_stays_as_typed(word):
    assert parsed(f"{{{word}: {word}}}") == {word: word}


def test_numbers_booleans_and_merges_are_read():
    text = "a: &a {n: [0, -7, 1e3, 0.5, 0x1f, true, ~]}\nb: {<<: *a, m: '<<'}"
    assert parsed(text)["b"] == {"n": [0, -7, 1000.0, 0.5, 31, True, None], "m": "<<"}


def test_json_with_an_escaped_emoji_is_read():
    assert parsed(r'{"a": "\ud83d\ude00"}') == {"a": "😀"}


@settings(derandomize=True, max_examples=100, deadline=None)
@given(
    st.lists(
        st.text("0189eEox.+-_:")
        | st.sampled_from(["no", "null", "<<", "1e3", "0o17", "-.5", "08", "\x85"])
        | st.floats(allow_nan=False)
        | st.integers()
    )
)
def test_what_this_release_and_the_first_write_reads_back_the_same(values):
    document = {"format": 1, "values": values}
    assert parsed(to_yaml({"values": values})) == {"values": values}
    assert parsed(to_yaml(document)) == document
    assert parsed(yaml.safe_dump(document, sort_keys=False)) == document


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a:\n\tb: 1", "line 2: .* tab"),
        ("```yaml\na: 1\n```", "line 1: .* Markdown fence"),
        ("a:\xa01\nb: 2", "line 1: .* no-break space"),
    ],
)
def test_a_syntax_error_names_the_usual_accidents(text, message):
    with pytest.raises(InputError, match=message):
        parsed(text)


class Inner(Struct, forbid_unknown_fields=True):
    path: str = ""
    slow: bool = False
    method: Literal["GET", "POST"] = "GET"


class Outer(Struct, forbid_unknown_fields=True):
    body: str = ""
    steps: dict[str, list[Inner | str]] | None = None


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ({"body": ""}, "unknown key 'body'; choose from method, path, slow$"),
        ({"pth": ""}, "did you mean 'path'"),
        ({"method": "post"}, "unknown value 'post'; did you mean 'POST'"),
        ({"path": None}, "path: it has no value"),
        ({"slow": "yes"}, "slow: write true or false"),
    ],
)
def test_an_error_suggests_only_what_is_valid_at_its_place(step, message):
    with pytest.raises(InputError, match=message):
        convert({"steps": {"first": [step]}}, Outer, "file.yaml")


def test_the_settings_table_is_read_in_either_spelling_or_refused(tmp_path):
    project = tmp_path / "pyproject.toml"
    project.write_text("[tool.stream_harness]\nseed = 7\n")
    assert load_settings({}, tmp_path).seed == 7
    for wrong in ("[tool.Stream-Harness]", "[tools.stream-harness]", "[stream-harness]"):
        project.write_text(wrong)
        with pytest.raises(InputError, match=r"name this table \[tool.stream-harness\]"):
            load_settings({}, tmp_path)
    project.write_text("[tool.stream_harness]\n[tool.stream-harness]\n")
    with pytest.raises(InputError, match="merge"):
        load_settings({}, tmp_path)


COMMENTED = """\
# Reviewed in May.
format: 1
known:
  # Waiting for the vendor.
  - id: z/kept  # ticket 12
    reason: |
      naïve # not a comment

  - id: b/changed
    reason: 'a # b'  # ticket 13
    variants:
      - fin
  # Old ones:
  - {id: c/mended, reason: x}
# The end.
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_rewriting_known_failures_keeps_comments_and_order(tmp_path, encoding):
    path = tmp_path / "known.yaml"
    path.write_text(COMMENTED, encoding, newline="\r\n")
    old = read_known(path)
    new = [KnownFailure("a/new", ""), KnownFailure("b/changed", "a # b", "case"), old[0]]
    expected = COMMENTED[: COMMENTED.index("  - id: b/")] + (
        "  # ticket 13\n  - id: b/changed\n    reason: 'a # b'\n    case: case\n"
        "  # Old ones:\n  - id: a/new\n    reason: ''\n# The end.\n"
    )
    assert known_text(path, old, new) == expected.replace("\n", "\r\n")


def test_comments_survive_in_a_file_that_cannot_be_edited_by_the_line(tmp_path):
    path = tmp_path / "known.yaml"
    path.write_text("# Ours.\nformat: 1\nknown: []  # None yet.")
    text = known_text(path, [], [KnownFailure("a", "")])
    assert text == "# Ours.\n# None yet.\nformat: 1\nknown:\n- id: a\n  reason: ''\n"
