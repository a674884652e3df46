"""Every symptom of the client's rules on a small trace, beside a sound twin.

Each function writes one trace in two ways: as the flawed client leaves it, and as a sound one does.
"""

import pytest

from rules.client_kit import (
    ClientTrace,
    as_stream,
    capture,
    chat,
    chunk,
    envelope,
    event,
    event_source,
    events,
    run_stream,
    thread,
)
from stream_harness.model.trace import Call, Fired, Header, Message, Paused, Response, Seen, Waited
from stream_harness.rules.client.chains import is_stalled
from stream_harness.rules.client.retries import shape_of
from stream_harness.rules.client.waits import BLURRED
from stream_harness.rules.judge import Judge

TWINS = []
WHOLE = events(1, 2, 3)
VALUES = [envelope(1), envelope(2), envelope(3)]
DONE = envelope(4, "lifecycle", event="completed")
THREAD = as_stream(*VALUES, DONE)
CHUNKS = [chunk("a"), chunk("b", "stop")]
ANSWER = as_stream(*CHUNKS) + "data: [DONE]\n\n"
PART = "event: values\ndata: {}\nid: 1\n\n"


def twin(*findings, **variant):
    def register(write):
        TWINS.append(pytest.param(write, variant, list(findings), id="+".join(findings)))
        return write

    return register


def parsed(*values):
    return [{"json": value} for value in values]


def since(seq):
    return thread().body | {"since": seq}


def cut_after_one(**arguments):
    return event_source(**arguments).opens(event(1)).shows(1).cut()


@twin("delivery/misread", shown=(1, 3))
@twin("delivery/doubled", shown=(1, 2, 2, 3))
@twin("delivery/out-of-order", shown=(2, 1, 3))
@twin("phantom-event/made-up", shown=(1, 2, 3, 9))
def unbroken_stream(flawed, shown):
    return event_source().opens(WHOLE).ends().shows(*(shown if flawed else (1, 2, 3))).finishes()


@twin("delivery/misread@bom", fault="bom")
@twin("delivery/misread@split", fault="fragment")
def legal_framing(flawed, fault):
    trace = event_source().opens(WHOLE, fault=fault).ends()
    return trace.shows(9 if flawed else 1, 2, 3).finishes()


@twin("delivery/misread@split", excuse={"seconds": 2})
@twin("delivery/misread@split", excuse={"timeout": 0.2})
def raise_during_a_stall(flawed, excuse):
    case = {"seconds": 0.5} | ({} if flawed else excuse)
    trace = event_source(reconnects=False, timeout=case.get("timeout"))
    trace.opens(event(1) + "event: token\n").shows(1).fault("stall", seconds=case["seconds"])
    return trace.wait(0.2).ends("client", "fin").raises()


@twin("cursor-tracks/headers-dropped")
def reconnect_with_the_callers_headers(flawed):
    given = {"x-caller": "a"}
    trace = event_source().opens(event(1), headers=given).shows(1).cut()
    trace.opens(event(2), "1", headers={} if flawed else given)
    return trace.ends().shows(2).finishes(events(1, 2))


@twin("delivery/misread@spaces", text=" a ")
@twin("delivery/misread@empty-data", text="")
@twin("delivery/misread@multiline", text="a\nb")
@twin("delivery/misread@line-separator", text="a\u2028b")
@twin("delivery/misread@colon", text="a: b")
def awkward_text(flawed, text):
    stream = "".join(f"data: {line}\n" for line in text.split("\n")) + "\n"
    shown = [] if flawed else [{"data": text}]
    return event_source().opens(event(1) + stream).ends().shows(1).items(*shown).finishes()


@twin("delivery/misread")
def hole_before_a_drop(flawed):
    trace = event_source(reconnects=False).opens(WHOLE).cut()
    return trace.shows(*((1, 3) if flawed else (1, 2))).raises()


