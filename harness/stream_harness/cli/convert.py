from pathlib import Path
from typing import Any

import click

from stream_harness.cli.options import settings_options
from stream_harness.engine.configuration import load_settings
from stream_harness.engine.incidents.convert import convert
from stream_harness.report import file_kinds
from stream_harness.report.destinations import Output, check_outputs
from stream_harness.report.escaping import visible


@click.command("convert")
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@click.option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path), required=True)
@click.option("--scrub", "scrubs", is_flag=True, help="Hide the content of the streams too.")
@settings_options("profile")
def command(files: tuple[str, ...], output: Path, scrubs: bool, **given: Any) -> None:
    """Write a capture as a trace, with only what the rules need. The verdict stays the same."""
    check_outputs([Output("--output", output, file_kinds.TRACE)], files)
    notes = convert(load_settings(given), files, output, scrubs)
    for line in (*notes, f"Wrote {output}"):
        click.echo(visible(line), err=True)
