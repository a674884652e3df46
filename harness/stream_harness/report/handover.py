"""What someone who has only the page needs in order to reproduce a finding."""

import shlex
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from stream_harness.model.verdict import Finding

_LARGEST_FILE = 60_000
_SCENARIO = "case.yaml"
_FILE_ENDINGS = (".yaml", ".yml", ".json", ".jsonl", ".har", ".sh")
_NEEDS = "  # also needs "
# Without these options, the harness looks for the client where it is run.
_OF_THIS_MACHINE = {
    "--client-python": "Run it where Python has both stream-harness and the client.",
    "--client-dir": "Run it in the project that has the client.",
}


@dataclass
class Handover:
    command: str
    hint: str
    script_name: str
    script: str


def handover_of(finding: Finding, reads_files: bool = True) -> Handover:
    """A result that was read from a file could name any file, so its paths are not followed."""
    script = _text_of(finding.script) if reads_files else ""
    scenario = _text_of(finding.minimal.scenario) if reads_files else ""
    command, hint = _portable(finding, scenario)
    return Handover(command, hint, Path(finding.script).name, script)


def _portable(finding: Finding, scenario: str) -> tuple[str, str]:
    """The command without this machine's paths. It first writes the scenario that it runs."""
    command, has_needs, needs = finding.reproduce.partition(_NEEDS)
    hints = []
    with suppress(ValueError):
        words = shlex.split(command)
        for option, hint in _OF_THIS_MACHINE.items():
            if option in words:
                del words[words.index(option) : words.index(option) + 2]
                hints.append(hint)
        files = [word.lstrip("@") for word in words if word.endswith(_FILE_ENDINGS)]
        if files := [name for name in files if name != finding.minimal.scenario or not scenario]:
            hints.append(f"It needs these files, which are not in this page: {', '.join(files)}.")
        saved = finding.minimal.scenario
        if saved in words and scenario:
            words[words.index(saved)] = _SCENARIO
            command = f"printf %s {shlex.quote(scenario)} > {_SCENARIO}\n{shlex.join(words)}"
        elif hints:
            command = shlex.join(words)
    return command + has_needs + needs, " ".join(hints)


def _text_of(path: str) -> str:
    with suppress(OSError, ValueError):
        if path and Path(path).stat().st_size <= _LARGEST_FILE:
            return Path(path).read_text("utf-8")
    return ""