@twin("delivery/misread")
def hole_before_a_reconnect_with_no_cursor(flawed):
    without_ids = "".join(f"event: token\ndata: word {number}\n\n" for number in (1, 2, 3))
    trace = event_source().opens(without_ids).cut().shows(*((2,) if flawed else (1, 2))).logs()
    return trace.opens(event(4)).ends().shows(4).finishes()


@twin("delivery/invalid-json-accepted")
def json_over_two_lines(flawed):
    trace = event_source().opens("data: 0\n\ndata: [1\ndata: 2]\n\n").ends().items(*parsed(0))
    return trace.items(*parsed([12])).finishes() if flawed else trace.raises()


@twin("delivery/raised")
def raising(flawed):
    trace = event_source().opens(WHOLE).ends().shows(1, 2, 3)
    return trace.raises() if flawed else trace.finishes()


@twin("delivery/held-back?")
def holding_back(flawed):
    trace = event_source().opens(event(1)).shows(1).gets(event(2))
    if flawed:
        return trace.wait(2).gets(event(3)).shows(2, 3).ends().finishes()
    return trace.shows(2).wait(2).gets(event(3)).shows(3).ends().finishes()


@twin("delivery/id-altered?")
def id_after_a_resume(flawed):
    trace = cut_after_one().opens(event(2), "1").ends()
    return trace.shows(2, id="1" if flawed else "2").finishes()


@twin("delivery/id-not-inherited", reconnects=True)
@twin("delivery/id-not-inherited?", reconnects=False)
def inherited_id(flawed, reconnects):
    trace = event_source(reconnects).opens(event(1) + "event: token\ndata: word 2\n\n").ends()
    return trace.shows(1, id="1").shows(2, id="" if flawed else "1").finishes()


@twin("delivery/name-altered")
def name_beside_the_data(flawed):
    trace = chat().opens("event: part\n" + ANSWER).ends()
    first, second = parsed(*CHUNKS)
    return trace.items(first | {"event": "other" if flawed else "part"}, second).finishes()


@twin("delivery/error-logged?")
def logging(flawed):
    trace = event_source().logs().opens(WHOLE).ends().shows(1, 2, 3)
    return (trace.logs() if flawed else trace).finishes()


@twin("delivery/dedup-by-number?")
def renumbered(flawed):
    again = VALUES[1] | {"seq": 1}
    trace = thread().opens(as_stream(VALUES[0], again, DONE), fault="renumber")
    shown = [VALUES[0], DONE] if flawed else [VALUES[0], again, DONE]
    return trace.items(*shown, view="subscribe").finishes()


@twin("delivery/misread")
def new_event_under_a_used_id(flawed):
    """A client that dedups by id skips the second event, but has no excuse for the third."""
    renumbered = event(1) + event(1, "word 2") + event(2, "word 3") + event(3, "word 4")
    trace = event_source().opens(fault="renumber").gets(events(1, 2, 3, 4), side="sent")
    trace.gets(renumbered, side="delivered").ends()
    return (trace.shows(1, 4) if flawed else trace.shows(1, 3, 4)).finishes()


@twin("delivery/view-differs")
def accumulated_text(flawed):
    trace = chat("text").opens(ANSWER).ends()
    return trace.items("a" if flawed else "ab", view="text").finishes(ANSWER)


@twin("delivery/views-interfere")
def two_views(flawed):
    trace = thread()
    trace.records[0].arguments["views"] = ["values", "output"]
    trace.opens(THREAD).items({"n": 3}, view="values")
    return trace.items({"n": 1 if flawed else 3}, view="output").finishes(THREAD)


@twin("final-state/stale-result")
def final_value(flawed):
    trace = thread("output").opens(THREAD)
    return trace.items({"n": 2 if flawed else 3}, view="output").finishes(THREAD)


@twin("phantom-event/empty-event", block=": hello\n\n")
@twin("phantom-event/id-only-item?", block="id: 7\n\n")
def block_with_no_data(flawed, block):
    shown = [{"data": ""}] if flawed else []
    return event_source().opens(event(1) + block).ends().shows(1).items(*shown).finishes()


