"""Makes command-line options from the one definition of the settings."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any, TypeVar

import click

from stream_harness.model.addresses import host_and_port
from stream_harness.model.errors import UsageError
from stream_harness.model.settings import Settings

F = TypeVar("F", bound=Callable[..., Any])

TARGET = (
    "target_url",
    "target_cmd",
    "profile",
    "assistant",
    "input",
    "respond",
    "workload",
    "header",
    "other_header",
    "ca_file",
    "max_runs",
    "run_timeout",
)
DEPLOY = ("replicas", "store", "deploy", "restart_cmd", "recovery_timeout")
CLIENT = ("client", "client_cmd", "client_python", "client_dir")
GATEWAY = ("gateway_url", "listen", "upstream_profile")
VERDICT = (
    *("known", "write_known", "level", "strict", "verbose"),
    *("json", "junit", "markdown", "html", "out"),
)

keyword = click.option("-k", "keyword", metavar="EXPR", help="Only the cases whose names match.")


def settings_options(*names: str) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        for option in reversed(fields(Settings)):
            if option.name in names:
                default, help = option.default, option.metadata["help"]
                is_flag = default is False
                function = click.option(
                    "--" + option.name.replace("_", "-"),
                    metavar=option.metadata["metavar"] or None,
                    help=f"{help}  [default: {default}]" if default else help,
                    # To click, False says that the value may be left out.
                    is_flag=is_flag or None,
                    callback=_refuse_option_as_value,
                    multiple=option.metadata["repeats"],
                    type=bool if is_flag else option.metadata["kind"],
                )(function)
        return function

    return decorate


def _refuse_option_as_value(context: click.Context, parameter: click.Parameter, value: Any) -> Any:
    """In `--json $UNSET --strict`, the next option would be taken for the file's name."""
    for word in value if isinstance(value, tuple) else [value]:
        if isinstance(word, str) and word.startswith("--"):
            raise click.BadParameter("it needs a value, and is followed by another option")
    return value


def address(
    context: click.Context, parameter: click.Parameter, text: str | None
) -> tuple[str, int] | None:
    if text is None:
        return None
    try:
        return host_and_port(text)
    except UsageError as error:
        raise click.BadParameter(str(error)) from None


def listen(default: str | None) -> Callable[[F], F]:
    help = "Where to listen. Port 0 takes a free one."
    return click.option(
        "--listen",
        metavar="HOST:PORT",
        default=default,
        show_default=True,
        callback=address,
        help=help,
    )
