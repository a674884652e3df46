"""Captures of what browsers and plain feeds ordinarily do, and of real defects among it."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from stream_harness import check

CUT, STOP = "net::ERR_INCOMPLETE_CHUNKED_ENCODING", "net::ERR_ABORTED"
RUNS, EVENTS = "/threads/t/runs/stream", "/threads/t/stream/events"


def event(id, data, name="message"):
    return f"event: {name}\nid: {id}\ndata: {data}\n\n"


def items(*ids, of="all", name="message"):
    return "".join(event(id, f"{id} for {of}", name) for id in ids)


def counted(words):
    return "".join(event(*pair) for pair in enumerate(words.split(), 1))


def entry(t, body, cursor=None, end=None, lasts=1, status=200, url="/feed", post=None, **more):
    """`more` holds the method, the response's `location`, and headers of the request."""
    method = more.pop("method", "POST" if post else "GET")
    answer = {"content-type": more.pop("type", "text/event-stream")}
    answer |= {"location": more.pop("location")} if "location" in more else {}
    asked = {"accept": "text/event-stream"} | more
    asked |= {"last-event-id": str(cursor)} if cursor else {}
    request, response = (
        [{"name": name, "value": value} for name, value in one.items()] for one in (asked, answer)
    )
    return {
        "startedDateTime": (datetime(2027, 1, 1, tzinfo=UTC) + timedelta(seconds=t)).isoformat(),
        "time": lasts * 1000,
        "timings": {"receive": lasts * 1000},
        "request": {
            "method": method,
            "url": url,
            "headers": request,
            "postData": post and {"text": json.dumps(post)},
        },
        "response": {
            "status": status,
            "headers": response,
            "content": {"text": body},
            "_error": end,
        },
    }


def parsed(t, events, *rest):
    """As Chrome keeps a stream whose bytes it has dropped."""
    messages = [
        {"eventName": "message", "eventId": id, "data": data} for id, data in events.split()
    ]
    return entry(t, "", *rest) | {"_resourceType": "eventsource", "_eventSourceMessages": messages}


def run(t, number, end=None):
    body = event(f"170000000{number}000-0", json.dumps({"run_id": number}), "metadata")
    place = f"/threads/t/runs/{number}/stream"
    return entry(t, body, end=end, url=RUNS, post={"input": "hi"}, location=place)


def enveloped(*seqs, thread="t"):
    params = {"namespace": [], "timestamp": 1, "data": thread}
    envelope = {"type": "event", "method": "custom", "params": params}
    return "".join(
        event(seq, json.dumps(envelope | {"seq": seq, "event_id": f"{thread}{seq}"}), "custom")
        for seq in seqs
    )


DROP = entry(0, items(1, 2, 3), end=CUT)
TAB = entry(0.5, items(2, 3, 4, 5, 6, 7), lasts=9)
# It gets events that DROP had before it opened, which shows that the feed replays.
LATER_TAB = entry(1.5, items(2, 3, 4, 5, 6, 7), lasts=9)
PAGE = entry(1.5, "<p>", url="/", type="text/html", accept="text/html,application/xhtml+xml")
ANSWER = entry(0, counted("a b c"), end=CUT, post={"q": 1})
THREAD = entry(0, enveloped(1, 2), end=CUT, url=EVENTS, post={"channels": []})

