"""Turns options and `[tool.stream-harness]` into what a run needs."""

import os
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import msgspec

from stream_harness.engine.deploy.options import COMMANDS, check_server_options
from stream_harness.engine.gateway.options import check_gateway_options
from stream_harness.model.errors import InputError, UsageError, unknown
from stream_harness.model.settings import Settings
from stream_harness.model.verdict import Level
from stream_harness.protocols.base import Profile
from stream_harness.protocols.registry import Profiles, read_profile

# The rules are imported late, since a proxy needs none of them until it ends.
if TYPE_CHECKING:
    from stream_harness.rules.judge import Judge

API_KEY_VARIABLE = "STREAM_HARNESS_API_KEY"
_HEADER = re.compile(r"([!#$%&'*+.^_`|~\w-]+)\s*:[ \t]*([^\0\r\n]*)", re.ASCII)
_PATHS = (
    *("client_dir", "workload", "golden", "ca_file", "scenario", "traces", "known", "write_known"),
    *("json", "junit", "markdown", "html", "out"),
)
_TABLES = ("tool.stream-harness", "tool.stream_harness")
# They describe the configured server, and no other.
_OF_THE_SERVER = ("replicas", "store", "restart_cmd", "deploy")
_SUBJECTS = ("target_url", "target_cmd", "client", "client_cmd", "gateway_url")
_OF_THE_GATEWAY = ("listen", "upstream_profile")


def load_settings(given: dict[str, Any], folder: Path | None = None) -> Settings:
    """`given` options outrank the nearest pyproject.toml, whose paths are relative to itself."""
    given = _without_unset(given)
    file = project_file(folder)
    configured = _configured(file) if file else {}
    # Naming one subject must not drag a configured one in beside it.
    if given.keys() & _SUBJECTS:
        dropped = [*_SUBJECTS, *_OF_THE_SERVER]
        if "gateway_url" not in given:
            dropped += _OF_THE_GATEWAY
        configured = {name: value for name, value in configured.items() if name not in dropped}
    if isinstance(urls := given.get("target_url"), list | tuple) and len(urls) == 1:
        given["target_url"] = urls[0]
    try:
        settings = msgspec.convert(configured | given, Settings)
    except msgspec.ValidationError as error:
        raise UsageError(str(error).replace("$.", "")) from None
    for name in (*_SUBJECTS, "restart_cmd"):
        # An unset shell variable would otherwise test the embedded server, which passes.
        if _is_blank(getattr(settings, name)):
            raise UsageError(f"{_flag(name)} is empty")
    check_server_options(settings)
    check_gateway_options(settings)
    if settings.client and settings.client_cmd:
        raise UsageError("give --client or --client-cmd, not both")
    if settings.max_runs is not None and settings.max_runs < 1:
        raise UsageError("--max-runs must be at least 1")
    if not settings.run_timeout > 0:
        raise UsageError("--run-timeout must be above 0")
    return settings


def _is_blank(value: str | tuple[str, ...] | None) -> bool:
    if isinstance(value, tuple):
        return not value or any(map(_is_blank, value))
    return value is not None and not value.strip()


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _without_unset(given: dict[str, Any]) -> dict[str, Any]:
    return {
        name: value
        for name, value in given.items()
        if value is not False and value not in (None, (), [])
    }


def project_file(folder: Path | None = None) -> Path | None:
    folder = (folder or Path()).absolute()
    candidates = (parent / "pyproject.toml" for parent in (folder, *folder.parents))
    return next((path for path in candidates if path.is_file()), None)


def unchecked_options(given: dict[str, Any], folder: Path | None = None) -> dict[str, Any]:
    """What `load_settings` would start from, as far as that can be told. It raises nothing."""
    configured = {}
    with suppress(InputError):
        if file := project_file(folder):
            for key, value in _table_in(file).items():
                name = key.replace("-", "_")
                configured[name] = _beside(file, name, value)
    return configured | _without_unset(given)


def _table_in(file: Path) -> dict[str, Any]:
    import tomllib

    try:
        project = tomllib.loads(file.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeError, OSError) as error:
        raise InputError(file, str(error)) from None
    # An ignored table would leave the gate to test the embedded server, which passes.
    for parent, children in {"": project, **project}.items():
        for name in children if isinstance(children, dict) else ():
            place = f"{parent}.{name}".lstrip(".")
            misplaced = parent.lower() in ("", "tool", "tools") and place not in _TABLES
            if misplaced and re.fullmatch(r"stream[-_ ]?harness", name, re.IGNORECASE):
                raise InputError(file, "name this table [tool.stream-harness]", f"[{place}]")
    tools = project.get("tool", {})
    if not isinstance(tools, dict):
        raise InputError(file, "it must be a table", "[tool.stream-harness]")
    tables = [table for name, table in tools.items() if f"tool.{name}" in _TABLES]
    if len(tables) > 1:
        raise InputError(file, "merge [tool.stream_harness] into [tool.stream-harness]")
    if tables and not isinstance(tables[0], dict):
        raise InputError(file, "it must be a table", "[tool.stream-harness]")
    return tables[0] if tables else {}