@twin("phantom-event/unfinished-event", pending="event: token\ndata: wo", data="wo")
@twin("phantom-event/unfinished-event-empty", pending="event: token\n", data="")
def unfinished_event(flawed, pending, data):
    shown = [{"event": "token", "data": data}] if flawed else []
    trace = event_source().opens(event(1) + pending).shows(1).cut().items(*shown)
    return trace.opens(event(2), "1").ends().shows(2).finishes()


@twin("phantom-event/reply-as-event?")
def reply_on_a_socket(flawed):
    call = Call("mini", "threads.stream", "langgraph-ws", arguments={"views": ["events"]})
    trace = ClientTrace(call, url="/threads/t/stream/events")
    trace.request(headers={"upgrade": "websocket"}).add(Response(1, trace.now, 101))
    trace.add(Message(1, trace.now, '{"type": "success", "id": 1, "result": {}}'))
    shown = [{"type": "success", "id": 1, "result": {}}] if flawed else []
    return trace.items(*shown).finishes()


@twin("dedup/shown-twice?")
def duplicate(flawed):
    trace = event_source().opens(events(1, 1, 2), fault="duplicate").ends()
    return trace.shows(*((1, 1, 2) if flawed else (1, 2))).finishes()


@twin("dedup/counted-twice")
def duplicate_in_a_projection(flawed):
    step = envelope(1, "custom", name="step", payload=1)
    trace = thread("extensions:step")
    trace.body = {"channels": ["custom", "lifecycle"]}
    trace.opens(as_stream(step, step, DONE), fault="duplicate")
    shown = [1, 1] if flawed else [1]
    return trace.items(*shown, view="extensions:step").finishes(as_stream(step, DONE))


@twin("dedup/answer-restarted", view="events", shown=parsed(CHUNKS[0], *CHUNKS))
@twin("dedup/answer-restarted", view="text", shown=["aab"])
def asking_again(flawed, view, shown):
    right = ["ab"] if view == "text" else parsed(*CHUNKS)
    trace = chat(view).opens(as_stream(CHUNKS[0])).cut().opens(ANSWER).ends()
    return trace.items(*(shown if flawed else right), view=view).finishes(ANSWER)


@twin("cursor-tracks/cursor-dropped", cursor=None, resent=(1, 2, 3))
@twin("cursor-tracks/cursor-behind", cursor="1", resent=(2, 3))
@twin("cursor-tracks/cursor-garbled", cursor="x2", resent=(3,))
@twin("cursor-tracks/cursor-ahead", cursor="3", resent=())
def resuming(flawed, cursor, resent):
    if not flawed:
        cursor, resent = "2", (3,)
    trace = event_source().opens(events(1, 2) + "id: 3\n").shows(1, 2).cut()
    trace.opens(events(*resent, 4), cursor).ends().shows(*resent, 4)
    return trace.finishes(events(1, 2, 3, 4))


@twin("cursor-tracks/cursor-absent?")
def replay_in_a_capture(flawed):
    trace = capture().opens(event(1)).cut()
    return (trace.opens(WHOLE) if flawed else trace.opens(events(2, 3), "1")).ends()


@twin("cursor-tracks/cursor-ahead", wait=0)
@twin("cursor-tracks/cursor-jumped?", wait=60)
def number_in_a_capture(flawed, wait):
    trace = capture(method="POST", url=thread().url, body=thread().body)
    trace.opens(as_stream(VALUES[0])).cut().gets(as_stream(VALUES[1]), "sent").wait(wait)
    return trace.opens(body=since(2 if flawed else 1))


@twin("cursor-tracks/cursor-ahead")
def number_past_an_event(flawed):
    rest = [*VALUES[2 if flawed else 1 :], DONE]
    trace = thread().opens(as_stream(VALUES[0])).cut()
    trace.opens(as_stream(*rest), body=since(rest[0]["seq"] - 1))
    return trace.items(VALUES[0], *rest, view="subscribe").finishes(THREAD)