SOUND = {
    "a tab opens while another waits": [
        DROP,
        entry(2, items(8, 9), lasts=9),
        entry(4, items(4, 5, 6, 7, 8, 9), 3),
    ],
    "two users with counters of their own": [
        entry(0, items(1, 2, of="a"), end=CUT, cookie="sid=a"),
        entry(2, items(1, 2, 3, 4, of="b"), cookie="sid=b"),
        entry(4, items(3, 4, of="a"), 2, cookie="sid=a"),
    ],
    "two users see parts of one log": [
        entry(0, items(1, 3, 5), end=CUT),
        entry(0.5, items(1, 2, 3, 4, 5, 6, 8), lasts=9),
        entry(4, items(8, 9), 5),
    ],
    "another user arrives": [DROP, entry(2, items(7, 8), authorization="Bearer b")],
    "another host": [DROP, entry(2, items(7, 8), host="b.test")],
    "a reload after a drop": [DROP, PAGE, entry(2, items(7, 8))],
    "another question after a drop": [ANSWER, entry(2, counted("d e"), post={"q": 2})],
    "another question before a resume": [
        ANSWER,
        entry(1.5, counted("a e f g h"), post={"q": 2}),
        entry(4, event(4, "d"), 3, post={"q": 1}),
    ],
    "stop and regenerate": [
        entry(0, counted("a b c"), end=STOP, post={"q": 1}),
        entry(2, counted("a d"), post={"q": 1}),
    ],
    "questions in a row": [entry(n, "data: ok\n\n", post={"q": 1}) for n in range(8)],
    "an idle stream is closed now and then": [entry(5 * n, ":\n\n", 1, lasts=5) for n in range(8)],
    "a redirect before each connection": [
        one
        for n in range(6)
        for one in (
            entry(4 * n, "", n, lasts=0, status=302, location="/b"),
            entry(4 * n, items(n + 1), n, CUT, url="/b"),
        )
    ],
    "a preflight has the stream's headers": [entry(0, "", method="OPTIONS"), entry(2, items(1))],
    "pings with one id": [entry(0, "".join(items(n) + event(0, "{}", "ping") for n in (1, 2)))],
    "an idle feed's snapshot": [
        entry(0, event(3, "s", "snapshot"), end=CUT),
        entry(4, event(3, "s", "snapshot"), 3),
    ],
    "a cursor that an unfinished event happens to quote": [
        entry(0, items(1, 2) + "id: 3\ndata: 17", end=STOP),
        entry(4, items(18), 17),
    ],
    "a run is rejoined, and then asked for again": [
        run(0, 1, CUT),
        entry(2, "event: end\ndata: {}\n\n", "1700000001000-0", url="/threads/t/runs/1/stream"),
        run(5, 2),
    ],
    "Chrome shows inherited ids": [parsed(0, "1a 1b 1b 2c", None, CUT), parsed(4, "2h 3d", 2)],
}

UNCLEAR = {
    "a reload much later": ([DROP, entry(50, items(7, 8))], "cursor-absent"),
    "a new EventSource after a refusal": (
        [DROP, entry(2, "no", 3, status=502), entry(4, items(7, 8))],
        "cursor-absent",
    ),
    "no cursor, and nothing missed": ([DROP, entry(2, items(4, 5))], "cursor-absent"),
    "a live feed": ([DROP, entry(4, items(7, 8), 3)], "ids-skipped"),
    "a counter for each connection": (
        [entry(0, counted("hi b c"), end=CUT), entry(4, counted("hi e f g"), 3)],
        "ids-reused",
    ),
    "such a counter, on few values": (
        [entry(0, counted("up up down up"), end=CUT), entry(4, counted("up down down up"), 4)],
        "ids-reused",
    ),
    "ids on groups": ([entry(0, items(1) + items(1, 2, of="b") + items(2))], "grouped-ids"),
    "a message's id on its tokens": (
        [entry(0, "".join(event("m", word) for word in ("no", ",", "no")))],
        "grouped-ids",
    ),
    "the end marker has the last id": ([entry(0, items(1, 2) + event(2, "[DONE]"))], "grouped-ids"),
    "a snapshot in place of a replay": (
        [DROP, TAB, entry(4, event(6, "all", "world") + items(7), 3)],
        "snapshot-instead",
    ),
    "a feed that may be only live": ([DROP, TAB, entry(4, items(5, 6, 7), 3)], "live-only"),
    "hidden users": (
        [
            entry(0, items(1, 2, 3), end=CUT, cookie="*****"),
            entry(1.5, items(1, 2, 3, 4, 5), lasts=9, cookie="*****"),
            entry(4, items(5), 3, cookie="*****"),
        ],
        "lost-or-private",
    ),
    "a run is asked for again much later": ([run(0, 1, CUT), run(40, 2)], "run-repeated"),
    "a thread is read again much later": (
        [THREAD, entry(300, enveloped(40), url=EVENTS, post={"since": 39})],
        "cursor-jumped",
    ),
}

