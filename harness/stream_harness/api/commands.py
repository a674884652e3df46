"""The commands as functions. Their keywords are the options, with `_` for `-`."""

import json
from dataclasses import fields
from os import PathLike, fspath
from typing import Any

from stream_harness.api.outcome import Outcome
from stream_harness.engine.configuration import load_settings
from stream_harness.engine.incidents.check import check_incident
from stream_harness.engine.selection import selection
from stream_harness.engine.session import Work, conduct
from stream_harness.model.errors import UsageError, unknown
from stream_harness.model.settings import Settings
from stream_harness.report.destinations import settings_for_reports
from stream_harness.report.files import write_reports


def settings_from(options: dict[str, Any]) -> Settings:
    return load_settings(_as_given(options))


def _as_given(options: dict[str, Any]) -> dict[str, Any]:
    """The options as the command line would give them."""
    defaults = {option.name: option.default for option in fields(Settings)}
    given = {}
    for name, value in options.items():
        if name not in defaults:
            raise UsageError(unknown("option", name, defaults))
        if name in ("input", "respond") and not isinstance(value, str | None):
            value = json.dumps(value)
        elif defaults[name] == () and value is not None:
            value = [
                fspath(item) for item in ([value] if isinstance(value, str | PathLike) else value)
            ]
        given[name] = fspath(value) if isinstance(value, PathLike) else value
    return given


def _perform(settings: Settings, work: Work) -> Outcome:
    conclusion, _ = conduct(settings, work)
    write_reports(conclusion, settings)
    if not conclusion.result.complete:
        raise KeyboardInterrupt
    return Outcome(conclusion.result)


def run(k: str | None = None, *, failed: bool = False, **options: Any) -> Outcome:
    """Runs the gate, or only its cases that `failed` the last time."""
    from stream_harness.engine.gate import run_gate
    from stream_harness.engine.last_failed import remember_failures, run_failed

    settings = settings_for_reports(_as_given(options))
    work = run_failed if failed else run_gate
    outcome = _perform(settings, lambda tally: work(settings, selection(k), tally))
    remember_failures(settings, outcome.result, ran_all=not (k or failed))
    return outcome


def explore(seconds: float = 60, k: str | None = None, **options: Any) -> Outcome:
    """Searches with generated schedules."""
    from stream_harness.engine.search.explore import explore as search

    settings = settings_for_reports(_as_given(options))
    return _perform(settings, lambda tally: search(settings, seconds, selection(k), tally))


def check(
    *files: str | PathLike[str], golden: str | PathLike[str] | None = None, **options: Any
) -> Outcome:
    """Judges the files of one incident."""
    names, reference = [fspath(file) for file in files], fspath(golden) if golden else None
    settings = settings_for_reports(_as_given(options), [*names, reference])
    conclusion = check_incident(settings, names, reference)
    write_reports(conclusion, settings)
    return Outcome(conclusion.result)
