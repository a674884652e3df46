from pathlib import Path

import click

from stream_harness.captures.read import read_incident
from stream_harness.captures.scrub import scrub
from stream_harness.report import file_kinds
from stream_harness.report.destinations import (
    Output,
    check_outputs,
)
from stream_harness.report.escaping import visible
from stream_harness.traces.files import write_trace


@click.command("convert")
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@click.option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path), required=True)
@click.option("--scrub", "scrubs", is_flag=True, help="Replace message text with filler too.")
def command(files: tuple[str, ...], output: Path, scrubs: bool) -> None:
    """Write a capture as a trace, with its credentials hidden. The verdict stays the same."""
    check_outputs([Output("--output", output, file_kinds.TRACE)], files)
    incident = read_incident(files)
    write_trace(output, scrub(incident.records) if scrubs else incident.records)
    for line in (*incident.notes, f"Wrote {output}"):
        click.echo(visible(line), err=True)
