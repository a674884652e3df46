"""The command that repeats a finding."""

import shlex
from dataclasses import fields

from stream_harness.model.settings import Settings

# What a command needs in order to run the same cases on the same subject.
_REPRODUCING = (
    *("target_url", "client", "client_cmd", "client_python", "client_dir"),
    *("profile", "assistant", "input", "respond"),
    *("workload", "golden", "ca_file", "max_runs", "run_timeout", "scenario", "traces"),
    *("slow", "sweep", "seed"),
)


def command_for(settings: Settings, command: str, *more: str, without: tuple[str, ...] = ()) -> str:
    """Headers are left out, since they may be credentials."""
    words = ["stream-harness", command]
    for option in fields(Settings):
        value = getattr(settings, option.name)
        if option.name in _REPRODUCING and option.name not in without and value != option.default:
            flag = "--" + option.name.replace("_", "-")
            for one in value if isinstance(value, tuple) else [value]:
                words += [flag] if one is True else [flag, str(one)]
    return shlex.join([*words, *more])
