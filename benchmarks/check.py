"""`check` beside the SDK's decoder, and beside itself on ten times the input."""

import json
import pickle
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from uuid import uuid4

from msgspec.structs import replace

from benchmarks.measure import HARNESS, PEERS, SCRIPTS, Command, Figures, Row, medians, run
from benchmarks.shapes import SHAPES, connections, run_of, save_har, save_trace, stream_of
from stream_harness.model.trace import Record, Request, Response

_EVENTS = 500_000
# So many events make a trace of 1 GB.
_HUGE = 2_120_000
_REQUEST_HEADERS = {
    "host": "localhost:2024",
    "accept": "text/event-stream",
    "accept-encoding": "gzip, deflate",
    "connection": "keep-alive",
    "content-type": "application/json",
    "content-length": "109",
    "user-agent": "langgraph-sdk-py/0.4.17",
    "x-api-key": "hidden-1",
}


def cost(file: Path, harness: Command = HARNESS) -> Figures:
    """The whole process, start-up and all. It must pass, so every rule ran to its end."""
    costs = run([*harness, "check", file, "--json", "result.json"], file.parent)
    result = json.loads((file.parent / "result.json").read_text())
    return costs | {"event": costs["cpu"] * 1e6 / result["counts"]["events"]}


def sdk_cost(file: Path) -> Figures:
    """The parsing alone, of chunks that are already in memory."""
    run([PEERS / "langgraph-sdk-0.4.17/bin/python", SCRIPTS / "sdk_decode.py", file], file.parent)
    events, seconds = map(float, (file.parent / "output").read_text().split())
    return {"event": seconds * 1e6 / events}


def save_chunks(path: Path, chunks: list[str]) -> Path:
    path.write_bytes(pickle.dumps([chunk.encode() for chunk in chunks]))
    return path


def checking(folder: Path, rounds: int) -> Iterator[Row]:
    events = list(run_of(_EVENTS))
    for batch, wording in ((1, "one event"), (200, "200 events")):
        chunks = ["".join(events[at : at + batch]) for at in range(0, len(events), batch)]
        pickled = save_chunks(folder / "chunks.pickle", chunks)
        trace = save_trace(folder / "trace.jsonl", stream_of(chunks))
        trials = {"ours": partial(cost, trace), "sdk": partial(sdk_cost, pickled)}
        ours, sdk = (figures["event"] for figures in medians(trials, rounds).values())
        yield Row(f"`check` of 500,000 events, {wording} a chunk", "µs", ours, "SDK", sdk, 1 / 1.5)


def save_connections(path: Path, number: int) -> Path:
    """So many connections with a client's usual headers, and a response id for each."""

    def with_headers(record: Record) -> Record:
        if isinstance(record, Request):
            return replace(record, headers=_REQUEST_HEADERS)
        if isinstance(record, Response):
            own = {"cache-control": "no-store", "x-request-id": str(uuid4())}
            return replace(record, headers=record.headers | own)
        return record

    return save_trace(path, map(with_headers, connections(number)))


def _growth(name: str, save: Callable[[Path, int], Path], size: int, folder: Path) -> list[Row]:
    files = {"small": save(folder / "small", size // 10), "large": save(folder / "large", size)}
    small, large = medians({key: partial(cost, file) for key, file in files.items()}, 1).values()
    work = f"{name}, {files['large'].stat().st_size / 1e6:,.0f} MB"
    return [
        Row(work, "s", large["cpu"], "a tenth of it", small["cpu"], 12),
        Row("The same: memory", "MB", large["mb"], "limit", 1000 if "HAR" in name else 300, 1),
    ]


def scaling(folder: Path, rounds: int) -> Iterator[Row]:
    for name, shape in SHAPES.items():
        size = _EVENTS if name in ("Large events", "One-byte fragments") else _HUGE
        yield from _growth(name, lambda path, n, s=shape: save_trace(path, s(n)), size, folder)
    yield from _growth("100,000 connections", save_connections, 100_000, folder)
    yield from _growth("HAR of one stream", lambda path, n: save_har(path, 1, n), 465_000, folder)
    yield from _growth("HAR of many", lambda path, n: save_har(path, n, 200), 2320, folder)
