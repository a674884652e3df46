import pytest

from stream_harness.protocols.base import Event
from stream_harness.protocols.yaml.outline import Outline, names_in


@pytest.mark.parametrize(
    ("name", "first", "second", "alike"),
    [
        ("data.done", b'{"done":false,"text":"a"}', b'{"text":"b","done":false}', True),
        ("data.done", b'{"done":false}', b'{"done":0}', False),
        ("data.done | data.over", b"{}", b'{"over":true}', False),
        ("data.all.*.end", b'{"all":[{"text":"a"}]}', b'{"all":[{"text":"b"}]}', True),
        ("data.all.*.end", b'{"all":[{}]}', b'{"all":[{},{"end":1}]}', False),
        ("data.all.1.end", b'{"all":[{},{}]}', b'{"all":[{},{"end":1}]}', False),
        ("data.all.*.end", b'{"all":"a"}', b'{"all":"a"}', False),
        ("data.done", b"[DONE]", b"[DONE]", False),
    ],
)
def test_outlines_are_equal_only_where_the_named_fields_are(name, first, second, alike):
    outline = Outline([name])
    events = [Event("message", data, data) for data in (first, second)]
    assert (outline.of(events[0]) == outline.of(events[1])) is alike


def test_a_closing_word_does_not_put_all_the_data_in_the_outline():
    assert list(names_in([{"data": "[DONE]"}, {"data.error": "*"}])) == ["data.error"]
    assert list(names_in({"data": {"done": True}})) == ["data"]
