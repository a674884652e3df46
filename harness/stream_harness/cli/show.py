from pathlib import Path

import click

from stream_harness.report.terminal import result_lines
from stream_harness.results.compare import read_result


@click.command("show")
@click.argument("result", metavar="RESULT.json", type=Path)
def command(result: Path) -> None:
    """Print all of a finished run, as --verbose does.

    The file is one that --json wrote, or the result.json in a run's folder. Exits 0 whatever the
    run's verdict was.
    """
    click.echo("\n".join(result_lines(read_result(result), verbose=True)))
