"""Saved incidents as the cases of a gate: checked offline, or played to its client."""

import asyncio
from pathlib import Path

from stream_harness.engine.context import RunContext
from stream_harness.engine.incidents.check import check_files
from stream_harness.engine.incidents.replay import Recording, play
from stream_harness.engine.reproduce import command_for
from stream_harness.engine.scenarios import Variation
from stream_harness.engine.selection import Select, as_word, unused
from stream_harness.model.errors import InputError
from stream_harness.results.tally import Tally

_NO_CAPTURES = (".md", ".rst")


def _captures(folder: Path) -> list[Path]:
    entries = sorted(folder.iterdir())
    return [
        entry
        for entry in entries
        if entry.name[0] != "." and entry.suffix.lower() not in _NO_CAPTURES
    ]


def _incidents(folder: Path) -> dict[str, list[Path]]:
    """A file is an incident, and so are the files of a subfolder, in the order of their names."""
    if not folder.is_dir():
        raise InputError(folder, "there is no such folder")
    found = {
        entry.name: _captures(entry) if entry.is_dir() else [entry] for entry in _captures(folder)
    }
    if not any(found.values()):
        raise InputError(folder, "the folder holds no incident")
    return {name: files for name, files in found.items() if files}


class IncidentPlan:
    def __init__(self, context: RunContext, variations: list[Variation]) -> None:
        self.context = context
        incidents: list[tuple[str, list[Path]]] = []
        for folder in map(Path, context.settings.traces):
            prefix = f"{folder.name}/" if len(context.settings.traces) > 1 else ""
            incidents += [(prefix + name, files) for name, files in _incidents(folder).items()]
        for variation in variations:
            if variation.scenario.trace and variation.path:
                trace = variation.path.parent / variation.scenario.trace
                if not trace.resolve().is_relative_to(variation.path.parent.resolve()):
                    raise InputError(
                        variation.path, "it must be in the scenario's own folder", "trace"
                    )
                incidents.append((variation.name, [trace]))
        self.incidents: dict[str, list[Path]] = {}
        for name, files in incidents:
            self.incidents[unused(f"incident/{as_word(name)}", self.incidents)] = files

    def case_names(self) -> list[str]:
        return list(self.incidents)

    def describe_runs(self, selected: Select) -> list[str]:
        return []

    async def run(self, selected: Select, tally: Tally) -> None:
        names = list(filter(selected, self.incidents))
        tally.planned += len(names)
        if not self.context.runner and not self.context.settings.has_target:
            tally.subject = {
                "capture": ", ".join(self.context.settings.traces) or "saved incidents"
            }
        await asyncio.gather(*(self._one(name, tally) for name in names))
        tally.details.pop("story", None)

    async def _one(self, name: str, tally: Tally) -> None:
        context, files = self.context, self.incidents[name]
        reproduce = command_for(context.settings, "run", "-k", name)
        if runner := context.runner:
            recording = Recording(name, files, context.judge, tally)
            api_calls = recording.api_calls(runner)
            trials = await asyncio.gather(
                *(play(recording, runner, api_call, name, speed=0) for api_call in api_calls)
            )
            if not trials:
                tally.skip(name, f"not covered: this client has no {recording.api}")
        else:
            trials = [check_files(name, files, None, context.judge, tally)]
        for trial in trials:
            trial.reproduce = reproduce
            tally.add(trial)
