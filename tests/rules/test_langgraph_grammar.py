"""Each symptom of LangGraph's grammar, beside a sound run that is nearly the same."""

import pytest

from rules.server_kit import EVENTS, RunStream, Sent, Trace, lifecycle, run, without

CHILD = ("child:1",)


def step(event, **fields):
    return Sent("messages", {"event": event, **fields})


def tool(event, call="call_1", **fields):
    return Sent("tools", {"event": event, "tool_call_id": call, "tool_name": "look", **fields})


def within(scope, events):
    return [event.but(scope=scope) for event in events]


START, FINISH = step("message-start", role="ai", id="m1"), step("message-finish")
OPEN = step("content-block-start", index=0, content={"type": "text", "text": ""})
DELTA = step("content-block-delta", index=0, delta={"type": "text-delta", "text": "ha"})
CLOSE = step("content-block-finish", index=0, content={"type": "text", "text": "haha"})
MESSAGE = [START, OPEN, DELTA, DELTA, CLOSE, FINISH]
CALL = {"type": "tool_call", "id": "call_1", "name": "look"}
ASKS_FOR_TOOL = [START, OPEN, step("content-block-finish", index=0, content=CALL), FINISH]
TOOL = [tool("tool-started"), tool("tool-finished")]
ASKS_FOR_INPUT = Sent("input.requested", {"interrupt_id": "pause-7"})

# Each is (flawed, sound).
RUNS = {
    "error grammar/no-terminal-event": (run(*MESSAGE, ending=None), run(*MESSAGE)),
    "warning grammar/ended-twice": (
        run(lifecycle("completed"), ending="failed"),
        run(lifecycle("completed"), lifecycle("running"), ending="failed"),
    ),
    "error grammar/no-open-message": (run(*MESSAGE[1:]), run(*MESSAGE)),
    "warning grammar/no-open-block": (run(*without(MESSAGE, 1)), run(*MESSAGE)),
    "error grammar/block-restarted": (run(START, OPEN, *MESSAGE[1:]), run(*MESSAGE, *MESSAGE)),
    "warning grammar/block-unfinished": (
        run(*without(MESSAGE, 4)),
        run(*MESSAGE[:4], step("error")),
    ),
    "warning grammar/message-unfinished": (run(*MESSAGE[:5]), run(*MESSAGE[:5], ending="failed")),
    "warning grammar/interleaved-messages": (
        run(START, *MESSAGE, FINISH),
        run(START, lifecycle("started", CHILD), *within(CHILD, MESSAGE), FINISH),
    ),
    "error message-content/deltas-differ": (run(*without(MESSAGE, 2)), run(*MESSAGE)),
    "error grammar/foreign-namespace": (
        run(*within(CHILD, MESSAGE)),
        run(*within(CHILD, MESSAGE), lifecycle("started", CHILD)),
    ),
    "error grammar/tool-not-started": (run(TOOL[1]), run(*TOOL)),
    "warning grammar/tool-unfinished": (run(TOOL[0]), run(TOOL[0], ending="interrupted")),
    "error grammar/tool-id-differs": (
        run(*ASKS_FOR_TOOL, tool("tool-started", "other"), tool("tool-finished", "other")),
        run(*ASKS_FOR_TOOL, *TOOL),
    ),
    "error grammar/paused-tool-failed": (
        run(TOOL[0], tool("tool-error", message="Interrupt(pause-7)"), ASKS_FOR_INPUT),
        run(TOOL[0], tool("tool-error", message="no such page"), ASKS_FOR_INPUT),
    ),
}


@pytest.mark.parametrize("finding", RUNS)
def test_event_streams(finding):
    flawed, sound = RUNS[finding]
    assert Trace(EVENTS).witness(flawed).findings() == [finding]
    assert Trace(EVENTS).witness(sound).findings() == []


VALUES, UPDATE = Sent("values", {"step": 1}), Sent("updates", {"model": {}})


def token(node):
    return Sent("messages", [{"content": "ha"}, {"langgraph_node": node}])


# Each is (whether subgraphs were asked for, flawed, sound).
PARTS = {
    "error envelope/unreadable": (False, [VALUES.but(data='{"step"')], [VALUES]),
    "error filter/subgraph-event": (False, [VALUES, VALUES.but(scope=CHILD)], [VALUES, VALUES]),
    "warning filter/subgraph-message": (False, [token("inner"), UPDATE], [token("model"), UPDATE]),
    "warning grammar/foreign-namespace": (
        True,
        [VALUES, *within(CHILD, [token("model")])],
        [VALUES, *within(CHILD, [VALUES, token("model")])],
    ),
}


@pytest.mark.parametrize("finding", PARTS)
def test_run_streams(finding):
    subgraphs, flawed, sound = PARTS[finding]
    assert Trace(RunStream(subgraphs)).witness(flawed).findings() == [finding]
    assert Trace(RunStream(subgraphs)).witness(sound).findings() == []
