"""Writes a run's findings into the file of known failures."""

from pathlib import Path

from stream_harness.model.verdict import Result
from stream_harness.model.writing import write_whole
from stream_harness.results.known import KnownFailure, is_stale, read_known


def already_written(path: Path) -> list[KnownFailure]:
    return read_known(path) if path.is_file() and path.stat().st_size else []


def write_known(path: Path, result: Result) -> list[KnownFailure]:
    """Keeps the reasons, the comments, and whatever this run could not have shown."""
    from stream_harness.results.known_text import known_text

    old = {entry.id: entry for entry in already_written(path)}
    entries = {id: entry for id, entry in old.items() if not is_stale(entry, result)}
    ran = (case.name for case in result.cases if case.outcome in ("passed", "failed"))
    tried = {part for name in ran for part in name.split("/")}
    for finding in result.findings:
        before = old.get(finding.id, KnownFailure(finding.id, ""))
        race = finding.race or before.race
        variants = sorted({*finding.variants, *(set(before.variants) - tried)})
        entries[finding.id] = KnownFailure(
            finding.id, before.reason, finding.minimal.case, variants, race
        )
    known = sorted(entries.values(), key=lambda entry: entry.id)
    write_whole(path, known_text(path, list(old.values()), known))
    return known
