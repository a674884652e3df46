"""The LangGraph profiles on odd input."""

import json

import pytest

from protocols.describing import connection, findings
from stream_harness.model.trace import Request
from stream_harness.protocols.base import Event
from stream_harness.protocols.langgraph.views import view
from stream_harness.protocols.registry import Profiles


@pytest.mark.parametrize("event_id", [[], {}, 7])
def test_an_event_id_of_the_wrong_type_is_a_finding(event_id):
    params = {"namespace": [], "data": {}}
    envelope = {"type": "event", "method": "values", "event_id": event_id, "params": params}
    sent = f"data: {json.dumps(envelope)}\n\n"
    records = connection(1, "POST", "/threads/t/stream/events", {"channels": []}, sent=sent)
    assert findings(records) == {"warning envelope/wrong-type"}


def test_a_path_that_looks_like_a_broken_host_is_still_a_path():
    request = Request(1, 0, "GET", "//[/runs/r/stream?stream_mode=values")
    assert Profiles().surface_for(request).subscription(request).filter.channels == ("values",)
    assert Profiles().surface_for(Request(1, 0, "GET", "//[")) is None


def test_a_null_in_a_delta_adds_no_text():
    delta = {"event": "content-block-delta", "delta": {"text": "Hi", "reasoning": None}}
    steps = [json.dumps(step).encode() for step in ({"event": "message-start"}, delta)]
    [message] = view("messages").project([Event("messages", step, step) for step in steps])
    assert (message["text"], message["reasoning"]) == ("Hi", "")
