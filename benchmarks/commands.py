"""`explore` beside a plain Hypothesis loop, and the other commands on ten times the input."""

import json
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path

from benchmarks import shapes
from benchmarks.measure import (
    CONTROL_TOKEN,
    HARNESS,
    PEERS,
    SCRIPTS,
    Command,
    Figures,
    Row,
    free_ports,
    growth,
    listening,
    medians,
    run,
)
from benchmarks.shapes import SHAPES, save_trace
from benchmarks.ways import PYTEST
from stream_harness.model.trace import Record

_Shape = Callable[[int], Iterator[Record]]
# Writes an input of the given size to the folder, and returns the command that reads it.
_Prepare = Callable[[Path, int], Command]

_LONG = SHAPES["One long stream"]
_TRACE = "traces/one.jsonl"
_CHECK = [*HARNESS, "check", _TRACE]
_CHECK_FROM_PYTHON = [sys.executable, "-c", f"import stream_harness as s; s.check({_TRACE!r})"]
_CHECK_UNDER_PYTEST = [*PYTEST, "--stream-traces=traces"]
_REPORTS = ["--html", "a.html", "--junit", "a.xml", "--markdown", "a.md", "--json", "a.json"]
_CONVERT = [*HARNESS, "convert", _TRACE, "-o", "converted"]
_REPLAY = [*HARNESS, "replay", _TRACE, "--client", "reference", "--speed", 0]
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


def _on_trace(shape: _Shape, *words: object) -> _Prepare:
    def prepare(folder: Path, size: int) -> Command:
        save_trace(folder / _TRACE, shape(size))
        return words

    return prepare


def _on_bare_lines(*words: object) -> _Prepare:
    def prepare(folder: Path, size: int) -> Command:
        (folder / _TRACE).write_text("".join(f"{line}\n" for line in shapes.ollama_events(size)))
        return words

    return prepare


def _comparison(folder: Path, size: int) -> Command:
    run(_on_trace(_LONG, *_CHECK, "--json", "a.json")(folder, 1), folder)
    result = json.loads((folder / "a.json").read_text())
    result["cases"] = [{"name": f"group-{n % 50}/{n}", "outcome": "passed"} for n in range(size)]
    (folder / "a.json").write_text(json.dumps(result))
    return [*HARNESS, "compare", "a.json", "a.json", "--html", "a.html", "--markdown", "a.md"]


def _scaled(
    commands: Mapping[str, _Prepare], folder: Path, size: int = 100_000, status: int = 0
) -> Iterator[Row]:
    def cost(prepare: _Prepare, size: int) -> Figures:
        return run(prepare(folder, size), folder, [status])

    (folder / _TRACE).parent.mkdir()
    for work, prepare in commands.items():
        yield from growth(work, partial(cost, prepare), size)


def commanding(folder: Path, rounds: int) -> Iterator[Row]:
    def plugin() -> Figures:
        run([sys.executable, "-c", _IMPORT_PLUGIN], folder)
        return {"ms": 1000 * float((folder / "output").read_text())}

    ours = medians({"ours": plugin}, 3 * rounds)["ours"]["ms"]
    yield Row("Loading the unused pytest plugin", "ms", ours, "limit", 10, 1)
    nested = SHAPES["A namespace every 20 events"]
    fragments, large = SHAPES["One-byte fragments"], SHAPES["Large events"]
    commands = {
        "`check` with all four reports, 100,000 events": _on_trace(nested, *_CHECK, *_REPORTS),
        "`check --golden`, 100,000 events": _on_trace(_LONG, *_CHECK, "--golden", _TRACE),
        "`stream_harness.check()`, 100,000 events": _on_trace(_LONG, *_CHECK_FROM_PYTHON),
        "`pytest --stream-traces`, 100,000 events": _on_trace(_LONG, *_CHECK_UNDER_PYTEST),
        "`convert`, 100,000 events": _on_trace(_LONG, *_CONVERT),
        "`convert`, 150,000 one-byte fragments": _on_trace(fragments, *_CONVERT),
        "`convert --scrub`, 5,000 namespaces": _on_trace(nested, *_CONVERT, "--scrub"),
        "`convert --scrub`, events of 3 MB": _on_trace(large, *_CONVERT, "--scrub"),
        "`replay --client`, 100,000 events": _on_trace(_LONG, *_REPLAY),
        "`replay --client`, 150,000 one-byte fragments": _on_trace(fragments, *_REPLAY),
        "`replay --client`, events of 3 MB": _on_trace(large, *_REPLAY),
        "`compare` with reports, 100,000 cases": _comparison,
    }
    yield from _scaled(commands, folder)


def json_lines(folder: Path, rounds: int) -> Iterator[Row]:
    def lines(size: int) -> Iterator[Record]:
        return shapes.ollama_of(shapes.ollama_events(size))

    commands = {
        "`check`, 100,000 JSON Lines": _on_trace(lines, *_CHECK),
        "`stream_harness.check()`, the same": _on_trace(lines, *_CHECK_FROM_PYTHON),
        "`pytest --stream-traces`, the same": _on_trace(lines, *_CHECK_UNDER_PYTEST),
        "`check`, the same with no request": _on_bare_lines(*_CHECK),
        "`convert --scrub`, 100,000 JSON Lines": _on_trace(lines, *_CONVERT, "--scrub"),
        "`replay --client`, the same": _on_trace(lines, *_REPLAY),
    }
    yield from _scaled(commands, folder)


def drafting(folder: Path, rounds: int) -> Iterator[Row]:
    init = [*HARNESS, "init", _TRACE]
    commands = {
        "`init`, 100,000 events": _on_trace(shapes.own_protocol, *init),
        "`init`, the same in 20 connections": _on_trace(
            partial(shapes.own_protocol, connections=20), *init
        ),
        "`init`, 100,000 nested events": _on_trace(_LONG, *init),
        "`init`, 500 streams of 200 events": _on_trace(
            SHAPES["Streams of 200 events, each with a state request"], *init
        ),
        "`init`, 100,000 JSON Lines": _on_bare_lines(*init),
    }
    yield from _scaled(commands, folder)


def drawing(folder: Path, rounds: int) -> Iterator[Row]:
    """A larger incident is not kept, and so has no timeline."""
    page = [*_CHECK, "--html", "a.html"]
    commands = {
        "`check --html`, a loss in 10,000 events": _on_trace(
            lambda size: shapes.lossy_resumes(size, size // 2), *page
        ),
        "`check --html`, a loss at each of 1,000 resumes": _on_trace(
            partial(shapes.lossy_resumes, each=10), *page
        ),
    }
    yield from _scaled(commands, folder, 10_000, status=1)
