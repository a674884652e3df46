"""When a client is right to raise."""

import pytest

from stream_harness.model.trace import Call, End, Request, Response, Seen
from stream_harness.rules.judge import Judge

CALL = Call("mini", "threads.stream", "langgraph-ws", "", ["reconnect"], {"views": ["events"]})


def handshake(conn):
    return Request(conn, conn, "GET", "/threads/t/stream/events", {"upgrade": "websocket"})


@pytest.mark.parametrize(("failed", "symptoms"), [(0, ["raised@join"]), (2, [])])
def test_a_failed_handshake_may_be_another_subscriptions_first(failed, symptoms):
    records = [CALL]
    for conn in range(1, failed + 1):
        records += [handshake(conn), End(conn, conn, "proxy", "fin")]
    records += [handshake(5), Response(5, 5, 101), End(5, 6, "client", "fin")]
    records.append(Seen(6, "error", "", "no valid response"))
    judgement = Judge().judge(Judge().read(records), server=False)
    assert [one.symptom for one in judgement.violations] == symptoms
