"""Gates beside busy loops: `python -m benchmarks.busy [GATE ...]`. Fails if a result changes."""

import os
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from benchmarks.measure import HARNESS, PEERS
from stream_harness.model.verdict import Result
from stream_harness.results.compare import compare, read_result

_CORES = 2
# It ends by itself, even if this script is killed.
_BUSY_LOOP = "import os; parent = os.getppid()\nwhile os.getppid() == parent: sum(range(100_000))"
_SOUND = {"reference": ["--client", "reference"], "embedded": []}
_GATES = {
    "langgraph-py": [
        *("--client", "langgraph-py"),
        *("--client-python", str(PEERS / "langgraph-sdk-0.4.17/bin/python")),
    ],
    "langgraph-js": ["--client", "langgraph-js", "--client-dir", str(PEERS / "node")],
    "httpx-sse": ["--client", "httpx-sse", "--client-python", str(PEERS / "httpx-sse/bin/python")],
} | _SOUND


@contextmanager
def _busy_loops(count: int) -> Iterator[None]:
    with ExitStack() as stack:
        for _ in range(count):
            loop = stack.enter_context(subprocess.Popen([sys.executable, "-c", _BUSY_LOOP]))
            stack.callback(loop.kill)
        yield


def _gate(options: list[str], folder: Path, seconds: float) -> Result:
    folder.mkdir(parents=True)
    command = [*HARNESS, "run", *options, "--json", "result.json"]
    subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL, timeout=seconds)
    return read_result(folder / "result.json")


def _rounds_of(name: str) -> int:
    return 10 if name in _SOUND else 1


def _differences(quiet: Result, busy: Result) -> list[str]:
    races = {finding.id for finding in quiet.findings + busy.findings if finding.race}
    # A race can end in either of two ways, and under load always in the same one.
    changes = compare(quiet, busy).changes
    racing = {change.finding.minimal.case for change in changes if change.finding.race}
    races |= {
        change.finding.id
        for change in changes
        if change.kind == "still" and change.finding.minimal.case in racing
    }
    before, after = (
        {f"{finding.level} {finding.id}" for finding in result.findings if finding.id not in races}
        for result in (quiet, busy)
    )
    found = [f"only when quiet: {finding}" for finding in sorted(before - after)]
    found += [f"only when busy: {finding}" for finding in sorted(after - before)]
    found += [f"inconclusive: {case.name}" for case in busy.cases if case.outcome == "inconclusive"]
    if busy.verdict != quiet.verdict:
        found.append(f"the verdict was {quiet.verdict}, and is {busy.verdict}")
    if compare(quiet, busy).exit_status or compare(busy, quiet).exit_status:
        found.append("compare does not exit 0 both ways")
    return found


def _report(name: str, quiet: Result, busy: list[Result]) -> list[str]:
    """Prints the gate's row, and returns what is wrong."""
    differences = [_differences(quiet, result) for result in busy]
    same, slowest = differences.count([]), max(result.seconds for result in busy)
    click.echo(
        f"| {name} | {quiet.verdict} | {same} of {len(busy)} "
        f"| {quiet.seconds:.0f} s | {slowest:.0f} s |"
    )
    if name in _SOUND and (quiet.verdict != "pass" or quiet.findings):
        differences.append(["it does not pass cleanly even when quiet"])
    return [line for lines in differences for line in lines]


@click.command(help=__doc__)
@click.argument("gates", nargs=-1, type=click.Choice(list(_GATES)))
@click.option("--loops", default=14, show_default=True, help="How many busy loops.")
@click.option("--rounds", type=int, help="Busy runs of a gate: 10 of a sound peer, 1 of an SDK.")
@click.option("--at-once", default=1, show_default=True, help="Busy runs side by side.")
@click.option("--seconds", default=1800, show_default=True, help="The limit for one gate.")
@click.option("--keep", type=click.Path(file_okay=False), help="A folder for every run's files.")
@click.option("-k", "keyword", help="Only these cases.")
def main(
    gates: tuple[str, ...],
    loops: int,
    rounds: int | None,
    at_once: int,
    seconds: int,
    keep: str | None,
    keyword: str | None,
) -> None:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:_CORES])
    names, selection = gates or tuple(_GATES), ["-k", keyword] if keyword else []
    with TemporaryDirectory(prefix="benchmarks-") as temporary:

        def gate(name: str, run: object) -> Result:
            folder = Path(keep or temporary, f"{name}-{run}")
            return _gate(_GATES[name] + selection, folder, seconds)

        quiet = {name: gate(name, "quiet") for name in names}
        with _busy_loops(loops), ThreadPoolExecutor(at_once) as pool:
            started = {
                name: [pool.submit(gate, name, run) for run in range(rounds or _rounds_of(name))]
                for name in names
            }
    click.echo("| Gate | Verdict | Same when busy | Quiet | Busy, at most |\n|---|---|---|---|---|")
    complaints = [
        f"{name}: {complaint}"
        for name in names
        for complaint in _report(name, quiet[name], [run.result() for run in started[name]])
    ]
    sys.exit("\n".join(complaints) or None)


if __name__ == "__main__":
    main()
