"""`path`, with our own proxy as the intermediary. tests/peers has it with nginx."""

import asyncio
import time

import pytest

from flawed.gateways import AppendsItsError, ByteRelay, EndsQuietly, NeverPassesACutOn, running
from ports import free_port
from stream_harness import HarnessError
from stream_harness.engine.live.path import Route, probe_path
from stream_harness.faults.schedule import parse_fault
from stream_harness.model.settings import Settings
from stream_harness.model.trace import Data, End, Recorder, Request, Response
from stream_harness.model.verdict import Violation
from stream_harness.proxy.server import Proxy
from stream_harness.proxy.upstream import Upstream
from stream_harness.results.tally import Tally
from stream_harness.rules.judge import Judge
from stream_harness.rules.path import check_path
from stream_harness.traces.redaction import Redactor


async def probe(origin, *faults, listen=None, play_origin=False):
    behind = f"http://127.0.0.1:{listen[1]}/slow" if listen else origin
    specs = [parse_fault(fault) for fault in faults]
    tally = Tally(Redactor())
    async with Proxy(Upstream(behind), Recorder(lambda record: None), specs) as path:
        route = Route(
            public=path.url,
            origin=origin,
            play_origin=play_origin,
            listen=listen,
            body=None,
            seconds=3.5,
        )
        await probe_path(route, Settings(), tally)
    symptoms = [id.rpartition("/")[2] for id in tally.proofs]
    return symptoms, [line.partition(":")[0] for line in tally.not_covered]


async def test_it_names_what_the_path_does_and_what_was_not_tried(origin):
    idle, cut = "Closing of idle streams", "A cut that becomes a clean end"
    slow = origin + "/slow"

    def unused():
        return f"http://127.0.0.1:{free_port()}"

    cases = [
        (lambda: probe(slow), [], [idle, cut]),
        (lambda: probe(origin), [], ["Buffering and compression", idle, cut]),
        (lambda: probe(slow, "latency:seconds=0.05"), [], [idle, cut]),
        (lambda: probe(slow + "/broken"), [], [idle]),
        (lambda: probe(slow, "stall:at=body,seconds=1.3,times=forever"), ["buffered"], [idle, cut]),
        (lambda: probe(slow + "/idle", "cut:event=2,times=forever"), ["closed-early"], [cut]),
        (
            lambda: probe(slow + "/broken", "cut:event=7,how=eof,times=forever"),
            ["cut-became-clean-end"],
            [idle],
        ),
        (lambda: probe(unused(), play_origin=True), [], []),
        (lambda: probe(origin, listen=("127.0.0.1", free_port())), [], []),
    ]

    found = await asyncio.gather(*(run() for run, *_ in cases))
    assert found == [(symptoms, untried) for _, symptoms, untried in cases]


async def test_a_pause_of_ours_is_not_taken_for_buffering(origin):
    asyncio.get_running_loop().call_later(0.4, time.sleep, 1.5)
    symptoms, untried = await probe(origin + "/slow")
    assert (symptoms, len(untried)) == ([], 2)


async def test_a_side_that_gives_no_stream_is_no_finding(origin):
    with pytest.raises(HarnessError, match="it answered 401"):
        await probe(origin, "status:code=401,times=2")
    with pytest.raises(HarnessError, match="cannot connect"):
        await probe(f"http://127.0.0.1:{free_port()}")


@pytest.mark.parametrize(
    ("origin_times", "public_times", "symptoms"),
    [
        ([at / 5 for at in range(20)], [4] * 20, ["buffered"]),
        ([0, 0.1, 0.2, 1.2, 1.3, 1.4], [0, 0, 0, 0, 0, 0.5], []),
    ],
)
def test_streams_that_differ_are_compared_by_rhythm(origin_times, public_times, symptoms):
    records = []
    readers = {"origin": origin_times, "public/plain": public_times, "public/gzip": public_times}
    for conn, (reader, times) in enumerate(readers.items()):
        records += [
            Request(conn, 0, "GET", "/", reader=reader),
            Response(conn, 0, 200, {"content-type": "text/event-stream"}),
            *(Data(conn, t, f"data: {reader} {at}\n\n") for at, t in enumerate(times)),
            End(conn, times[-1], "server", "eof"),
        ]
    found = check_path(Judge().read(records))
    assert [one.symptom for one in found if isinstance(one, Violation)] == symptoms


@pytest.mark.parametrize(("closed", "symptom"), [(1.1, "closed-early"), (3, "idle-closed")])
def test_a_close_is_put_down_to_idleness_only_after_a_silence(closed, symptom):
    records = []
    for conn, reader in enumerate(["origin", "public/plain", "public/gzip"]):
        records += [
            Request(conn, 0, "GET", "/", reader=reader),
            Response(conn, 0, 200, {"content-type": "text/event-stream"}),
            *(Data(conn, t, f"data: {t}\n\n") for t in (0, 0.5, 1)),
            End(conn, closed, "server", "fin") if conn else End(conn, 9, "client", "fin"),
        ]
    found = check_path(Judge().read(records))
    assert [one.symptom for one in found if isinstance(one, Violation)] == [symptom]


async def test_a_path_that_drops_headers_is_judged_on_how_it_passes_a_cut_on():
    async def through(kind):
        async with running(kind) as settings:
            route = Route(
                public=settings["gateway_url"],
                origin=f"http://{settings['listen']}",
                play_origin=True,
                listen=None,
                body=None,
                seconds=3.5,
            )
            tally = Tally(Redactor())
            await probe_path(route, Settings(), tally)
        return list(tally.proofs), tally.not_covered

    cases = [
        (ByteRelay, []),
        (AppendsItsError, []),
        (EndsQuietly, ["timely/sse/path/cut-became-clean-end"]),
        (NeverPassesACutOn, ["timely/sse/path/cut-not-passed-on"]),
    ]
    # Pauses too short to spoil a reading must not use up the time that shows a cut to be held.
    # They fall in the second reading, which has its marks in the query.
    for number in range(10):
        asyncio.get_running_loop().call_later(2.6 + number / 4, time.sleep, 0.15)
    found = await asyncio.gather(*(through(kind) for kind, _ in cases))
    assert found == [(ids, []) for _, ids in cases]
