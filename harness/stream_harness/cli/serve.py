import asyncio
from contextlib import suppress

import click

from stream_harness.cli.options import listen
from stream_harness.engine import loop
from stream_harness.model.errors import Stopped
from stream_harness.peers.embedded.server import embedded_server, routes_by_profile, usual_paths
from stream_harness.peers.embedded.service import DEFAULT_BUFFER, Service
from stream_harness.report.escaping import visible


@click.command("serve")
@listen("127.0.0.1:2024")
@click.option(
    "--buffer",
    type=click.IntRange(1),
    default=DEFAULT_BUFFER,
    show_default=True,
    help="How many of a stream's last events can be replayed.",
)
def command(listen: tuple[str, int], buffer: int) -> None:
    """Run the embedded server, which speaks every built-in profile by playing golden traces."""
    with suppress(Stopped):
        loop.run(_serve(Service(buffer), *listen))


async def _serve(service: Service, host: str, port: int) -> None:
    def show_unmatched(request: str) -> None:
        click.echo(f"{visible(request)} matches no profile", err=True)

    async with embedded_server(service, host, port, on_unmatched=show_unmatched) as url:
        click.echo(f"Listening on {url}")
        paths = usual_paths(service)
        width = max(map(len, paths))
        for profile, path in paths.items():
            click.echo(f"  {profile:{width}}  {url}{path}")
        for routes in dict.fromkeys(routes_by_profile(service).values()):
            if choices := routes.choices():
                click.echo(choices)
        await asyncio.Event().wait()
