import asyncio
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from stream_harness.cli.options import CLIENT, TARGET, VERDICT, listen, settings_options
from stream_harness.cli.outcome import perform
from stream_harness.engine import loop
from stream_harness.engine.conclusion import Concluder
from stream_harness.engine.configuration import judge_for, load_settings
from stream_harness.engine.incidents.replay import Recording
from stream_harness.engine.incidents.session import replay, trace_beside
from stream_harness.engine.incidents.story import tell
from stream_harness.model.errors import Stopped, UsageError
from stream_harness.model.settings import Settings
from stream_harness.peers.embedded.server import listening
from stream_harness.report import file_kinds
from stream_harness.report.destinations import Output, settings_for_reports
from stream_harness.report.escaping import visible
from stream_harness.results.tally import Tally


@click.command("replay")
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@listen(None)
@click.option(
    "--speed",
    type=click.FloatRange(0),
    default=1,
    show_default=True,
    help="1 is as recorded, 10 is ten times as fast, and 0 is at once.",
)
@click.option(
    "--save",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Shrink the incident, and save it as this scenario file.",
)
@settings_options(*TARGET, *CLIENT, *VERDICT)
def command(
    files: tuple[str, ...],
    listen: tuple[str, int] | None,
    speed: float,
    save: Path | None,
    **given: Any,
) -> None:
    """Play a captured incident: the same bytes, chunk edges, endings and statuses.

    To --client for a verdict, or on --listen for your own application. With --target-url, the
    incident's faults are applied to that server.
    """
    if listen:
        for name in ("client", "client_cmd", "target_url", "target_cmd"):
            if given[name]:
                raise UsageError(f"--{name.replace('_', '-')} does not go with --listen")
        if save:
            raise UsageError("--save needs a verdict, and --listen gives none")
        with suppress(Stopped):
            loop.run(_serve(load_settings(given), files, speed, *listen))
        return
    saved = [
        Output("--save", save, file_kinds.SCENARIO),
        Output("--save", trace_beside(save) if save else None, file_kinds.TRACE),
    ]
    settings = settings_for_reports(given, files, saved)
    if settings.tests_client or settings.has_target:
        perform(settings, lambda tally: replay(settings, files, speed, save, tally))
    else:
        raise UsageError("say whom to play it to: --client, --client-cmd, --listen or --target-url")


async def _serve(
    settings: Settings, files: tuple[str, ...], speed: float, host: str, port: int
) -> None:
    tally = Tally(Concluder(settings).redactor)
    recording = Recording(", ".join(files), files, judge_for(settings, True), tally)
    async with listening(recording.replay_server(speed).routes(), host, port) as url:
        for line in (*tell(recording.evidence), f"Listening on {url}"):
            click.echo(visible(tally.redactor.text(line)))
        await asyncio.Event().wait()
