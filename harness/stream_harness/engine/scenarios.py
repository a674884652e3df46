"""Loads scenario files, and crosses each scenario's `vary` into its variations."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from stream_harness.engine.selection import as_word, unused
from stream_harness.faults.schedule import build_fault, format_fault, parse_fault
from stream_harness.model.arguments import check_arguments
from stream_harness.model.documents import convert, read_documents, to_yaml
from stream_harness.model.errors import InputError, UsageError, unknown
from stream_harness.model.scenario import SCENARIO_FORMAT, Scenario
from stream_harness.model.shipped import shipped
from stream_harness.model.trace import FaultSpec
from stream_harness.traces.redaction import Redactor

MAX_VARIATIONS = 100_000
_SUBJECTS = ("client", "server", "both")
_PLACEHOLDER = re.compile(r"\{(\w+)\}")


@dataclass(frozen=True)
class Variation:
    scenario: Scenario
    label: str
    faults: list[FaultSpec]
    arguments: dict[str, Any]
    stream: Any
    path: Path | None = None
    number: int = 1

    @property
    def name(self) -> str:
        return f"{self.scenario.name}[{self.label}]" if self.label else self.scenario.name

    @property
    def is_shipped(self) -> bool:
        return self.path is not None and self.path.is_relative_to(shipped("scenarios"))


def load_variations(paths: Sequence[str]) -> list[Variation]:
    """No paths means the shipped scenarios."""
    variations: list[Variation] = []
    origins: dict[str, Path] = {}
    for file in dict.fromkeys(file for path in paths or ["builtin"] for file in _files(path)):
        for scenario in read_scenarios(file):
            if scenario.name in origins:
                cause = f"{origins[scenario.name]} already has a scenario named {scenario.name!r}"
                raise InputError(file, cause)
            origins[scenario.name] = file
            try:
                variations += variations_of(scenario, file)
            except UsageError as error:
                raise InputError(file, str(error), f"scenario {scenario.name}") from None
    return variations


def _files(name: str) -> list[Path]:
    path = shipped("scenarios") if name == "builtin" else Path(name)
    if not path.is_dir():
        return [path]
    files = sorted(file for file in path.rglob("*") if file.suffix.lower() in (".yaml", ".yml"))
    if not files:
        raise InputError(path, "the folder holds no .yaml file")
    return files


def read_scenarios(file: Path) -> list[Scenario]:
    scenarios = [
        convert(document, Scenario, file, SCENARIO_FORMAT) for document in read_documents(file)
    ]
    return [
        replace(scenario, name=as_word(scenario.name) or name_after(file)) for scenario in scenarios
    ]


def name_after(file: Path) -> str:
    return re.sub(r"[^\w.-]+", "-", file.stem)


def variations_of(scenario: Scenario, path: Path | None = None) -> Iterator[Variation]:
    if scenario.subject not in _SUBJECTS:
        raise UsageError(unknown("subject", scenario.subject, _SUBJECTS))
    if not 0 < prod(map(len, scenario.vary.values())) <= MAX_VARIATIONS:
        raise UsageError(f"'vary' must give between 1 and {MAX_VARIATIONS:,} variations")
    written = {key: getattr(scenario, key) for key in ("faults", "stream", "arguments")}
    labels: set[str] = set()
    for number, values in enumerate(product(*scenario.vary.values()), 1):
        chosen = dict(zip(scenario.vary, values, strict=True))
        label = "-".join(re.sub(r"[^\w.+-]+", "_", str(value)) for value in values)
        labels.add(label := unused(label, labels))
        try:
            # A value of `vary` can be of any type, whatever it stands for.
            filled = msgspec.convert(_filled(written, chosen), Scenario)
            check_arguments(filled.arguments)
        except (ValueError, msgspec.ValidationError) as error:
            raise UsageError(str(error).replace("$.", "")) from None
        faults = list(map(_fault, filled.faults))
        yield Variation(scenario, label, faults, filled.arguments, filled.stream, path, number)


def _fault(written: FaultSpec | str) -> FaultSpec:
    if isinstance(written, str):
        return parse_fault(written)
    build_fault(written)
    return written


def _filled(template: Any, chosen: dict[str, Any]) -> Any:
    if isinstance(template, list):
        return [_filled(item, chosen) for item in template]
    if isinstance(template, dict):
        return {key: _filled(value, chosen) for key, value in template.items()}
    if not isinstance(template, str):
        return template
    if (whole := _PLACEHOLDER.fullmatch(template)) and whole[1] in chosen:
        return chosen[whole[1]]
    return _PLACEHOLDER.sub(lambda found: str(chosen.get(found[1], found[0])), template)


def scenario_text(scenario: Scenario, redactor: Redactor) -> str:
    faults = [fault if isinstance(fault, str) else format_fault(fault) for fault in scenario.faults]
    return f"format: {SCENARIO_FORMAT}\n" + to_yaml(
        redactor.value(replace(scenario, faults=[*faults]))
    )
