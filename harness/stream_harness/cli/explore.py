from typing import Any

import click

from stream_harness.cli.options import (
    CLIENT,
    DEPLOY,
    GATEWAY,
    TARGET,
    VERDICT,
    keyword,
    settings_options,
)
from stream_harness.cli.outcome import perform
from stream_harness.engine.search.shares import explore_on_every_core
from stream_harness.report.destinations import settings_for_reports


@click.command("explore")
@click.option(
    "--seconds",
    type=click.FloatRange(0, min_open=True),
    default=60,
    show_default=True,
    help="How long to search. Shrinking may take a little longer.",
)
@settings_options(*TARGET, *DEPLOY, *CLIENT, *GATEWAY, *VERDICT, "seed")
@keyword
def command(seconds: float, keyword: str | None, **given: Any) -> None:
    """Try random faults, and shrink each failure to its smallest case.

    Name the server or client as for `run`. Each finding is saved as a scenario that reproduces it.
    """
    settings = settings_for_reports(given)
    perform(settings, lambda tally: explore_on_every_core(settings, seconds, keyword, tally))
