import os
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from stream_harness.captures.read import read_incident
from stream_harness.cli.options import settings_options
from stream_harness.engine import loop
from stream_harness.engine.configuration import load_settings
from stream_harness.engine.drafting.probe import ask_once
from stream_harness.engine.drafting.profile import draft_profile
from stream_harness.engine.jobs import json_option
from stream_harness.engine.privacy import redacted_errors, redactor_for
from stream_harness.model.errors import InputError, UsageError
from stream_harness.model.trace import Record
from stream_harness.model.writing import write_whole
from stream_harness.report.escaping import visible

_DEFAULT_NAME = "my-stream"


@click.command("init")
@click.argument("files", nargs=-1, metavar="[FILE]...")
@settings_options("target_url", "input", "header", "ca_file", "run_timeout")
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    help="The new file to write, in place of standard output.",
)
def command(files: tuple[str, ...], output: Path | None, **given: Any) -> None:
    """Draft a profile from a capture, or from one request to a target.

    --target-url is the endpoint's whole URL. It gets one POST of --input, or else one GET.
    """
    if bool(files) == bool(given["target_url"]):
        raise UsageError("give either a capture or --target-url")
    if len(given["target_url"]) > 1:
        raise UsageError("give one --target-url")
    if output:
        _check_output(output)
    settings = load_settings(given)
    with redacted_errors(settings):
        if files:
            records: Iterable[Record] = read_incident(files).records
        else:
            records = loop.run(ask_once(settings, json_option("--input", settings.input)))
        name = re.sub(r"[^A-Za-z0-9]+", "-", output.stem if output else "").strip("-")
        # The input is not hidden as it is in a trace, since the draft must send it again.
        redactor = redactor_for(replace(settings, input=None))
        draft = draft_profile(records, name or _DEFAULT_NAME, redactor)
    if output:
        _check_output(output)
        write_whole(output, draft.as_yaml())
    else:
        click.echo(draft.as_yaml(), nl=False)
    for title, lines in (("Guessed:", draft.guessed), ("Could not tell:", draft.unknown)):
        for line in [title, *(f"  {line}" for line in lines)] if lines else ():
            click.echo(visible(line), err=True)
    done = f"Wrote {output}. Check the guesses" if output else "Save this as FILE.yaml, check it"
    gate = f"stream-harness run --profile {output or 'FILE.yaml'} --target-url http://HOST:PORT"
    click.echo(visible(f"{done}, and then: {gate}"), err=True)


def _check_output(path: Path) -> None:
    """Comes before the request, which may cost money."""
    if os.path.lexists(path):
        raise InputError(path, "it exists, and init overwrites no file: give another -o")
    if not os.access(path.parent, os.W_OK):
        raise InputError(path, "its folder is missing, or cannot be written to")
