"""A command line that pytest rejects must leave no earlier report behind to say "pass"."""

from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path

from stream_harness.engine.configuration import unchecked_options
from stream_harness.report.destinations import RESULT_REPORTS, remove_earlier_reports


def remove_reports_named_in(words: Sequence[str], folder: Path) -> None:
    lenient = ArgumentParser(add_help=False, allow_abbrev=False)
    for name in RESULT_REPORTS:
        lenient.add_argument(f"--stream-{name}", dest=name, nargs="?")
    given, others = lenient.parse_known_args(words)
    # Any other word may name an input.
    remove_earlier_reports(unchecked_options(vars(given), folder), RESULT_REPORTS, others)
