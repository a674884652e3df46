"""Remembers which cases failed, so that `--failed` can run only those."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from urllib.parse import urlsplit

import msgspec

from stream_harness.engine.client.gate import HELD_BACK_BY_CONTROL
from stream_harness.engine.gate import run_gate
from stream_harness.engine.reproduce import command_for
from stream_harness.engine.search.generating import SEARCH
from stream_harness.engine.selection import Select
from stream_harness.model.errors import HarnessError
from stream_harness.model.settings import Settings
from stream_harness.model.verdict import Result
from stream_harness.model.writing import write_whole
from stream_harness.results.known import fails
from stream_harness.results.tally import Tally


class LastFailed(msgspec.Struct):
    """A finding of the search is run again from its saved scenario, which is much quicker."""

    cases: set[str] = set()
    scenarios: set[str] = set()
    # Each finding that was shown, and whether it is a race.
    findings: dict[str, bool] = {}

    def __bool__(self) -> bool:
        return bool(self.cases or self.scenarios)

    def narrow(self, settings: Settings, selected: Select) -> tuple[Settings, Select]:
        """The settings and the selection that run these cases, or all if there are none."""
        if not self:
            return settings, selected
        # One name of a plan can stand for many cases, whose names go on from it.
        names = {name for case in self.cases for name in _with_parents(case)}
        titles = [Path(path).stem for path in self.scenarios]

        def has_failed(name: str) -> bool:
            return name in names or any(title in name for title in titles)

        if self.scenarios:
            scenarios = (*(settings.scenario or ["builtin"]), *sorted(self.scenarios))
            settings = replace(settings, scenario=scenarios)
        return settings, lambda name: has_failed(name) and selected(name)


def last_failed(settings: Settings) -> LastFailed:
    """Empty if no usable record is left."""
    return _read(_records(settings))


async def run_failed(settings: Settings, selected: Select, tally: Tally) -> None:
    failed = last_failed(settings)
    if failed:
        tally.not_covered.append("the cases that did not fail last time: leave out --failed")
    else:
        tally.notes[f"No failures of this gate are kept in {settings.out}, so all cases ran."] = (
            None
        )
    tally.shown_before = failed.findings
    await run_gate(*failed.narrow(settings, selected), tally)


def remember_failures(settings: Settings, result: Result, ran_all: bool) -> None:
    """A run of some cases leaves what is known of the others as it was."""
    records = _records(settings)
    failed = LastFailed() if ran_all and result.complete else _read(records)
    ran = {case.name for case in result.cases if case.outcome != "skipped"}
    failed.cases -= ran
    failed.scenarios = {
        path for path in failed.scenarios if not any(Path(path).stem in name for name in ran)
    }
    _add_failures(failed, result, settings)
    traces = (finding.minimal.trace for finding in result.findings if finding.minimal.trace)
    folder = next((Path(trace).parent for trace in traces), Path(settings.out, "last"))
    # The next run goes on without the record, so failing to keep it is no reason to fail this one.
    with suppress(OSError, HarnessError):
        for record in records:
            record.unlink()
        if failed:
            folder.mkdir(parents=True, exist_ok=True)
            write_whole(folder / _file_name(settings), msgspec.json.encode(failed).decode())


def _add_failures(failed: LastFailed, result: Result, settings: Settings) -> None:
    failed.findings |= {finding.id: finding.race for finding in result.findings}
    failing = {
        finding.id: finding for finding in result.findings if fails(finding, settings.strict)
    }
    for finding in failing.values():
        if finding.minimal.scenario and not settings.sweep:
            failed.scenarios.add(finding.minimal.scenario)
        else:
            failed.cases.add(finding.minimal.case)
    for case in result.cases:
        is_generated = SEARCH in case.name.split("/")
        is_in_doubt = case.outcome == "inconclusive" and bool(result.inconclusive)
        has_failed = not is_generated and bool(failing.keys() & case.findings)
        if has_failed or is_in_doubt or (failing and case.reason == HELD_BACK_BY_CONTROL):
            failed.cases.add(case.name)


def _with_parents(name: str) -> Iterator[str]:
    while name:
        yield name
        name = name.rpartition("/")[0]


def _file_name(settings: Settings) -> str:
    """Each subject has a record of its own."""
    subject = command_for(settings, "run", without=("slow", "max_runs", "run_timeout"))
    # The command hides the ids in a path, which may be all that tells two targets apart.
    subject += " ".join(urlsplit(url).path for url in settings.target_urls)
    return f"failed-{sha256(os.fsencode(subject)).hexdigest()[:12]}.json"


def _records(settings: Settings) -> list[Path]:
    """The newest is last, since a run's folder is named by its time."""
    return sorted(Path(settings.out).glob(f"*/{_file_name(settings)}"))


def _read(records: list[Path]) -> LastFailed:
    try:
        failed = msgspec.json.decode(records[-1].read_bytes(), type=LastFailed)
    except (IndexError, OSError, msgspec.DecodeError):
        return LastFailed()
    return failed if all(map(os.path.isfile, failed.scenarios)) else LastFailed()
