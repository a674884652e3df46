"""The legal variations leave the events as they were, and the error event is the protocol's."""

import json
import re
from itertools import pairwise

import pytest

from proxy.rig import E1, E2, E3, LAST, SSE_HEAD, chunks, post, rig
from stream_harness.wire.sse import SseParser


def events_in(body):
    blocks = SseParser().feed(body)
    return [(block.name, block.data, block.id) for block in blocks if block.data is not None]


@pytest.mark.parametrize(
    ("style", "line"),
    [("retry", b"retry: 3000"), ("id", b"id: 101"), ("name", b"event: nothing")],
)
async def test_bare_blocks(style, line):
    async with rig(None, f"bare-block:style={style}") as it:
        body = (await it.fetch()).body
    assert body == E1 + line + b"\r\n\r\n: a comment\r\n\r\n" + E2 + E3


async def test_the_two_mixes_end_an_event_in_every_way_that_there_is():
    endings = set()
    for style in ("mixed", "mixed-cr"):
        async with rig(None, f"line-ends:style={style}") as it:
            body = (await it.fetch()).body
        assert events_in(body) == events_in(E1 + E2 + E3)
        for block in SseParser().feed(body):
            endings.add(list(pairwise(re.findall(rb"\r\n|\r|\n", block.raw)))[-1])
    assert len(endings) == 5 and all(first != second for first, second in endings)


@pytest.mark.parametrize(("at", "tail"), [("field-name", b"\nda"), ("colon", b"\ndata:")])
async def test_places_inside_a_field(at, tail):
    async with rig(None, f"cut:at={at}") as it:
        assert (await it.fetch()).body == b"event: tick\r" + tail


async def test_an_error_event_takes_the_place_of_the_rest():
    delta = b'data: {"object":"chat.completion.chunk","choices":[]}\n\n'
    async with rig(SSE_HEAD + chunks(delta, delta, delta) + LAST, "error-event:event=2") as it:
        reply = await it.fetch(post("/v1/chat/completions", b'{"stream":true}'))
    _, (_, failure, _) = events_in(reply.body)
    assert "error" in json.loads(failure) and reply.wire.endswith(LAST)
    assert it.ends == [("proxy", "eof")]


async def test_an_error_event_never_fires_where_the_protocol_has_none():
    async with rig(None, "error-event") as it:
        assert (await it.fetch()).body == E1 + E2 + E3
    assert not it.fired
