"""The defects and races of real servers, from recordings, so that no rule stops seeing one."""

from pathlib import Path

import pytest
from msgspec.structs import replace

from stream_harness.rules.judge import Judge
from stream_harness.traces.files import read_trace

FIXTURES = Path(__file__).parents[2] / "fixtures"
DEFECTS = FIXTURES / "defects"
EVENTS, SOCKET = "langgraph-events/events", "langgraph-ws/websocket"
RUN, THREAD = "langgraph-runs/run-stream", "langgraph-runs/thread-stream"

FINDINGS = {
    "langgraph-api-0.16.7": {
        "events-content-changed-lifecycle": [
            f"error replay-stable/{EVENTS}/content-changed:lifecycle"
        ],
        "events-id-changed-lifecycle": [f"error replay-stable/{EVENTS}/id-changed:lifecycle"],
        "events-interleaved-messages": [f"warning grammar/{EVENTS}/interleaved-messages"],
        "events-lost-during-run": [f"error resume-complete/{EVENTS}/lost-during-run (race)"],
        "events-not-replayed-custom": [f"error resume-complete/{EVENTS}/not-replayed:custom"],
        "events-silent": [f"warning bad-cursor/{EVENTS}/silent"],
        "run-stream-not-replayed-error": [f"error resume-complete/{RUN}/not-replayed:error"],
        "run-stream-repeated": [f"error no-repeat/{RUN}/repeated (race)"],
        "run-stream-shared-id": [f"error id-unique/{RUN}/shared-id (race)"],
        "run-stream-silent": [f"warning bad-cursor/{RUN}/silent"],
        "thread-stream-lost-during-run": [f"error resume-complete/{THREAD}/lost-during-run (race)"],
        "thread-stream-not-replayed-error": [f"error resume-complete/{THREAD}/not-replayed:error"],
        "thread-stream-shared-id": [
            f"error id-unique/{RUN}/shared-id (race)",
            f"error id-unique/{THREAD}/shared-id (race)",
        ],
        "thread-stream-silent": [f"warning bad-cursor/{THREAD}/silent"],
        "websocket-content-changed-lifecycle": [
            f"error replay-stable/{SOCKET}/content-changed:lifecycle"
        ],
        "websocket-covered-resent": [
            f"error replay-stable/{SOCKET}/id-changed:lifecycle",
            f"error resume-exclusive/{SOCKET}/covered-resent (race)",
        ],
        "websocket-id-changed-lifecycle": [f"error replay-stable/{SOCKET}/id-changed:lifecycle"],
        "websocket-interleaved-messages": [f"warning grammar/{SOCKET}/interleaved-messages"],
        "websocket-lost-during-run": [f"error resume-complete/{SOCKET}/lost-during-run (race)"],
        "websocket-not-replayed-custom": [f"error resume-complete/{SOCKET}/not-replayed:custom"],
        "websocket-silent": [
            f"warning bad-cursor/{SOCKET}/silent (race)",
            f"warning grammar/{SOCKET}/interleaved-messages",
        ],
    },
    "langgraph-1.2.18": {
        "events-differs-from-remote": [f"error golden/{EVENTS}/differs"],
        "events-foreign-namespace": [f"error grammar/{EVENTS}/foreign-namespace"],
        "events-paused-tool-failed": [f"error grammar/{EVENTS}/paused-tool-failed"],
        "run-stream-differs-from-detached": [f"error golden/{RUN}/differs"],
        "run-stream-foreign-namespace": [
            f"error id-unique/{RUN}/shared-id (race)",
            f"warning grammar/{RUN}/foreign-namespace",
        ],
        "run-stream-subgraph-message": [f"warning filter/{RUN}/subgraph-message"],
    },
}


def golden_for(path, judge):
    _, _, job = path.stem.partition("-differs-from-")
    return judge.read(read_trace(FIXTURES / "golden" / f"{job}.jsonl")) if job else None


@pytest.mark.parametrize(
    "path", sorted(DEFECTS.glob("*/*.jsonl")), ids=lambda path: f"{path.parent.name}/{path.stem}"
)
def test_a_recorded_defect_gets_exactly_its_findings(path):
    judge = Judge()
    judgement = judge.judge(judge.read(read_trace(path), golden_for(path, judge)), client=False)
    found = {
        f"{violation.level} {violation.id}" + (" (race)" if violation.race else "")
        for violation in judgement.violations
    }
    assert sorted(found) == FINDINGS[path.parent.name][path.stem]
    assert {violation.blame for violation in judgement.violations} == {"server"}
    assert judgement.unsure == []


@pytest.mark.parametrize(("is_taken_later", "symptoms"), [(True, ["silent"]), (False, [])])
def test_a_refusal_that_is_taken_back_is_no_answer_to_a_bad_cursor(is_taken_later, symptoms):
    records = list(read_trace(DEFECTS / "langgraph-api-0.16.7/websocket-silent.jsonl"))
    at = next(at for at, each in enumerate(records) if '"since"' in getattr(each, "text", ""))
    command, success = records[at : at + 2]
    too_early = replace(success, text='{"type":"error","id":1,"error":"no_such_run"}')
    records[at : at + 2] = [command, too_early, *([command, success] if is_taken_later else [])]
    judge = Judge()
    found = judge.judge(judge.read(records), client=False).violations
    assert [each.symptom for each in found if each.rule == "bad-cursor"] == symptoms


def test_every_listed_defect_has_its_recording():
    listed = {
        DEFECTS / release / f"{name}.jsonl" for release in FINDINGS for name in FINDINGS[release]
    }
    assert listed == set(DEFECTS.glob("*/*.jsonl"))
