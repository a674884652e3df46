"""What pytest loads at every start: the options, and nothing more until one of them is used."""

from collections.abc import Generator
from dataclasses import fields
from functools import partial

import pytest

from stream_harness.model.settings import Settings

pytest_plugins = ["stream_harness.plugin.fixtures"]

_PREFIX = "stream_"
_STARTING = ("target_url", "target_cmd", "client", "client_cmd", "gateway_url", "traces", "gate")
_RUNNING_NOTHING = {"--help", "-h", "--version", "-V", "--collect-only", "--co"}
_CONFIGURED = pytest.StashKey[bool]()


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    # No later hook is called if an option's value is of the wrong type.
    if isinstance(config := pluginmanager.get_plugin("pytestconfig"), pytest.Config):
        config.add_cleanup(partial(_clean_up_if_rejected, config))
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


def _clean_up_if_rejected(config: pytest.Config) -> None:
    words = list(map(str, config.invocation_params.args))
    flags = {word.partition("=")[0] for word in words}
    starting = {"--target-url", *("--stream-" + name.replace("_", "-") for name in _STARTING)}
    if _CONFIGURED not in config.stash and flags & starting and not flags & _RUNNING_NOTHING:
        from stream_harness.plugin.misuse import remove_reports_named_in

        remove_reports_named_in(words, config.invocation_params.dir)


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(
    parser: pytest.Parser, args: list[str]
) -> Generator[None, None, None]:
    """`--target-url` is ours only if it is used, and no conftest or plugin has defined it."""
    yield
    if any(arg.partition("=")[0] in ("--target-url", "--help", "-h") for arg in args):
        groups = [*parser._groups, parser._anonymous]
        options = (option for group in groups for option in group.options)
        if not any("--target-url" in option.names() for option in options):
            parser.getgroup("stream-harness").addoption(
                "--target-url",
                dest="stream_target_url",
                action="append",
                metavar="URL",
                help="The server to test.",
            )


def pytest_configure(config: pytest.Config) -> None:
    config.stash[_CONFIGURED] = True
    options = vars(config.option).items()
    given = {
        name.removeprefix(_PREFIX): value for name, value in options if name.startswith(_PREFIX)
    }
    if any(given.get(name) not in (None, False) for name in _STARTING) and not config.option.help:
        from stream_harness.plugin.gate import GatePlugin

        known = {option.name for option in fields(Settings)}
        plugin = GatePlugin(config, {name: given[name] for name in known & given.keys()})
        config.pluginmanager.register(plugin, "stream-harness-gate")
