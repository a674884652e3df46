"""Reading in batches, and paging events to disk, change nothing that a rule sees."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_harness.model.trace import Data, End, Request, Response
from stream_harness.rules import paged
from stream_harness.rules.hashes import Index
from stream_harness.rules.judge import Judge
from stream_harness.wire.sse import SseParser

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)


def connection(conn, chunks, cursor=None):
    headers = {"accept": "text/event-stream"} | ({"last-event-id": cursor} if cursor else {})
    yield Request(conn, conn, "GET", "/feed", headers)
    yield Response(conn, conn, 200, {"content-type": "text/event-stream"})
    yield from (Data(conn, conn + at / 1e6, chunk) for at, chunk in enumerate(chunks))
    yield End(conn, conn + 0.5, "server", "fin")


@seeded
@given(st.lists(st.sampled_from(["data: a", "\r", "\n", "\r\n", "\ndata: b\r\n\r\n", ""])))
def test_an_event_has_the_time_of_the_chunk_that_completed_it(chunks):
    records, parser = list(connection(1, chunks)), SseParser()
    blocks = [(one.t, block) for one in records[2:-1] for block in parser.feed(one.data)]
    [stream] = Judge().read(records).streams
    assert [one.t for one in stream.sent.events] == [t for t, b in blocks if b.data is not None]


@pytest.mark.parametrize("memory", [0, 1 << 30])
@pytest.mark.parametrize(("resumes_at", "found"), [(1000, []), (990, ["covered-resent"])])
def test_a_resume_is_judged_alike_from_memory_and_disk(monkeypatch, memory, resumes_at, found):
    monkeypatch.setattr(paged, "_MEMORY_BYTES", memory)
    events = [f"id: {number}\ndata: word {number}\n\n" for number in range(3000)]
    records = [
        *connection(1, events[:1000]),
        *connection(2, events[resumes_at:2000], "999"),
        *connection(3, events[2000:], "1999"),
    ]
    judgement = Judge().judge(Judge().read(records))
    assert [one.symptom for one in judgement.violations] == found
    assert not judgement.unsure


@seeded
@given(st.lists(st.lists(st.integers(-9, 9))))
def test_an_index_keeps_up_with_its_growing_list(additions):
    hashes = []
    places = Index(hashes).places
    for added in additions:
        hashes += added
        for wanted in range(-9, 10):
            assert places(wanted) == [at for at, one in enumerate(hashes) if one == wanted != 0]
