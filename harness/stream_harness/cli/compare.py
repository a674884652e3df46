from pathlib import Path
from typing import Any

import click

from stream_harness.cli.options import settings_options
from stream_harness.cli.outcome import leave, say
from stream_harness.model.settings import Settings
from stream_harness.report.destinations import (
    COMPARISON_REPORTS,
    check_outputs,
    remove_earlier_reports,
    reports_in,
)
from stream_harness.report.files import write_comparison
from stream_harness.report.terminal import comparison_lines
from stream_harness.results.compare import compare, read_result


@click.command("compare")
@click.argument("old", metavar="OLD.json", type=Path)
@click.argument("new", metavar="NEW.json", type=Path)
@settings_options("strict", "json", "markdown", "html")
def command(old: Path, new: Path, **given: Any) -> None:
    """Say what a release fixed and broke, from two results that --json wrote.

    Exits 1 if an error is new in a case that both runs judged. With --strict, any new finding
    does that.
    """
    # Not the configured settings: their `json` is likely to be one of the two inputs.
    settings = Settings(**given)
    remove_earlier_reports(given, COMPARISON_REPORTS, [old, new])
    check_outputs(reports_in(given, COMPARISON_REPORTS), [old, new])
    comparison = compare(read_result(old), read_result(new), settings.strict)
    say(settings, comparison_lines(comparison))
    write_comparison(comparison, settings)
    leave(settings, comparison.exit_status)
