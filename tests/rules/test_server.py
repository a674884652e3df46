"""Server rules on small traces."""

import json

import pytest

from protocols.describing import connection as exchange
from report.report_kit import connection, event
from stream_harness.rules import paged
from stream_harness.rules.judge import Judge


def violations(records):
    judge = Judge()
    judgement = judge.judge(judge.read(records), client=False)
    assert not judgement.unsure
    return judgement.violations


@pytest.mark.parametrize(("id", "race"), [("7", False), ("1798000000123-0", True)])
def test_ids_from_the_clock_clash_only_by_a_race(id, race):
    [found] = violations(connection(1, event(1, id=id) + event(2, id=id) + event(3)))
    assert (found.symptom, found.race) == ("shared-id", race)


def test_a_seq_beyond_64_bits_is_judged_in_a_trace_too_large_for_memory(monkeypatch):
    monkeypatch.setattr(paged, "_MEMORY_BYTES", 0)
    params = {"namespace": [], "timestamp": 1, "data": {}}
    envelopes = [
        {"type": "event", "method": "custom", "params": params, "seq": seq, "event_id": str(seq)}
        for seq in (1 << 70, 1 << 69)
    ]
    sent = "".join(f"data: {json.dumps(one)}\n\n" for one in envelopes)
    records = exchange(1, "POST", "/threads/t/stream/events", {"channels": ["custom"]}, sent=sent)
    assert "seq-order" in [one.rule for one in violations(records)]
