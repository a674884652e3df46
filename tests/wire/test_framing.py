import gzip
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from wsproto.frame_protocol import FrameProtocol

from stream_harness.wire.http import (
    Malformed,
    RequestEnd,
    RequestHead,
    RequestParser,
)
from stream_harness.wire.inflate import PIECE_BYTES, InflateError, Inflater
from stream_harness.wire.responses import ResponseParser
from stream_harness.wire.websocket import (
    BINARY,
    PING,
    TEXT,
    FrameError,
    Packet,
    PacketParser,
    encode_close,
    encode_frame,
)

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=50)
EDGES = st.lists(st.integers(0, 300))


def split(stream, edges):
    return [stream[start:end] for start, end in pairwise([0, *sorted(edges), None])]


@SEEDED
@given(EDGES)
def test_requests_under_any_chunking(edges):
    stream = (
        b"POST /a HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n0\r\nX: y\r\n\r\n"
        b"PUT /b HTTP/1.1\r\nConnection: upgrade\r\nUpgrade: h2c\r\nContent-Length: 1\r\n\r\nc"
        b"GET /c HTTP/1.1\r\nConnection: upgrade\r\nUpgrade: WebSocket\r\n\r\nframes"
    )
    parser, story = RequestParser(), ""
    for part in (part for piece in split(stream, edges) for part in parser.feed(piece)):
        if isinstance(part, RequestHead):
            story += f"<{part.method} {part.target}{' ws' * part.websocket}>"
        else:
            story += "." if part == RequestEnd() else part.decode()
    assert story == "<POST /a>ab.<PUT /b>c.<GET /c ws>.frames"


def test_a_request_with_two_framings_is_malformed():
    stream = b"POST / HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n"
    assert [type(part) for part in RequestParser().feed(stream)] == [Malformed]


@SEEDED
@given(EDGES)
def test_a_response_under_any_chunking(edges):
    stream = (
        b"HTTP/1.1 100 Continue\r\n\r\n"
        b"HTTP/1.1 200 All Good\r\nA: 1\r\na: 2\r\nTransfer-Encoding: chunked\r\n\r\n"
        b"2;x=y\r\nab\r\n1\r\nc\r\n0\r\nTrailer: t\r\n\r\n"
        b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nextra"
    )
    parser = ResponseParser("GET")
    assert b"".join(map(parser.feed, split(stream, edges))) == b"abc"
    assert parser.head.reason == b"All Good"
    assert parser.head.fields == {"a": "1, 2", "transfer-encoding": "chunked"}
    assert (parser.stopped, parser.error, parser.keep_alive) == (True, "", False)


@SEEDED
@given(EDGES, st.booleans())
def test_websocket_messages_under_any_chunking(edges, from_client):
    peer = FrameProtocol(client=from_client, extensions=[])
    stream = peer.send_data("é", fin=False) + peer.ping(b"p") + peer.send_data("x" * 200)
    stream += peer.send_data(b"")
    parser = PacketParser(from_client=from_client)
    packets = [packet for piece in split(bytes(stream), edges) for packet in parser.feed(piece)]
    text = "é".encode() + b"x" * 200
    assert packets == [Packet(PING, b"p"), Packet(TEXT, text), Packet(BINARY, b"")]


@pytest.mark.parametrize("size", [0, 125, 126, 65_535, 65_536])
def test_frames_are_written_as_wsproto_writes_them(size):
    peer = FrameProtocol(client=False, extensions=[])
    assert encode_frame(BINARY, bytes(size)) == peer.send_data(bytes(size))
    assert encode_close(1011) == peer.close(1011)


@pytest.mark.parametrize("stream", [b"\x80\x00", b"\x01\x00\x81\x00", b"\x83\x00", b"\xc1\x00"])
def test_broken_frames(stream):
    with pytest.raises(FrameError):
        list(PacketParser(from_client=False).feed(stream))


@SEEDED
@given(EDGES)
def test_gzip_under_any_chunking(edges):
    big = b"event " * 30_000
    inflater, pieces = Inflater(), []
    for piece in split(gzip.compress(b"a") + gzip.compress(b"") + gzip.compress(big), edges):
        inflater.feed(piece)
        pieces += iter(inflater.read, b"")
    assert b"".join(pieces) == b"a" + big
    assert max(map(len, pieces)) <= PIECE_BYTES


def test_what_is_not_gzip():
    inflater = Inflater()
    inflater.feed(b"plain text")
    with pytest.raises(InflateError):
        inflater.read()
