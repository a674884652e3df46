import gzip
import sys
import zlib

import brotli
import pytest

from stream_harness.model.errors import LimitError
from stream_harness.model.limits import MAX_EVENT_BYTES
from stream_harness.wire.inflate import PIECE_BYTES, InflateError, Inflater

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

COMPRESS = {
    "gzip": gzip.compress,
    "deflate": zlib.compress,
    "br": lambda body: brotli.compress(body, quality=2),
    "zstd": zstd.compress,
}
BODY = b"".join(b"data: %d\n\n" % number for number in range(60_000))


def pieces_of(encoding, packed, size):
    inflater = Inflater(encoding)
    for at in range(0, len(packed), size):
        inflater.feed(packed[at : at + size])
        yield from iter(inflater.read, b"")


@pytest.mark.parametrize("size", [97, 1 << 20])
@pytest.mark.parametrize("encoding", COMPRESS)
def test_a_body_comes_whole_and_in_small_pieces(encoding, size):
    pieces = list(pieces_of(encoding, COMPRESS[encoding](BODY), size))
    assert b"".join(pieces) == BODY
    # Brotli stops at the end of the block of memory that passes the limit.
    assert max(map(len, pieces)) <= 2 * PIECE_BYTES


def test_zstd_frames_follow_one_another():
    packed = zstd.compress(b"a") + zstd.compress(BODY) + zstd.compress(b"z")
    assert b"".join(pieces_of("zstd", packed, 1 << 20)) == b"a" + BODY + b"z"


@pytest.mark.parametrize("encoding", COMPRESS)
def test_damage(encoding):
    with pytest.raises(InflateError):
        list(pieces_of(encoding, b"\xff plain text, which is no compressed body", 100))


@pytest.mark.parametrize("encoding", ["br", "zstd"])
def test_a_body_that_expands_too_much(encoding):
    with pytest.raises(LimitError):
        sum(map(len, pieces_of(encoding, COMPRESS[encoding](bytes(2 * MAX_EVENT_BYTES)), 1 << 20)))
