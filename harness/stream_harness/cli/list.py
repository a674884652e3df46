import click

from stream_harness.model.extensions import load_extensions
from stream_harness.report.reference import TABLES


@click.command("list")
@click.argument("what", type=click.Choice(list(TABLES)))
def command(what: str) -> None:
    """List the rules, faults, scenarios, profiles or clients."""
    load_extensions()
    table = TABLES[what]()
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        line = "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        click.secho(line.rstrip(), bold=row is table[0])
