"""One gate through the command line, pytest and the Python API."""

import json
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path

from benchmarks.measure import HARNESS, Command, Figures, Row, medians, run

# Keywords of the Python API.
Options = Mapping[str, object]
Way = Callable[[Options], Command]

PYTEST = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
_CALL_RUN = "import json, sys, stream_harness; stream_harness.run(**json.loads(sys.argv[1]))"
_PASS_OR_FAIL = (0, 1)


def _words(options: Options, prefix: str) -> Iterator[str]:
    for name, value in options.items():
        flag = prefix + name.replace("_", "-")
        if name == "k":
            yield from ("-k", str(value))
        elif value is True:
            yield flag
        else:
            values = value if isinstance(value, tuple) else [value]
            yield from (f"{flag}={each}" for each in values)


def on_the_command_line(options: Options) -> Command:
    return [*HARNESS, "run", *_words(options, "--")]


def under_pytest(options: Options) -> Command:
    return [*PYTEST, *_words(options, "--stream-")]


def from_python(options: Options) -> Command:
    return [sys.executable, "-c", _CALL_RUN, json.dumps(options)]


def gate(options: Options, folder: Path, way: Way = on_the_command_line) -> Figures:
    """The costs of a gate that came to a verdict, with its children's."""
    costs = run(way({**options, "json": "result.json"}), folder, _PASS_OR_FAIL)
    verdict = json.loads((folder / "result.json").read_text())["verdict"]
    if verdict == "inconclusive":
        raise RuntimeError(f"the gate on {options} was inconclusive")
    return costs


def each_way(work: str, options: Options, folder: Path, rounds: int) -> Iterator[Row]:
    ways = {"CLI": on_the_command_line, "pytest": under_pytest, "the Python API": from_python}
    trials = {name: partial(gate, options, folder, way) for name, way in ways.items()}
    costs = medians(trials, rounds)
    command_line = costs.pop("CLI")
    for name, ours in costs.items():
        yield Row(f"{work}, through {name}", "s", ours["wall"], "CLI", command_line["wall"])
        yield Row("The same: CPU", "s", ours["cpu"], "CLI", command_line["cpu"])