@twin("cursor-tracks/stale-after-renumber?")
def old_number(flawed):
    sent = [VALUES[2], VALUES[0]]
    trace = thread().opens(as_stream(*sent), fault="renumber").cut()
    trace.opens(as_stream(DONE), body=since(3 if flawed else 1))
    return trace.items(*sent, DONE, view="subscribe").finishes()


@twin("cursor-tracks/subscription-changed")
def filter_on_a_resume(flawed):
    trace = run_stream()
    filtered = f"{trace.url}?stream_mode=values"
    trace.opens(PART, url=filtered).cut().items({"event": "values", "json": {}}, view="parts")
    return trace.opens(cursor="1", url=None if flawed else filtered).ends().finishes(PART)


@twin("cursor-reset/old-cursor-kept", kept="1")
@twin("cursor-reset/own-cursor-kept", kept="0")
def empty_id(flawed, kept):
    trace = event_source().opens(event(1) + "id:\n\n", "0").shows(1).cut("eof").logs()
    return trace.opens(event(2), kept if flawed else None).ends().shows(2).finishes()


@twin("cursorless-warning/silent?")
def no_cursor(flawed):
    trace = event_source().opens("event: token\ndata: word 1\n\n").shows(1).cut()
    return (trace if flawed else trace.logs()).opens(event(2)).ends().shows(2).finishes()


@twin("reconnect/gave-up:drop", how="fin")
@twin("reconnect/gave-up:clean-end", how="eof")
def giving_up(flawed, how):
    trace = event_source(reconnects=flawed).opens(event(1)).shows(1)
    return trace.cut(how).raises()


@twin("reconnect/gave-up:5xx")
def giving_up_at_a_refusal(flawed):
    return run_stream().opens(PART).cut().refused(503 if flawed else 404, "1").raises()


@twin("reconnect/gave-up:odd-id")
def id_outside_ascii(flawed):
    return event_source(reconnects=flawed).opens("id: é\ndata: a\n\n").cut().raises()


@twin("reconnect/budget-not-renewed")
def many_cuts(flawed):
    trace = cut_after_one().opens(event(2), "1").cut().opens(event(3), "2").cut().shows(2, 3)
    return trace.raises() if flawed else trace.opens(cursor="3").ends().finishes()


@twin("no-silent-end/partial-after-drop", how="fin", refusals=0)
@twin("no-silent-end/partial-after-clean-end", how="eof", refusals=0)
@twin("no-silent-end/partial-after-refusal", how="fin", refusals=1)
@twin("no-silent-end/partial-after-retries", how="fin", refusals=2)
def ending_short(flawed, how, refusals):
    trace = event_source(reconnects=flawed).opens(event(1)).shows(1).cut(how)
    trace.refused(404, "1", refusals)
    return trace.finishes(WHOLE) if flawed else trace.raises()


@twin("no-silent-end/partial-after-timeout")
def ending_at_a_timeout(flawed):
    trace = event_source(False, timeout=1).opens(event(1)).shows(1).fault("stall").wait(1)
    return trace.ends("client", "fin").finishes(WHOLE) if flawed else trace.ends("client").raises()


@twin("no-silent-end/partial-after-drop")
def ending_short_with_no_witness(flawed):
    trace = chat().opens(as_stream(CHUNKS[0])).items(*parsed(CHUNKS[0])).cut()
    return trace.finishes() if flawed else trace.raises()


@twin("no-silent-end/quit-early")
def quitting(flawed):
    shown = (1,) if flawed else (1, 2, 3)
    return event_source().opens(events(*shown)).shows(*shown).ends("client").finishes(WHOLE)


@twin("no-silent-end/stale-after-hook", view="output", shown={"n": 1})
@twin("no-silent-end/ended-after-hook?", view="subscribe", shown=VALUES[0])
def error_hook(flawed, view, shown):
    trace = thread(view).opens(as_stream(VALUES[0])).cut().refused(401).logs("hook")
    return trace.items(shown, view=view).finishes(THREAD) if flawed else trace.raises()


