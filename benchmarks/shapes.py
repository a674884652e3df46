"""Traffic of any size, in each of the shapes that could make a command slow."""

import json
from collections.abc import Callable, Iterable, Iterator
from itertools import count, islice
from pathlib import Path

import msgspec

from stream_harness.model.trace import FORMAT, Data, End, Header, Record, Request, Response
from stream_harness.protocols.langgraph.events import CHANNELS

_EVENT = (
    'event: %s\r\ndata: {"type":"event","event_id":"%d-0","seq":%d,"method":"%s","params":'
    '{"namespace":%s,"timestamp":%d,"data":%s}}\r\nid: %d\r\n\r\n'
)
_WORD = "the quick brown föx jumps over a lazy dog, and then it rests "
_VALUES = {"messages": [{"type": "human", "content": "Hello.", "id": "1"}]}
_STREAMED = {"content-type": "text/event-stream"}


def _message(deltas: int, word: str) -> Iterator[str]:
    text = {"type": "text", "text": ""}
    delta = {"event": "content-block-delta", "index": 0}
    yield _json({"event": "message-start", "role": "ai", "id": "m"})
    yield _json({"event": "content-block-start", "index": 0, "content": text})
    yield from [_json(delta | {"delta": {"type": "text-delta", "text": word}})] * deltas
    whole = text | {"text": word * deltas}
    yield _json({"event": "content-block-finish", "index": 0, "content": whole})
    yield _json({"event": "message-finish"})


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def run_of(
    events: int, deltas: int = 196, word: str = _WORD, nested: bool = False
) -> Iterator[str]:
    """A run of about so many events. If `nested`, each message has a subgraph of its own."""
    message, numbers = list(_message(deltas, word)), count(1)

    def event(method: str, data: str, scope: str = "[]") -> str:
        seq = next(numbers)
        stamp = 1_700_000_000_000 + seq // 100
        return _EVENT % (method, 1_700_000_000_000 + seq, seq, method, scope, stamp, data, seq)

    yield event("lifecycle", '{"event":"running"}')
    for number in range(max(1, events // len(message))):
        scope = f'["child:{number}"]' if nested else "[]"
        if nested:
            yield event("lifecycle", '{"event":"started"}', scope)
        yield from (event("messages", step, scope) for step in message)
    yield event("values", _json(_VALUES))
    yield event("lifecycle", '{"event":"completed"}')


class _Traffic:
    def __init__(self) -> None:
        self._conns, self._clock = count(1), count(0, 1e-6)

    def stream(self, chunks: Iterable[str], thread: int = 0, since: int = 0) -> Iterator[Record]:
        conn, now = next(self._conns), lambda: round(next(self._clock), 6)
        body = _json({"channels": CHANNELS} | ({"since": since} if since else {}))
        yield Request(conn, now(), "POST", f"/threads/{thread}/stream/events", {}, body)
        yield Response(conn, now(), 200, _STREAMED)
        yield from (Data(conn, now(), chunk) for chunk in chunks)
        yield End(conn, now(), "client", "fin")

    def state(self, thread: int) -> Iterator[Record]:
        conn, now = next(self._conns), next(self._clock)
        yield Request(conn, now, "GET", f"/threads/{thread}/state")
        yield Response(conn, now, 200, {"content-type": "application/json"})
        yield Data(conn, now, _json({"values": _VALUES}))
        yield End(conn, now, "server", "eof")


def stream_of(chunks: Iterable[str]) -> Iterator[Record]:
    return _Traffic().stream(chunks)


def _resumed(events: int, each: int) -> Iterator[Record]:
    traffic, rest = _Traffic(), run_of(events)
    for since in range(0, events + 3, each):
        yield from traffic.stream(islice(rest, each), since=since)


def _short_streams(events: int) -> Iterator[Record]:
    traffic = _Traffic()
    for thread in range(events // 200):
        yield from traffic.stream(run_of(197, deltas=193), thread)
        yield from traffic.state(thread)


def connections(number: int) -> Iterator[Record]:
    """So many streams, each of a thread of its own and of a few events."""
    traffic, events = _Traffic(), list(run_of(1, deltas=1))
    for thread in range(number):
        yield from traffic.stream(events, thread)


def chat_events(deltas: int) -> list[str]:
    """The JSON of one answer of OpenAI's Chat Completions."""

    def chunk(delta: dict[str, str], finish: str | None = None) -> str:
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        fields = {"id": "1", "object": "chat.completion.chunk", "model": "m", "choices": [choice]}
        return _json(fields)

    return [*[chunk({"content": _WORD})] * deltas, chunk({}, "stop")]


def ollama_events(deltas: int) -> list[str]:
    message = {"role": "assistant", "content": _WORD}
    fields = {"model": "m", "created_at": "2026-01-01T00:00:00Z", "message": message}
    return [*[_json(fields | {"done": False})] * deltas, _json(fields | {"done": True})]


def as_sse(events: Iterable[str]) -> list[str]:
    return [f"data: {event}\n\n" for event in events]


def chat_of(events: list[str]) -> Iterator[Record]:
    return _answer("/v1/chat/completions", _STREAMED, as_sse([*events, "[DONE]"]))


def ollama_of(events: list[str]) -> Iterator[Record]:
    lines = [f"{event}\n" for event in events]
    return _answer("/api/chat", {"content-type": "application/x-ndjson"}, lines)


def lossy_resumes(events: int, each: int) -> Iterator[Record]:
    """Beside a reader that is never cut, one whose every resume skips an event."""
    traffic, run = _Traffic(), list(run_of(events))
    yield from traffic.stream(run)
    for since in range(0, len(run), each):
        skipped = 1 if since else 0
        yield from traffic.stream(run[since + skipped : since + each], since=since)


def own_protocol(events: int, connections: int = 1) -> Iterator[Record]:
    """An answer in a protocol that no profile knows, resumed so that it takes `connections`."""
    texts = ['event: start\ndata: {"chat":"chat-1"}']
    texts += (f"event: token\ndata: {_json({'text': f'{_WORD}{n}'})}" for n in range(events))
    texts.append("event: done\ndata: {}")
    chunks = [f"id: {number}\n{text}\n\n" for number, text in enumerate(texts, 1)]
    each = len(chunks) // connections + 1
    for conn, start in enumerate(range(0, len(chunks), each), 1):
        if start:
            yield Request(conn, conn, "GET", "/chats/chat-1/events", {"last-event-id": str(start)})
        else:
            yield Request(conn, conn, "POST", "/chats", {}, _json({"prompt": "Hello"}))
        yield Response(conn, conn, 200, _STREAMED)
        yield from (Data(conn, conn, chunk) for chunk in chunks[start : start + each])
        yield End(conn, conn, "server", "fin" if start + each < len(chunks) else "eof")


def _answer(path: str, headers: dict[str, str], chunks: list[str]) -> Iterator[Record]:
    yield Request(1, 0, "POST", path, {}, _json({"model": "m", "stream": True}))
    yield Response(1, 0, 200, headers)
    yield from (Data(1, 0, chunk) for chunk in chunks)
    yield End(1, 0, "server", "eof")


def _fragments(events: int) -> Iterator[Record]:
    return stream_of("".join(run_of(events // 200, deltas=46)))


def _large_event(events: int) -> Iterator[Record]:
    text = "".join(run_of(1, deltas=1, word="x" * 32 * events))
    return stream_of(text[at : at + 16384] for at in range(0, len(text), 16384))


# All are sound, and take a size. 500,000 gives as many events, or an event of 16 MB,
# or 750,000 fragments.
SHAPES: dict[str, Callable[[int], Iterator[Record]]] = {
    "One long stream": lambda events: stream_of(run_of(events)),
    "A long stream, resumed 3 times": lambda events: _resumed(events, events // 4 + 1),
    "A reconnect every 200 events": lambda events: _resumed(events, 200),
    "Streams of 200 events, each with a state request": _short_streams,
    "A namespace every 20 events": lambda n: stream_of(run_of(n, 16, nested=True)),
    "Large events": _large_event,
    "One-byte fragments": _fragments,
}


def save_trace(path: Path, records: Iterable[Record]) -> Path:
    encode = msgspec.json.Encoder().encode_lines
    with path.open("wb") as file:
        file.write(encode([Header(FORMAT, "proxy")]))
        file.writelines(encode([record]) for record in records)
    return path


def save_har(path: Path, streams: int, events: int) -> Path:
    body = {"mimeType": "text/event-stream", "text": "".join(run_of(events))}
    asked = {"mimeType": "application/json", "text": _json({"channels": CHANNELS})}
    headers = [{"name": name, "value": value} for name, value in _STREAMED.items()]
    url = "http://127.0.0.1/threads/%d/stream/events"
    entries = [
        {
            "startedDateTime": "2026-01-01T00:00:00Z",
            "time": 10,
            "request": {"method": "POST", "url": url % thread, "headers": [], "postData": asked},
            "response": {"status": 200, "headers": headers, "content": body},
        }
        for thread in range(streams)
    ]
    with path.open("w") as file:
        json.dump({"log": {"version": "1.2", "entries": entries}}, file)
    return path
