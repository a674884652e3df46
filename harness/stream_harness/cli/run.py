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
from stream_harness.cli.outcome import conduct_with_progress, finish
from stream_harness.engine import loop
from stream_harness.engine.configuration import load_settings
from stream_harness.engine.gate import describe_gate, run_gate
from stream_harness.engine.last_failed import last_failed, remember_failures, run_failed
from stream_harness.engine.privacy import redactor_for
from stream_harness.engine.selection import selection
from stream_harness.report.destinations import settings_for_reports
from stream_harness.report.escaping import visible
from stream_harness.results.tally import Tally


@click.command("run")
@settings_options(
    *TARGET,
    *DEPLOY,
    *CLIENT,
    *GATEWAY,
    *VERDICT,
    "golden",
    "scenario",
    "traces",
    "slow",
    "sweep",
    "seed",
)
@keyword
@click.option("--failed", is_flag=True, help="Only the cases that failed the last time.")
@click.option("--dry-run", is_flag=True, help="List the cases and the runs, and start none.")
def command(keyword: str | None, failed: bool, dry_run: bool, **given: Any) -> None:
    """Test a server, a client or a gateway, and pass or fail.

    \b
    A server:   --target-url or --target-cmd
    A client:   --client or --client-cmd, against the harness's own server
    A pair:     one of each
    A gateway:  --gateway-url and --listen, where the harness plays its provider

    With none of these, it tests the harness's own server.
    """
    settings = load_settings(given) if dry_run else settings_for_reports(given)
    selected = selection(keyword)
    if dry_run:
        redactor = redactor_for(settings)
        if failed:
            settings, selected = last_failed(settings).narrow(settings, selected)
        for line in loop.run(describe_gate(settings, selected)):
            click.echo(visible(redactor.text(line)))
        return

    async def run(tally: Tally) -> None:
        if keyword:
            tally.not_covered.append("the cases that -k leaves out")
        await (run_failed if failed else run_gate)(settings, selected, tally)

    conclusion, status = conduct_with_progress(settings, run)
    remember_failures(settings, conclusion.result, ran_all=not (keyword or failed))
    finish(settings, conclusion, status)
