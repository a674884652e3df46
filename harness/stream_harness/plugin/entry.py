"""What pytest loads at every start: the options, and nothing more until one of them is used."""

from collections.abc import Generator
from dataclasses import fields

import pytest

from stream_harness.model.settings import Settings

pytest_plugins = ["stream_harness.plugin.fixtures"]

_PREFIX = "stream_"
_STARTING = ("target_url", "target_cmd", "client", "client_cmd", "traces", "gate")


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("stream-harness", "the stream-harness gate")
    group.addoption(
        "--stream-gate",
        action="store_true",
        help="Run the gate on the configured subject, or on the embedded server.",
    )
    for option in fields(Settings):
        flag, default = "--stream-" + option.name.replace("_", "-"), option.default
        help, metavar = option.metadata["help"], option.metadata["metavar"]
        if default is False:
            group.addoption(flag, action="store_true", help=help)
        else:
            kind = option.metadata["kind"]
            action = "append" if option.metadata["repeats"] else "store"
            group.addoption(flag, action=action, type=kind, metavar=metavar, help=help)


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(
    parser: pytest.Parser, args: list[str]
) -> Generator[None, None, None]:
    """`--target-url` is ours only if it is used, and no conftest or plugin has defined it."""
    yield
    if any(arg.partition("=")[0] in ("--target-url", "--help", "-h") for arg in args):
        groups = [*parser._groups, parser._anonymous]
        if not any("--target-url" in one.names() for group in groups for one in group.options):
            parser.getgroup("stream-harness").addoption(
                "--target-url",
                dest="stream_target_url",
                action="append",
                metavar="URL",
                help="The server to test.",
            )


def pytest_configure(config: pytest.Config) -> None:
    options = vars(config.option).items()
    given = {
        name.removeprefix(_PREFIX): value for name, value in options if name.startswith(_PREFIX)
    }
    if any(given.get(name) not in (None, False) for name in _STARTING) and not config.option.help:
        from stream_harness.plugin.gate import GatePlugin

        known = {option.name for option in fields(Settings)}
        plugin = GatePlugin(config, {name: given[name] for name in known & given.keys()})
        config.pluginmanager.register(plugin, "stream-harness-gate")
