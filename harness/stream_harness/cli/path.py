from typing import Any

import click

from stream_harness.cli.options import VERDICT, address, settings_options
from stream_harness.cli.outcome import perform
from stream_harness.engine.live.path import Route, probe_path
from stream_harness.model.errors import UsageError
from stream_harness.report.destinations import settings_for_reports
from stream_harness.rules.server.timely import IDLE_LIMIT


@click.command("path")
@click.argument("public", metavar="PUBLIC_URL")
@click.argument("origin", metavar="ORIGIN_URL")
@click.option("--play-origin", is_flag=True, help="Listen at ORIGIN_URL, in your server's place.")
@click.option(
    "--listen",
    metavar="HOST:PORT",
    callback=address,
    help="Stand here, where the path forwards to, in front of your server at ORIGIN_URL.",
)
@click.option("--data", metavar="BODY", help="Ask for the stream with a POST of this body.")
@click.option(
    "--seconds",
    type=click.FloatRange(1, 3600),
    default=IDLE_LIMIT + 5,
    show_default=True,
    help="How long to read, and to leave a stream idle.",
)
@settings_options("header", "ca_file", *VERDICT)
def command(
    public: str,
    origin: str,
    play_origin: bool,
    listen: tuple[str, int] | None,
    data: str | None,
    seconds: float,
    **given: Any,
) -> None:
    """Say whether an intermediary buffers a stream, compresses and holds it, closes it when idle,
    or hides a cut.

    The two URLs alone show only what the origin's stream happens to exercise. With --play-origin
    or --listen, all four are tried.
    """
    if play_origin and listen:
        raise UsageError("give --play-origin or --listen, not both")
    settings = settings_for_reports(given | {"target_url": public})
    route = Route(
        public=public,
        origin=origin,
        play_origin=play_origin,
        listen=listen,
        body=data,
        seconds=seconds,
    )
    perform(settings, lambda tally: probe_path(route, settings, tally))
