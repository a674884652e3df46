"""From a capture to a verdict, a replay and a regression test."""

import json
import shlex

import aiohttp
import pytest

from captures.test_json_lines import line
from flawed.clients import KeepsAClearedCursor
from gates import gate, ids
from stream_harness import check
from stream_harness.engine.conclusion import Concluder
from stream_harness.engine.context import StandIns
from stream_harness.engine.incidents.replay import Recording
from stream_harness.engine.incidents.session import replay
from stream_harness.model.settings import Settings
from stream_harness.peers.embedded.server import embedded_server, listening
from stream_harness.peers.reference.driver import ReferenceDriver
from stream_harness.peers.reference.follower import Follower
from stream_harness.results.tally import Tally
from stream_harness.rules import paged
from stream_harness.rules.judge import Judge
from stream_harness.traces.redaction import Redactor

RUN = "/threads/t/runs/r/stream"


def part(number):
    return f'event: values\ndata: {{"n": {number}}}\nid: 170000000000{number}-0\n\n'


def entry(second, body, cursor=None, status=200, error=None, method="GET", url=RUN):
    headers = [{"name": "Last-Event-ID", "value": cursor}] if cursor else []
    content = {"mimeType": "text/event-stream"} | ({} if body is None else {"text": body})
    return {
        "startedDateTime": f"2027-01-01T00:00:{second:02}.000Z",
        "time": 100,
        "request": {"method": method, "url": f"https://example.test{url}", "headers": headers},
        "response": {
            "status": status,
            "headers": [
                {"name": "Content-Type", "value": "text/event-stream"},
                {"name": "Location", "value": f"https://example.test{RUN}"},
            ],
            "content": content,
            "_error": error,
        },
    }


def har(tmp_path, *entries):
    path = tmp_path / "incident.har"
    path.write_text(json.dumps({"log": {"creator": {"name": "WebInspector"}, "entries": entries}}))
    return path


CUT = entry(
    0,
    part(1) + part(2) + 'event: values\ndata: {"n',
    "-1",
    error="net::ERR_INCOMPLETE_CHUNKED_ENCODING",
)


@pytest.mark.parametrize(
    ("again", "found"),
    [
        (entry(2, part(3), "1700000000002-0"), []),
        (entry(2, part(2) + part(3), "1700000000002-0"), [("resume-exclusive", "server")]),
        (entry(2, part(4)), [("cursor-tracks", "client")]),
    ],
)
def test_an_incident_is_blamed_on_the_right_side(tmp_path, again, found):
    outcome = check(har(tmp_path, CUT, again))
    assert [(one.rule, one.blame) for one in outcome.findings] == found
    assert "inside an event" in outcome.result.details["story"][1]
    assert "after 1.90 s" in outcome.result.details["story"][2]


def test_a_body_that_the_tool_dropped_is_inconclusive(tmp_path):
    outcome = check(har(tmp_path, entry(0, None, error="net::ERR_ABORTED")))
    assert (outcome.result.exit_status, outcome.findings) == (3, [])


def message(*tokens, first_seq=1, total="abc"):
    steps = [
        {"event": "message-start", "role": "ai", "id": "m"},
        {"event": "content-block-start", "index": 0, "content": {"type": "text", "text": ""}},
        *({"event": "content-block-delta", "index": 0, "delta": {"text": one}} for one in tokens),
        {"event": "content-block-finish", "index": 0, "content": {"type": "text", "text": total}},
    ]
    return [
        json.dumps(
            {
                "type": "event",
                "event_id": json.dumps(step),
                "seq": seq,
                "method": "messages",
                "params": {"namespace": [], "data": step},
            }
        )
        for seq, step in enumerate(steps, first_seq)
    ]


def body(tmp_path, name, events):
    (tmp_path / name).write_text("".join(f"data: {event}\n\n" for event in events))
    return tmp_path / name


def test_a_loss_with_a_dense_seq_is_found_with_a_reference_and_without(tmp_path):
    lossy = message("a", "c")
    connections = body(tmp_path, "1.sse", lossy[:3]), body(tmp_path, "2.sse", lossy[3:])
    reference = body(tmp_path, "whole.sse", message("a", "b", "c"))
    assert [one.rule for one in check(*connections).findings] == ["message-content"]
    assert [one.rule for one in check(*connections, golden=reference).findings] == [
        "resume-complete"
    ]
    assert check(connections[1]).verdict == check(reference).verdict == "pass"


def test_a_trace_too_large_for_memory_gets_the_same_verdict(tmp_path, monkeypatch):
    tokens = [f"{number} " for number in range(3000)]
    events = message(*tokens, total="".join(tokens))
    path = body(tmp_path, "long.sse", [*events[:2000], events[100], *events[2000:]])
    held = check(path).findings
    monkeypatch.setattr(paged, "_MEMORY_BYTES", 0)
    assert check(path).findings == held
    assert {one.rule for one in held} == {"no-repeat", "message-content"}