@twin("no-silent-end/ended-after-hook?")
def failure_told_only_to_a_hook(flawed):
    failed = as_stream(CHUNKS[0], {"error": {"message": "overloaded"}})
    trace = chat("text").opens(failed).ends().logs("hook")
    return trace.items("a", view="text").finishes(failed) if flawed else trace.raises()


@twin("no-silent-end/partial-after-clean-end")
def hook_before_a_reconnect(flawed):
    shown = (2,) if flawed else (2, 3)
    trace = cut_after_one().logs("hook").opens(events(*shown), "1").shows(*shown)
    return trace.ends("proxy" if flawed else "server").finishes(WHOLE)


@twin("delivery/misread")
def typed_client_that_drops_a_field(flawed):
    shown = [{"choices": sent["choices"]} for sent in (chunk("x" if flawed else "a"), CHUNKS[1])]
    return chat(abilities=["typed"]).opens(ANSWER).ends().items(*parsed(*shown)).finishes(ANSWER)


@twin("delivery/misread@failure-event")
def failure_shown_as_an_empty_chunk(flawed):
    failure = {"error": {"message": "overloaded"}}
    failed, shown = as_stream(CHUNKS[0], failure), parsed(CHUNKS[0], {} if flawed else failure)
    return chat().opens(failed).ends().items(*shown).finishes(failed)


@twin("no-silent-end/failure-swallowed")
def failure_in_the_stream(flawed):
    trace = chat("text").opens(as_stream(CHUNKS[0], {"error": {"message": "overloaded"}}))
    trace.add(Fired(1, trace.now, 0, {"fault": "error-event"}, effects=("breaking", "fails-run")))
    trace.ends("proxy")
    return trace.items("a", view="text").finishes(ANSWER) if flawed else trace.raises()


@twin("no-silent-end/hang")
def hanging(flawed):
    trace = event_source().opens(WHOLE).ends().shows(1, 2, 3)
    return trace.hangs() if flawed else trace.finishes()


@twin("no-silent-end/hang-after-drop", refusals=0)
@twin("no-silent-end/hang-after-404", refusals=2)
def hanging_after_a_break(flawed, refusals):
    trace = cut_after_one().refused(404, "1", refusals, waits=1)
    return trace.hangs(20) if flawed else trace.refused(404, "1").raises()


@twin("no-silent-end/hang-after-stall")
def hanging_at_a_stall(flawed):
    trace = event_source(False, timeout=1).opens(event(1)).shows(1).fault("stall")
    return trace.hangs() if flawed else trace.wait(1).ends("client", "fin").raises()


@twin("no-silent-end/crash")
def raising_out_of_reach(flawed):
    trace = chat().opens(as_stream(CHUNKS[0])).items(*parsed(CHUNKS[0])).cut()
    return trace.add(Seen(trace.now, "error", "uncaught" if flawed else "", "Error: it broke"))


@twin("no-silent-end/hang-after-last-event?")
def waiting_for_the_close(flawed):
    """With no marker after the answer, only the close says that nothing more will come."""
    trace = chat().opens(ANSWER if flawed else as_stream(*CHUNKS)).items(*parsed(*CHUNKS))
    return trace.fault("stall", event="last").hangs()


@twin("no-silent-end/connection-left-open?")
def leaving_a_connection(flawed):
    trace = event_source().opens(WHOLE).shows(1, 2, 3).finishes().wait(2)
    return trace.ends("proxy", "open") if flawed else trace.ends("client", "fin")


@twin("backoff/absent-when-refused", wait=0, headers={})
@twin("backoff/absent-when-refused", wait=0, headers={"retry-after": "Sun, 06 Nov 2044 08:49 GMT"})
@twin("backoff/flat-when-refused?", wait=1, headers={})
def waits_under_refusals(flawed, wait, headers):
    trace = capture().opens(event(1)).cut()
    for attempt in range(6):
        trace.refused(503, "1", waits=wait if flawed else 0.2 * 2**attempt, headers=headers)
    return trace


