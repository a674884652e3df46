"""A mistyped command line must leave no earlier report behind, and print no credential."""

import click

from stream_harness.engine.configuration import unchecked_options
from stream_harness.report.destinations import (
    COMPARISON_REPORTS,
    RESULT_REPORTS,
    remove_earlier_reports,
)


def refuse_stray_words(error: click.UsageError) -> None:
    """They may be the rest of a header or an input that was not quoted, so they are not shown."""
    if error.message.startswith("Got unexpected extra argument"):
        advice = "Some words belong to no option. Put a value that has spaces in quotes."
        raise click.UsageError(advice, error.ctx) from None


def remove_reports_named_in(words: list[str], command: click.Command) -> None:
    reports = [option for option in command.params if option.name in RESULT_REPORTS]
    if not reports or "--dry-run" in words:
        return
    lenient = click.Command(command.name, params=reports, add_help_option=False)
    context = lenient.make_context(
        command.name, words, resilient_parsing=True, ignore_unknown_options=True
    )
    # Any other word may name an input.
    if command.name == "compare":
        remove_earlier_reports(context.params, COMPARISON_REPORTS, context.args)
    else:
        remove_earlier_reports(unchecked_options(context.params), RESULT_REPORTS, context.args)
