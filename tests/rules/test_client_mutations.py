"""No loss, repeat, truncation or hang that is planted in a sound client's trace goes unseen."""

import asyncio
import random

import pytest

from rules.client_mutations import fate, mutations
from stream_harness.engine.context import StandIns
from stream_harness.engine.gate import run_gate
from stream_harness.model.settings import Settings
from stream_harness.peers.reference.driver import ReferenceDriver
from stream_harness.results.tally import Tally
from stream_harness.rules.judge import Judge
from stream_harness.traces.redaction import Redactor

CALLS = (
    *("sse/sse", "langgraph-runs/runs.stream", "langgraph-runs/runs.wait"),
    *("langgraph-events/threads.stream.subscribe", "langgraph-events/threads.stream.messages"),
    *("openai-chat/stream", "openai-chat/stream.text", "mcp/stream", "mcp/stream.text"),
)
SCENARIOS = (
    *("control", "resume-after-cut[end-fin]", "resume-after-cut[data-eof]"),
    *("refused-then-served[503]", "refused-for-good[code_404]", "backoff-under-errors[503]"),
    *("accepted-then-dropped", "duplicate-shown-once[0]", "cursorless-reconnect-warns"),
)
SAMPLE = 300


class KeepsTraces(Tally):
    def __init__(self):
        super().__init__(Redactor())
        self.traces = {}

    def add(self, trial):
        self.traces[trial.name] = list(trial.records)
        super().add(trial)


def sound_traces():
    names = {f"{call}/{scenario}" for call in CALLS for scenario in SCENARIOS}
    tally = KeepsTraces()
    asyncio.run(run_gate(Settings(), names.__contains__, tally, StandIns(None, ReferenceDriver())))
    assert not tally.proofs
    return dict(sorted(tally.traces.items()))


@pytest.fixture(scope="module")
def traces():
    return sound_traces()


@pytest.mark.parametrize("kind", ["loss", "repeat", "truncation", "hang"])
def test_nothing_planted_survives(traces, kind):
    planted = [
        (name, position, records)
        for name, trace in traces.items()
        for its_kind, position, records in mutations(trace)
        if its_kind == kind
    ]
    assert len(planted) > SAMPLE
    judge, sample = Judge(), random.Random(0).sample(planted, SAMPLE)
    assert [(name, at) for name, at, records in sample if fate(judge, records) == "survived"] == []
