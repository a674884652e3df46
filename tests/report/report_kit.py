"""Small traces, judged by the real rules, and readers for the reports made of them."""

import json
from html.parser import HTMLParser

from stream_harness.engine.conclusion import Concluder
from stream_harness.model.settings import Settings
from stream_harness.model.trace import (
    Call,
    Data,
    End,
    Fired,
    Reader,
    Request,
    Response,
    Seen,
    Settled,
)
from stream_harness.model.verdict import Held, Violation
from stream_harness.report.files import write_reports
from stream_harness.report.terminal import result_lines
from stream_harness.results.tally import Tally
from stream_harness.results.trials import Trial
from stream_harness.rules.judge import Judge, Judgement
from stream_harness.traces.redaction import Redactor

HOSTILE = (
    "</script></pre><img src=x onerror=alert(1)>\"'&amp;]]>```"
    "\x1b]0;t\x07\x1b[2J\x9b\u202e[a](//b) @team {{7*7}}"
)
CALL = Call("mini 1.0", "sse", "sse", "sync", ["reconnect"])
FORMATS = ("json", "junit", "markdown", "html")


def event(number, data=None, name="token", id=None):
    return f"event: {name}\r\ndata: {data or f'word {number}'}\r\nid: {id or number}\r\n\r\n"


def events(*numbers):
    return "".join(map(event, numbers))


def connection(conn, text, cursor=None, how="eof", reader="", t=None, headers=(), rest=""):
    """`rest` is what the server sent after a cut."""
    t = conn if t is None else t
    headers = {"accept": "text/event-stream", **dict(headers)}
    headers |= {"last-event-id": cursor} if cursor else {}
    records = [
        Request(conn, t, "GET", "/feed", headers, "", reader),
        Response(conn, t, 200, {"content-type": "text/event-stream"}),
        Data(conn, t, text),
    ]
    if rest:
        records += [Fired(conn, t, 0, {"fault": "cut"}), Data(conn, t, rest, side="sent")]
    return [*records, End(conn, t, "proxy" if rest else "server", how)]


def refusal(conn, t, status=503, headers=()):
    return [
        Request(conn, t, "GET", "/feed", {"accept": "text/event-stream", "last-event-id": "1"}),
        Response(conn, t, status, dict(headers), injected=True),
        End(conn, t, "proxy", "eof"),
    ]


def witness(text, name="witness", conn=90):
    stream = connection(conn, text, reader=name, t=0)
    return [Reader(name, "witness"), *stream, Settled(name, 9)]


def application(*data, name="token"):
    items = [Seen(8, "item", "events", {"event": name, "data": one}) for one in data]
    return [*items, Seen(9, "end")]


def phantom_trace():
    """Cut inside the third event, which the client shows half of."""
    cut = len(events(1, 2)) + len("event: token\r\ndata: wo")
    whole = events(1, 2, 3, 4)
    return [
        CALL,
        *connection(1, whole[:cut], how="fin", rest=whole[cut:]),
        *connection(2, events(3, 4), cursor="2"),
        *application("word 1", "word 2", "wo", "word 3", "word 4"),
        *witness(whole),
    ]


def hostile_traces():
    odd = event(2, HOSTILE + "\0", HOSTILE + "\0", HOSTILE)
    altered = [
        CALL,
        *connection(1, event(1) + odd, how="fin", rest=event(3), headers={"server": HOSTILE}),
        *connection(2, event(3), cursor=HOSTILE),
        *application("word 1", "\0" + HOSTILE, "word 3", name=HOSTILE),
    ]
    refused = [
        *connection(1, event(1), how="fin", rest=event(2)),
        *refusal(2, 2, 429, {"retry-after": "5", "server": HOSTILE + "\0"}),
        *refusal(3, 2.1, 429, {"retry-after": HOSTILE, "server": HOSTILE + "\0"}),
    ]
    return altered, refused, connection(1, odd + odd)


def tally_of(*traces):
    tally, judge = Tally(Redactor()), Judge()
    tally.subject |= {"server": "embedded", "client": "mini", "client_version": "1.0"}
    for number, records in enumerate(traces, 1):
        judgement = judge.judge(judge.read(records))
        tally.add(Trial(f"sse/case-{number}", judgement, records, reproduce="stream-harness run"))
    return tally


def hostile_tally():
    tally = tally_of(*hostile_traces())
    tally.subject["client_version"] = HOSTILE
    tally.notes[HOSTILE] = tally.doubts[HOSTILE] = None
    tally.not_covered.append(HOSTILE)
    tally.skip(f"sse/{HOSTILE}\0", HOSTILE)
    text = event(1, HOSTILE).encode().decode("latin-1")
    failing = {"finding": HOSTILE, "how": "eof", "start": 25, "end": 40, "place": HOSTILE}
    tally.details["story"] = [HOSTILE + "\0\n# heading"]
    tally.details["sweeps"] = [
        {"way": HOSTILE, "text": text, "endings": ["fin", "eof"], "ranges": [failing]}
    ]
    return tally


def violation(symptom="lost", rule="delivery", level="error", **more):
    fields = {"message": "An event was lost.", "blame": "client", "surface": "sse"} | more
    return Violation(rule=rule, symptom=symptom, profile="sse", level=level, **fields)


def trial(name, *violations, **more):
    return Trial(name, Judgement(list(violations), {Held("delivery", "sse")}), **more)


def large_tally(cases=10_000):
    """Every other case fails, for a thousand causes that each have a trace."""
    tally, records = tally_of(), phantom_trace()
    for number in range(cases):
        found = [violation(f"cause-{number % 2000}", conn=2, seen="x " * 100)] * (number % 2)
        tally.add(trial(f"sse/sse/sync/sweep[eof]/{number}", *found, records=records))
    return tally


def conclude(tally, complete=True, **settings):
    return Concluder(Settings(**settings), keeps_files=False).conclude(tally, complete)


def reports(conclusion, folder):
    """Every output, by its name."""
    paths = {name: folder / f"report.{name}" for name in FORMATS}
    write_reports(conclusion, Settings(**{name: str(path) for name, path in paths.items()}))
    texts = {name: path.read_bytes().decode() for name, path in paths.items()}
    json.loads(texts["json"])
    return texts | {"terminal": "\n".join(result_lines(conclusion.result))}


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data