FLAWED = {
    "no cursor": ([DROP, entry(2, items(7, 8))], "cursor-dropped"),
    "no cursor, refused at first": (
        [DROP, entry(2, "no", status=503), entry(4, items(7, 8))],
        "cursor-dropped",
    ),
    "no cursor, with a load balancer's cookie": (
        [entry(0, items(1), end=CUT, cookie="lb=1"), entry(2, items(7), cookie="lb=2")],
        "cursor-dropped",
    ),
    "a loss that another tab shows": ([DROP, LATER_TAB, entry(4, items(5, 6, 7), 3)], "lost"),
    "a loss up to that tab's end": ([DROP, LATER_TAB, entry(4, items(8, 9), 3)], "lost"),
    "a loss at the seam": ([DROP, TAB, entry(4, items(4, 5, 7), 3)], "lost"),
    "a loss behind a greeting": (
        [DROP, LATER_TAB, entry(4, "event: hello\ndata: hi\n\n" + items(6, 7), 3)],
        "lost",
    ),
    "a loss that a later reader shows": (
        [DROP, entry(4, items(5, 6), 3), entry(9, items(1, 2, 3, 4, 5, 6))],
        "lost",
    ),
    "a repeat under a renewed token": (
        [DROP, entry(4, items(3, 4), 3, authorization="Bearer b")],
        "covered-resent",
    ),
    "a repeat under a cursor in the query": (
        [DROP, entry(4, items(3, 4), url="/feed?lastEventId=3")],
        "covered-resent",
    ),
    "a repeat in a feed of states": ([entry(0, items(1, 1, name="state"))], "repeated"),
    "a group is repeated": (
        [entry(0, "".join(event(*pair) for pair in ("1a", "1b", "2c", "2d", "1a", "1b")))],
        "repeated",
    ),
    "a stray clash": ([entry(0, items(1, 2) + items(2, 3, of="b"))], "shared-id"),
    "a repeat in Chrome's events": ([parsed(0, "1a 2b 2b 3c")], "repeated"),
    "a resume repeats in Chrome's events": (
        [parsed(0, "1a 2b", None, CUT), parsed(4, "2b 3c", 2)],
        "covered-resent",
    ),
    "a flood of one question": (
        [entry(n / 100, "no", lasts=0.01, status=503, post={"q": 1}) for n in range(9)],
        "absent-when-refused",
    ),
    "a run is restarted at once, after one that may not have been": (
        [run(0, 1, CUT), run(40, 2, CUT), run(42, 3)],
        "run-restarted",
    ),
    "a seq is skipped": (
        [THREAD, entry(2, enveloped(4), url=EVENTS, post={"since": 3})],
        "cursor-ahead",
    ),
}


def symptoms(outcome):
    assert not outcome.result.inconclusive
    return [(one.level, one.id.rpartition("/")[2]) for one in outcome.findings]


def found_in(folder, entries):
    path = folder / "page.har"
    path.write_text(json.dumps({"log": {"creator": {"name": "WebInspector"}, "entries": entries}}))
    return symptoms(check(path))


@pytest.mark.parametrize("name", SOUND)
def test_ordinary_use_earns_no_finding(tmp_path, name):
    assert found_in(tmp_path, SOUND[name]) == []


@pytest.mark.parametrize("name", UNCLEAR)
def test_what_a_sound_peer_could_have_done_is_a_warning(tmp_path, name):
    entries, symptom = UNCLEAR[name]
    assert found_in(tmp_path, entries) == [("warning", symptom)]


@pytest.mark.parametrize("name", FLAWED)
def test_a_defect_is_an_error_in_the_same_settings(tmp_path, name):
    entries, symptom = FLAWED[name]
    assert [one for level, one in found_in(tmp_path, entries) if level == "error"] == [symptom]


def unnumbered(run):
    parts = [("metadata", {"run_id": run}), *(("values", {"n": n}) for n in (1, run, 3))]
    return "".join(f"event: {name}\ndata: {json.dumps(data)}\n\n" for name, data in parts)


@pytest.mark.parametrize(
    ("bodies", "errors"),
    [
        ((counted("a b c"), counted("a e f g")), []),
        ((unnumbered("a"), unnumbered("b")), []),
        ((enveloped(1, 2), enveloped(1, 2, thread="u")), []),
        ((counted("a b c d"), counted("a x c d")), ["content-changed:message"]),
    ],
)
def test_bare_bodies_are_compared_only_if_they_are_of_one_stream(tmp_path, bodies, errors):
    paths = [tmp_path / "1.sse", tmp_path / "2.sse"]
    for path, body in zip(paths, bodies, strict=True):
        path.write_text(body)
    assert [one for level, one in symptoms(check(*paths)) if level == "error"] == errors
