"""Writes small traces of a client's call, one step at a time, and judges them."""

import json

from stream_harness.model.trace import Call, Data, End, Fired, Reader, Request, Response, Seen
from stream_harness.rules.judge import Judge

STREAM = {"content-type": "text/event-stream"}
ACCEPT = {"accept": "text/event-stream"}


def event(number, data=None):
    return f"event: token\ndata: {data or f'word {number}'}\nid: {number}\n\n"


def events(*numbers):
    return "".join(map(event, numbers))


def chunk(text, finish=None):
    choice = {"index": 0, "delta": {"content": text}, "finish_reason": finish}
    return {"id": "c", "object": "chat.completion.chunk", "choices": [choice]}


def envelope(seq, method="values", **data):
    params = {"namespace": [], "timestamp": 1, "data": data or {"n": seq}}
    return {"type": "event", "event_id": f"e{seq}", "seq": seq, "method": method, "params": params}


def as_stream(*values):
    return "".join(f"data: {json.dumps(value)}\n\n" for value in values)


class ClientTrace:
    """Each step happens a tenth of a second after the one before, unless `wait` adds more."""

    def __init__(self, call=None, method="GET", url="/feed", body=None):
        self.records = [call] if call else []
        self.method, self.url, self.body = method, url, body
        self.now = self.conn = 0

    def add(self, *records):
        self.records += records
        self.now += 0.1
        return self

    def wait(self, seconds):
        self.now += seconds
        return self

    def request(self, cursor=None, reader="", url=None, method=None, body=None, headers=()):
        self.conn += 1
        headers = ACCEPT | dict(headers) | ({"last-event-id": cursor} if cursor else {})
        body = body or self.body
        text = "" if body is None else json.dumps(body)
        method, url = method or self.method, url or self.url
        return self.add(Request(self.conn, self.now, method, url, headers, text, reader))

    def opens(self, text="", cursor=None, fault=None, **request):
        self.request(cursor, **request).add(Response(self.conn, self.now, 200, STREAM))
        if fault:
            self.fault(fault)
        return self.gets(text) if text else self

    def gets(self, text, side="both"):
        return self.add(Data(self.conn, self.now, text, side=side))

    def fault(self, name, **settings):
        return self.add(Fired(self.conn, self.now, 0, {"fault": name, **settings}))

    def ends(self, by="server", how="eof"):
        self.records.append(End(self.conn, self.now, by, how))
        return self

    def cut(self, how="fin"):
        return self.fault("cut").ends("proxy", how)

    def refused(self, status, cursor=None, times=1, waits=0, headers=()):
        for _ in range(times):
            self.wait(waits).request(cursor)
            self.now -= 0.1
            self.records.append(Response(self.conn, self.now, status, dict(headers), True))
            self.ends("proxy")
        return self

    def shows(self, *numbers, **fields):
        return self.items(*({"event": "token", "data": f"word {n}", **fields} for n in numbers))

    def items(self, *values, view="events"):
        return self.add(*(Seen(self.now, "item", view, value) for value in values))

    def logs(self, view=""):
        return self.add(Seen(self.now, "warning", view, "something is wrong"))

    def raises(self):
        return self.add(Seen(self.now, "error", "", "Error: it broke"))

    def hangs(self, idle=6):
        return self.wait(idle or 0).add(Seen(self.now, "timeout", "", {"idle": idle}))

    def finishes(self, whole=None):
        """`whole` is what a witness got."""
        self.add(Seen(self.now, "end"))
        if whole is not None:
            self.add(Reader("witness", "witness")).opens(whole, reader="witness").ends()
        return self

    def reports(self, **shown):
        return self.add(Seen(self.now, "error" if "error" in shown else "end", "shown", shown))

    def judgement(self):
        judge = Judge()
        return judge.judge(judge.read(self.records), server=False)

    def findings(self):
        """Each violation as `rule/symptom`, with `?` after a warning, and then any doubt."""
        judgement = self.judgement()
        found = [
            f"{violation.rule}/{violation.symptom}{'?' if violation.level == 'warning' else ''}"
            for violation in judgement.violations
        ]
        assert not any("harness failed" in unsure.reason for unsure in judgement.unsure)
        return [*found, "doubt"] if judgement.unsure else found


def event_source(reconnects=True, **arguments):
    return ClientTrace(
        Call("mini", "sse", "sse", "", ["reconnect"] if reconnects else [], arguments)
    )


def chat(view="events", abilities=()):
    call = "stream.text" if view == "text" else "stream"
    call = Call("mini", call, "openai-chat", "", list(abilities), {"view": view})
    return ClientTrace(call, "POST", "/chat/completions", {"stream": True, "messages": []})


def thread(view="subscribe"):
    arguments = {"views": [view], "input": {}}
    call = Call("mini", "threads.stream", "langgraph-events", "", ["reconnect"], arguments)
    channels = ["values", "updates", "messages", "tools", "lifecycle"]
    return ClientTrace(call, "POST", "/threads/t/stream/events", {"channels": channels})


def run_stream(**arguments):
    arguments |= {"run": "r", "view": "parts"}
    call = Call("mini", "runs.join_stream", "langgraph-runs", "", ["reconnect"], arguments)
    return ClientTrace(call, url="/threads/t/runs/r/stream")


def capture(**request):
    """With no application to ask."""
    return ClientTrace(**request)
