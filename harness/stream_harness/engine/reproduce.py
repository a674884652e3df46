"""The command that repeats a finding, with nothing private in it."""

import re
import shlex
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path

from stream_harness.engine.deploy.options import COMMANDS
from stream_harness.engine.privacy import given_headers, secrets_in_commands
from stream_harness.model.settings import Settings
from stream_harness.traces.paths import private_segments, with_path_hidden
from stream_harness.traces.redaction import Redactor

# What a command needs in order to run the same cases on the same subject.
_REPRODUCING = (
    *("gateway_url", "listen", "upstream_profile"),
    *("target_url", "client", "client_cmd", "client_python", "client_dir"),
    *("target_cmd", "replicas", "store", "deploy", "restart_cmd", "recovery_timeout"),
    *("profile", "assistant", "input", "respond"),
    *("workload", "golden", "ca_file", "max_runs", "run_timeout", "scenario", "traces"),
    *("slow", "sweep", "seed"),
)
# These can hold secrets, so a command names them only as files. By the ending of such a file.
_INPUTS = {"input": ".json", "respond": ".json", "target_cmd": ".sh", "restart_cmd": ".sh"}
_PRIVATE_IN_URL = re.compile(r"(?<=://)[^/?#]*@|[?#].*", re.DOTALL)
_HIDDEN = "HIDDEN"


def command_for(settings: Settings, command: str, *more: str, without: tuple[str, ...] = ()) -> str:
    """Leaves out headers, inline inputs and commands, and the secrets of URLs. See `completed`."""
    words = ["stream-harness", command]
    for option in fields(Settings):
        name, value = option.name, getattr(settings, option.name)
        if name not in _REPRODUCING or name in without or value == option.default:
            continue
        flag = "--" + name.replace("_", "-")
        for item in value if isinstance(value, tuple) else [value]:
            if item is True:
                words.append(flag)
            elif name.endswith("_url"):
                words += [flag, with_path_hidden(_PRIVATE_IN_URL.sub("", item), lambda _: _HIDDEN)]
            elif name not in _INPUTS or item.startswith("@"):
                words += [flag, str(item)]
    return shlex.join([*words, *more])


def completed(command: str, settings: Settings, save: Callable[[str, str], Path] | None) -> str:
    """The command with its inputs as files, and a shell comment that says what else it needs.

    `save` takes a file's name and text, and puts it in the run's folder.
    """
    missing = []
    has_secret_command = any(secrets_in_commands(settings))
    for name, ending in _INPUTS.items():
        if (text := getattr(settings, name)) is None or text.startswith("@"):
            continue
        # The folder gets passed around, so an input that holds a credential is not put there.
        is_secret = Redactor().name(text) != text or (name in COMMANDS and has_secret_command)
        option = name.replace("_", "-")
        if save and not is_secret:
            command += " " + shlex.join([f"--{option}", f"@{save(option + ending, text)}"])
        else:
            missing.append(f"--{option}")
    if any(map(_PRIVATE_IN_URL.search, settings.target_urls)):
        missing.append("the target URL's query or login")
    if _PRIVATE_IN_URL.search(settings.gateway_url or ""):
        missing.append("the gateway URL's query")
    if any(map(private_segments, (*settings.target_urls, settings.gateway_url or ""))):
        missing.append(f"the {_HIDDEN} part of the URL")
    if headers := dict(given_headers(settings)):
        missing.append(f"the headers {', '.join(headers)}")
    return f"{command}  # also needs {'; '.join(missing)}" if missing else command
