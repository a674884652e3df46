import click

from stream_harness.model.extensions import load_extensions
from stream_harness.report.reference import explanation


@click.command("explain")
@click.argument("rule")
def command(rule: str) -> None:
    """Explain a rule, given its name or a finding's id. A fault's name gives its keys."""
    load_extensions()
    click.echo("\n".join(explanation(rule)))
