"""Builds small traces of what a server sent, and judges them offline.

    trace = Trace(FEED).witness(numbered(1, 6)).twin(numbered(1, 6))
    trace.reader(numbered(4, 6), cursor="2")
    assert trace.findings() == ["error resume-complete/lost-after-run"]

The run is asked for at 10 s, and the witness gets its events from 11 s on, a tenth of a second
apart. A reader connects BEFORE, DURING or AFTER that.
"""

import json
from dataclasses import dataclass, replace
from pathlib import Path

from stream_harness.model.trace import Data, End, Header, Reader, Request, Response, Settled
from stream_harness.protocols.registry import Profiles
from stream_harness.protocols.yaml.load import load_profile
from stream_harness.rules.judge import Judge

BEFORE, RUN_ASKED, FIRST_EVENT, DURING, AFTER = 1.0, 10.0, 11.0, 11.05, 100.0
CHANNELS = "values updates messages tools lifecycle input checkpoints tasks custom"


@dataclass(frozen=True)
class Sent:
    """One event. `seq`, `scope` and `stamp` are for LangGraph."""

    kind: str
    data: object
    id: str | None = None
    seq: int | None = None
    scope: tuple = ()
    stamp: float = 1.0

    def but(self, **changes):
        return replace(self, **changes)


class Feed:
    """Plain SSE. Each subclass is another kind of endpoint."""

    stays_open = False
    profile = None

    def opening(self):
        return self.request(None, ())

    def request(self, cursor, channels):
        return "GET", "/feed", {"last-event-id": cursor} if cursor else {}, ""

    def encode(self, event):
        data = event.data if isinstance(event.data, str) else json.dumps(event.data)
        id_line = "" if event.id is None else f"id: {event.id}\n"
        return f"{id_line}event: {'|'.join((event.kind, *event.scope))}\ndata: {data}\n\n"


class Chat(Feed):
    """A protocol that a profile file describes."""

    def __init__(self, profile):
        self.profile = load_profile(profile)

    def opening(self):
        return "POST", "/chats", {}, "{}"

    def request(self, cursor, channels):
        return "GET", "/chats/c1/events" + (f"?after={cursor}" if cursor else ""), {}, ""


class RunStream(Feed):
    def __init__(self, subgraphs=False):
        self.subgraphs = subgraphs

    def opening(self):
        body = {"assistant_id": "agent", "stream_subgraphs": self.subgraphs}
        return "POST", "/threads/t/runs/stream", {}, json.dumps(body)

    def request(self, cursor, channels):
        return "GET", "/threads/t/runs/r/stream", {"last-event-id": cursor or "-1"}, ""


class EventStream(Feed):
    stays_open = True

    def request(self, cursor, channels):
        body = {"channels": channels or CHANNELS.split()}
        if cursor:
            body["since"] = int(cursor)
        return "POST", "/threads/t/stream/events", {}, json.dumps(body)

    def encode(self, event):
        params = {"namespace": event.scope, "timestamp": event.stamp * 1000, "data": event.data}
        envelope = {"type": "event", "event_id": event.id, "seq": event.seq, "method": event.kind}
        return f"event: {event.kind}\ndata: {json.dumps(envelope | {'params': params})}\n\n"


FEED, RUN_STREAM, EVENTS = Feed(), RunStream(), EventStream()
CHAT = Chat(Path(__file__).parents[2] / "fixtures/format-1/profile.yaml")
ONE_SHOT_CHAT, REPLAYING_CHAT, SNAPSHOT_CHAT = (
    Chat(Path(__file__).with_name("profiles") / f"{name}-chat.yaml")
    for name in ("one-shot", "replaying", "snapshot")
)


def numbered(first, last):
    """Events of a feed, with both ends included."""
    return [Sent("item", f"item {number}", str(number)) for number in range(first, last + 1)]


def chat(*words):
    steps = [("start", {"chat": "c1"}), *(("token", {"text": word}) for word in words)]
    steps.append(("done", {"text": "".join(words)}))
    return [Sent(kind, data | {"n": n}) for n, (kind, data) in enumerate(steps, 1)]


def lifecycle(status, scope=()):
    return Sent("lifecycle", {"event": status}, scope=scope)


