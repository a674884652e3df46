import asyncio
from contextlib import suppress

import click

from stream_harness.cli.options import listen
from stream_harness.engine import loop
from stream_harness.model.errors import Stopped
from stream_harness.peers.embedded.server import embedded_server
from stream_harness.peers.embedded.service import DEFAULT_BUFFER, Service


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
    async with embedded_server(service, host, port) as url:
        click.echo(f"Listening on {url}")
        click.echo(f"Assistants: {', '.join(service.assistants)}")
        click.echo(f"Plain SSE: {url}/sse/agent")
        await asyncio.Event().wait()
