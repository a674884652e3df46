"""This code beside a release: `python -m benchmarks.release PYTHON [PART ...]`.

PYTHON is the interpreter that has the release installed. All parts take about six minutes.
"""

import json
import resource
import shutil
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import click

from benchmarks import check, commands, proxy, shapes
from benchmarks.load import Load, origin
from benchmarks.measure import (
    HARNESS,
    PEERS,
    SCRIPTS,
    TOP,
    Command,
    Figures,
    Row,
    free_ports,
    listening,
    medians,
    run,
)
from benchmarks.shapes import SHAPES, save_trace

_VERDICTS = (0, 1, 3)
_SDK = ["--client", "langgraph-py", "--client-python", PEERS / "langgraph-sdk-0.4.17/bin/python"]
_NOT_ABOUT_WAITING = "langgraph-runs/ and (cut-in-field or duplicate)"
_EXPLORE_SECONDS = 10
_EVENTS = 500_000


def _gate(harness: Command, options: Command, folder: Path) -> Figures:
    costs = run([*harness, "run", *options, "--json", "result.json"], folder, _VERDICTS)
    result = json.loads((folder / "result.json").read_text())
    return costs | {"cases": len(result["cases"]), "findings": len(result["findings"])}


def _gate_rows(work: str, ours: Figures, theirs: Figures, limit: float) -> Iterator[Row]:
    yield Row(work, "s", ours["wall"], "release", theirs["wall"], limit)
    yield Row("The same: CPU", "s", ours["cpu"], "release", theirs["cpu"])
    for counted in ("cases", "findings"):
        if theirs[counted]:
            yield Row(f"The same: {counted}", "", ours[counted], "release", theirs[counted])


def _sdk_gate(release: Command, folder: Path) -> Iterator[Row]:
    theirs, ours = (_gate(harness, _SDK, folder) for harness in (release, HARNESS))
    yield from _gate_rows("langgraph-sdk's gate", ours, theirs, 0.5)
    again = _gate(HARNESS, [*_SDK, "--failed", "-k", _NOT_ABOUT_WAITING], folder)
    work = f"`--failed`, on {again['cases']:.0f} cases whose findings are not about waiting"
    yield Row(work, "s", again["wall"], "limit", 5, 1)


def _server_gate(release: Command, folder: Path) -> Iterator[Row]:
    sys.path.append(str(TOP / "fixtures"))
    from releases import WORKLOAD, langgraph_dev

    with langgraph_dev() as url:
        options = ["--target-url", url, "--workload", WORKLOAD]
        theirs, ours = (_gate(harness, options, folder) for harness in (release, HARNESS))
    yield from _gate_rows("langgraph-api's gate", ours, theirs, 0.5)


def _silent_gate(release: Command, folder: Path) -> Iterator[Row]:
    [port] = free_ports(1)
    options = ["--target-url", f"http://127.0.0.1:{port}", "--assistant", "agent"]
    with listening([sys.executable, SCRIPTS / "silent.py", port], port, folder):
        theirs, ours = (_gate(harness, options, folder) for harness in (release, HARNESS))
    work = "A gate on a server that answers resumes with silence"
    yield Row(work, "s", ours["wall"], "release", theirs["wall"])
    yield Row("The same", "s", ours["wall"], "limit", 45, 1)


def _exploring(release: Command, folder: Path) -> Iterator[Row]:
    theirs, ours = (
        commands.explore(harness, folder, _EXPLORE_SECONDS)["each"]
        for harness in (release, HARNESS)
    )
    yield Row("`explore` on every protocol: a schedule", "ms", ours, "release", theirs, 155 / 320)