def run(*events, ending="completed"):
    """A LangGraph run around the events. Their ids are e1, e2 and so on."""
    whole = [lifecycle("running"), *events, *([lifecycle(ending)] if ending else [])]
    return [event.but(id=f"e{seq}", seq=seq) for seq, event in enumerate(whole, 1)]


def steps(count):
    return [Sent("values", {"step": step}) for step in range(1, count + 1)]


def renumbered(events, first=1):
    return [event.but(seq=seq) for seq, event in enumerate(events, first)]


def without(events, *indexes):
    return [event for index, event in enumerate(events) if index not in indexes]


def changed(events, index, **changes):
    return [*events[:index], events[index].but(**changes), *events[index + 1 :]]


class Trace:
    def __init__(self, endpoint, source="gate"):
        self.endpoint = endpoint
        self.records = [Header(1, source)]
        self.connections = 0

    def witness(self, events, **options):
        if not self.endpoint.stays_open:
            return self.reader(events, role="witness", opens=True, at=RUN_ASKED, **options)
        self.reader(events, role="witness", at=BEFORE, **options)
        return self.call("POST", "/threads/t/commands", {}, at=RUN_ASKED)

    def twin(self, events, **options):
        at = BEFORE if self.endpoint.stays_open else RUN_ASKED
        return self.reader(events, role="twin", at=at, **options)

    def reader(self, events, *, role="reader", settled=True, **options):
        """A reader of a gate. If `settled`, it waited until nothing more could come."""
        name = f"{role}-{self.connections + 1}"
        self.records.append(Reader(name, role))
        self.connection(events, reader=name, **options)
        if settled:
            self.records.append(Settled(name, self.records[-1].t))
        return self

    def connection(
        self,
        events,
        *,
        cursor=None,
        at=AFTER,
        channels=(),
        opens=False,
        status=200,
        content_type="text/event-stream",
        headers=None,
        end=None,
        pace=0.1,
        idle=0.1,
        reader="",
        captured=True,
    ):
        """An event may be raw text. `end` is as "server eof", and comes `idle` after the last."""
        self.connections += 1
        conn, endpoint = self.connections, self.endpoint
        method, url, asked, body = (
            endpoint.opening() if opens else endpoint.request(cursor, channels)
        )
        asked = {"accept": "text/event-stream"} | asked | (headers or {})
        answered = {"content-type": content_type, "location": "/threads/t/runs/r/stream"}
        if captured:
            self.records.append(Request(conn, at, method, url, asked, body, reader))
        else:
            self.records.append(Request(conn, at, "", "", {}, None))
        self.records.append(Response(conn, at, status if captured else 0, answered))
        t = max(at, FIRST_EVENT)
        for event in events:
            text = event if isinstance(event, str) else endpoint.encode(event)
            self.records.append(Data(conn, t, text))
            t += pace
        by, how = (end or ("proxy open" if endpoint.stays_open else "server eof")).split()
        self.records.append(End(conn, t + idle, by, how))
        return self

    def call(self, method, url, answer, at=AFTER):
        """A request of the harness that is for no stream."""
        self.connections += 1
        conn = self.connections
        self.records += [
            Reader("observer", "observer"),
            Request(conn, at, method, url, reader="observer"),
            Response(conn, at + 0.01, 200, {"content-type": "application/json"}),
            Data(conn, at + 0.01, json.dumps(answer)),
            End(conn, at + 0.01, "server", "eof"),
        ]
        return self

    def judged(self, golden=None):
        profile = self.endpoint.profile
        judge = Judge(Profiles([profile] if profile else []))
        reference = judge.read(golden.records) if golden else None
        return judge.judge(judge.read(self.records, reference), client=False)

    def findings(self, golden=None):
        """Each finding once, in order of name. A doubt is never taken for a pass."""
        judgement = self.judged(golden)
        found = {f"{v.level} {v.rule}/{v.symptom}" for v in judgement.violations}
        return sorted(found | {f"doubt {doubt.rule or doubt.reason}" for doubt in judgement.unsure})


def capture(endpoint):
    """A trace with no witness. Give it `connection`s."""
    return Trace(endpoint, "proxy")
