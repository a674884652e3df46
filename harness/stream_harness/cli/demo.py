import sys
from pathlib import Path

import click

from stream_harness.engine.conclusion import Conclusion
from stream_harness.engine.context import StandIns
from stream_harness.engine.gate import run_gate
from stream_harness.engine.selection import selection
from stream_harness.engine.session import conduct
from stream_harness.model.settings import Settings
from stream_harness.peers.reference.driver import ReferenceDriver
from stream_harness.peers.reference.eager import EagerFollower
from stream_harness.peers.reference.follower import Follower
from stream_harness.report import file_kinds
from stream_harness.report.destinations import Output, check_outputs
from stream_harness.report.files import write_reports
from stream_harness.report.terminal import result_lines

_CASES = "runs.stream/ and (control or resume-after-cut or duplicate-shown-once or heartbeat)"


def _gate(settings: Settings, name: str, follower: type[Follower]) -> Conclusion:
    stand_ins = StandIns(driver=ReferenceDriver(follower=follower, name=name))
    conclusion, _ = conduct(
        settings, lambda tally: run_gate(settings, selection(_CASES), tally, stand_ins)
    )
    for finding in conclusion.result.findings:
        finding.reproduce = "stream-harness demo"
    click.echo("\n".join(result_lines(conclusion.result)) + "\n")
    return conclusion


@click.command("demo")
@click.option("--out", default=Settings.out, show_default=True, help="Where to write the report.")
def command(out: str) -> None:
    """Watch a correct client pass and a buggy one fail, against the embedded server."""
    settings = Settings(out=out, html=str(Path(out, "demo.html")))
    check_outputs([Output("--out", settings.html, file_kinds.HTML)], [])
    click.secho("1. A correct client, with its stream cut, repeated and padded:\n", bold=True)
    sound = _gate(settings, "sound client", Follower)
    click.secho("2. A client that trusts a clean end in the middle of an event:\n", bold=True)
    flawed = _gate(settings, "flawed client", EagerFollower)
    write_reports(flawed, settings)
    click.echo(f"The report is {settings.html}")
    sys.exit((sound.result.verdict, flawed.result.verdict) != ("pass", "fail"))
