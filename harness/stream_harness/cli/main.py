"""The `stream-harness` command. A subcommand's module is imported only when it is used."""

import gc
import sys
from importlib import import_module
from typing import Any

import click

from stream_harness.cli.standard_streams import protect_standard_streams
from stream_harness.engine.garbage import fewer_collections, keep_freed_memory
from stream_harness.engine.signals import raise_on_signals
from stream_harness.model.errors import HarnessError, Stopped, unknown

_COMMANDS = {
    "demo": "Watch a correct client pass and a buggy one fail.",
    "init": "Draft a profile from a capture, or from one request to a target.",
    "run": "Test a server, a client or a gateway, and pass or fail.",
    "explore": "Try random faults, and shrink each failure to its smallest case.",
    "check": "Find the bugs in recorded traffic, such as a HAR file.",
    "replay": "Play a captured incident to a client, or its faults to a server.",
    "convert": "Turn a capture into a trace, with its secrets hidden.",
    "list": "List the rules, faults, scenarios, profiles or clients.",
    "explain": "Explain a rule or a finding: what must hold, why, and the usual fix.",
    "proxy": "Stand between your application and its server, and break streams.",
    "path": "Say what a load balancer or gateway does to a stream.",
    "serve": "Run the harness's own correct server, for your client to call.",
    "record": "Record a server's stream, for later runs to be compared with.",
    "show": "Print all of a finished run, from its JSON result.",
    "compare": "Say what a release fixed and broke, from two results.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in _COMMANDS:
            raise click.UsageError(unknown("command", cmd_name, _COMMANDS), ctx)
        command: click.Command = import_module(f"stream_harness.cli.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        words = list(ctx.args)
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            if name := ctx.invoked_subcommand:
                from stream_harness.cli.misuse import refuse_stray_words, remove_reports_named_in

                remove_reports_named_in(words, self.get_command(ctx, name))
                refuse_stray_words(error)
            raise

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_COMMANDS.items()))


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="stream-harness")
def cli() -> None:
    """Breaks event streams on purpose, and says whose fault it is when events are lost.

    Exit status: 0 pass, 1 an error was found, 2 bad usage or input, 3 inconclusive.
    """


def main() -> None:
    keep_freed_memory()
    protect_standard_streams()
    raise_on_signals()
    try:
        with fewer_collections():
            cli(prog_name="stream-harness")
    except Stopped as stopped:
        sys.exit(stopped.exit_status)
    except HarnessError as error:
        from stream_harness.report.escaping import visible
        from stream_harness.traces.redaction import Redactor

        lines = Redactor().text(str(error)).splitlines()
        click.echo("error: " + "\n".join(map(visible, lines)), err=True)
        sys.exit(2)
    finally:
        # Python's last collection would take a tenth of a short command's time.
        gc.freeze()
