from typing import Any

import click

from stream_harness.cli.options import CLIENT, TARGET, VERDICT, keyword, settings_options
from stream_harness.cli.outcome import perform
from stream_harness.engine import loop
from stream_harness.engine.configuration import load_settings
from stream_harness.engine.gate import open_plans, run_gate
from stream_harness.engine.privacy import redactor_for
from stream_harness.engine.selection import Select, selection
from stream_harness.model.settings import Settings
from stream_harness.report.destinations import (
    settings_for_reports,
)
from stream_harness.report.escaping import visible


@click.command("run")
@settings_options(
    *TARGET, *CLIENT, *VERDICT, "golden", "scenario", "traces", "slow", "sweep", "seed"
)
@keyword
@click.option("--dry-run", is_flag=True, help="List the cases and the runs, and start none.")
def command(keyword: str | None, dry_run: bool, **given: Any) -> None:
    """Run the gate.

    --target-url tests a server, --client tests a client against the embedded server, both test
    the pair, and neither tests the embedded server.
    """
    settings = load_settings(given) if dry_run else settings_for_reports(given)
    selected = selection(keyword)
    if dry_run:
        redactor = redactor_for(settings)
        for line in loop.run(_plan(settings, selected)):
            click.echo(visible(redactor.text(line)))
    else:
        perform(settings, lambda tally: run_gate(settings, selected, tally))


async def _plan(settings: Settings, selected: Select) -> list[str]:
    async with open_plans(settings) as plans:
        names = [name for plan in plans for name in plan.case_names() if selected(name)]
        lines = [f"{len(names)} cases:", *(f"  {name}" for name in names)]
        runs = [run for plan in plans for run in plan.describe_runs(selected)]
        if settings.target_url and runs:
            lines.append(f"At most {settings.max_runs} of these runs, each line on a new thread:")
            lines += (f"  {run}" for run in runs)
        return lines
