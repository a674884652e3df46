import pytest

from stream_harness.model.errors import LimitError
from stream_harness.model.limits import MAX_EVENT_BYTES
from stream_harness.wire.formats import JSON_LINES, SSE_FORMAT, format_of

BODY = '\ufeff{"t":"é\u2028\x85"}\r\n\n \r\n{"n":\r2}\n[3]'.encode()


@pytest.mark.parametrize("size", [1, 2, 7, len(BODY)])
def test_chunking_changes_nothing(size):
    parser = JSON_LINES.parser()
    pieces = [BODY[at : at + size] for at in range(0, len(BODY), size)]
    blocks = [block for piece in pieces for block in parser.feed(piece)] + parser.finish()
    assert b"".join(block.raw for block in blocks) == BODY
    first = '{"t":"é\u2028\x85"}'.encode()
    assert [block.data for block in blocks] == [first, None, None, b'{"n":\r2}', b"[3]"]


@pytest.mark.parametrize("torn", [b'{"a":1', b"12", b'"\xc3', b" "])
def test_a_last_line_that_may_be_torn_is_no_event(torn):
    parser = JSON_LINES.parser()
    assert parser.feed(torn) + parser.finish() == []
    assert parser.pending == torn


def test_a_line_has_a_limit():
    with pytest.raises(LimitError):
        JSON_LINES.parser().feed(b"x" * (MAX_EVENT_BYTES + 1))


def test_an_event_is_written_on_one_line():
    assert JSON_LINES.encode(b'{\n"a":1}', "name", "id") == b'{ "a":1}\n'


def test_content_types():
    assert format_of("Text/Event-Stream; charset=utf-8") is SSE_FORMAT
    assert format_of("application/x-ndjson") is format_of("application/jsonl") is JSON_LINES
    assert format_of("application/json") is None