@twin("backoff/absent-when-accepted", wait=0)
@twin("backoff/flat-when-accepted?", wait=1)
def waits_under_drops(flawed, wait):
    trace = capture().opens(event(1)).cut()
    for attempt in range(6):
        trace.wait(wait if flawed else 0.2 * 2**attempt).opens(cursor="1").cut()
    return trace


@twin("backoff/absent-when-refused")
def same_question_under_refusals(flawed):
    trace = capture(method="POST", url=chat().url, body=chat().body)
    for attempt in range(6):
        trace.refused(429, waits=0 if flawed else 0.2 * 2**attempt)
    return trace


@twin("retry-after/ignored?", headers={"retry-after": "5"})
def retry_after(flawed, headers):
    trace = capture().refused(429, headers=headers).wait(1 if flawed else 5)
    return trace.opens(WHOLE).ends()


@twin("retry-limit/endless-when-refused?", sent=None)
@twin("retry-limit/endless-when-accepted?", sent="")
@twin("retry-limit/endless-when-empty?", sent="", how="eof")
@twin("retry-limit/endless-on-repeats?", sent=event(1))
def retrying(flawed, sent, how="fin"):
    trace = event_source().opens("retry: 1\n" + event(1)).shows(1).cut()
    for _ in range(20 if flawed else 5):
        if sent is None:
            trace.refused(503, "1")
        else:
            trace.opens(sent, "1").cut(how)
    return trace.hangs(None) if flawed else trace.raises()


@twin("retry-limit/after-204?")
def told_to_stop(flawed):
    trace = event_source().opens(event(1)).shows(1).cut().refused(204, "1")
    if flawed:
        trace.opens(event(2), "1").ends().shows(2)
    return trace.finishes(events(1, 2))


@twin("single-run/run-restarted", wait=0)
@twin("single-run/run-repeated?", wait=60)
def posting_again(flawed, wait):
    trace = capture(method="POST", url="/threads/t/runs/stream", body={"assistant_id": "a"})
    trace.opens().cut().wait(wait)
    return trace.opens(body=None if flawed else {"assistant_id": "b"})


@pytest.mark.parametrize(("write", "variant", "findings"), TWINS)
def test_the_flawed_client_is_accused_and_its_twin_is_not(write, variant, findings):
    assert write(True, **variant).findings() == findings
    sound = write(False, **variant)
    assert sound.findings() == []
    assert sound.judgement().held


@pytest.mark.parametrize(
    "trace",
    [
        pytest.param(cut_after_one().refused(503, "1", 2, waits=9).hangs(20), id="long-waits"),
        pytest.param(
            cut_after_one().refused(503, "1", headers={"retry-after": "30"}).hangs(20), id="asked"
        ),
        pytest.param(event_source().opens(event(1)).shows(1).hangs(None), id="in-progress"),
        pytest.param(event_source().opens(event(1)).fault("stall").hangs(), id="stalled"),
        pytest.param(holding_back(True).add(Paused(0.5, 2)), id="paused"),
        pytest.param(event_source().opens(event(1)).shows(1), id="no-last-word"),
        pytest.param(cut_after_one().finishes(), id="no-witness-and-no-known-end"),
        pytest.param(
            event_source().opens(events(1, 3)).ends().shows(1, 3).finishes(WHOLE), id="never-sent"
        ),
        pytest.param(
            event_source(timeout=1).opens().wait(1).ends("client", "fin").raises(), id="starved"
        ),
    ],
)
def test_what_cannot_be_judged_is_a_doubt(trace):
    assert trace.findings() == ["doubt"]


def test_short_waits_that_a_starved_machine_may_have_made_are_a_doubt():
    trace = event_source().opens(event(1)).shows(1).cut()
    for wait in (0.01, 0.03, 0.06, 0.04, 0.07):
        trace.refused(503, "1", waits=wait)
    trace.records.append(Paused(trace.now, 0.05, "client"))
    trace.refused(503, "1", waits=0.12).raises()
    assert [doubt.reason for doubt in trace.judgement().unsure] == [BLURRED]


