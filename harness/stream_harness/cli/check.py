from typing import Any

import click

from stream_harness.cli.options import VERDICT, settings_options
from stream_harness.cli.outcome import finish
from stream_harness.engine.incidents.check import check_incident
from stream_harness.report.destinations import settings_for_reports


@click.command("check")
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@click.option("--golden", metavar="FILE", help="A reference, in any format that can be checked.")
@settings_options("profile", *VERDICT)
def command(files: tuple[str, ...], golden: str | None, **given: Any) -> None:
    """Find the bugs in recorded traffic, such as a HAR file.

    Files given together are one incident, in that order; - is standard input. HAR, mitmproxy
    flows, vcrpy cassettes, curl logs, raw SSE and our own traces are told apart by content.
    """
    settings = settings_for_reports(given, [*files, golden])
    finish(settings, check_incident(settings, files, golden))
