"""What holds for any body and any schedule."""

import asyncio

from hypothesis import given, settings
from hypothesis import strategies as st

from proxy.rig import E1, E2, E3, LAST, SSE_HEAD, chunks, rig
from stream_harness.model.trace import Data
from stream_harness.wire.sse import SseParser

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=100)
PIECES = st.lists(
    st.sampled_from([E1, E2, E3, E1[:-1], b"\n", b"\r", b"data", b": x", b"\xef\xbb\xbf", b"id: 1"])
    | st.binary(min_size=1, max_size=8),
    max_size=8,
)
LEGAL = [
    *("fragment", "fragment:size=7", "coalesce:count=2", "line-ends", "line-ends:style=lf"),
    *("field-order", "bom", "heartbeat:at=inside,every=true", "heartbeat:at=end", "retry"),
    "stall:at=crlf,seconds=0",
]
HARMFUL = [
    *("drop:event=last", "duplicate:after=1", "replay:event=2", "reorder", "renumber", "corrupt"),
    *("corrupt:byte=40", "empty-id", "empty-id:alone=true", "missing-id", "odd-id", "multiline"),
    *(f"cut:pause=0,{aim}" for aim in ("at=blank", "at=data", "at=chunk-header", "byte=50")),
    *(f"cut:how=eof,{aim}" for aim in ("event=2", "at=utf8", "event=last,at=id")),
]


def relay(pieces, faults):
    async def script(reader, writer):
        writer.write(SSE_HEAD)
        for piece in pieces:
            writer.write(chunks(piece))
            await asyncio.sleep(0)
        writer.write(LAST)

    async def run():
        async with rig(script, *faults) as it:
            return it, await it.fetch()

    return asyncio.run(run())


def events(body):
    blocks = SseParser().feed(body)
    return [(block.name, block.data, block.id) for block in blocks if block.data is not None]


@SEEDED
@given(PIECES, st.sampled_from([(), ("drop:event=99",)]))
def test_without_a_fault_firing_nothing_changes(pieces, faults):
    it, reply = relay(pieces, faults)
    assert reply.body == it.body("sent") == it.body("delivered") == b"".join(pieces)
    assert faults or {data.side for data in it.all(Data)} <= {"both"}
    assert it.ends == [("server", "eof")]


@SEEDED
@given(PIECES, st.lists(st.sampled_from(LEGAL), max_size=4))
def test_legal_faults_keep_the_events(pieces, faults):
    _, reply = relay(pieces, faults)
    assert events(reply.body) == events(b"".join(pieces))


@SEEDED
@given(PIECES, st.lists(st.sampled_from(LEGAL + HARMFUL), max_size=5))
def test_the_record_is_what_the_client_got(pieces, faults):
    it, reply = relay(pieces, faults)
    assert it.body("delivered") == reply.body
    assert b"".join(pieces).startswith(it.body("sent"))
    assert (it.ends[0][1] == "eof") == reply.wire.endswith(LAST)
    assert {index for _, index in it.fired} == set(range(len(faults))) - set(it.proxy.unfired)
