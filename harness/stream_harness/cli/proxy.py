import asyncio
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from stream_harness.cli.options import VERDICT, listen, settings_options
from stream_harness.engine import loop
from stream_harness.engine.live.spool import spool
from stream_harness.faults.schedule import parse_fault
from stream_harness.model.errors import Stopped
from stream_harness.model.trace import Recorder
from stream_harness.proxy.server import Proxy
from stream_harness.proxy.upstream import Upstream
from stream_harness.traces.files import read_trace
from stream_harness.traces.redaction import Redactor


@click.command("proxy")
@click.option("--upstream", required=True, metavar="URL", help="The server to stand in front of.")
@listen("127.0.0.1:0")
@click.option("--fault", multiple=True, metavar="SPEC", help="See `list faults`. Repeatable.")
@click.option("--record", type=click.Path(dir_okay=False, path_type=Path), help="Keep the trace.")
@click.option("--quiet", is_flag=True, help="No live log.")
@settings_options("ca_file", "profile", *VERDICT)
def command(
    upstream: str,
    listen: tuple[str, int],
    fault: tuple[str, ...],
    record: Path | None,
    quiet: bool,
    **given: Any,
) -> None:
    """Relay to a server, break its streams, and judge what happened on exit."""
    faults = [parse_fault(one) for one in fault]
    target = Upstream(upstream, given["ca_file"])
    with spool(record, Redactor(), lambda error: None) as (path, writer):
        with suppress(Stopped):
            loop.run(_serve(Proxy(target, Recorder(writer.add), faults), *listen))
        writer.close()

        from stream_harness.cli.outcome import finish
        from stream_harness.engine.conclusion import Concluder
        from stream_harness.engine.configuration import judge_for, load_settings
        from stream_harness.engine.incidents.check import judge_incident
        from stream_harness.engine.tally import Tally

        settings = load_settings(given)
        concluder = Concluder(settings)
        tally = Tally(concluder.redactor)
        tally.add(judge_incident("the traffic", read_trace(path), judge_for(settings, True), tally))
        finish(settings, concluder.conclude(tally))


async def _serve(proxy: Proxy, host: str, port: int) -> None:
    await proxy.start(host, port)
    async with proxy:
        click.echo(f"Listening on {proxy.url}", err=True)
        await asyncio.Event().wait()
