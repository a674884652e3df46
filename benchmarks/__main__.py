"""Runs each peer beside the harness, and prints ratios of medians as Markdown tables."""

import resource
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from benchmarks import check, commands, endurance, features, proxy

_PARTS = {
    "proxy": proxy.relaying,
    "start": proxy.starting,
    "check": check.checking,
    "scaling": check.scaling,
    "search": commands.searching,
    "commands": commands.commanding,
    "json-lines": commands.json_lines,
    "init": commands.drafting,
    "page": commands.drawing,
    "gateways": features.gateways,
    "deploys": features.deploys,
    "clients": features.clients,
    "endurance": endurance.enduring,
}


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(list(_PARTS)))
@click.option("--rounds", default=3, type=click.IntRange(1), show_default=True)
def main(parts: tuple[str, ...], rounds: int) -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    for part in parts or _PARTS:
        click.echo(f"\n| {part} | Ours | Against | Ratio | Target |\n|---|---|---|---|---|")
        with TemporaryDirectory(prefix="benchmarks-") as folder:
            for row in _PARTS[part](Path(folder), rounds):
                click.echo(row)


main()
