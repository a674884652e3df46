import pytest

from stream_harness.captures.json_text import Splitter, split

USUAL = '{"a": "text", "b": [1, true], "c":"x" }'


@pytest.mark.parametrize(
    "text",
    [
        USUAL,
        USUAL.replace("text", r"an \"escape\", and a \\"),
        USUAL.replace('"text"', "7"),
        USUAL.replace("1", '"1"'),
        USUAL.replace('"x"', '"x":'),
        USUAL.replace("true", "true false"),
        USUAL[:-3],
        USUAL + "\n",
    ],
)
def test_a_learned_layout_splits_as_any_other(text):
    splitter = Splitter()
    for _ in range(500):
        splitter.split(USUAL)
    assert splitter._pattern.fullmatch(USUAL)
    assert splitter.split(text) == split(text)
