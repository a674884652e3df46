from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_harness.wire.chunks import LAST_CHUNK, ChunkReader, encode_chunk
from stream_harness.wire.responses import ResponseParser

CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
SIZE_LINES = [b"2 ; a=b", b"2\t;a", b"2; a = b", b'2;a="x y;\\"" ;c', b"0002", b"2 "]
LEGAL = [
    *(CHUNKED + line + b"\r\nab\r\n0 ; last\r\nTrailer: t\r\n\r\n" for line in SIZE_LINES),
    b"HTTP/1.1 200\r\nContent-Length: 2\r\n\r\nab",
    b"HTTP/1.2 200 OK\nContent-Length: 2\n\nab",
    b"\r\nHTTP/1.1 200 OK\r\nX: a\r\n b\r\nContent-Length:2\t\r\n\r\nab",
    b"HTTP/1.1 200 OK\r\nContent-Length: 2, 2\r\nContent-Length: 2\r\n\r\nab",
    b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\nTransfer-Encoding: Chunked ,\r\n\r\n"
    b"2\r\nab\r\n0\r\n\r\n",
]
MALFORMED = [
    b"SSH-2.0",
    b"HTTP/1.1 twenty\r\n",
    b"HTTP/2 200\r\n\r\n",
    b"HTTP/1.1 200 OK\r\nno colon\r\n\r\n",
    b"HTTP/1.1 200 OK\r\nX: a\rY: b\r\n\r\n",
    b"HTTP/1.1 200 OK\r\nContent-Length: 2, 3\r\n\r\n",
    b"HTTP/1.1 200 OK\r\nContent-Length: -2\r\n\r\n",
    CHUNKED + b"0x2\r\nab\r\n",
    CHUNKED + b"1\r\nab\r\n",
    CHUNKED + b"1" * 300_000,
]


@pytest.mark.parametrize("size", [1, 1000])
@pytest.mark.parametrize("response", LEGAL)
def test_legal_responses(response, size):
    parser = ResponseParser("GET")
    body = b"".join(parser.feed(response[at : at + size]) for at in range(0, len(response), size))
    assert (body, parser.stopped, parser.error, parser.keep_alive) == (b"ab", True, "", True)
    assert parser.head.fields.get("content-length", "2") == "2"


@pytest.mark.parametrize("response", MALFORMED, ids=lambda response: repr(response[-20:]))
def test_malformed_responses(response):
    parser = ResponseParser("GET")
    parser.feed(response)
    assert parser.stopped and parser.error and not parser.keep_alive


LOOK_ALIKES = st.lists(st.sampled_from([b"\r\n", b"1", b"2", b"0", b"a", b"x"]), min_size=1)


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(st.lists(LOOK_ALIKES.map(b"".join), max_size=8), st.lists(st.integers(0, 100), max_size=4))
def test_content_that_looks_like_framing_stays_content(contents, edges):
    wire = b"".join(map(encode_chunk, contents)) + LAST_CHUNK
    edges = [0, *sorted(edges), len(wire) + 100]
    reader = ChunkReader()
    body = b"".join(reader.feed(wire[a:b]) for a, b in pairwise(edges))
    assert (body, reader.surplus, reader.error) == (b"".join(contents), b"", "")