async def test_a_replay_has_the_same_bytes_statuses_and_endings(tmp_path):
    path = har(tmp_path, CUT, entry(1, "", status=503), entry(2, part(3), "1700000000002-0"))
    recording = Recording("incident", [path], Judge(), Tally(Redactor()))
    got = []
    async with (
        listening(recording.replay_server(0).routes()) as url,
        aiohttp.ClientSession() as session,
    ):
        for _ in range(3):
            async with session.get(url + RUN, allow_redirects=False) as response:
                received, whole = b"", True
                try:
                    async for chunk in response.content.iter_any():
                        received += chunk
                except aiohttp.ClientPayloadError:
                    whole = False
                got.append((response.status, received.decode(), whole))
                assert response.headers["Location"] == RUN
    assert got == [
        (200, CUT["response"]["content"]["text"], False),
        (503, "", True),
        (200, part(3), True),
    ]


async def played(path, follower=None, save=None, **options):
    settings = Settings(**options)
    concluder = Concluder(settings, keeps_files=False)
    tally = Tally(concluder.redactor)
    stand_ins = StandIns(driver=follower and ReferenceDriver(follower=follower))
    await replay(settings, [str(path)], 0, save, tally, stand_ins)
    return concluder.conclude(tally).result


@pytest.fixture
def cleared(tmp_path):
    first = entry(
        0,
        part(1) + part(2) + 'event: values\ndata: {"n": 3}\nid:\n\n',
        "-1",
        error="net::ERR_CONNECTION_RESET",
    )
    return har(tmp_path, first, entry(2, part(4), "1700000000002-0"))


async def test_an_incident_fails_the_flawed_client_and_becomes_its_regression_test(
    tmp_path, cleared
):
    saved = tmp_path / "tests" / "cleared.yaml"
    result = await played(cleared, KeepsAClearedCursor, saved)
    assert ids(result) == ["cursor-reset/langgraph-runs/runs.join_stream/old-cursor-kept"]
    assert (await played(cleared, Follower)).verdict == "pass"
    assert "empty-id" in saved.read_text()
    assert ids(await gate(follower=KeepsAClearedCursor, scenario=(str(saved),))) == ids(result)
    assert (await gate(follower=Follower, scenario=(str(saved),))).verdict == "pass"


async def test_an_incident_that_passes_is_saved_whole(tmp_path, cleared):
    saved = tmp_path / "tests" / "cleared.yaml"
    await played(cleared, Follower, saved)
    assert "trace: cleared.trace.jsonl" in saved.read_text()
    assert (await gate(follower=KeepsAClearedCursor, scenario=(str(saved),))).verdict == "fail"


async def test_a_replay_is_reproduced_with_the_options_that_replay_has(cleared):
    result = await played(cleared, KeepsAClearedCursor, golden="configured.jsonl", seed=3)
    assert shlex.split(result.findings[0].reproduce) == ["stream-harness", "replay", str(cleared)]


async def test_json_lines_with_no_headers_are_replayed_as_json_lines(tmp_path):
    (path := tmp_path / "answer.jsonl").write_text(line("a") + line("", done=True))
    result = await played(path, Follower)
    assert (result.verdict, list(result.evidence), result.counts.events) == ("pass", ["ollama"], 2)


async def test_a_capture_with_no_request_is_replayed_in_the_profile_that_is_given(tmp_path):
    profile = tmp_path / "own.yaml"
    profile.write_text(
        "{name: own, framing: ndjson, request: {path: /}, events: {kind: data.t, terminal: end}}"
    )
    (path := tmp_path / "answer.jsonl").write_text('{"t":"token"}\n{"t":"end"}\n')
    result = await played(path, client="reference", profile=(str(profile),))
    assert (result.verdict, list(result.evidence), result.counts.events) == ("pass", ["own"], 2)


async def test_an_incidents_faults_are_applied_to_a_live_server(tmp_path):
    path = har(tmp_path, CUT, entry(2, part(3), "1700000000002-0"))
    async with embedded_server() as url:
        result = await played(path, save=tmp_path / "cut.yaml", target_url=url)
    assert result.verdict == "pass"
    assert result.counts.resumes
    assert "cut:how=fin,event=3,at=data" in (tmp_path / "cut.yaml").read_text()


async def test_a_folder_of_incidents_is_a_case_each(tmp_path):
    har(tmp_path, CUT, entry(2, part(4)))
    (tmp_path / "pair").mkdir()
    for name, events in (
        ("1.sse", message("a", "b", "c")[:3]),
        ("2.sse", message("a", "b", "c")[3:]),
    ):
        body(tmp_path / "pair", name, events)
    result = await gate(traces=(str(tmp_path),))
    outcomes = {case.name: case.outcome for case in result.cases}
    assert outcomes == {"incident/incident.har": "failed", "incident/pair": "passed"}


async def test_an_incident_with_a_browsers_file_name_can_be_run_again(tmp_path):
    har(tmp_path, CUT, entry(2, part(4))).rename(tmp_path / "example.test (1).har")
    result = await gate(traces=(str(tmp_path),))
    keyword = shlex.split(result.findings[0].reproduce)[-1]
    assert ids(await gate(keyword, traces=(str(tmp_path),))) == ids(result)


async def test_no_incident_hides_another_of_the_same_name(tmp_path):
    folders = [tmp_path / team / "incidents" for team in ("web", "api")]
    for folder, again in zip(folders, (part(4), part(3)), strict=True):
        folder.mkdir(parents=True)
        har(folder, CUT, entry(2, again))
    assert (await gate(traces=tuple(map(str, folders)))).counts.cases == 2
