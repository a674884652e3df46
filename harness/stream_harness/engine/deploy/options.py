"""The options that say how a server is started, checked before anything starts."""

import re
from pathlib import Path
from typing import NamedTuple

from stream_harness.model.errors import InputError, UsageError
from stream_harness.model.settings import Settings

PORT = "{port}"
REPLICA = "{replica}"
COMMANDS = ("target_cmd", "restart_cmd")
MOST_REPLICAS = 16
_HIGHEST_PORT = 65535
_STORE = re.compile(r"([A-Za-z]\w*)=\[?([^\s/@\[\]]+)\]?:(\d{1,5})", re.ASCII)


class Store(NamedTuple):
    name: str
    host: str
    port: int


def stores_of(settings: Settings) -> list[Store]:
    stores: dict[str, Store] = {}
    for text in settings.store:
        found = _STORE.fullmatch(text.strip())
        if not found or not 0 < int(found[3]) <= _HIGHEST_PORT:
            # It may be a URL with a password, so it is not quoted.
            raise UsageError("--store must be NAME=HOST:PORT, such as redis=127.0.0.1:6379")
        name = found[1]
        if name.lower() in stores or f"{{{name}}}" in (PORT, REPLICA):
            raise UsageError(f"--store: the name {name!r} is taken")
        stores[name.lower()] = Store(name, found[2], int(found[3]))
    return list(stores.values())


def command_in(option: str) -> str:
    """The option's own text, or that of its @FILE."""
    if not option.startswith("@"):
        return option
    path = Path(option[1:])
    try:
        return path.read_text("utf-8-sig")
    except OSError as error:
        raise InputError(path, error.strerror or str(error)) from None
    except UnicodeError:
        raise InputError(path, "it is not UTF-8 text") from None


def check_server_options(settings: Settings) -> None:
    if problem := _problem_with_starting(settings) or _problem_with_deploys(settings):
        raise UsageError(problem)
    stores_of(settings)


def _problem_with_starting(settings: Settings) -> str:
    urls = settings.target_urls
    if len(set(urls)) < len(urls):
        return "--target-url names the same replica twice"
    if not settings.target_cmd:
        if settings.replicas is not None:
            return (
                "--replicas needs --target-cmd; for servers that run already, repeat --target-url"
            )
        if settings.store:
            return "--store needs --target-cmd, since the server must be given the relay's address"
        if any(PORT in url for url in urls):
            return f"{PORT} in --target-url needs --target-cmd"
        return ""
    if len(urls) > 1 or (urls and PORT not in urls[0]):
        return (
            "give --target-cmd or --target-url, not both; "
            f"to add a path, write --target-url 'http://127.0.0.1:{PORT}/PATH'"
        )
    if settings.replicas is not None and not 1 <= settings.replicas <= MOST_REPLICAS:
        return f"--replicas must be from 1 to {MOST_REPLICAS}"
    return ""


def _problem_with_deploys(settings: Settings) -> str:
    if settings.restart_cmd and settings.target_cmd:
        return "give --target-cmd or --restart-cmd, not both: a server that we start, we restart"
    if settings.restart_cmd and not settings.target_url:
        return "--restart-cmd needs the --target-url of the server that it restarts"
    if not settings.recovery_timeout > 0:
        return "--recovery-timeout must be above 0"
    if settings.tests_client and settings.replica_count > 1:
        return "replicas are for a server's gate: leave out the client, or give one server"
    if not settings.deploy:
        return ""
    if settings.tests_client:
        return "--deploy tests a server: leave out the client"
    if settings.sweep:
        return "give --deploy or --sweep, not both"
    if not (settings.target_cmd or settings.restart_cmd):
        return "--deploy needs --target-cmd, or --restart-cmd beside --target-url"
    return ""
