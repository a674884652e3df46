import pytest

from proxy.rig import LAST, SSE_HEAD, chunks, get, rig
from stream_harness.rules.judge import Judge

HEAD = SSE_HEAD.replace(b"text/event-stream", b"application/x-ndjson")
A, B, C = b'{"n":1}\n', '{"t":"é"}\n'.encode(), b'{"n":3}\n'


async def relayed(body, *faults):
    """What the client got, and the events that the rules read as sent and as delivered."""
    async with rig(HEAD + chunks(body) + LAST, *faults) as made:
        reply = await made.fetch(get(accept="application/x-ndjson"))
    assert len(made.fired) == len(faults)
    (stream,) = Judge().read(made.records).streams
    return reply.body, len(stream.sent.events), len(stream.delivered.events)


@pytest.mark.parametrize(
    ("fault", "body", "events"),
    [
        ("cut:event=2,at=start", A, 1),
        ("cut:event=2,at=data,how=eof", A + B[:5], 1),
        ("cut:at=utf8", A + B[:7], 1),
        ("cut:event=2,at=blank", A + B[:-1], 1),
        ("cut:event=2,at=blank,how=eof", A + B[:-1], 2),
        ("cut:event=2", A + B, 2),
        ("drop:event=2", A + C, 2),
        ("duplicate:event=2", A + B + B + C, 4),
        ("replay:event=2", A + B + A + B + C, 5),
        ("reorder:event=1", B + A + C, 3),
        ("corrupt:event=2", A + b"#" + B[1:] + C, 3),
        ("line-ends:style=crlf", (A + B + C).replace(b"\n", b"\r\n"), 3),
        ("blank-line:event=2", A + b"\n" + B + C, 3),
        ("no-last-newline", A + B + C[:-1], 3),
        ("fragment:size=1", A + B + C, 3),
    ],
)
async def test_faults(fault, body, events):
    assert await relayed(A + B + C, fault) == (body, 3, events)


async def test_a_last_line_with_no_newline_is_an_event_and_stays_apart_from_its_copy():
    assert await relayed(A + C[:-1], "duplicate:event=last") == (A + C + C[:-1], 2, 3)
