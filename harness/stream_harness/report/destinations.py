"""Checks where a command will write, before it starts.

No output may replace an input, another output, or a file of another kind. The reports of an earlier
run are removed first, so that none is left to say "pass" if this run ends without its own.
"""

import os
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from stream_harness.engine.configuration import load_settings, project_file, unchecked_options
from stream_harness.model.errors import UsageError
from stream_harness.model.settings import Settings
from stream_harness.model.writing import is_device
from stream_harness.report import file_kinds
from stream_harness.report.file_kinds import FileKind, is_of_kind, may_replace

Name = str | Path | None

RESULT_REPORTS = {
    "json": file_kinds.RESULT,
    "junit": file_kinds.JUNIT,
    "markdown": file_kinds.MARKDOWN,
    "html": file_kinds.HTML,
}
COMPARISON_REPORTS = RESULT_REPORTS | {"json": file_kinds.COMPARISON}
_READ_OPTIONS = ("workload", "golden", "ca_file", "scenario", "profile", "known")
_STANDARD_INPUT = 0


class Output(NamedTuple):
    """With no `kind`, only its name is checked."""

    option: str
    name: Name
    kind: FileKind | None


def settings_for_reports(
    given: dict[str, Any],
    reads: Sequence[Name] = (),
    writes: Sequence[Output] = (),
    folder: Path | None = None,
) -> Settings:
    """Loads the settings of a command that will write reports, and makes way for them.

    `reads` and `writes` are the command's own files, beside those that the settings name.
    """
    options = unchecked_options(given, folder)
    reads = [*reads, project_file(folder)]
    remove_earlier_reports(options, RESULT_REPORTS, [*reads, *inputs_in(options)])
    settings = load_settings(given, folder)
    options = vars(settings)
    if settings.known and settings.write_known:
        if _identity(settings.known) == _identity(settings.write_known):
            # Bringing the list up to date is what --write-known is for.
            options = options | {"known": None}
    # It is read before it is written, which refuses any other file.
    known = Output("--write-known", settings.write_known, None)
    outputs = [*reports_in(options, RESULT_REPORTS), known, *writes]
    check_outputs(outputs, [*reads, *inputs_in(options)])
    return settings


def reports_in(options: Mapping[str, Any], kinds: Mapping[str, FileKind]) -> list[Output]:
    named = [name for name in kinds if isinstance(options.get(name), str)]
    return [Output(f"--{name}", options[name], kinds[name]) for name in named]


def reports_to_standard_output(settings: Settings) -> bool:
    return any(getattr(settings, name) == "-" for name in RESULT_REPORTS)


def inputs_in(options: Mapping[str, Any]) -> Iterator[str]:
    for option in _READ_OPTIONS:
        value = options.get(option)
        for name in value if isinstance(value, list | tuple) else [value]:
            if isinstance(name, str) and os.path.exists(name):
                yield name
    for option in ("input", "respond", "target_cmd", "restart_cmd"):
        if isinstance(value := options.get(option), str) and value.startswith("@"):
            yield value.removeprefix("@")


def check_outputs(outputs: Iterable[Output], reads: Iterable[Name]) -> None:
    inputs = _identities(reads)
    written: dict[Hashable, str] = {}
    for option, name, kind in outputs:
        if not name or is_device(Path(name)):
            continue
        to_standard_output = str(name) == "-"
        if to_standard_output and kind in (file_kinds.TRACE, file_kinds.SCENARIO):
            raise UsageError(f"{option} needs the name of a file, and cannot take -")
        identity = name if to_standard_output else _identity(name)
        if identity in inputs:
            raise UsageError(f"{option}: {name} is one of the inputs, which are never changed")
        if identity in written:
            raise UsageError(f"{written[identity]} and {option} would both write to {name}")
        if kind and not to_standard_output and not may_replace(Path(name), kind):
            raise UsageError(
                f"{option} would replace {name}, which is not {kind.name}; "
                "give it a file of its own, or remove that one first"
            )
        written[identity] = option


def remove_earlier_reports(
    options: Mapping[str, Any], kinds: Mapping[str, FileKind], reads: Iterable[Name]
) -> None:
    inputs = _identities(reads)
    for _, name, kind in reports_in(options, kinds):
        if not name or name == "-" or is_device(Path(name)) or _identity(name) in inputs:
            continue
        path = Path(os.path.realpath(name))
        if kind and is_of_kind(path, kind):
            try:
                path.unlink()
            except OSError:
                # In a read-only folder, it can still be emptied.
                with suppress(OSError):
                    os.truncate(path, 0)


def _identities(reads: Iterable[Name]) -> set[Hashable]:
    return {_identity(_STANDARD_INPUT if name == "-" else name) for name in reads if name}


def _identity(file: str | Path | int) -> Hashable:
    """Equal for every spelling of one file, and for every link to it."""
    try:
        status = os.stat(file)
    except OSError:
        return file if isinstance(file, int) else os.path.realpath(file)
    return status.st_dev, status.st_ino
