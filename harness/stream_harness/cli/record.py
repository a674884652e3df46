from pathlib import Path
from typing import Any

import click

from stream_harness.cli.options import TARGET, settings_options
from stream_harness.engine import loop
from stream_harness.engine.configuration import load_settings
from stream_harness.engine.context import open_context
from stream_harness.engine.privacy import redactor_for
from stream_harness.engine.record import record_jobs
from stream_harness.model.errors import UsageError
from stream_harness.model.settings import Settings
from stream_harness.report import file_kinds
from stream_harness.report.destinations import Output, check_outputs, inputs_in
from stream_harness.report.escaping import visible
from stream_harness.traces.files import write_trace

_VARIES = (
    "two runs of the same input streamed different events, so every gate with --golden would "
    "fail. Use a scripted model, or list the keys that change under `events.varies` in the profile"
)
_NOT_REPEATED = "not checked against a second run, which may differ: raise --max-runs"


@click.command("record")
@settings_options(*TARGET)
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    required=True,
    help="The trace to write. With several runs in a workload, a folder for one trace each.",
)
def command(output: Path, **given: Any) -> None:
    """Record a golden trace, which `run --golden` compares later runs with.

    The job runs once more, as a check. If it then streams something else, nothing is written.
    """
    settings = load_settings(given)
    if not settings.has_target:
        raise UsageError("record needs --target-url or --target-cmd")
    loop.run(_record(settings, output))


async def _record(settings: Settings, output: Path) -> None:
    async with open_context(settings) as context:
        in_folder = output.is_dir() or len(context.survey.jobs) > 1
        paths = {
            job.name: output / f"{job.name}.jsonl" if in_folder else output
            for job in context.survey.jobs
        }
        # The golden traces that the settings name are not read here: they are what is recorded.
        check_outputs(
            [Output("--output", path, file_kinds.TRACE) for path in paths.values()],
            inputs_in(vars(settings) | {"golden": None}),
        )
        varying = []
        async for recording in record_jobs(context):
            job, records = recording.job, recording.records
            path = paths[job.name]
            if recording.difference:
                varying.append(str(path))
                continue
            write_trace(path, records, redactor_for(settings, for_golden=True))
            judgement = context.judge.judge(context.judge.read(records), client=False)
            click.echo(visible(f"{path}: {judgement.events} events"))
            for id, message in {error.id: error.message for error in judgement.errors}.items():
                click.echo(visible(f"  this run breaks a rule: {id}: {message}"), err=True)
            if not recording.was_repeated:
                click.echo(f"  {_NOT_REPEATED}", err=True)
    if varying:
        raise UsageError(f"did not write {', '.join(varying)}: {_VARIES}")