def test_a_second_capture_with_no_times_may_be_of_a_new_reader():
    trace = capture().add(Header(1, timed=False)).opens(events(1, 2)).ends("unknown", "fin")
    assert trace.opens(events(8, 9)).findings() == ["cursor-tracks/cursor-absent?"]


@pytest.mark.parametrize(("ended_after", "was_stalled"), [(1.9, True), (1.9995, False)])
def test_a_stall_is_over_though_its_timer_fired_early(ended_after, was_stalled):
    trace = event_source().opens(event(1)).fault("stall", seconds=2)
    trace.now = trace.records[-1].t + ended_after
    (stream,) = Judge().read(trace.ends("client", "fin").records).streams
    assert is_stalled(stream) == was_stalled


@pytest.mark.parametrize(("shown", "found"), [((1, 2), []), ((1,), ["delivery/misread"])])
def test_an_event_that_lost_its_id_and_came_again_is_owed_once(shown, found):
    trace = event_source().opens(fault="missing-id").gets(events(1, 2), "sent")
    trace.gets(event(1) + "event: token\ndata: word 2\n\n", "delivered").ends()
    trace.opens(events(1, 2)).ends().shows(*shown).finishes(events(1, 2))
    of_delivery = [finding for finding in trace.findings() if finding.startswith("delivery")]
    assert [finding.partition("@")[0] for finding in of_delivery] == found


@pytest.mark.parametrize(("fault", "is_misread"), [("corrupt", False), ("latency", True)])
def test_a_client_that_asks_again_at_corrupt_data_need_not_have_read_the_rest(fault, is_misread):
    trace = event_source().opens(events(1, 2), fault=fault).ends()
    trace.opens(event(1)).cut("eof").shows(1).finishes(events(1, 2))
    assert ("delivery/misread" in trace.findings()) == is_misread


def test_a_client_that_showed_a_corrupt_event_may_take_its_replay_for_a_repeat():
    trace = event_source().opens(fault="corrupt").gets(event(1), "sent")
    trace.gets(event(1, "w#rd"), "delivered").cut().opens(events(1, 2)).ends()
    trace.items({"event": "token", "data": "w#rd"}).shows(2)
    assert trace.finishes(events(1, 2)).findings() == []


@pytest.mark.parametrize(("stop_at", "found"), [("token", []), ("end", ["partial-after-drop"])])
def test_a_client_may_stop_at_a_last_event_that_a_fault_moved_ahead_of_a_cut(stop_at, found):
    first, second = "data: a\nid: 1\n\n", "data: b\nid: 2\n\n"
    trace = event_source(stop_at=stop_at).opens(fault="reorder")
    trace.gets(first + second + event(3), "sent").gets(first + event(3), "delivered").cut()
    trace.items({"event": "message", "data": "a"}).shows(3).finishes(first + second + event(3))
    assert trace.findings() == [f"no-silent-end/{symptom}" for symptom in found]


def test_one_short_wait_among_equal_ones_is_no_growth():
    assert shape_of([1, 1, 1, 1, 0, 1, 1, 1]) == "flat"
    assert shape_of([0, 1, 2, 4, 8]) == "growing"


def test_a_client_whose_request_has_no_answer_yet_does_not_hang():
    waiting = event_source().opens(event(1)).shows(1).cut().request(cursor="1").hangs()
    answered = event_source().opens(event(1)).shows(1).cut().opens(event(2), cursor="1").hangs()
    assert waiting.findings() == ["doubt"]
    assert "no-silent-end/hang" in answered.findings()


@pytest.mark.parametrize(("sleep", "told"), [(2, "more for 20 s"), (512, "sleep for 512 s")])
def test_a_hang_names_the_sleep_that_caused_it(sleep, told):
    trace = ClientTrace(Call("mini", "sse", "sse", "", ["reconnect", "waits"], {}))
    trace.opens(event(1)).shows(1).cut()
    [hang] = trace.add(Waited(trace.now, sleep)).hangs(20).judgement().violations
    assert told in hang.message