def _incidents(release: Command, folder: Path) -> Iterator[Row]:
    scrub = ["convert", "trace.jsonl", "-o", "converted", "--scrub"]
    replay = ["replay", "trace.jsonl", "--client", "reference", "--speed", 0]
    for work, shape, words in (
        ("`convert --scrub`", "A namespace every 20 events", scrub),
        ("`replay --client`", "One long stream", replay),
    ):
        save_trace(folder / "trace.jsonl", SHAPES[shape](100_000))
        seconds = []
        for harness in (release, HARNESS):
            shutil.rmtree(folder / "converted", ignore_errors=True)
            seconds.append(run([*harness, *words], folder)["cpu"])
        yield Row(f"{work} of 100,000 events: CPU", "s", seconds[1], "limit", 3, 1)
        yield Row("The same", "s", seconds[1], "release", seconds[0])


def _checking(release: Command, folder: Path) -> Iterator[Row]:
    run_events, chat = list(shapes.run_of(_EVENTS)), shapes.chat_events(_EVENTS)
    lines = shapes.ollama_events(_EVENTS)
    # The SDK gets the same JSON as SSE. The release cannot read JSON Lines.
    for work, records, chunks, is_released in (
        ("events", shapes.stream_of(run_events), run_events, True),
        ("chat deltas", shapes.chat_of(chat), shapes.as_sse(chat), True),
        ("JSON Lines", shapes.ollama_of(lines), shapes.as_sse(lines), False),
    ):
        trace = save_trace(folder / "trace.jsonl", records)
        ours = check.cost(trace)["event"]
        sdk = check.sdk_cost(check.save_chunks(folder / "chunks", chunks))["event"]
        yield Row(f"`check` of 500,000 {work}: CPU an event", "µs", ours, "SDK", sdk, 1 / 1.5)
        if is_released:
            yield Row("The same", "µs", ours, "release", check.cost(trace, release)["event"], 1)


def _holding(release: Command, folder: Path) -> Iterator[Row]:
    trace = check.save_connections(folder / "trace.jsonl", 100_000)
    yield Row("`check` of 100,000 connections", "MB", check.cost(trace)["mb"], "limit", 300, 1)


def _relaying(release: Command, folder: Path) -> Iterator[Row]:
    with origin(folder) as upstream:
        for work, key, load in (
            ("an event", "event", Load(1, 50_000)),
            ("an event of 1,000 streams", "event", Load(1000, 20, 1, 0.1, at_once=1000, ramp=1)),
            ("a short connection", "stream", Load(600, 5, at_once=10)),
            ("an event in bulk", "event", Load(1, 200_000, batch=200)),
        ):
            trial = partial(proxy.trial, upstream=upstream, folder=folder, load=load)
            trials = {
                "ours": partial(trial, "ours"),
                "release": partial(trial, "ours", harness=release),
                "mitmdump": partial(trial, "mitmdump"),
            }
            ours, theirs, mitm = (figures[key] for figures in medians(trials, 3).values())
            yield Row(f"The proxy's CPU for {work}", "µs", ours, "release", theirs, 1)
            yield Row("The same", "µs", ours, "mitmdump", mitm)


_PARTS = {
    "sdk": _sdk_gate,
    "server": _server_gate,
    "explore": _exploring,
    "incidents": _incidents,
    "check": _checking,
    "memory": _holding,
    "proxy": _relaying,
    "silent": _silent_gate,
}


@click.command(help=__doc__)
@click.argument("python", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("parts", nargs=-1, type=click.Choice(list(_PARTS)))
def main(python: Path, parts: tuple[str, ...]) -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    release = [python.absolute(), "-m", "stream_harness"]
    with TemporaryDirectory(prefix="benchmarks-") as top, ThreadPoolExecutor() as background:
        for harness in (release, HARNESS):
            # So that no timed run pays for compiling modules.
            run([*harness, "run", "--client", "reference", "--dry-run"], Path(top))
        rows = {part: _PARTS[part](release, Path(mkdtemp(dir=top))) for part in parts or _PARTS}
        # That part only waits, so it runs beside the others.
        silent = background.submit(list, rows.pop("silent", ()))
        click.echo("| Work | Ours | Against | Ratio | Target |\n|---|---|---|---|---|")
        for part in rows.values():
            for row in part:
                click.echo(row)
        for row in silent.result():
            click.echo(row)


if __name__ == "__main__":
    main()
