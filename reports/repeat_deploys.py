"""Runs a deploy gate again and again, and counts how often each finding shows.

From the repository's root: PYTHONPATH=fixtures python reports/repeat_deploys.py SERVER TIMES
"""

from argparse import ArgumentParser
from collections import Counter
from tempfile import TemporaryDirectory

import deployed
import stream_harness

SERVERS = {
    "example": deployed.example,
    "aegra": deployed.aegra,
    "langgraph-dev": deployed.langgraph_dev,
    "langgraph-js": deployed.langgraph_js,
}
REPLICAS = ("", " (one replica is enough)", " (only with several replicas)")


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("server", choices=SERVERS)
    parser.add_argument("times", type=int)
    parser.add_argument("-k", help="Only the cases whose names match.")
    parser.add_argument("--recovery-timeout", type=float)
    parser.add_argument("--out", help="Keep the traces of findings in this folder.")
    asked = parser.parse_args()
    counts = Counter()
    for number in range(1, asked.times + 1):
        with SERVERS[asked.server]() as options, TemporaryDirectory() as folder:
            more = {"recovery_timeout": asked.recovery_timeout, "out": asked.out or folder}
            result = stream_harness.run(asked.k, **options, **more).result
        print(f"gate {number}: {result.verdict} in {result.seconds:.0f} s", flush=True)
        for case in result.cases:
            if "/deploy/" in case.name and case.outcome in ("skipped", "inconclusive"):
                print(f"  {case.name}: {case.reason}", flush=True)
        counts[f"verdict {result.verdict}"] += 1
        counts.update(f"{f.level} {f.id}{REPLICAS[f.replicas]}" for f in result.findings)
    for line, count in sorted(counts.items()):
        print(f"{count} of {asked.times}  {line}")


if __name__ == "__main__":
    main()
