from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_harness.model.errors import LimitError
from stream_harness.wire import sse
from stream_harness.wire.sse import SseParser, encode_event

BOM = b"\xef\xbb\xbf"


def parse(pieces):
    parser = SseParser()
    blocks = [block for piece in pieces for block in parser.feed(piece)]
    assert b"".join(block.raw for block in blocks) + parser.pending == b"".join(pieces)
    fields = [(block.name, block.data, block.id, block.retry) for block in blocks]
    return [each for each in fields if each != ("", None, None, None)]


def said(data=None, name="", id=None, retry=None):
    return (name, data, id, retry)


CASES = {
    "one BOM is skipped": (BOM + b"data:a\n\n", [said(b"a")]),
    "a second BOM spoils the field": (BOM * 2 + b"data:a\n\ndata:b\n\n", [said(b"b")]),
    "so does a later one": (b"data:a\n\n" + BOM + b"data:b\n\n", [said(b"a")]),
    "line ends mix": (b"data:a\rdata:b\r\ndata:c\n\r", [said(b"a\nb\nc")]),
    "other separators are text": (b"data:a\x0b\x0c\xc2\x85b\n\n", [said(b"a\x0b\x0c\xc2\x85b")]),
    "comments are skipped": (b":data:x\ndata:a\n:\0\n\n: beat\n\n", [said(b"a")]),
    "one space is stripped": (b"data:  a \ndata:\tb\n\n", [said(b" a \n\tb")]),
    "empty data is an event": (b"data\n\ndata:\ndata\n\n", [said(b""), said(b"\n")]),
    "names are exact": (b"DATA:x\n data:x\ndata :x\ndata\0:x\ndata:a:b\n\n", [said(b"a:b")]),
    "NUL is data": (b"data:\0\n\n", [said(b"\0")]),
    "a name lasts one event": (b"event:e\ndata:a\n\ndata:b\n\n", [said(b"a", "e"), said(b"b")]),
    "the last name wins": (b"event:e\nevent: \ndata:a\n\n", [said(b"a")]),
    "an id may stand alone": ("id: ☃\n\n".encode(), [said(id="☃")]),
    "an empty id is no absent id": (b"id\n\nid:\n\n", [said(id="")] * 2),
    "an id with NUL is ignored": (b"id:1\nid:2\0\n\n", [said(id="1")]),
    "retry is decimal": (b"retry:0250\n\n", [said(retry=250)]),
    "a bad retry is ignored": (b"retry:5\nretry:7s\nretry:-1\nretry\n\n", [said(retry=5)]),
    "an unfinished event is not given": (b"data:a\n\nid:9\ndata:b\n", [said(b"a")]),
}


@pytest.mark.parametrize(("stream", "expected"), CASES.values(), ids=CASES)
def test_the_standard(stream, expected):
    assert parse([stream]) == expected
    assert parse([bytes([byte]) for byte in stream]) == expected


TOKENS = [b"\r", b"\n", b"\r\n", b"data", b"id", b"event", b"retry", b":", b" ", b"7", b"\0", BOM]
# Whole lines make the usual kind of event likely, which is parsed by a shorter way.
TOKENS += [
    line + end
    for line in (b"data: a", b"id: 1", b"event: e", b"")
    for end in (b"\n", b"\r\n", b"\n\n", b"\r\n\r\n")
]


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from(TOKENS), max_size=40), st.lists(st.integers(0, 80)))
def test_chunking_never_changes_a_parse(tokens, edges):
    stream = b"".join(tokens)
    pieces = [stream[start:end] for start, end in pairwise([0, *sorted(edges), None])]
    assert parse(pieces) == parse([stream]) == parse([bytes([byte]) for byte in stream])


def test_an_event_that_ends_in_cr_is_not_held_back():
    assert SseParser().feed(b"data:a\r\r")[0].data == b"a"


def test_encoding():
    assert parse([encode_event(b" a\nb", "e", "")]) == [said(b" a\nb", "e", "")]


def test_an_endless_event_is_refused(monkeypatch):
    monkeypatch.setattr(sse, "MAX_EVENT_BYTES", 100)
    assert len(parse([b"data: x\n\n"] * 50)) == 50
    with pytest.raises(LimitError):
        parse([b"data: x\n"] * 50)
