"""`explore` beside a plain Hypothesis loop, and the other commands on ten times the input."""

import json
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from benchmarks.measure import (
    CONTROL_TOKEN,
    HARNESS,
    PEERS,
    SCRIPTS,
    Command,
    Figures,
    Row,
    free_ports,
    listening,
    medians,
    run,
)
from benchmarks.shapes import SHAPES, save_trace

_PYTEST = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
_IMPORT_PLUGIN = (
    "import pytest, time; began = time.process_time(); "
    "import stream_harness.plugin.entry, stream_harness.plugin.fixtures; "
    "print(time.process_time() - began)"
)


def explore(harness: Command, folder: Path, seconds: int, *more: str) -> Figures:
    options = ["--client", "reference", "--seconds", seconds, "--json", "result.json", *more]
    run([*harness, "explore", *options], folder)
    result = json.loads((folder / "result.json").read_text())
    return {"each": 1000 * result["seconds"] / result["counts"]["schedules"]}


def _loop(folder: Path) -> Figures:
    server, proxy, control = ports = free_ports(3)
    origin, proxy_url, control_url = (f"http://127.0.0.1:{port}" for port in ports)
    urls = proxy_url, f"{control_url}/{CONTROL_TOKEN}"
    options = ["--listen", f"127.0.0.1:{proxy}", "--control", f"127.0.0.1:{control}", "--quiet"]
    [httpx] = PEERS.glob("httpx-sse/lib/*/site-packages")
    with (
        listening([*HARNESS, "serve", "--listen", f"127.0.0.1:{server}"], server, folder),
        listening([*HARNESS, "proxy", "--upstream", origin, *options], control, folder),
    ):
        run([sys.executable, SCRIPTS / "hypothesis_loop.py", httpx, *urls, 600], folder)
    return {"each": 1000 / float((folder / "output").read_text())}


def searching(folder: Path, rounds: int) -> Iterator[Row]:
    trials = {
        "the loop's own stream": partial(explore, HARNESS, folder, 30, "--profile", "sse"),
        "every protocol": partial(explore, HARNESS, folder, 30),
        "loop": partial(_loop, folder),
    }
    found = medians(trials, rounds)
    loop = found.pop("loop")["each"]
    for work, ours in found.items():
        yield Row(f"`explore` on {work}: time a schedule", "ms", ours["each"], "loop", loop, 0.25)


def _on_trace(shape: str, *words: object) -> Callable[[Path, int], Command]:
    def prepare(folder: Path, size: int) -> Command:
        save_trace(folder / "traces/one.jsonl", SHAPES[shape](size))
        return words

    return prepare


def _comparison(folder: Path, size: int) -> Command:
    run(_on_trace("One long stream", *HARNESS, *_CHECK, "--json", "a.json")(folder, 1), folder)
    result = json.loads((folder / "a.json").read_text())
    result["cases"] = [{"name": f"group-{n % 50}/{n}", "outcome": "passed"} for n in range(size)]
    (folder / "a.json").write_text(json.dumps(result))
    return [*HARNESS, "compare", "a.json", "a.json", "--html", "a.html", "--markdown", "a.md"]


_CHECK = ["check", "traces/one.jsonl"]
_REPORTS = ["--html", "a.html", "--junit", "a.xml", "--markdown", "a.md", "--json", "a.json"]
_CONVERT = [*HARNESS, "convert", "traces/one.jsonl", "-o", "converted"]
_REPLAY = [*HARNESS, "replay", "traces/one.jsonl", "--client", "reference", "--speed", 0]
_CALL = "import stream_harness; stream_harness.check('traces/one.jsonl')"
_LONG, _NESTED = "One long stream", "A namespace every 20 events"
_COMMANDS = {
    "`check` with all four reports, 100,000 events": _on_trace(
        _NESTED, *HARNESS, *_CHECK, *_REPORTS
    ),
    "`check --golden`, 100,000 events": _on_trace(_LONG, *HARNESS, *_CHECK, "--golden", _CHECK[1]),
    "`stream_harness.check()`, 100,000 events": _on_trace(_LONG, sys.executable, "-c", _CALL),
    "`pytest --stream-traces`, 100,000 events": _on_trace(
        _LONG, *_PYTEST, "--stream-traces=traces"
    ),
    "`convert`, 100,000 events": _on_trace(_LONG, *_CONVERT),
    "`convert`, 150,000 one-byte fragments": _on_trace("One-byte fragments", *_CONVERT),
    "`convert --scrub`, 5,000 namespaces": _on_trace(_NESTED, *_CONVERT, "--scrub"),
    "`convert --scrub`, events of 3 MB": _on_trace("Large events", *_CONVERT, "--scrub"),
    "`replay --client`, 100,000 events": _on_trace(_LONG, *_REPLAY),
    "`replay --client`, 150,000 one-byte fragments": _on_trace("One-byte fragments", *_REPLAY),
    "`replay --client`, events of 3 MB": _on_trace("Large events", *_REPLAY),
    "`compare` with reports, 100,000 cases": _comparison,
}


def commanding(folder: Path, rounds: int) -> Iterator[Row]:
    def cost(prepare: Callable[[Path, int], Command], size: int) -> float:
        return run(prepare(folder, size), folder)["cpu"]

    (folder / "traces").mkdir()

    def plugin() -> Figures:
        run([sys.executable, "-c", _IMPORT_PLUGIN], folder)
        return {"ms": 1000 * float((folder / "output").read_text())}

    ours = medians({"ours": plugin}, 3 * rounds)["ours"]["ms"]
    yield Row("Loading the unused pytest plugin", "ms", ours, "limit", 10, 1)
    for work, prepare in _COMMANDS.items():
        yield Row(work, "s", cost(prepare, 100_000), "a tenth of it", cost(prepare, 10_000), 12)
