import gc
import shlex
from typing import Any

import click

from stream_harness.cli.options import VERDICT, settings_options
from stream_harness.cli.outcome import finish
from stream_harness.engine.conclusion import Concluder
from stream_harness.engine.configuration import judge_for, load_settings
from stream_harness.engine.incidents.check import check_files
from stream_harness.engine.tally import Tally


@click.command("check")
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@click.option("--golden", metavar="FILE", help="A reference, in any format that can be checked.")
@settings_options("profile", *VERDICT)
def command(files: tuple[str, ...], golden: str | None, **given: Any) -> None:
    """Judge captures or traces offline.

    Files given together are one incident, in that order; - is standard input. HAR, mitmproxy
    flows, vcrpy cassettes, curl logs, raw SSE and our own traces are told apart by content.
    """
    settings = load_settings(given)
    concluder = Concluder(settings, keeps_files=False)
    tally = Tally(concluder.redactor)
    tally.subject = {"capture": ", ".join(files)}
    # The events of a large trace hold no cycles, so looking for some only costs time.
    gc.disable()
    trial = check_files(tally.subject["capture"], files, golden, judge_for(settings, True), tally)
    options = [word for name in settings.profile for word in ("--profile", name)]
    options += ["--golden", golden] if golden else []
    trial.reproduce = shlex.join(["stream-harness", "check", *files, *options])
    tally.add(trial)
    finish(settings, concluder.conclude(tally))