def _configured(file: Path) -> dict[str, Any]:
    table = _table_in(file)
    defaults = {option.name: option.default for option in fields(Settings)}
    configured = {}
    for key, value in table.items():
        if (name := key.replace("-", "_")) not in defaults:
            valid = (name.replace("_", "-") for name in defaults)
            raise InputError(file, unknown("key", key, valid), "[tool.stream-harness]")
        if name == "level" and isinstance(value, dict):
            value = [f"{rule}={level}" for rule, level in value.items()]
        elif name in ("input", "respond") and not isinstance(value, str):
            value = msgspec.json.encode(value).decode()
        elif defaults[name] == () and isinstance(value, str):
            value = [value]
        configured[name] = _beside(file, name, value)
    try:
        msgspec.convert(configured, Settings)
    except msgspec.ValidationError as error:
        raise InputError(file, str(error).replace("$.", ""), "[tool.stream-harness]") from None
    return configured


def _beside(file: Path, name: str, value: Any) -> Any:
    """The option's value, with any path in it made to work from the current directory."""
    if isinstance(value, list):
        return [_beside(file, name, item) for item in value]
    if not isinstance(value, str) or value in ("", "-", "builtin"):
        return value
    if name in ("input", "respond", *COMMANDS) and value.startswith("@"):
        return "@" + os.path.relpath(file.parent / value[1:])
    if name in COMMANDS and value.strip() and (folder := os.path.relpath(file.parent)) != os.curdir:
        return f"cd {shlex.quote(os.path.join(os.curdir, folder))} || exit; {value}"
    if name == "client_python" and os.sep in value:
        # Without a folder, it would be looked up on PATH.
        path = os.path.relpath(file.parent / value)
        return path if os.sep in path else os.path.join(os.curdir, path)
    is_path = name in _PATHS or (name in ("profile", "upstream_profile") and _is_file(value))
    return os.path.relpath(file.parent / value) if is_path else value


def headers_of(settings: Settings) -> dict[str, str]:
    key = os.environ.get(API_KEY_VARIABLE, "").strip()
    own_key = [f"x-api-key: {key}"] if key else []
    return _parse_headers("--header", [*own_key, *settings.header])


def other_headers_of(settings: Settings) -> dict[str, str]:
    return _parse_headers("--other-header", settings.other_header)


def _parse_headers(option: str, lines: Sequence[str]) -> dict[str, str]:
    headers = {}
    for line in lines:
        if not (header := _HEADER.fullmatch(line.strip())):
            # The value may be a credential, so it is not quoted.
            raise UsageError(f"{option} must be one line, in the form 'NAME: VALUE'")
        headers[header[1].lower()] = header[2]
    return headers


def profiles_of(settings: Settings, exclusive: bool = False) -> tuple[Profiles, list[str]]:
    """The profiles that may claim a stream, and the names of those that were asked for."""
    names = [*settings.profile, *filter(None, [settings.upstream_profile])]
    own = {name: _own_profile(Path(name)) for name in names if _is_file(name)}
    asked = [own[name].name if name in own else Profiles()[name].name for name in names]
    return Profiles(own.values(), asked if exclusive else ()), asked


def _is_file(profile: str) -> bool:
    return profile.lower().endswith((".yaml", ".yml", ".json")) or os.sep in profile


def _own_profile(path: Path) -> Profile:
    from stream_harness.rules.judge import all_rules

    profile, rules = read_profile(path), all_rules()
    for name in profile.levels:
        if (rule := name.partition("/")[0]) not in rules:
            raise InputError(path, unknown("rule", rule, rules), "levels")
    return profile


def judge_for(settings: Settings, exclusive: bool = False) -> "Judge":
    from stream_harness.rules.judge import Judge

    levels: dict[str, Any] = {}
    for setting in settings.level:
        rule, _, level = setting.rpartition("=")
        if level not in get_args(Level):
            raise UsageError(f"--level {setting}: {unknown('level', level, get_args(Level))}")
        levels[rule] = level
    return Judge(profiles_of(settings, exclusive)[0], levels)
