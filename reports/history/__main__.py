"""Gates each release of bugs.yaml that has no result yet, and writes reports/history.md."""

import sys
from argparse import ArgumentParser
from concurrent.futures import ThreadPoolExecutor

from history.bugs import Gate, read_bugs
from history.gating import NotGated, kept_result, run_gate
from history.page import page, summary
from releases import ROOT
from stream_harness.model.verdict import Result


def main() -> int:
    parser = ArgumentParser(prog="history", description=__doc__)
    parser.add_argument("again", nargs="*", help="gate again each release with this in its name")
    parser.add_argument("--jobs", type=int, default=1, help="gates that run side by side")
    parser.add_argument("--keep", action="store_true", help="use an older harness's results too")
    options = parser.parse_args()

    def result_of(gate: Gate) -> Result | None:
        is_asked_for = any(word in gate.name for word in options.again)
        if not is_asked_for and (kept := kept_result(gate, options.keep)):
            return kept
        try:
            result = run_gate(gate)
        except NotGated as error:
            print(f"{gate.name} was not gated: {error}", flush=True)
            return None
        print(f"{gate.name}: {result.verdict} in {result.seconds:.0f} s", flush=True)
        return result

    bugs = read_bugs()
    gates = list(dict.fromkeys(gate for bug in bugs for gate in bug.gates))
    with ThreadPoolExecutor(options.jobs) as pool:
        results = dict(zip(gates, pool.map(result_of, gates), strict=True))
    (ROOT / "reports/history.md").write_text(page(bugs, results), "utf-8")
    print(summary(bugs, results))
    return 1 if None in results.values() else 0


sys.exit(main())
